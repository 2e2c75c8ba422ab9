//! Flink's asynchronous operations: checkpoints, savepoints and disposals.

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use uuid::Uuid;

use super::Session;
use crate::clock::Pace;
use crate::ledger::{Run, Snapshot};
use crate::problem::{Problem, Result, indented};
use crate::service::SavepointRequest;
use crate::service::flink::{causes, format_type, not_disposed};

const MOST_TRIGGERS: u32 = 10;

/// Why an operation failed, as a stack trace.
pub struct Failure(pub String);

impl Failure {
    pub fn cause(&self) -> String {
        causes::root_cause(&self.0)
    }

    pub fn is_premature(&self) -> bool {
        self.0.contains("Not all required tasks are currently running") || self.0.contains("is not running")
    }

    pub fn is_not_streaming(&self) -> bool {
        self.0.contains("is not a streaming job") || self.0.contains("Blocking output edge exists")
    }

    /// The snapshot could not begin, so the job did not notice it.
    pub fn never_began(&self) -> bool {
        self.0.contains("IO-problem detected") || self.0.contains("Trigger checkpoint failure")
    }
}

#[derive(Deserialize)]
pub struct Progress {
    status: Phase,
    #[serde(default)]
    operation: Value,
}

#[derive(Deserialize)]
struct Phase {
    id: String,
}

impl Progress {
    pub fn outcome(self) -> Option<Result<Value, Failure>> {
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

pub fn savepoint_in(outcome: Result<Value, Failure>) -> Result<Snapshot, Failure> {
    let location = outcome?["location"].as_str().filter(|path| !path.is_empty()).map(str::to_owned);
    location.map(Snapshot::fresh_savepoint).ok_or_else(|| Failure("Flink reported no savepoint".to_owned()))
}

impl Session {
    /// Triggers an operation, and waits for its outcome. Flink takes a repeated `triggerId` as the same operation.
    pub(super) async fn operate(
        &self,
        trigger: &[&str],
        body: &Value,
        progress: &[&str],
    ) -> Result<Result<Value, Failure>> {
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
                "A savepoint of job {job_id} into {directory} failed:\n\n{}\n\nCheck that all of the job's tasks run, and that \
                 the JobManager and every TaskManager can write there. Then apply again.",
indented(&failure.cause())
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
            Some(Err(failure)) => failure.cause(),
            None => "Flink forgot the request".to_owned(),
        };
        Err(not_disposed(path, &cause))
    }
}
