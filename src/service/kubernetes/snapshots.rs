//! Checkpoints, savepoints and disposals, which the operator does for a FlinkStateSnapshot.

use std::time::Duration;

use serde_json::{Value, json};
use uuid::Uuid;

use super::Kubernetes;
use super::api::{Collection, OPERATOR_API, SNAPSHOTS, name_of};
use super::diagnosis::operator_error;
use super::object::Object;
use super::objects::{OPERATOR_PATIENCE, no_operator};
use crate::clock::Pace;
use crate::ledger::{Run, Snapshot};
use crate::problem::{Problem, Result, indented};
use crate::service::flink::options::directory;
use crate::service::flink::{format_type, not_disposed};
use crate::service::{Application, SavepointRequest};

/// How often a checkpoint may be declined because tasks are starting or finishing.
const MOST_DECLINES: u32 = 12;
/// The operator fails a snapshot when its own write to the object conflicts with one of ours.
const COLLISION: &str = "Operation cannot be fulfilled on flinkstatesnapshots";
const MOST_COLLISIONS: u32 = 3;

impl Kubernetes {
    /// The checkpoint's path, which may be empty, or why there is none.
    pub(super) async fn checkpoint(&self, app: &Application, object: &Object) -> Result<Result<String, String>> {
        let (pace, mut declines) = (Pace::new(Duration::from_secs(1), Duration::from_secs(2)), 0);
        loop {
            match self.snapshot(app, object, "checkpoint", json!({})).await? {
                Err(cause) if cause.contains("Not all required tasks") && declines < MOST_DECLINES => declines += 1,
                outcome => return Ok(outcome),
            }
            pace.pause().await;
        }
    }

    pub(super) async fn take_savepoint(
        &self,
        app: &Application,
        run: &Run,
        request: &SavepointRequest,
    ) -> Result<Snapshot> {
        let failed = |cause: &str| {
            let detail = format!(
                "A savepoint of job {} failed:\n\n{}\n\nCheck that all of the job's tasks run, and that its pods can write to \
                 the directory.",
                run.job_id,
                indented(cause)
            );
            Problem::new("The running job could not take a savepoint", detail)
        };
        let object = self.find(app, run).await?.ok_or_else(|| failed("its FlinkDeployment is gone"))?;
        let path = request.directory.as_deref().map(directory);
        // Left to its default, deleting the object would delete the files.
        let savepoint = json!({ "path": path, "formatType": format_type(request.format), "disposeOnDelete": false });
        let path = self.snapshot(app, &object, "savepoint", savepoint).await?.map_err(|cause| failed(&cause))?;
        if path.is_empty() {
            return Err(failed("the operator reported no path"));
        }
        // A savepoint commits no output and may be deleted, so it should not stay the job's newest state.
        if let Err(cause) = self.checkpoint(app, &object).await? {
            tracing::debug!(cause, "no checkpoint after the savepoint");
        }
        Ok(Snapshot::fresh_savepoint(path))
    }

    pub(super) async fn dispose_savepoint(&self, app: &Application, path: &str) -> Result<()> {
        let failed = |cause: &str| not_disposed(path, cause);
        let object = self.labelled(app).await?.into_iter().find(Object::is_running);
        let object = object.ok_or_else(|| failed("the operator disposes of savepoints only through a running job"))?;
        let snapshots = self.api.collection(SNAPSHOTS, &app.key.scope.project)?;
        let savepoint = json!({ "path": path, "alreadyExists": true, "disposeOnDelete": true });
        let done = self.order(app, &object, "savepoint", savepoint).await?;
        let (mut left, pace) = (discard(&snapshots, done).await?, Pace::brisk());
        while let Some(mut snapshot) = left {
            if pace.elapsed() < OPERATOR_PATIENCE {
                left = snapshots.next(&snapshot).await?;
                continue;
            }
            // The operator would keep the object, and try again, for ever.
            snapshot["spec"]["savepoint"]["disposeOnDelete"] = json!(false);
            snapshots.replace(&snapshot).await?.ok();
            return Err(failed("the operator did not manage to. Its log says why"));
        }
        Ok(())
    }

