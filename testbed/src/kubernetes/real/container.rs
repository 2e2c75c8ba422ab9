//! A pod's main container: real Flink, on a loopback address of its own, with a private `/opt` for its volumes.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::kubelet::{Kubelet, NAME_SERVICE};
use crate::flink::{self, Rest, Version};
use crate::kubernetes::{MAIN, items, text, volumes};
use crate::process::{Process, Signal};
use crate::s3::S3;

const BACK_OFF: Duration = Duration::from_secs(10);
const GRACE: Duration = Duration::from_secs(30);
const JOB_MANAGER: &str = "org.apache.flink.kubernetes.entrypoint.KubernetesApplicationClusterEntrypoint";
const TASK_MANAGER: &str = "org.apache.flink.kubernetes.taskmanager.KubernetesTaskExecutorRunner";
const BINDINGS: [&str; 4] = ["rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host", "taskmanager.host"];

pub struct Container {
    pub address: Ipv4Addr,
    pub cluster: String,
    pub directory: PathBuf,
    is_job_manager: bool,
    image: String,
    command: Command,
    process: Option<Process>,
    is_ready: bool,
    ended_at: Option<Instant>,
    terminated_at: Option<Instant>,
}

impl Container {
    pub fn new(kubelet: &Kubelet, pod: &Value) -> Result<Self> {
        let main = items(&pod["spec"]["containers"]).find(|it| it["name"] == MAIN).context("no main container")?;
        let (labels, image) = (&pod["metadata"]["labels"], text(&main["image"]));
        let (cluster, is_job_manager) = (text(&labels["app"]), labels["component"] == "jobmanager");
        let directory = kubelet.directory.join(text(&pod["metadata"]["name"])).join(text(&pod["metadata"]["uid"]));
        let config_map = |name: &str| kubelet.server.get(&format!("{}/{name}", kubelet.path("configmaps")));
        volumes::write(pod, &directory, config_map)?;
        if is_job_manager {
            place_jar(kubelet, cluster, &directory)?;
        }

        let version = if image.starts_with("flink:2") { Version::V2 } else { Version::V1_20 };
        let address = Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
        let java = flink::java(version, &directory)?;
        // The JVM takes the place of the image's script, and gets the script's arguments.
        let script = items(&main["args"]).last().map(text).unwrap_or_default();
        let arguments = script.split_once(".sh").unwrap_or_default().1.replace("kubernetes-application", "");
        let class = if is_job_manager { JOB_MANAGER } else { &format!("{TASK_MANAGER} --configDir /opt/flink/conf") };
        let bindings = BINDINGS.map(|key| format!("-D{key}={address}")).join(" ");
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "bash", "-c"]);
        command.arg(format!("mount --bind opt /opt && exec \"$@\" {class} {arguments} {bindings}")).arg("bash");
        command.arg(java.get_program()).args(java.get_args()).args(NAME_SERVICE);
        command.arg("-cp").arg(version.home()?.join("lib/*")).current_dir(&directory).env_clear();
        command.envs(java.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.env("FLINK_CONF_DIR", "/opt/flink/conf").env("KUBECONFIG", kubelet.server.administrator()?);
        for variable in items(&main["env"]) {
            let is_address = variable["valueFrom"]["fieldRef"]["fieldPath"] == "status.podIP";
            let value = if is_address { address.to_string() } else { text(&variable["value"]).replace("$$", "$") };
            command.env(text(&variable["name"]), value);
        }
        Ok(Self {
            address,
            cluster: cluster.to_owned(),
            is_job_manager,
            image: image.to_owned(),
            command,
            directory,
            process: None,
            is_ready: false,
            ended_at: None,
            terminated_at: None,
        })
    }

    pub fn rest(&self) -> Option<Rest> {
        self.is_job_manager.then(|| Rest::new(&format!("http://{}:8081", self.address)))
    }

    /// Starts the process when that is due. Returns the pod's phase and the container's status.
    ///
    /// No image whose name has `missing` in it can be pulled.
    pub fn sync(&mut self) -> Result<(&'static str, Value)> {
        let mut status = json!({ "name": MAIN, "image": self.image, "ready": false });
        if self.image.contains("missing") {
            status["state"] = json!({ "waiting": { "reason": "ImagePullBackOff", "message": "Back-off" } });
            return Ok(("Pending", status));
        }
        if self.process.is_none() && self.ended_at.is_none_or(|at| self.is_job_manager && at.elapsed() >= BACK_OFF) {
            self.process = Some(Process::spawn_logged(&mut self.command, &self.directory.join("log"))?);
        }
        if self.is_running()? {
            let listens = || std::net::TcpStream::connect((self.address, 8081)).is_ok();
            self.is_ready = self.is_ready || !self.is_job_manager || listens();
            (status["ready"], status["state"]) = (json!(self.is_ready), json!({ "running": { "startedAt": null } }));
            return Ok(("Running", status));
        } else if self.process.take().is_some() {
            (self.ended_at, self.is_ready) = (Some(Instant::now()), false);
        }
        let log = fs::read_to_string(&self.directory.join("log"))?;
        // A kubelet reports no more of a log than this.
        let message = &log[log.ceil_char_boundary(log.len().saturating_sub(2048))..];
        let ended = json!({ "terminated": { "exitCode": 1, "reason": "Error", "message": message } });
        if !self.is_job_manager {
            status["state"] = ended;
            return Ok(("Failed", status));
        }
        status["state"] = json!({ "waiting": { "reason": "CrashLoopBackOff", "message": "Back-off" } });
        status["lastState"] = ended;
        Ok(("Running", status))
    }

    /// Asks the process to end, and later makes it. Returns whether it has.
    pub fn terminate(&mut self) -> Result<bool> {
        match (self.terminated_at, &mut self.process) {
            (None, Some(process)) => process.signal(Signal::SIGTERM)?,
            (Some(at), _) if at.elapsed() >= GRACE => self.process = None,
            _ => {}
        }
        self.terminated_at.get_or_insert_with(Instant::now);
        Ok(!self.is_running()?)
    }

    fn is_running(&mut self) -> Result<bool> {
        self.process.as_mut().map_or(Ok(false), Process::is_running)
    }
}

/// This Flink has no plugin for S3, but it takes a jar that is where it would have put it.
fn place_jar(kubelet: &Kubelet, cluster: &str, root: &Path) -> Result<()> {
    let object = kubelet.server.get(&format!("{}/{cluster}", kubelet.path("flinkdeployments")))?;
    let uri = text(&object["spec"]["job"]["jarURI"]);
    if let Some((_, name)) = uri.rsplit_once('/').filter(|_| uri.starts_with("s3://")) {
        let directory = root.join("opt/flink/artifacts").join(&kubelet.namespace).join(cluster);
        fs::create_dir_all(&directory)?;
        fs::write(directory.join(name), S3::shared()?.fetch(uri)?)?;
    }
    Ok(())
}
