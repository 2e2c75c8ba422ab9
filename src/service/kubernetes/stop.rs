//! Ending a job by suspending its FlinkDeployment. Deleting one would cancel the job without saying what it left.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Kubernetes;
use super::diagnosis::operator_error;
use super::object::{APPLICATION, JOB, Object, STOPPING, Stopping};
use super::spec::{CHECKPOINT_KEYS, SAVEPOINT_KEYS, merge};
use crate::ledger::{Run, Snapshot};
use crate::problem::Result;
use crate::service::flink::format_type;
use crate::service::flink::options::CHECKPOINT_DIRECTORY;
use crate::service::{Application, SavepointRequest, StopFailure, StopFailureKind};

type Options = BTreeMap<String, String>;

impl Kubernetes {
    pub(super) async fn stop_with_savepoint(
        &self,
        app: &Application,
        run: &Run,
        request: &SavepointRequest,
    ) -> Result<Result<Snapshot, StopFailure>> {
        let mut seen = self.find(app, run).await?;
        if let Some(object) = seen.take_if(|object| !object.wants_suspension()) {
            let options = savepoint_options(&object, request);
            seen = self.look_again(app, object).await?;
            if let Some(object) = seen.take_if(|object| object.is_running()) {
                seen = self.change(app, object, |object| suspend(object, app, "savepoint", &options)).await?;
            }
        }
        let is_under_way = |object: &mut Object| {
            let is_stopping = object.is_running() || (object.is_live() && object.was_seen_to_end());
            object.wants_suspension()
                && object.error().is_none()
                && (is_stopping || object.job_state() == Some("CANCELLING"))
        };
        while let Some(object) = seen.take_if(is_under_way) {
            seen = self.next(app, &object).await?;
        }

        let error = seen.as_ref().and_then(Object::error).map(operator_error);
        let was_tried = seen.as_ref().is_some_and(|object| object.wants_suspension() && error.is_some());
        if let Some(object) = seen.take_if(|object| object.is_live() && object.wants_suspension()) {
            seen = self.withdraw(app, object).await?;
        }
        if let Some(savepoint) = seen.as_ref().and_then(Object::stop_savepoint) {
            return Ok(Ok(Snapshot::fresh_savepoint(savepoint.path)));
        }
        Ok(Err(match error.filter(|_| was_tried) {
            Some(cause) => StopFailure { kind: kind_of(&cause), cause },
            None => StopFailure { kind: StopFailureKind::NotRunning, cause: "the job is not running".to_owned() },
        }))
    }

    /// The operator would go on trying a failed stop, and one day leave the application without a job.
    pub(super) async fn withdraw(&self, app: &Application, object: Object) -> Result<Option<Object>> {
        let mut seen = self.change(app, object, resume).await?;
        // A retry may be under way. If it succeeds, the operator restarts the job from its savepoint.
        let is_pending = |object: &mut Object| {
            object.is_live() && !object.is_observed() && !object.is_invalid() && !object.wants_suspension()
        };
        while let Some(object) = seen.take_if(is_pending) {
            seen = self.next(app, &object).await?;
        }
        Ok(seen)
    }
}

/// Another's checkpoint directory may be among the operator's defaults.
pub fn has_checkpoints(object: &Object) -> bool {
    let is_stateless = object.text("/spec/job/upgradeMode").is_none_or(|mode| mode == "stateless");
    !is_stateless || CHECKPOINT_DIRECTORY.find(&object.options()).is_some()
}

pub fn operator_options<const N: usize>(options: [(&str, &str); N]) -> Options {
    options.map(|(key, value)| (format!("kubernetes.operator.{key}"), value.to_owned())).into()
}

/// The operator takes its own options and the savepoint directory from the newest spec, not from the job's.
fn savepoint_options(object: &Object, request: &SavepointRequest) -> Options {
    let mut options = operator_options([
        ("savepoint.format.type", format_type(request.format)),
        ("job.drain-on-savepoint-deletion", "false"),
        ("savepoint.dispose-on-delete", "false"),
        ("savepoint.cleanup.enabled", "false"),
        // It would otherwise cancel a job that has just gone down, without asking whether its state survives that.
        ("job.upgrade.last-state-fallback.enabled", "false"),
    ]);
    if let Some(directory) = &request.directory {
        // It takes no savepoint of a spec without a checkpoint directory.
        let missing = CHECKPOINT_KEYS.into_iter().filter(|_| !has_checkpoints(object));
        options.extend(SAVEPOINT_KEYS.into_iter().chain(missing).map(|key| (key.to_owned(), directory.clone())));
    }
    options
}

/// Asks for the suspension, notes how to undo it, and labels another's object so that it is found whatever its job ID.
pub fn suspend(object: &mut Object, app: &Application, mode: &str, options: &Options) {
    if !object.is_live() {
        return;
    }
    let spec = &object.0["spec"];
    let mut stopping = object.stopping().filter(|_| object.wants_suspension()).unwrap_or_else(|| Stopping {
        upgrade_mode: spec["job"]["upgradeMode"].clone(),
        options: BTreeMap::new(),
        earlier_path: object.text("/status/jobStatus/upgradeSavepointPath").map(str::to_owned),
        labels: [APPLICATION, JOB].map(|key| (key.to_owned(), json!(object.label(key)))).into(),
    });
    for key in options.keys() {
        stopping.options.entry(key.clone()).or_insert_with(|| spec["flinkConfiguration"][key].clone());
    }
    let change = json!({
        "metadata": {
            "labels": { APPLICATION: app.key.id, JOB: object.job_id() },
            "annotations": { STOPPING: json!(stopping).to_string() },
        },
        "spec": { "flinkConfiguration": options, "job": { "state": "suspended", "upgradeMode": mode } },
    });
    merge(&mut object.0, &change);
}

fn resume(object: &mut Object) {
    let Some(stopping) = object.stopping().filter(|_| object.is_live()) else { return };
    let change = json!({
        "metadata": { "labels": stopping.labels, "annotations": { STOPPING: Value::Null } },
        "spec": { "flinkConfiguration": stopping.options, "job": { "state": "running", "upgradeMode": stopping.upgrade_mode } },
    });
    merge(&mut object.0, &change);
}

fn kind_of(cause: &str) -> StopFailureKind {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| cause.contains(phrase));
    if says(&["Not all required tasks are currently running", "not a streaming job"]) {
        StopFailureKind::NotRunning
    } else if says(&["ValidationException", "IO-problem detected", "Failed to create savepoint directory"]) {
        StopFailureKind::Undisturbed
    } else {
        StopFailureKind::Disturbed
    }
}
