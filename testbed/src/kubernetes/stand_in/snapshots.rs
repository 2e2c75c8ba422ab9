//! The stand-in's FlinkStateSnapshots.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::Operator;
use crate::kubernetes::text;
use crate::wait;

impl Operator {
    pub(super) fn reconcile_snapshot(&mut self, snapshot: &Value) -> Result<()> {
        let (path, spec) = (
            format!("{}/{}", self.path("flinkstatesnapshots"), text(&snapshot["metadata"]["name"])),
            &snapshot["spec"],
        );
        let is_deleting = !snapshot["metadata"]["deletionTimestamp"].is_null();
        if is_deleting {
            // The files go too unless the spec says otherwise.
            let disposes = spec["savepoint"].is_object() && spec["savepoint"]["disposeOnDelete"] != false;
            if disposes && snapshot["status"]["state"] == "COMPLETED" {
                self.running_job(spec)?;
                self.operate(
                    "/savepoint-disposal",
                    &json!({ "savepoint-path": snapshot["status"]["path"] }),
                    "/savepoint-disposal",
                )?;
            }
        } else if snapshot["status"].is_object() {
            // The operator looks again when the spec changes, or else only after its whole interval.
            if snapshot["metadata"]["generation"] != 1
                && let Some(status) = self.outcomes.remove(&path)
            {
                self.server.patch(&format!("{path}/status"), &json!({ "status": status }))?;
            }
            return Ok(());
        }
        let finalizers =
            if is_deleting { Value::Null } else { json!(["flinkstatesnapshots.flink.apache.org/finalizer"]) };
        self.server.patch(&path, &json!({ "metadata": { "finalizers": finalizers } }))?;
        if is_deleting {
            return Ok(());
        }
        let report = |status| self.server.patch(&format!("{path}/status"), &json!({ "status": status })).map(drop);
        let job = match self.running_job(spec) {
            _ if spec["savepoint"]["alreadyExists"] == true => {
                return report(json!({ "state": "COMPLETED", "path": spec["savepoint"]["path"] }));
            }
            Err(error) => return report(json!({ "state": "ABANDONED", "error": error.to_string() })),
            Ok(job) => job,
        };
        report(json!({ "state": "IN_PROGRESS" }))?;
        let outcome = match self.take(spec, &job) {
            // As when the provider writes to the object during the pass that completes it.
            Ok(_) if !std::mem::replace(&mut self.has_collided, true) => {
                let error = "Operation cannot be fulfilled on flinkstatesnapshots.flink.apache.org: the object has been modified";
                json!({ "state": "FAILED", "error": error })
            }
            Ok(location) => json!({ "state": "COMPLETED", "path": location }),
            Err(error) => json!({ "state": "FAILED", "error": error.to_string() }),
        };
        self.outcomes.insert(path, outcome);
        Ok(())
    }

    fn running_job(&self, spec: &Value) -> Result<String> {
        let object =
            self.server.get(&format!("{}/{}", self.path("flinkdeployments"), text(&spec["jobReference"]["name"])))?;
        ensure!(object["status"]["jobStatus"]["state"] == "RUNNING", "the job is not running");
        Ok(format!("/jobs/{}", text(&object["status"]["jobStatus"]["jobId"])))
    }

    fn take(&self, spec: &Value, job: &str) -> Result<Value> {
        let (savepoint, savepoints, checkpoints) =
            (&spec["savepoint"], format!("{job}/savepoints"), format!("{job}/checkpoints"));
        if savepoint.is_object() {
            let request = json!({ "target-directory": savepoint["path"], "formatType": savepoint["formatType"] });
            return Ok(self.operate(&savepoints, &request, &savepoints)?["location"].take());
        }
        let id = self.operate(&checkpoints, &json!({ "checkpointType": "FULL" }), &checkpoints)?["checkpointId"].take();
        Ok(self
            .flink
            .get(&format!("{checkpoints}/details/{id}"))
            .map_or(json!(""), |mut it| it["external_path"].take()))
    }

    /// Runs one of Flink's asynchronous operations. An error is its stack trace.
    pub(super) fn operate(&self, trigger: &str, request: &Value, progress: &str) -> Result<Value> {
        let id = self.flink.post(trigger, request)?["request-id"].take();
        let outcome = wait::for_value("the operation", || {
            let mut answer = self.flink.get(&format!("{progress}/{}", id.as_str().context("no trigger ID")?))?;
            Ok((answer["status"]["id"] == "COMPLETED").then(|| answer["operation"].take()))
        })?;
        match ["failure-cause", "failureCause"].iter().find_map(|key| outcome[key]["stack-trace"].as_str()) {
            Some(trace) => bail!("{trace}"),
            None => Ok(outcome),
        }
    }
}
