//! The operator itself, as a JVM process, with Kubernetes' own controllers and a stand-in for the kubelet.
//!
//! `FLINK_OPERATOR_CLASSPATH` holds the operator and its libraries, and `FLINK_OPERATOR_CRDS` its CRDs. Linux only.

mod container;
mod kubelet;

use std::ffi::OsString;
use std::fs;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};

use self::kubelet::{Kubelet, NAME_SERVICE};
use super::ApiServer;
use crate::flink::{self, Rest, Version};
use crate::process::{Process, Scratch};
use crate::{lock, wait};

/// The operator's defaults, but for its pauses while a JobManager starts.
const SETTINGS: &str = "\
kubernetes.operator.health.probe.enabled: false
kubernetes.operator.observer.progress-check.interval: 3 s
kubernetes.operator.observer.rest-ready.delay: 1 s
";

/// Watches one namespace.
pub struct Operator {
    server: &'static ApiServer,
    namespace: String,
    class_path: OsString,
    process: Mutex<Option<Process>>,
    kubelet: Arc<Kubelet>,
    scratch: Scratch,
}

impl Operator {
    pub fn start(server: &'static ApiServer, namespace: &str, class_path: OsString) -> Result<Self> {
        ensure!(std::env::var_os("FLINK_OPERATOR_CRDS").is_some(), "the real operator needs FLINK_OPERATOR_CRDS too");
        server.run_controllers()?;
        let scratch = Scratch::new("operator")?;
        // As in its Helm chart. With a `config.yaml` it writes lists that Flink 1.x cannot read.
        fs::write(scratch.path().join("flink-conf.yaml"), SETTINGS)?;
        let kubelet = Kubelet::start(server, namespace, scratch.path())?;
        let new =
            Self { server, namespace: namespace.to_owned(), class_path, process: Mutex::default(), kubelet, scratch };
        new.set_working(true).map(|()| new)
    }

    pub fn set_working(&self, is_working: bool) -> Result<()> {
        let mut process = lock(&self.process);
        *process = None;
        if !is_working {
            return Ok(());
        }
        let (directory, log) = (self.scratch.path(), self.scratch.path().join("operator.log"));
        let mut java = flink::java(Version::V1_20, directory)?;
        java.args(NAME_SERVICE).arg("-cp").arg(&self.class_path);
        java.arg("org.apache.flink.kubernetes.operator.FlinkOperator");
        java.env("KUBECONFIG", self.server.administrator()?).env("FLINK_CONF_DIR", directory);
        java.env("WATCH_NAMESPACES", &self.namespace).env("OPERATOR_NAMESPACE", &self.namespace);
        // With this it reaches each JobManager by the name of its Service, as in a cluster.
        java.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("OPERATOR_NAME", "operator");
        fs::write(&log, "")?;
        let started = process.insert(Process::spawn_logged(&mut java, &log)?);
        wait::until("the operator to start", || {
            let said = fs::read_to_string(&log)?;
            ensure!(started.is_running()?, "it ended:\n{said}");
            Ok(said.matches("' controller started").count() >= 3)
        })
    }

    pub fn job_managers(&self) -> Vec<Rest> {
        self.kubelet.job_managers()
    }
}
