//! A FlinkDeployment, and what its status does and does not prove.
//!
//! The status outlives the job that it describes: after a new spec is written, the old job's state, error and
//! savepoint stay there until the operator overwrites each of them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::api::name_of;
use super::spec::flatten;
use crate::ledger::{Ending, Snapshot, SnapshotKind};
use crate::service::flink::ending;
use crate::service::{Listed, Pulse, Sighting};

/// Labels of the object and of its pods.
pub const APPLICATION: &str = "terraform-provider-flink/application";
pub const JOB: &str = "terraform-provider-flink/job";
/// Annotations that hold a [`Started`] and a [`Stopping`].
pub const STARTED: &str = "terraform-provider-flink/started";
pub const STOPPING: &str = "terraform-provider-flink/stopping";

/// What the operator writes where only its high-availability data knows the state.
const PLACEHOLDER: &str = "KUBERNETES_OPERATOR_LAST_STATE";

#[derive(Clone, Debug)]
pub struct Object(pub Value);

/// What the provider wrote to start the job, and what the status still said of the job before.
#[derive(Default, Serialize, Deserialize)]
pub struct Started {
    /// The object's name, without the suffix of a blue/green hand-over.
    pub name: String,
    pub spec: Value,
    pub earlier_start_time: Value,
    pub earlier_error: Option<String>,
}

/// What a suspension changed, so that it can be undone, and what the status said before it.
#[derive(Default, Serialize, Deserialize)]
pub struct Stopping {
    pub upgrade_mode: Value,
    pub options: BTreeMap<String, Value>,
    pub earlier_path: Option<String>,
    pub labels: BTreeMap<String, Value>,
}

impl Object {
    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.0.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn name(&self) -> &str {
        name_of(&self.0)
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid").unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["labels"][key].as_str()
    }

    pub fn started(&self) -> Option<Started> {
        serde_json::from_str(self.0["metadata"]["annotations"][STARTED].as_str()?).ok()
    }

    pub fn stopping(&self) -> Option<Stopping> {
        serde_json::from_str(self.0["metadata"]["annotations"][STOPPING].as_str()?).ok()
    }

    /// The ID by which the ledger knows the job. The operator may since have given it another.
    pub fn job_id(&self) -> Option<&str> {
        self.label(JOB).or(self.text("/status/jobStatus/jobId"))
    }

    pub fn options(&self) -> BTreeMap<String, String> {
        flatten(&self.0["spec"]["flinkConfiguration"])
    }

    /// The spec that the operator last acted on. Its `upgradeMode` says how the job was started or suspended.
    pub fn reconciled_spec(&self) -> Value {
        let reconciled = self.text("/status/reconciliationStatus/lastReconciledSpec").unwrap_or_default();
        serde_json::from_str::<Value>(reconciled).unwrap_or_default()["spec"].take()
    }

    pub fn reconciled_job(&self) -> Value {
        self.reconciled_spec()["job"].take()
    }

    /// Whether the status is of the job in the spec. Each start has a nonce of its own.
    pub fn is_current(&self) -> bool {
        let (wanted, reconciled) = (&self.0["spec"]["job"]["savepointRedeployNonce"], self.reconciled_job());
        !reconciled.is_null() && (wanted.is_null() || *wanted == reconciled["savepointRedeployNonce"])
    }

    pub fn is_observed(&self) -> bool {
        self.0["status"]["observedGeneration"] == self.0["metadata"]["generation"]
    }

    /// The operator is not in the middle of an upgrade.
    pub fn is_at_rest(&self) -> bool {
        matches!(self.text("/status/reconciliationStatus/state"), Some("DEPLOYED" | "ROLLED_BACK"))
    }

    /// No operator has so much as added its finalizer.
    pub fn is_unnoticed(&self) -> bool {
        self.0["status"].is_null() && self.0["metadata"]["finalizers"].is_null()
    }

    pub fn is_deleting(&self) -> bool {
        self.text("/metadata/deletionTimestamp").is_some()
    }

    pub fn wants_suspension(&self) -> bool {
        self.text("/spec/job/state") == Some("suspended")
    }

    pub fn job_state(&self) -> Option<&str> {
        self.text("/status/jobStatus/state").filter(|_| self.is_current())
    }

    pub fn job_manager_is(&self, status: &str) -> bool {
        self.is_current() && self.text("/status/jobManagerDeploymentStatus") == Some(status)
    }

    /// When this job started, once the operator has seen it in Flink.
    pub fn start_time(&self) -> Option<i64> {
        let time = &self.0["status"]["jobStatus"]["startTime"];
        let is_earlier = self.started().is_some_and(|started| started.earlier_start_time == *time);
        time.as_str().filter(|_| self.is_current() && !is_earlier)?.parse().ok()
    }

    pub fn error(&self) -> Option<&str> {
        let earlier = self.started().and_then(|started| started.earlier_error).filter(|_| !self.is_current());
        // A pass that lost a race for the status is repeated, and says nothing about the job.
        let counts = |error: &&str| earlier.as_deref() != Some(error) && !error.contains("StatusConflictException");
        self.text("/status/error").filter(counts)
    }

    /// The operator also reports a job as not found while its `main()` is still building it.
    pub fn start_error(&self) -> Option<&str> {
        self.error().filter(|error| !error.contains("Job Not Found"))
    }

