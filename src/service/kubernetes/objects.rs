//! Finding, changing and removing an application's FlinkDeployments.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::api::{Collection, DEPLOYMENTS, PODS, name_of};
use super::diagnosis::operator_error;
use super::object::{APPLICATION, Object};
use super::{Kubernetes, spec};
use crate::clock::{Pace, spell};
use crate::ledger::Run;
use crate::problem::{Problem, Result};
use crate::service::Application;

/// A working operator acts on a change within seconds.
pub const OPERATOR_PATIENCE: Duration = Duration::from_secs(30);
/// The operator itself waits this long for pods to go, and then only logs that they have not.
const REMOVAL_TIME: Duration = Duration::from_secs(5 * 60);
/// A deletion that takes longer than this may be one that the operator keeps failing at.
const CLEANUP_TIME: Duration = Duration::from_secs(5);
/// The operator writes each status three times, and forgets what its pass did if another's write comes between.
const STATUS_WRITES: Duration = Duration::from_millis(250);
/// The operator restarts nothing for a change under its own prefix, but does look at the job.
const LOOK: &str = "kubernetes.operator.terraform.look";

impl Kubernetes {
    pub(super) fn deployments(&self, app: &Application) -> Result<Collection<'_>> {
        self.api.collection(DEPLOYMENTS, &app.key.scope.project)
    }

    /// All of the FlinkDeployments in the application's namespace.
    pub(super) async fn neighbours(&self, app: &Application) -> Result<Vec<Object>> {
        Ok(self.deployments(app)?.list(None).await?.into_iter().map(Object).collect())
    }

    pub(super) async fn labelled(&self, app: &Application) -> Result<Vec<Object>> {
        let selector = format!("{APPLICATION}={}", app.key.id);
        Ok(self.deployments(app)?.list(Some(("labelSelector", &selector))).await?.into_iter().map(Object).collect())
    }

    /// The object that holds `run`.
    pub(super) async fn find(&self, app: &Application, run: &Run) -> Result<Option<Object>> {
        let holds = |object: &Object| object.job_id() == Some(&run.job_id);
        if let Some(name) = &run.cluster
            && let Some(object) = self.deployments(app)?.get(name).await?.map(Object).filter(holds)
        {
            return Ok(Some(object));
        }
        // Someone may have removed the labels, or another application may have taken the job over.
        Ok(self.neighbours(app).await?.into_iter().find(holds))
    }

    /// The object after its next change, or after a moment. `None` once it is gone, or holds another job.
    pub(super) async fn next(&self, app: &Application, object: &Object) -> Result<Option<Object>> {
        let next = self.deployments(app)?.next(&object.0).await?.map(Object);
        if next.as_ref().is_some_and(|next| next.0["status"] != object.0["status"]) {
            self.memory.lock().changed_at = Some(Instant::now());
        }
        Ok(next.filter(|next| is_same_job(next, object)))
    }

    /// Comes before each write to a FlinkDeployment.
    pub(super) async fn let_status_settle(&self) {
        let changed_at = self.memory.lock().changed_at;
        if let Some(changed_at) = changed_at {
            sleep_until(changed_at + STATUS_WRITES).await;
        }
    }

    /// Writes what `edit` makes of the newest version of the object, unless it makes no change.
    pub(super) async fn change(
        &self,
        app: &Application,
        mut object: Object,
        edit: impl Fn(&mut Object),
    ) -> Result<Option<Object>> {
        let (deployments, pace) = (self.deployments(app)?, Pace::brisk());
        loop {
            let mut edited = object.clone();
            edit(&mut edited);
            if edited.0 == object.0 {
                return Ok(Some(object));
            }
            self.let_status_settle().await;
            match deployments.replace(&edited.0).await? {
                Ok(written) => return Ok(Some(Object(written))),
                Err(status) if matches!(status.code, 404 | 409) => pace.pause().await,
                Err(status) => return Err(deployments.refused(&status)),
            }
            match deployments.get(object.name()).await?.map(Object) {
                Some(newest) if is_same_job(&newest, &object) => object = newest,
                _ => return Ok(None),
            }
        }
    }

    /// Makes the operator look at the job now, where its status may be a minute old. This also proves that it runs.
    pub(super) async fn look_again(&self, app: &Application, object: Object) -> Result<Option<Object>> {
        if !object.is_current() || !object.is_at_rest() || object.is_deleting() || object.is_stuck() {
            return Ok(Some(object));
        }
        let ask = |object: &mut Object| {
            // Until an edit that it has turned down is undone, the operator acts on nothing. Undoing an earlier one too
            // would restart the job.
            if object.is_invalid() && !object.wants_suspension() {
                let (mut running, mode) = (object.reconciled_spec(), object.0["spec"]["job"]["upgradeMode"].take());
                running["job"]["upgradeMode"] = mode;
                object.0["spec"] = spec::merged(&running);
            }
            object.0["spec"]["flinkConfiguration"][LOOK] = json!(object.0["metadata"]["generation"].to_string());
        };
        let (mut object, pace) = (self.change(app, object, ask).await?, Pace::brisk());
        while let Some(unseen) = object.take_if(|object| !object.is_observed() && !object.is_stuck()) {
            if pace.elapsed() >= OPERATOR_PATIENCE * 2 {
                return Err(no_operator(app, &unseen, OPERATOR_PATIENCE * 2));
            }
            object = self.next(app, &unseen).await?;
        }
        Ok(object)
    }

    /// Deletes the object, and waits until its pods are gone too. False if it has changed since it was read.
    pub(super) async fn remove(&self, app: &Application, object: &Object) -> Result<bool> {
        self.let_status_settle().await;
        if !object.is_deleting() && !self.deployments(app)?.delete(&object.0).await? {
            return Ok(false);
        }
        let mut is_suspect = !object.is_current() || object.error().is_some();
        let (mut left, pace) = (Some(object.clone()), Pace::brisk());
        while let Some(object) = left {
            if pace.elapsed() >= REMOVAL_TIME + OPERATOR_PATIENCE {
                return Err(no_operator(app, &object, REMOVAL_TIME + OPERATOR_PATIENCE));
            } else if pace.elapsed() >= CLEANUP_TIME && std::mem::take(&mut is_suspect) {
                // The operator parses the spec even to delete the object, and never gets past a value that it cannot.
                let simplify = |object: &mut Object| object.0["spec"] = spec::plain(&object.0["spec"]);
                if let Err(refusal) = self.change(app, object.clone(), simplify).await {
                    tracing::debug!(%refusal, "the spec of the deleted object stays as it is");
                }
            }
            left = self.next(app, &object).await?;
        }
        self.await_no_cluster(app, object).await.map(|()| true)
    }

    pub(super) async fn await_no_cluster(&self, app: &Application, object: &Object) -> Result<()> {
        self.await_no_pods(app, &cluster_selector(object.name()), |_| true).await
    }

    pub(super) async fn remove_spent(&self, app: &Application, is_spent: &(dyn Fn(&str) -> bool + Sync)) -> Result<()> {
        let is_spent =
            |object: &Object| (object.is_deleting() || !object.is_live()) && object.job_id().is_some_and(is_spent);
        while let Some(object) = self.labelled(app).await?.into_iter().find(is_spent) {
            self.remove(app, &object).await?;
        }
        Ok(())
    }

    /// Pods that have outlived their FlinkDeployment may still run its job.
    pub(super) async fn await_no_strays(&self, app: &Application) -> Result<()> {
        let owners = self.neighbours(app).await?;
        let is_stray = |pod: &Value| owners.iter().all(|owner| pod["metadata"]["labels"]["app"] != owner.name());
        self.await_no_pods(app, &format!("{APPLICATION}={}", app.key.id), is_stray).await
    }

    pub(super) async fn pods(&self, app: &Application, selector: &str) -> Result<Vec<Value>> {
        self.api.collection(PODS, &app.key.scope.project)?.list(Some(("labelSelector", selector))).await
    }

    async fn await_no_pods(&self, app: &Application, selector: &str, counts: impl Fn(&Value) -> bool) -> Result<()> {
        let pace = Pace::new(Duration::from_millis(100), Duration::from_secs(2));
        loop {
            let mut pods = self.pods(app, selector).await?;
            pods.retain(|pod| counts(pod) && !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed")));
            let are_going = pods.iter().any(|pod| !pod["metadata"]["deletionTimestamp"].is_null());
            if pods.is_empty() {
                return Ok(());
            } else if pace.elapsed() >= if are_going { REMOVAL_TIME } else { OPERATOR_PATIENCE } {
                let names: Vec<_> = pods.iter().map(name_of).take(10).collect();
                let detail = format!(
                    "The operator has given them up, but these pods in {} may still run the job, so nothing was started:\n\n  {}\n\n\
                     Delete the Deployment that owns them, or bring their node back. Then apply again.",
                    app.key.scope.project,
                    names.join("\n  ")
                );
                return Err(Problem::new("Pods of an earlier job are still there", detail));
            }
            pace.pause().await;
        }
    }
}

/// The labels that Flink gives the pods of one cluster.
pub fn cluster_selector(name: &str) -> String {
    format!("app={name},type in (flink-native-kubernetes,flink-standalone-kubernetes)")
}

fn is_same_job(now: &Object, before: &Object) -> bool {
    now.uid() == before.uid() && now.job_id() == before.job_id()
}

pub fn no_operator(app: &Application, object: &Object, waited: Duration) -> Problem {
    let (name, namespace) = (object.name(), &app.key.scope.project);
    let unanswered = format!("It has not acted on FlinkDeployment {namespace}/{name} in {}.", spell(waited));
    match object.error().map(operator_error) {
        Some(error) => {
            Problem::new("The Flink Kubernetes Operator is stuck", format!("{unanswered} It reports:\n\n  {error}"))
        }
        None => Problem::new("No Flink Kubernetes Operator answers", unanswered)
            .and(format!("Check that the operator runs, and that its `watchNamespaces` include {namespace}.")),
    }
}
