use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{ApiServer, MAIN, real, stand_in};
use crate::flink::{Cluster, Job, Rest, Version};
use crate::s3::{self, S3};
use crate::stack::{Backend, Configuration};
use crate::wait;

/// A namespace with an operator of its own, and a store in a bucket. Clones share them.
///
/// The provider's user has the Role that the Kubernetes guide prints, and no more.
#[derive(Clone)]
pub struct Kubernetes {
    pub server: &'static ApiServer,
    pub namespace: String,
    version: Version,
    operator: Operator,
    store: String,
    kubeconfig: PathBuf,
    is_working: Arc<AtomicBool>,
}

/// It ends with the last clone.
#[derive(Clone)]
enum Operator {
    /// With the session cluster that runs its jobs.
    StandIn(Rest),
    Real(Arc<real::Operator>),
}

impl Kubernetes {
    pub fn shared() -> Result<Self> {
        Self::with(Version::V1_20)
    }

    pub fn with(version: Version) -> Result<Self> {
        let (server, namespace) = (ApiServer::shared()?, format!("team-{:08x}", fastrand::u32(..)));
        let (store, is_working) = (S3::shared()?.bucket()?.url("flink"), Arc::new(AtomicBool::new(true)));
        Self::admit(server, &namespace)?;
        let operator = if let Some(class_path) = std::env::var_os("FLINK_OPERATOR_CLASSPATH") {
            Operator::Real(Arc::new(real::Operator::start(server, &namespace, class_path)?))
        } else {
            let flink = Cluster::shared(version)?.rest();
            stand_in::Operator::new(server, &namespace, flink.clone())?.spawn(Arc::downgrade(&is_working));
            Operator::StandIn(flink.clone())
        };
        Ok(Self { server, namespace, version, operator, store, kubeconfig: server.kubeconfig()?, is_working })
    }

    /// Creates a namespace on any server, in which the provider's user has the guide's Role.
    pub fn admit(server: &ApiServer, namespace: &str) -> Result<()> {
        let guide = std::fs::read_to_string(crate::workspace().join("docs/guides/kubernetes.md"))?;
        let role =
            guide.split("```").find_map(|block| block.strip_prefix("yaml").filter(|it| it.contains("kind: Role\n")));
        server.create("/api/v1/namespaces", json!({ "metadata": { "name": namespace } }))?;
        let role = server.create(&path(namespace, "roles"), role.context("the guide has no Role")?)?;
        let binding = json!({
            "metadata": { "name": "provider" },
            "roleRef": { "kind": "Role", "name": role["metadata"]["name"] },
            "subjects": [{ "kind": "User", "name": ApiServer::USER }],
        });
        server.create(&path(namespace, "rolebindings"), binding).map(drop)
    }

    /// Takes the operator down, or brings it back.
    pub fn set_operator(&self, is_working: bool) -> Result<()> {
        self.is_working.store(is_working, Ordering::SeqCst);
        match &self.operator {
            Operator::StandIn(_) => Ok(()),
            Operator::Real(operator) => operator.set_working(is_working),
        }
    }

    /// The JobManager that knows `job`.
    pub fn flink(&self, job: &str) -> Result<Rest> {
        let knowing = self.job_managers().into_iter().find(|flink| flink.job(job).is_ok());
        knowing.with_context(|| format!("no JobManager knows job {job}"))
    }

    fn job_managers(&self) -> Vec<Rest> {
        match &self.operator {
            Operator::StandIn(flink) => vec![flink.clone()],
            Operator::Real(operator) => operator.job_managers(),
        }
    }

    /// The API path of the namespace's `pods`, `roles`, `flinkdeployments` or the like.
    pub fn path(&self, plural: &str) -> String {
        path(&self.namespace, plural)
    }

    pub fn deployments(&self) -> Result<Vec<Value>> {
        self.server.list(&self.path("flinkdeployments"))
    }

    /// The namespace's only FlinkDeployment.
    pub fn deployment(&self) -> Result<Value> {
        let mut all = self.deployments()?;
        ensure!(all.len() == 1, "there are {} FlinkDeployments", all.len());
        Ok(all.remove(0))
    }

    /// Merges `change` into the only FlinkDeployment, as `kubectl patch` does.
    pub fn patch(&self, change: &Value) -> Result<()> {
        let object = self.deployment()?;
        let name = object["metadata"]["name"].as_str().context("it has no name")?;
        self.server.patch(&format!("{}/{name}", self.path("flinkdeployments")), change).map(drop)
    }

