//! How a deployment stands. Nothing here touches a job, or needs write access.

use super::turn::Turn;
use super::{Handover, Wish, messages};
use crate::ledger::{Deployment, Ended, Ending, Ledger, Remains, Run, SnapshotKind};
use crate::problem::{Problem, Result};
use crate::service::{Application, ApplicationKey, Jobs, Pulse, Sighting};

/// The application's current deployment, and its job.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub key: ApplicationKey,
    pub deployment: Deployment,
    pub job_id: Option<String>,
    pub status: String,
    pub error_msg: Option<String>,
    pub restored_from: Option<String>,
    pub last_savepoint: Option<String>,
    pub web_url: Option<String>,
    pub drift: Option<Drift>,
    /// The values that have had their one application.
    pub applied: Wish,
}

/// Why a deployment needs replacing although its configuration is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drift {
    /// Its job does not run, and had not reached the end of its input.
    Down,
    /// An interrupted run left a second job, or a job that was never seen healthy.
    Unsettled,
    /// Someone changed its settings on the service.
    Edited,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Lookup {
    /// The application has been deleted.
    Gone,
    Superseded,
    Current(Box<Report>),
}

/// An application, with its ledger brought up to date.
pub struct Review {
    pub app: Application,
    /// How its job is, if the service shows it live.
    pub pulse: Option<Pulse>,
}

impl Review {
    /// The service has forgotten a job that is not known to have ended.
    pub fn is_lost(&self) -> bool {
        self.pulse.is_none() && self.app.ledger.live_run().is_some()
    }

    /// A warning about a job that runs although no deployment in Terraform's state owns it.
    pub fn unowned_job(&self) -> Option<Problem> {
        let run = self.app.ledger.live_run().filter(|_| self.pulse.is_some())?;
        let unowned = run.trial.is_some() || self.app.ledger.released.as_ref() == Some(&run.deployment.id);
        unowned.then(|| messages::job_without_owner(&self.app, run))
    }
}

impl Handover {
    /// Looks at the application's job. If that has ended, notes how, since the service soon forgets.
    pub async fn review(&self, mut app: Application) -> Result<Review> {
        let Some(run) = app.ledger.live_run().cloned() else { return Ok(Review { app, pulse: None }) };
        let pulse = match self.service.jobs.glance(&app, &run).await? {
            Sighting::Live(pulse) => Some(pulse),
            Sighting::Absent => None,
            Sighting::Ended(how) => {
                let ended = self.service.jobs.remains(&app, &run, how).await?;
                self.note(&app.key, |ledger| {
                    let unchanged = |stored: &Run| stored.job_id == run.job_id && stored.stopping == run.stopping;
                    if ledger.live_run().is_some_and(unchanged) {
                        ledger.end_run(ended.clone());
                    }
                })
                .await;
                app.ledger.end_run(ended);
                None
            }
        };
        Ok(Review { app, pulse })
    }

    pub async fn report(&self, review: &Review) -> Option<Report> {
        let Review { app, pulse } = review;
        let mut report = Report::new(&*self.service.jobs, app, &app.ledger, pulse.as_ref())?;
        if let Some(run) = app.ledger.run_of(&report.deployment.id)
            && matches!(report.status.as_str(), "FAILED" | "FAILING" | "RESTARTING")
        {
            let cause = self.service.jobs.failure(app, run).await.ok().flatten();
            report.error_msg = cause.or(report.error_msg);
        }
        Some(report)
    }