    async fn snapshot(
        &self,
        app: &Application,
        object: &Object,
        kind: &str,
        details: Value,
    ) -> Result<Result<String, String>> {
        let mut collisions = 0;
        loop {
            let done = self.order(app, object, kind, details.clone()).await?;
            let text = |field: &str| done["status"][field].as_str().unwrap_or_default().to_owned();
            let (state, path, error) = (text("state"), text("path"), text("error"));
            discard(&self.api.collection(SNAPSHOTS, &app.key.scope.project)?, done).await?;
            if state == "COMPLETED" {
                return Ok(Ok(path));
            } else if !error.contains(COLLISION) || collisions == MOST_COLLISIONS {
                return Ok(Err(operator_error(&error)));
            }
            collisions += 1;
        }
    }

    /// Creates a FlinkStateSnapshot, and returns it once it has an outcome.
    async fn order(&self, app: &Application, object: &Object, kind: &str, details: Value) -> Result<Value> {
        let snapshots = self.api.collection(SNAPSHOTS, &app.key.scope.project)?;
        let name = format!("{}-{:.12}", object.name(), Uuid::new_v4().simple().to_string());
        // With an owner, one that a killed run leaves goes with the FlinkDeployment. A disposal must not.
        let owner = json!({ "apiVersion": OPERATOR_API, "kind": "FlinkDeployment", "name": object.name(), "uid": object.uid() });
        let owners: Vec<_> = [owner].into_iter().filter(|_| details["disposeOnDelete"] != true).collect();
        let manifest = json!({
            "apiVersion": OPERATOR_API,
            "kind": "FlinkStateSnapshot",
            "metadata": { "name": name, "ownerReferences": owners },
            "spec": { "jobReference": { "kind": "FlinkDeployment", "name": object.name() }, "backoffLimit": 0, kind: details },
        });
        let mut seen = match snapshots.create(&manifest, false).await? {
            Ok(created) => Some(created),
            Err(status) if status.code == 409 => snapshots.get(&name).await?,
            Err(status) => return Err(snapshots.refused(&status)),
        };
        let (pace, asking) = (Pace::brisk(), Pace::new(Duration::from_millis(250), Duration::from_secs(2)));
        while let Some(mut snapshot) = seen {
            let status = &snapshot["status"];
            if matches!(status["state"].as_str(), Some("COMPLETED" | "FAILED" | "ABANDONED"))
                || status["error"].is_string()
            {
                return Ok(snapshot);
            } else if status.is_null() && pace.elapsed() >= OPERATOR_PATIENCE * 2 {
                discard(&snapshots, snapshot).await?;
                return Err(no_operator(app, object, OPERATOR_PATIENCE * 2));
            } else if status["state"] == "IN_PROGRESS" {
                // The operator looks at it once a minute, or when its spec changes. The first error ends this wait, so
                // the limit on retries is free to change.
                asking.pause().await;
                snapshot["spec"]["backoffLimit"] = json!(u8::from(snapshot["spec"]["backoffLimit"] == 0));
                snapshot = snapshots.replace(&snapshot).await?.unwrap_or(snapshot);
            }
            seen = snapshots.next(&snapshot).await?;
        }
        Err(Problem::new(
            "The snapshot was withdrawn",
            format!("Something deleted FlinkStateSnapshot {name}. Apply again."),
        ))
    }
}

/// Deletes the snapshot object, and returns it unless it is known to be gone.
async fn discard(snapshots: &Collection<'_>, snapshot: Value) -> Result<Option<Value>> {
    let mut left = Some(snapshot);
    while let Some(snapshot) = &left
        && !snapshots.delete(snapshot).await?
    {
        left = snapshots.get(name_of(snapshot)).await?;
    }
    Ok(left)
}
