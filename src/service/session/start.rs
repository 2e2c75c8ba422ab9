//! Submitting a job.

use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Body, Request, Session};
use crate::ledger::{Deployment, Run};
use crate::problem::{Problem, Result};
use crate::service::{Prepared, Submission};

pub const LONGEST_MAIN: Duration = Duration::from_secs(5 * 60);
/// Flink answers once the job is initialised. An answer that is this much later has been lost.
const LATE_ANSWER: Duration = Duration::from_secs(5);

/// What a dry run and a start have in common.
pub fn body(deployment: &Deployment, prepared: &Prepared) -> Result<Value> {
    let job = &deployment.job;
    let secret_args = job.secret_args.expose().ok_or_else(|| {
        let detail =
            format!("The store no longer has those of deployment {}. Apply its configuration again.", deployment.id);
        Problem::new("The secret arguments are missing", detail)
    })?;
    Ok(json!({
        "entryClass": job.entry_class,
        "parallelism": job.parallelism,
        "programArgsList": job.program_args.iter().chain(secret_args).collect::<Vec<_>>(),
        "flinkConfiguration": prepared.options,
    }))
}

impl Session {
    pub(super) async fn submit(&self, prepared: &Prepared, run: &Run) -> Result<Submission> {
        #[derive(Deserialize)]
        struct Started {
            jobid: String,
        }
        let mut body = body(&run.deployment, prepared)?;
        body["jobId"] = json!(run.job_id);
        // An empty path beats one in the cluster's configuration, and means no state.
        body["savepointPath"] = json!(run.origin.as_ref().map_or("", |origin| &origin.path));
        body["allowNonRestoredState"] = json!(run.deployment.policy.allow_non_restored_state);
        body["claimMode"] = json!("NO_CLAIM");
        let request = Request::new(Method::POST, &["jars", &prepared.artifact, "run"], Body::Json(body));

        let answer = tokio::select! {
            biased;
            answer = self.api.send::<Started>(request, LONGEST_MAIN) => answer,
            () = self.outlive_answer(&run.job_id) => return Ok(Submission::Unanswered("silence".to_owned())),
        };
        Ok(match answer {
            Ok(Ok(Started { jobid })) if jobid == run.job_id => Submission::Accepted,
            Ok(Ok(Started { jobid })) => {
                self.cancel_job(&jobid).await?;
                Submission::Rejected(format!(
                    "The jar gave its job the ID {jobid}, which was cancelled. It must not set one."
                ))
            }
            Ok(Err(refusal)) if refusal.says("has already been submitted") => Submission::Duplicate,
            Ok(Err(refusal)) if refusal.says(&format!("{} does not exist", prepared.artifact)) => Submission::Rejected(
                "The cluster has lost the uploaded jar, as it does when its JobManager restarts. If several JobManagers \
                 share this address, give them one `web.upload.dir`."
                    .to_owned(),
            ),
            Ok(Err(refusal)) => Submission::Rejected(refusal.cause()),
            Err(noise) => Submission::Unanswered(noise.to_string()),
        })
    }

    /// Ends once the job has been past its initialisation for a while.
    async fn outlive_answer(&self, job_id: &str) {
        loop {
            sleep(LATE_ANSWER).await;
            if self.state_of(job_id).await.is_ok_and(|state| state.is_some_and(|state| state != "INITIALIZING")) {
                return sleep(LATE_ANSWER).await;
            }
        }
    }
}
