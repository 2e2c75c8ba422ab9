//! Stopping and cancelling. Aiven accepts each in some statuses only, and answers before the work is done.

use std::time::Duration;

use tokio::time::Instant;

use super::client::Path;
use super::failure::Answer;
use super::history::sighting;
use super::memory::Within;
use super::wire::{Phase, Record};
use super::{Aiven, pace};
use crate::ledger::{Run, Snapshot};
use crate::problem::Result;
use crate::service::{Application, ApplicationKey, Sighting, StopFailure, StopFailureKind};

/// How long a job that was stopped may be `FINISHED` before its savepoint shows.
const SAVEPOINT_LAG: Duration = Duration::from_secs(60);

impl Aiven {
    pub(super) async fn stop_with_savepoint(
        &self,
        app: &Application,
        run: &Run,
    ) -> Result<Result<Snapshot, StopFailure>> {
        let failed = |kind, cause: String| Ok(Err(StopFailure { kind, cause }));
        let (pace, mut within) = (pace(), Within::A_MOMENT);
        let (mut asked, mut refusal, mut finished_at) = (false, None, None);
        loop {
            let Some(record) = self.record(app, run, within).await? else {
                return failed(StopFailureKind::Disturbed, "The deployment was deleted.".to_owned());
            };
            if let Some(path) = record.savepoint() {
                return Ok(Ok(Snapshot::fresh_savepoint(path.to_owned())));
            }
            let status = &record.status;
            match record.phase() {
                Phase::Stopping => asked = true,
                Phase::Ended
                    if record.may_gain_savepoint()
                        && finished_at.get_or_insert_with(Instant::now).elapsed() < SAVEPOINT_LAG => {}
                Phase::Running if !asked => {
                    asked = true;
                    self.remove_strays(&app.key, &record).await?;
                    // A refusal may only mean that an earlier request got through, so the status decides.
                    match self.order(&app.key, &record, "stop").await {
                        Err(failure) if !failure.is_refusal() => return Err(failure.problem("stop the job")),
                        answer => refusal = answer.err(),
                    }
                }
                Phase::Passing if asked => {}
                Phase::Passing | Phase::Troubled if !asked => {
                    return failed(StopFailureKind::NotRunning, format!("The deployment is {status}."));
                }
                _ => {
                    let refusal = refusal.map(|refusal| format!("{refusal}. ")).unwrap_or_default();
                    let cause = format!("{refusal}The deployment is {status}, without a savepoint.");
                    return failed(StopFailureKind::Disturbed, cause);
                }
            }
            pace.pause().await;
            within = Within::NOW;
        }
    }

    pub(super) async fn cancel_job(&self, app: &Application, run: &Run) -> Result<Sighting> {
        let (pace, mut within) = (pace(), Within::A_MOMENT);
        loop {
            match self.record(app, run, within).await? {
                Some(record) if record.is_live() => self.request_cancel(&app.key, &record).await?,
                over => return Ok(sighting(over.as_ref())),
            }
            pace.pause().await;
            within = Within::NOW;
        }
    }

    /// Does nothing while the deployment is in a status that refuses it.
    pub(super) async fn request_cancel(&self, key: &ApplicationKey, record: &Record) -> Result<()> {
        if record.can_be_cancelled()
            && let Err(failure) = self.order(key, record, "cancel").await
            && !failure.is_refusal()
        {
            return Err(failure.problem("cancel the job"));
        }
        Ok(())
    }

    async fn order(&self, key: &ApplicationKey, record: &Record, verb: &str) -> Answer<()> {
        self.memory.outdate_history(key);
        self.client.order(&Path::application(key).join(["deployment", &record.id, verb])).await
    }
}