    /// Finds a deployment that is in Terraform's state, and so has an owner.
    pub async fn look_up(&self, key: &ApplicationKey, deployment_id: &str) -> Result<Lookup> {
        let Some(app) = self.service.catalog.application(key).await? else { return Ok(Lookup::Gone) };
        if !app.ledger.is_current(deployment_id) {
            let known = app.ledger.knows(deployment_id);
            return if known { Ok(Lookup::Superseded) } else { Err(messages::unknown_deployment(&app, deployment_id)) };
        }
        if app.ledger.released.as_deref() == Some(deployment_id) {
            self.note(key, |ledger| drop(ledger.released.take_if(|released| released == deployment_id))).await;
        }
        let review = self.review(app).await?;
        let mut report = self.report(&review).await;
        if let (Some(report @ Report { drift: None, .. }), Some(run)) = (&mut report, review.app.ledger.live_run()) {
            report.drift = self.service.jobs.is_edited(&review.app, run).await?.then_some(Drift::Edited);
        }
        Ok(report.map_or(Lookup::Superseded, |report| Lookup::Current(Box::new(report))))
    }

    /// Writes to the ledger if that is allowed. A plan may have read access only.
    async fn note(&self, key: &ApplicationKey, change: impl Fn(&mut Ledger) + Sync) {
        let change = |ledger: &mut Ledger| {
            change(ledger);
            Ok(())
        };
        if let Err(problem) = self.service.journal.update(key, &change).await {
            tracing::debug!(%problem, "could not note what a read found");
        }
    }
}

impl Turn<'_> {
    /// The current deployment, whose job is taken to run unless the ledger says otherwise.
    pub fn report(&self) -> Option<Report> {
        let running = Pulse { status: "RUNNING".into(), running: true, epoch: 0 };
        Report::new(self.jobs, &self.app, &self.ledger, Some(&running))
    }
}

impl Report {
    /// For a reader who does not know the job's secret arguments, and so cannot scrub them from Flink's text.
    pub fn without_possible_secrets(self) -> Self {
        let error_msg = self.error_msg.filter(|_| self.deployment.job.secret_args.is_empty());
        Self { error_msg, ..self }
    }

    fn new(jobs: &dyn Jobs, app: &Application, ledger: &Ledger, pulse: Option<&Pulse>) -> Option<Self> {
        let deployment = ledger.current_deployment()?.clone();
        let run = ledger.run_of(&deployment.id);
        let ending = run.and_then(|run| run.ending());
        let lost = run.is_some() && ending.map_or(pulse.is_none(), |how| how == Ending::Lost);
        let status = match (ending, pulse) {
            (None, Some(pulse)) if run.is_some() => &pulse.status,
            _ if deployment.suspended => "SUSPENDED",
            (Some(Ending::Stopped | Ending::Finished), _) => "FINISHED",
            (Some(Ending::Cancelled), _) => "CANCELED",
            _ => "FAILED",
        };
        let unsettled =
            ledger.runs().any(|run| run.ended.is_none() && (run.trial.is_some() || ledger.parked.is_some()))
                || ledger.beside.as_ref().is_some_and(|beside| beside.ended.is_none());
        let down = lost || ending.is_some_and(|how| how != Ending::Finished);
        let last_savepoint = match ledger.run.as_ref().and_then(|run| run.ended.as_ref()) {
            Some(Ended { remains: Remains::Snapshot(left), .. }) if left.kind == SnapshotKind::Savepoint => Some(left),
            _ => None,
        };
        Some(Self {
            key: app.key.clone(),
            // A job that the service has not named yet goes by its deployment's ID.
            job_id: run.map(|run| run.job_id.clone()).filter(|job_id| *job_id != deployment.id),
            status: status.to_owned(),
            error_msg: lost.then(|| "The cluster no longer knows this job.".to_owned()),
            restored_from: run.and_then(|run| Some(run.origin.as_ref()?.path.clone())),
            last_savepoint: last_savepoint.map(|savepoint| savepoint.path.clone()),
            web_url: run.and_then(|run| jobs.web_url(app, run)),
            drift: if unsettled { Some(Drift::Unsettled) } else { down.then_some(Drift::Down) },
            applied: Wish {
                starting_savepoint: ledger.applied_savepoint.clone(),
                take_over_job_id: ledger.taken_over.clone(),
            },
            deployment,
        })
    }
}
