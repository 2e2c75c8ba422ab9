//! The acts that a hand-over is made of. Each can be repeated, and each may be dropped at any await.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;

use super::Application;
use crate::ledger::{Deployment, Ended, Ending, Places, Remains, Run, SavepointFormat, Site, Snapshot};
use crate::problem::Result;

/// Runs jobs. Which act comes when is for the hand-over to decide.
#[async_trait]
pub trait Jobs: Send + Sync {
    /// Where `app`'s jobs would run, as [`Site::address`] spells it.
    fn address(&self, app: &Application) -> String;

    fn web_url(&self, app: &Application, run: &Run) -> Option<String>;

    /// Whether a job that ends without a savepoint can be resumed from a checkpoint.
    fn reports_checkpoints(&self) -> bool {
        true
    }

    async fn survey(&self, app: &Application) -> Result<Survey>;

    /// The job as it is now.
    async fn observe(&self, app: &Application, run: &Run) -> Result<Sighting>;

    /// The job as it was a moment ago, for a report. One answer may serve many jobs.
    async fn glance(&self, app: &Application, run: &Run) -> Result<Sighting> {
        self.observe(app, run).await
    }

    /// Whether someone else has changed the settings that the live job was started with.
    async fn is_edited(&self, _: &Application, _: &Run) -> Result<bool> {
        Ok(false)
    }

    /// Whether someone has resumed a job whose end is on record, on a service where that is possible.
    async fn has_resumed(&self, _: &Application, _: &Run) -> Result<bool> {
        Ok(false)
    }

    /// Does all of a start that can be done before the old job stops.
    async fn prepare(&self, app: &Application, deployment: &Deployment) -> Result<Prepared>;

    /// Fails if the start is bound to fail. `replacing` is the old job, if its slots will be free by then.
    async fn check(
        &self,
        app: &Application,
        deployment: &Deployment,
        prepared: &Prepared,
        replacing: Option<&Run>,
        dry_run: bool,
    ) -> Result<()>;

    /// Clears what would make the service refuse `deployment` or a rollback, but not the `named` start.
    async fn make_room(&self, _app: &Application, _deployment: &Deployment, _named: Option<&Snapshot>) -> Result<()> {
        Ok(())
    }

    /// Removes what `prepare` left on the service: for one start, or for all of the application's.
    async fn tidy(&self, app: &Application, prepared: Option<&Prepared>) -> Result<()>;

    /// Removes the clusters of the application's ended jobs whose IDs are spent, where each job has its own.
    async fn vacate(&self, _: &Application, _is_spent: &(dyn for<'a> Fn(&'a str) -> bool + Sync)) -> Result<()> {
        Ok(())
    }

    /// Submits `run` once. A service that chooses IDs itself writes them into it.
    async fn start(&self, app: &Application, prepared: &Prepared, run: &mut Run) -> Result<Submission>;

    /// Waits until a new job is healthy or has shown that it is not, and notes in `run` what it learns.
    async fn await_health(&self, app: &Application, run: &mut Run) -> Result<Health>;

    /// Why the job failed or restarted, in a few lines.
    async fn failure(&self, app: &Application, run: &Run) -> Result<Option<String>>;

    /// Where a stop would put this job's savepoint, given the user's `savepoint_directory`.
    async fn stop_directory(&self, app: &Application, run: &Run, configured: Option<&str>) -> Result<Option<String>>;

    /// Stops the job with a savepoint, and waits until it has ended or the stop has failed.
    /// With an unchanged [`Run::failed_stops`] this joins the earlier stop instead of starting another.
    async fn stop(
        &self,
        app: &Application,
        run: &Run,
        request: &SavepointRequest,
    ) -> Result<Result<Snapshot, StopFailure>>;

    /// Why cancelling the job would lose its newest state, if it would. With `refresh`, tries for a checkpoint first.
    async fn cancel_hazard(&self, app: &Application, run: &Run, refresh: bool) -> Result<Option<String>>;

    /// Cancels the job, and waits until it is not live.
    async fn cancel(&self, app: &Application, run: &Run) -> Result<Sighting>;

    /// What a job left that was just seen to have ended as `how`.
    async fn remains(&self, app: &Application, run: &Run, how: Ending) -> Result<Ended>;

    /// What a job that the service has forgotten left in its own directories.
    async fn search(&self, app: &Application, run: &Run) -> Remains;

    /// Takes a savepoint without stopping the job. The request's directory is the user's, not the job's own.
    async fn savepoint(&self, app: &Application, run: &Run, request: &SavepointRequest) -> Result<Snapshot>;

    /// Deletes a savepoint's files, if they are still there.
    async fn dispose(&self, app: &Application, path: &str) -> Result<()>;
}

/// The service as a whole.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub site: Site,
    /// How long the tasks of a forgotten job can go on running.
    pub linger: Duration,
    /// The jobs that could be copies of an application's own.
    pub jobs: Vec<Listed>,
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub id: String,
    pub name: String,
    pub live: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Sighting {
    Live(Pulse),
    Ended(Ending),
    /// The service does not know the job. That proves neither that it stopped nor that it never ran.
    Absent,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pulse {
    /// One of the deployment's documented `status` values.
    pub status: String,
    /// Every task runs.
    pub running: bool,
    /// Changes with each restart, even one that no look caught.
    pub epoch: i64,
}

/// A start that needs only the old job out of the way.
#[derive(Clone, Debug, Default)]
pub struct Prepared {
    pub site: Site,
    /// The service's name for the jar.
    pub artifact: String,
    /// The Flink options to start with.
    pub options: BTreeMap<String, String>,
    /// The directory under which Flink gives the job a checkpoint directory of its own.
    pub checkpoint_root: Option<String>,
}

impl Prepared {
    /// Where job `job_id` will keep checkpoints. Its code may choose for itself, as its predecessor's did.
    pub fn places(&self, job_id: &str, predecessor: Option<&Run>) -> Places {
        let earlier_roots = predecessor.into_iter().flat_map(|run| {
            let verified = run.trial.is_none();
            let directories = run.places.checkpoints.iter().filter(move |_| verified);
            directories.filter_map(|directory| directory.strip_suffix(&run.job_id))
        });
        let roots = self.checkpoint_root.as_deref().into_iter().chain(earlier_roots);
        let checkpoints = roots.map(|root| format!("{}/{job_id}", root.trim_end_matches('/'))).collect();
        Places { checkpoints, ..Places::default() }
    }
}

/// The service's answer to a start. Only `Accepted` says which submission a job with that ID came from.
#[derive(Clone, Debug, PartialEq)]
pub enum Submission {
    Accepted,
    /// The job ID has been used.
    Duplicate,
    /// The cause. A job may have started all the same.
    Rejected(String),
    /// What came instead of the service's answer.
    Unanswered(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Healthy,
    /// The job is over, well or badly, or the service no longer knows it.
    Over(Sighting),
    /// What is wrong with it.
    Unhealthy(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct SavepointRequest {
    /// `None` leaves the choice to the service.
    pub directory: Option<String>,
    pub format: SavepointFormat,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StopFailure {
    pub kind: StopFailureKind,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopFailureKind {
    /// Nothing was tried, as when not all tasks are running.
    NotRunning,
    /// The savepoint could not begin, and the job did not notice.
    Undisturbed,
    /// The job may have restarted or ended because of it.
    Disturbed,
}
