//! Ending a job, with a savepoint or without.

use std::time::Duration;

use serde_json::json;

use super::operations::{Failure, Progress, savepoint_in};
use super::views::Checkpointing;
use super::{Session, listing};
use crate::clock::Pace;
use crate::ledger::{Run, SavepointFormat, Snapshot, ids};
use crate::problem::Result;
use crate::service::flink::{ending, format_type};
use crate::service::{SavepointRequest, Sighting, StopFailure, StopFailureKind};

/// How long a job may stay live after Flink has said that it was stopped.
const ENDING_TIME: Duration = Duration::from_secs(30);
const REPEAT_CANCEL_AFTER: Duration = Duration::from_secs(5);

/// `kind` applies if the snapshot was tried at all.
fn stop_failure(failure: &Failure, kind: StopFailureKind) -> StopFailure {
    let was_tried = !failure.is_premature() && !failure.is_not_streaming();
    StopFailure { kind: if was_tried { kind } else { StopFailureKind::NotRunning }, cause: failure.cause() }
}

impl Session {
    pub(super) async fn stop_with_savepoint(
        &self,
        run: &Run,
        request: &SavepointRequest,
    ) -> Result<Result<Snapshot, StopFailure>> {
        // Two stops with different triggers fail each other, so every run derives the same one.
        let (job_id, trigger) = (&*run.job_id, ids::digest(&format!("stop {} {}", run.job_id, run.failed_stops), 32));
        let progress = ["jobs", job_id, "savepoints", &trigger];
        let (under_way, checkpointing) =
            futures::try_join!(self.api.look::<Progress>(&progress), self.checkpointing(job_id))?;

        let is_new = under_way.is_none();
        if let Some(Err(earlier)) = under_way.and_then(Progress::outcome) {
            // Flink would only repeat that failure, whose cause may be gone.
            return Ok(Err(StopFailure { kind: StopFailureKind::NotRunning, cause: earlier.cause() }));
        }

        let has_canonical = checkpointing.as_ref().is_none_or(Checkpointing::has_canonical_format);
        let format = if has_canonical { request.format } else { SavepointFormat::Native };
        // A failed stop restarts the job from its last checkpoint, which had better be recent.
        if is_new
            && !checkpointing.as_ref().is_some_and(Checkpointing::is_periodic)
            && let Err(failure) = self.checkpoint(job_id).await?
        {
            return Ok(Err(stop_failure(&failure, StopFailureKind::Disturbed)));
        }

        let body = json!({
            "triggerId": trigger,
            "targetDirectory": request.directory,
            "formatType": format_type(format),
            "drain": false,
        });
        let failure = match savepoint_in(self.operate(&["jobs", job_id, "stop"], &body, &progress).await?) {
            Ok(savepoint) if self.await_end(job_id, ENDING_TIME).await? => return Ok(Ok(savepoint)),
            Ok(savepoint) => Failure(format!("Flink reported {savepoint}, but the job did not end")),
            Err(failure) => failure,
        };
        let kind = if failure.never_began() { StopFailureKind::Undisturbed } else { StopFailureKind::Disturbed };
        Ok(Err(stop_failure(&failure, kind)))
    }

    async fn await_end(&self, job_id: &str, limit: Duration) -> Result<bool> {
        let pace = Pace::brisk();
        while self.state_of(job_id).await?.is_some_and(|state| ending(&state).is_none()) {
            if pace.elapsed() >= limit {
                return Ok(false);
            }
            pace.pause().await;
        }
        Ok(true)
    }

    pub(super) async fn cancel_job(&self, job_id: &str) -> Result<Sighting> {
        loop {
            // A refusal means that the job has ended or is unknown, which the listing shows.
            self.api.cancel(job_id).await?.ok();
            if self.await_end(job_id, REPEAT_CANCEL_AFTER).await? {
                match listing::sighting(self.find(job_id).await?.as_ref()) {
                    Sighting::Live(_) => Pace::brisk().pause().await,
                    over => return Ok(over),
                }
            }
        }
    }
}
