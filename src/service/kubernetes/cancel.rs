//! Ending a job without a savepoint, and whether its state survives that.
//!
//! A jar's own code can have Flink delete the job's checkpoints when it is cancelled, and the operator does not say so.
//! A job whose state matters is therefore never cancelled through Flink.

use std::time::Duration;

use tokio::time::timeout;

use super::Kubernetes;
use super::diagnosis::operator_error;
use super::object::Object;
use super::objects::OPERATOR_PATIENCE;
use super::spec::has_ha;
use super::stop::{has_checkpoints, operator_options, suspend};
use crate::clock::Pace;
use crate::ledger::{Ending, Remains, Run, SavepointFormat};
use crate::problem::{Problem, Result, indented};
use crate::service::{Application, Jobs, SavepointRequest, Sighting};

/// A job that is cancelled for being stuck must not be waited for without end.
const LAST_CHECKPOINT_TIME: Duration = Duration::from_secs(90);

/// A way to end a job that keeps its state, whatever its jar configures.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// The operator removes the pods. A highly available job expects to be recovered, and so keeps its checkpoints.
    Eviction,
    Savepoint,
}

impl Kubernetes {
    pub(super) async fn hazard(&self, app: &Application, run: &Run, refresh: bool) -> Result<Option<String>> {
        let Some(object) = self.find(app, run).await? else { return Ok(None) };
        let Some(object) = self.look_again(app, object).await?.filter(Object::is_live) else { return Ok(None) };
        if !has_checkpoints(&object) {
            return Ok(Some("it has no checkpoint directory".to_owned()));
        } else if !object.is_cancellable() {
            // Without a JobManager the object may have to be deleted, and only the ledger's directories are left to go by.
            let why = self.why_not_found(run, None).await;
            if why.is_none() && has_ha(&object.options()) {
                // A deletion would cancel the job through Flink if the JobManager came back just then.
                self.memory.lock().exits.insert(run.job_id.clone(), Exit::Eviction);
            }
            return Ok(why.map(|why| format!("its JobManager does not answer, and {why}")));
        }
        if refresh && let Ok(outcome) = timeout(LAST_CHECKPOINT_TIME, self.checkpoint(app, &object)).await {
            outcome?.ok();
        }
        let exit = match self.why_not_evict(run, &object).await {
            None => Exit::Eviction,
            Some(_) if refresh && object.is_running() => Exit::Savepoint,
            Some(why) => return Ok(Some(format!("its jar may have turned off retained checkpoints, and {why}"))),
        };
        self.memory.lock().exits.insert(run.job_id.clone(), exit);
        Ok(None)
    }

    /// The operator does not report an evicted job's last checkpoint, so the provider must be able to find it.
    async fn why_not_evict(&self, run: &Run, object: &Object) -> Option<String> {
        if has_ha(&object.options()) {
            self.why_not_found(run, Some(object)).await
        } else {
            Some("it is not highly available".to_owned())
        }
    }

    async fn why_not_found(&self, run: &Run, object: Option<&Object>) -> Option<String> {
        match self.search_directories(run, object).await {
            Remains::Snapshot(_) => None,
            Remains::Unknown(why) => Some(why),
            Remains::Nothing => Some("no checkpoint of its own can be found".to_owned()),
        }
    }

    pub(super) async fn cancel_job(&self, app: &Application, run: &Run) -> Result<Sighting> {
        let exit = self.memory.lock().exits.remove(&run.job_id);
        if exit == Some(Exit::Savepoint) {
            return self.stop_instead(app, run).await;
        }
        let mut seen = self.find(app, run).await?;
        let earlier_error = seen.as_ref().and_then(Object::error).map(str::to_owned);
        let pace = Pace::brisk();
        // Without high-availability data the operator evicts nothing, and does not say so.
        let can_suspend = |object: &Object| {
            let may_evict = exit.is_some() && !object.is_deleting() && pace.elapsed() < OPERATOR_PATIENCE * 2;
            (object.is_cancellable() || may_evict) && !object.is_invalid()
        };
        if let Some(object) = seen.take_if(|object| object.is_live() && can_suspend(object)) {
            let mode = if has_checkpoints(&object) { "last-state" } else { "stateless" };
            let evicts = exit.is_some() || self.why_not_evict(run, &object).await.is_none();
            let options = operator_options([("job.upgrade.last-state.job-cancel.enabled", &(!evicts).to_string())]);
            seen = self.change(app, object, |object| suspend(object, app, mode, &options)).await?;
        }
        while let Some(object) = seen.take_if(|object| object.is_live()) {
            let failure = object.error().filter(|error| earlier_error.as_deref() != Some(error)).map(operator_error);
            if object.wants_suspension() && can_suspend(&object) && failure.is_none() {
                seen = self.next(app, &object).await?;
                continue;
            } else if let Some(cause) = failure.filter(|_| exit.is_some() && object.is_cancellable()) {
                // A deletion would cancel the job through Flink.
                self.withdraw(app, object).await?;
                return Err(not_ended(run, "The operator could not remove its pods", &cause));
            }
            // Flink does not answer, so the operator could report nothing. The job's own directory has its checkpoints.
            if object.start_time().is_none() && !run.adopted {
                self.memory.lock().never_ran.insert(run.job_id.clone());
            }
            if self.remove(app, &object).await? {
                return Ok(Sighting::Ended(Ending::Cancelled));
            }
            seen = self.find(app, run).await?;
        }
        Ok(seen.map_or(Sighting::Absent, |object| object.sighting()))
    }

    async fn stop_instead(&self, app: &Application, run: &Run) -> Result<Sighting> {
        let directory = self.stop_directory(app, run, run.deployment.policy.savepoint_directory.as_deref()).await?;
        let request = SavepointRequest { directory, format: SavepointFormat::Canonical };
        let outcome = self.stop_with_savepoint(app, run, &request).await?;
        match (outcome, self.observe(app, run).await?) {
            (Err(failure), Sighting::Live(_)) => {
                let what = "Its newest checkpoint is not known to survive a cancellation, and a savepoint failed";
                Err(not_ended(run, what, &failure.cause)
                    .and("Let the provider read the job's checkpoint directory, through `store_options`."))
            }
            (_, sighting) => Ok(sighting),
        }
    }
}

fn not_ended(run: &Run, what: &str, cause: &str) -> Problem {
    let detail = format!("Job {} was left running. {what}:\n\n{}", run.job_id, indented(cause));
    Problem::new("The job cannot be cancelled safely", detail)
}
