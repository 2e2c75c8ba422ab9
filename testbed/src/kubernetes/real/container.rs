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
    /// When the process ended by itself, and the state that this left.
    ends: Vec<(Instant, Value)>,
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
            ends: Vec::new(),
            terminated_at: None,
        })
    }

    pub fn rest(&self) -> Option<Rest> {
        self.is_job_manager.then(|| Rest::new(&format!("http://{}:8081", self.address)))
    }

    /// Starts the process when that is due. Returns the pod's phase and the container's status.
    ///
    /// No image whose name has `missing` in it can be pulled.
    pub fn sync(&mut self, note_end: impl Fn(&str) -> Value) -> Result<(&'static str, Value)> {
        let log = self.directory.join("log");
        if !self.is_running()? && self.process.take().is_some() {
            self.ends.push((Instant::now(), note_end(&fs::read_to_string(&log)?)));
            self.is_ready = false;
        }
        // Only a JobManager is restarted, and the first time at once.
        let is_due =
            |(at, _): &(Instant, Value)| self.is_job_manager && (self.ends.len() == 1 || at.elapsed() >= BACK_OFF);
        let is_missing = self.image.contains("missing");
        if self.process.is_none() && !is_missing && self.ends.last().is_none_or(is_due) {
            self.process = Some(Process::spawn_logged(&mut self.command, &log)?);
        }
        let listens = || !self.is_job_manager || std::net::TcpStream::connect((self.address, 8081)).is_ok();
        self.is_ready = self.process.is_some() && (self.is_ready || listens());

        let waiting = |reason| json!({ "waiting": { "reason": reason, "message": "Back-off" } });
        let last = self.ends.last().map(|(_, state)| state);
        let (phase, state) = match () {
            () if is_missing => ("Pending", waiting("ImagePullBackOff")),
            () if self.process.is_some() => ("Running", json!({ "running": { "startedAt": null } })),
            () if self.is_job_manager => ("Running", waiting("CrashLoopBackOff")),
            () => ("Failed", json!(last)),
        };
        let (image, ready, restarts) = (&self.image, self.is_ready, self.ends.len());
        let last = last.filter(|_| self.is_job_manager);
        Ok((
            phase,
            json!({ "name": MAIN, "image": image, "ready": ready, "restartCount": restarts, "state": state, "lastState": last }),
        ))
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