    /// Waits until the operator has seen the newest spec and reports its job as `state`, and returns the job's ID.
    pub fn await_job(&self, state: &str) -> Result<String> {
        let mut asked = Instant::now();
        wait::for_value(&format!("the operator to report {state}"), || {
            let object = self.deployment()?;
            if asked.elapsed() >= Duration::from_secs(5) && object["status"]["jobManagerDeploymentStatus"] == "READY" {
                self.nudge()?;
                asked = Instant::now();
            }
            let (job, is_observed) = (
                &object["status"]["jobStatus"],
                object["status"]["observedGeneration"] == object["metadata"]["generation"],
            );
            Ok(job["jobId"].as_str().filter(|_| is_observed && job["state"] == state).map(str::to_owned))
        })
    }

    /// The provider's `store` and `store_options`.
    pub fn store(&self) -> (&str, Value) {
        (&self.store, s3::WRITER.options(S3::shared().map(S3::endpoint).unwrap_or_default()))
    }

    /// Makes the operator look at the job now, and not within a minute.
    pub fn nudge(&self) -> Result<()> {
        self.patch(
            &json!({ "spec": { "flinkConfiguration": { "kubernetes.operator.look": fastrand::u32(..).to_string() } } }),
        )
    }

    /// Waits until the job that `restart` ends runs again, and returns its ID. The real operator keeps a fixed ID.
    pub fn await_restart(&self, restart: impl FnOnce() -> Result<()>) -> Result<String> {
        let start_time = || anyhow::Ok(self.deployment()?["status"]["jobStatus"]["startTime"].take());
        let before = start_time()?;
        restart()?;
        wait::until("the operator to start the job again", || Ok(start_time()? != before))?;
        self.await_job("RUNNING")
    }

    /// The least that a deployment's `kubernetes` needs here: a version, and a lasting volume at `files`.
    pub fn pods(files: &Path) -> Value {
        let main = json!({ "name": MAIN, "volumeMounts": [{ "name": "files", "mountPath": files }] });
        let pod = json!({ "containers": [main], "volumes": [{ "name": "files", "hostPath": { "path": files } }] });
        json!({ "flink_version": "1.20", "spec_overrides": json!({ "podTemplate": { "spec": pod } }).to_string() })
    }
}

pub(super) fn path(namespace: &str, plural: &str) -> String {
    let root = match plural {
        "roles" | "rolebindings" => "apis/rbac.authorization.k8s.io/v1",
        _ if plural.starts_with("flink") => "apis/flink.apache.org/v1beta1",
        _ => "api/v1",
    };
    format!("/{root}/namespaces/{namespace}/{plural}")
}

impl Backend for Kubernetes {
    fn configure(&self, configuration: &mut Configuration, files: &Path) {
        let (store, options) = self.store();
        configuration.provider.set("kubernetes", json!({ "config_path": self.kubeconfig }));
        configuration.provider.set("store", store).set("store_options", options);
        configuration.application.set("project", self.namespace.as_str());
        let mut pods = Self::pods(files);
        if self.version == Version::V2 {
            // The newest that release 1.15 of the operator knows.
            pods["flink_version"] = json!("2.2");
        }
        configuration.deployment.set("kubernetes", pods);
        configuration.deployment.set("savepoint_directory", format!("file://{}/savepoints", files.display()));
    }

    fn flink_version(&self) -> Version {
        self.version
    }

    fn takes(&self, argument: &str) -> bool {
        self.version == Version::V2 || (!argument.contains(['#', '\n']) && argument.trim() == argument)
    }

    fn live_jobs(&self) -> Result<Vec<Job>> {
        if let Operator::StandIn(flink) = &self.operator {
            return flink.live_jobs();
        }
        // A JobManager that is starting or ending does not answer, and a standby answers for its leader.
        let jobs = self.job_managers().into_iter().flat_map(|flink| flink.live_jobs().unwrap_or_default());
        Ok(jobs.map(|job| (job.id.clone(), job)).collect::<BTreeMap<_, _>>().into_values().collect())
    }

    /// The operator would restart a job that was cancelled through Flink alone.
    fn cancel(&self, job: &str) -> Result<()> {
        let holder = self.deployments()?.into_iter().find(|object| object["status"]["jobStatus"]["jobId"] == job);
        let name = holder.as_ref().and_then(|object| object["metadata"]["name"].as_str());
        let Some(name) = name.filter(|_| self.is_working.load(Ordering::SeqCst)) else {
            return self.flink(job)?.cancel(job);
        };
        let object = format!("{}/{name}", self.path("flinkdeployments"));
        let mode = if holder.as_ref().is_some_and(|it| it["spec"]["job"]["upgradeMode"] == "stateless") {
            "stateless"
        } else {
            "last-state"
        };
        self.server.patch(&object, &json!({ "spec": { "job": { "state": "suspended", "upgradeMode": mode } } }))?;
        wait::until("the operator to cancel the job", || {
            let state = self.server.get(&object)?["status"]["jobStatus"]["state"].take();
            Ok(state == "CANCELED" || state == "FINISHED")
        })
    }
}
