//! Flink's asynchronous operations: stops, savepoints, checkpoints and disposals. And cancelling.

use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use uuid::Uuid;

use super::remains::Checkpointing;
use super::{Session, causes, listing};
use crate::clock::Pace;
use crate::ledger::{Run, SavepointFormat, Snapshot, ids};
use crate::problem::{Problem, Result};
use crate::service::{SavepointRequest, Sighting, StopFailure, StopFailureKind};

/// How long a job may stay live after Flink has said that it was stopped.
const ENDING_TIME: Duration = Duration::from_secs(30);
const REPEAT_CANCEL_AFTER: Duration = Duration::from_secs(5);
const MOST_TRIGGERS: u32 = 10;

/// Why an operation failed, as a stack trace.
pub struct Failure(String);

impl Failure {
    pub fn cause(&self) -> String {
        causes::root_cause(&self.0)
    }

    pub fn is_premature(&self) -> bool {
        self.0.contains("Not all required tasks are currently running") || self.0.contains("is not running")
    }

    pub fn is_not_streaming(&self) -> bool {
        self.0.contains("is not a streaming job")
    }

    /// `kind` applies if the snapshot was tried at all.
    fn of_stop(&self, kind: StopFailureKind) -> StopFailure {
        let was_tried = !self.is_premature() && !self.is_not_streaming();
        StopFailure { kind: if was_tried { kind } else { StopFailureKind::NotRunning }, cause: self.cause() }
    }
}

#[derive(Deserialize)]
struct Progress {
    status: Phase,
    #[serde(default)]
    operation: Value,
}

#[derive(Deserialize)]
struct Phase {
    id: String,
}

impl Progress {
    fn outcome(self) -> Option<Result<Value, Failure>> {
        if self.status.id != "COMPLETED" {
            return None;
        }
        let failure =
            ["failure-cause", "failureCause"].iter().map(|key| &self.operation[key]).find(|cause| !cause.is_null());
        let trace =
            failure.map(|cause| cause["stack-trace"].as_str().or(cause["class"].as_str()).unwrap_or("no cause given"));
        Some(trace.map(|trace| Failure(trace.to_owned())).map_or(Ok(self.operation), Err))
    }
}

fn format_type(format: SavepointFormat) -> &'static str {
    match format {
        SavepointFormat::Native => "NATIVE",
        SavepointFormat::Canonical => "CANONICAL",
    }
}

fn savepoint_in(outcome: Result<Value, Failure>) -> Result<Snapshot, Failure> {
    let location = outcome?["location"].as_str().filter(|path| !path.is_empty()).map(str::to_owned);
    location.map(Snapshot::fresh_savepoint).ok_or_else(|| Failure("Flink reported no savepoint".to_owned()))
}

impl Session {
    /// Triggers an operation, and waits for its outcome. Flink takes a repeated `triggerId` as the same operation.
    async fn operate(&self, trigger: &[&str], body: &Value, progress: &[&str]) -> Result<Result<Value, Failure>> {
        let pace = Pace::brisk();
        // A JobManager that has failed over no longer knows the trigger.
        for _ in 0..MOST_TRIGGERS {
            if let Err(refusal) = self.api.call::<IgnoredAny>(Method::POST, trigger, Some(body)).await? {
                return Ok(Err(Failure(refusal.cause())));
            }
            if let Some(outcome) = self.await_outcome(progress, &pace).await? {
                return Ok(outcome);
            }
        }
        Ok(Err(Failure("Flink keeps forgetting the request".to_owned())))
    }

    async fn await_outcome(&self, progress: &[&str], pace: &Pace) -> Result<Option<Result<Value, Failure>>> {
        loop {
            pace.pause().await;
            let Some(progress) = self.api.look::<Progress>(progress).await? else { return Ok(None) };
            if let Some(outcome) = progress.outcome() {
                return Ok(Some(outcome));
            }
        }
    }

    pub(super) async fn checkpoint(&self, job_id: &str) -> Result<Result<(), Failure>> {
        let trigger = Uuid::new_v4().simple().to_string();
        let body = json!({ "triggerId": trigger });
        Ok(self
            .operate(&["jobs", job_id, "checkpoints"], &body, &["jobs", job_id, "checkpoints", &trigger])
            .await?
            .map(drop))
    }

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
            return Ok(Err(failure.of_stop(StopFailureKind::Disturbed)));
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
        let never_began = failure.0.contains("IO-problem detected") || failure.0.contains("Trigger checkpoint failure");
        Ok(Err(failure.of_stop(if never_began { StopFailureKind::Undisturbed } else { StopFailureKind::Disturbed })))
    }

    async fn await_end(&self, job_id: &str, limit: Duration) -> Result<bool> {
        let pace = Pace::brisk();
        while self.state_of(job_id).await?.is_some_and(|state| listing::ending(&state).is_none()) {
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

    pub(super) async fn take_savepoint(&self, run: &Run, request: &SavepointRequest) -> Result<Snapshot> {
        let (job_id, trigger) = (&*run.job_id, Uuid::new_v4().simple().to_string());
        let directory = self.savepoint_root(request.directory.as_deref()).await?;
        let body = json!({
            "triggerId": trigger,
            "target-directory": directory,
            "formatType": format_type(request.format),
            "cancel-job": false,
        });
        let outcome =
            self.operate(&["jobs", job_id, "savepoints"], &body, &["jobs", job_id, "savepoints", &trigger]).await?;
        let savepoint = savepoint_in(outcome).map_err(|failure| {
            let detail = format!(
                "A savepoint of job {job_id} into {directory} failed:\n\n  {}\n\nCheck that all of the job's tasks run, and that \
                 the JobManager and every TaskManager can write there. Then apply again.",
                failure.cause().replace('\n', "\n  ")
            );
            Problem::new("The running job could not take a savepoint", detail)
        })?;
        // A savepoint commits no output and may be deleted, so it should not stay the job's newest state.
        if let Err(failure) = self.checkpoint(job_id).await? {
            tracing::debug!(cause = failure.cause(), "no checkpoint after the savepoint");
        }
        Ok(savepoint)
    }

    pub(super) async fn dispose_savepoint(&self, path: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Triggered {
            #[serde(rename = "request-id")]
            id: String,
        }
        let body = json!({ "savepoint-path": path });
        let triggered = self.api.call::<Triggered>(Method::POST, &["savepoint-disposal"], Some(&body)).await?;
        let trigger = triggered.map_err(|refusal| self.api.refused("a savepoint's disposal", &refusal))?.id;
        let cause = match self.await_outcome(&["savepoint-disposal", &trigger], &Pace::brisk()).await? {
            Some(Ok(_)) => return Ok(()),
            Some(Err(failure)) if failure.0.contains("FileNotFoundException") => return Ok(()),
            Some(Err(failure)) => failure.cause().replace('\n', "\n  "),
            None => "Flink forgot the request".to_owned(),
        };
        let detail = format!("Deleting {path} failed:\n\n  {cause}\n\nTry again, or delete it yourself.");
        Err(Problem::new("The savepoint could not be disposed of", detail))
    }
}