    /// The job has ended with a checkpoint in memory only. The operator then fails each pass before it reads the spec.
    pub fn is_stuck(&self) -> bool {
        self.job_state().and_then(ending).is_some()
            && self.error().is_some_and(|error| error.contains("not externally addressable"))
    }

    /// The operator has turned the spec down, or cannot parse it. The job of the spec before runs on.
    pub fn is_invalid(&self) -> bool {
        let signs = ["ValidationException", "Failed to load configuration", "Could not parse value"];
        !self.is_observed() && self.error().is_some_and(|error| signs.iter().any(|sign| error.contains(sign)))
    }

    /// Whether the operator could cancel the job through Flink, and so learn its last checkpoint.
    pub fn is_cancellable(&self) -> bool {
        self.job_state().is_some_and(|state| state != "RECONCILING") && !self.is_deleting()
    }

    /// A job has ended only if the operator is not about to start it again.
    pub fn sighting(&self) -> Sighting {
        let live = |status: &str, running| {
            let changed = self.text("/status/jobStatus/updateTime").and_then(|time| time.parse().ok());
            Sighting::Live(Pulse { status: status.to_owned(), running, epoch: changed.unwrap_or(0) })
        };
        let reconciled = self.reconciled_job();
        let is_suspended = reconciled["state"] == "suspended";
        let state = self.job_state().unwrap_or("INITIALIZING");
        match (ending(state), self.wants_suspension()) {
            _ if self.is_deleting() => live("DELETING", false),
            (Some(how), _) if self.is_stuck() => Sighting::Ended(how),
            (_, true) if reconciled.is_null() => Sighting::Ended(Ending::Cancelled),
            (Some(how), true) if is_suspended => Sighting::Ended(how),
            (Some(_), true) => live("CANCELLING", false),
            (Some(how), false) if !is_suspended && self.is_observed() && self.is_at_rest() => Sighting::Ended(how),
            (Some(_), false) => live("RESTARTING", false),
            (None, _) if self.job_manager_is("ERROR") => live("FAILING", false),
            (None, _) => live(state, state == "RUNNING" && self.job_manager_is("READY") && !is_suspended),
        }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.sighting(), Sighting::Live(_))
    }

    pub fn is_running(&self) -> bool {
        matches!(self.sighting(), Sighting::Live(Pulse { running: true, .. }))
    }

    /// `named` is the application's name, by which either the job or the object may go.
    pub fn listed(&self, named: &str) -> Option<Listed> {
        let name = self.text("/status/jobStatus/jobName").filter(|_| self.name() != named).unwrap_or(self.name());
        Some(Listed { id: self.job_id()?.to_owned(), name: name.to_owned(), live: self.is_live() })
    }

    /// Whether the operator saw the job end. It also writes FINISHED when it has merely removed the pods.
    pub fn was_seen_to_end(&self) -> bool {
        let job = self.reconciled_job();
        let was_removed = job["state"] == "suspended" && job["upgradeMode"] != "savepoint";
        self.job_state().and_then(ending).is_some_and(|how| how != Ending::Finished || !was_removed)
    }

    /// The snapshot that the ended job completed last, unless the status holds only what it held before.
    pub fn last_snapshot(&self) -> Option<Snapshot> {
        let path = self.text("/status/jobStatus/upgradeSavepointPath").filter(|path| *path != PLACEHOLDER)?;
        let is_checkpoint = path.trim_end_matches('/').rsplit('/').next().is_some_and(|name| name.starts_with("chk-"));
        let kind = if is_checkpoint { SnapshotKind::Checkpoint } else { SnapshotKind::Savepoint };
        let snapshot = Snapshot { path: path.to_owned(), kind, taken_at: None };

        let is_origin = self.text("/spec/job/initialSavepointPath").is_some_and(|origin| snapshot.is_at(origin));
        // After a cancellation the operator always rewrites the path.
        let before_stop = self.stopping().and_then(|stopping| stopping.earlier_path);
        let is_stale = before_stop.is_some_and(|earlier| earlier == path) && self.job_state() != Some("CANCELED");
        (self.was_seen_to_end() && !is_origin && !is_stale).then_some(snapshot)
    }

    /// The savepoint that the job was stopped with.
    pub fn stop_savepoint(&self) -> Option<Snapshot> {
        let is_finished = self.sighting() == Sighting::Ended(Ending::Finished);
        self.last_snapshot().filter(|snapshot| is_finished && snapshot.kind == SnapshotKind::Savepoint)
    }

    /// Whether someone has changed a field that the provider wrote. What others have added does not count.
    pub fn is_edited(&self) -> bool {
        !self.wants_suspension() && self.started().is_some_and(|started| !holds(&self.0["spec"], &started.spec))
    }
}

fn holds(actual: &Value, written: &Value) -> bool {
    match written {
        Value::Object(fields) => fields.iter().all(|(name, field)| holds(&actual[name], field)),
        Value::Array(items) if items.iter().any(Value::is_object) => {
            let present = actual.as_array().into_iter().flatten();
            items.iter().all(|item| present.clone().any(|other| holds(other, item)))
        }
        Value::Number(number) => number.as_f64() == actual.as_f64(),
        // The operator's webhook leaves out what is empty.
        Value::Array(items) if items.is_empty() && actual.is_null() => true,
        _ => actual == written,
    }
}

#[cfg(test)]
mod tests;
