//! What Kubernetes and Flink would make of a FlinkDeployment: pods, and a job that runs.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::{Operator, Pass};
use crate::kubernetes::{MAIN, node, text, volumes};
use crate::process::{Process, Scratch};
use crate::s3::S3;

/// Options of the job's own cluster, which mean nothing to the shared one.
const OF_THE_CLUSTER: [&str; 5] = ["kubernetes.", "high-availability", "taskmanager.", "io.tmp.dirs", "$internal."];
const UNRESTORABLE: &str = "JobInitializationException";
/// What follows a fatal error in a JobManager's log.
const SHUTDOWN: &str = "\nINFO  ClusterEntrypoint - Shutting down.";

/// What became of a JobManager.
#[derive(Clone)]
pub enum Launch {
    Submitted,
    /// It reports a failed job, with this stack trace.
    MainFailed(String),
    /// It ended when the job could not be restored. Since its restart it knows of no job.
    Forgotten,
    /// Its container waits, for this reason.
    Waiting(&'static str),
}

impl Operator {
    /// No image whose name has `missing` in it can be pulled. A `local://` jar is a file on this machine.
    pub(super) fn launch(&self, name: &str, spec: &Value, job_id: &str, savepoint: Option<&str>) -> Result<Launch> {
        for (role, component) in [("taskManager", "taskmanager"), ("jobManager", "jobmanager")] {
            self.server.create(&self.path("pods"), pod(name, spec, role, component))?;
        }
        volumes::write(&pod(name, spec, "jobManager", "jobmanager"), self.volumes.path(), |_| Ok(Value::Null))?;
        let mounted =
            savepoint.map(|path| path.replacen("file://", &format!("file://{}", self.volumes.path().display()), 1));
        let savepoint = mounted
            .as_deref()
            .filter(|path| path.strip_prefix("file://").is_some_and(|it| Path::new(it).exists()))
            .or(savepoint);
        let (launch, log) = match () {
            () if text(&spec["image"]).contains("missing") => (Launch::Waiting("ImagePullBackOff"), None),
            () => match self.submit(spec, job_id, savepoint).map_err(|error| format!("{error:#}")) {
                Ok(launch) => return Ok(launch),
                Err(trace) if trace.contains(UNRESTORABLE) => (Launch::Forgotten, Some(trace + &SHUTDOWN.repeat(100))),
                Err(trace) => (Launch::Waiting("CrashLoopBackOff"), Some(trace)),
            },
        };
        let state = match launch {
            Launch::Waiting(reason) => json!({ "waiting": { "reason": reason, "message": "Back-off" } }),
            _ => json!({ "running": {} }),
        };
        let path = format!("{}/{name}-jobmanager", self.path("pods"));
        let pod = self.server.get(&path)?;
        let last = log.map(|log| self.server.node.note_end(&pod, &log));
        let main = json!({ "name": MAIN, "image": spec["image"], "state": state, "lastState": last });
        self.server.patch(&format!("{path}/status"), &json!({ "status": { "containerStatuses": [main] } }))?;
        Ok(launch)
    }

    /// An error is one that would end the JobManager before it runs `main()`.
    fn submit(&self, spec: &Value, job_id: &str, savepoint: Option<&str>) -> Result<Launch> {
        let (job, scratch) = (&spec["job"], Scratch::new("jar")?);
        let (uri, jar) = (text(&job["jarURI"]), scratch.path().join("job.jar"));
        let content = uri.strip_prefix("local://").map_or_else(|| S3::shared()?.fetch(uri), |path| Ok(fs::read(path)?));
        fs::write(&jar, content.with_context(|| format!("java.io.FileNotFoundException: {uri}"))?)?;

        let mut options: Map<_, _> = spec["flinkConfiguration"].as_object().cloned().unwrap_or_default();
        let slots =
            options.get("taskmanager.numberOfTaskSlots").and_then(|slots| text(slots).parse().ok()).unwrap_or(1);
        options.retain(|key, _| !OF_THE_CLUSTER.iter().any(|prefix| key.starts_with(prefix)));
        options
            .entry("execution.checkpointing.externalized-checkpoint-retention")
            .or_insert("RETAIN_ON_CANCELLATION".into());
        let request = json!({
            "jobId": job_id,
            "entryClass": job["entryClass"],
            "programArgsList": job["args"],
            "parallelism": spec["taskManager"]["replicas"].as_u64().map(|replicas| replicas * slots).or(job["parallelism"].as_u64()),
            "savepointPath": savepoint,
            "allowNonRestoredState": job["allowNonRestoredState"],
            "flinkConfiguration": options,
        });
        let upload = self.flink.upload(&jar)?;
        let answer = self.flink.run(&upload, &request);
        self.flink.delete(&format!("/jars/{upload}"))?;
        let trace = match answer {
            Err(error) if self.flink.job(job_id).is_err() || error.to_string().contains(UNRESTORABLE) => {
                error.to_string().replace("\\n", "\n").replace("\\t", "\t")
            }
            _ => return Ok(Launch::Submitted),
        };
        anyhow::ensure!(
            !trace.contains(UNRESTORABLE) && (trace.contains("main method") || trace.contains("No jobs")),
            "{trace}"
        );
        // A cluster of the job's own has no REST handler around `main()`.
        let own = trace.find("org.apache.flink.client.program.ProgramInvocationException").unwrap_or(0);
        Ok(Launch::MainFailed(format!(
            "ApplicationExecutionException: Could not execute application.\nCaused by: {}",
            &trace[own..]
        )))
    }

    /// A path of Flink's, as a JobManager with volumes of its own would report it.
    pub(super) fn in_pod(&self, path: &str) -> String {
        path.replace(&*self.volumes.path().to_string_lossy(), "")
    }

    /// A highly available job that loses its pods keeps its checkpoint, even if a cancellation would delete it.
    pub(super) fn remove_pods(&mut self, pass: &mut Pass) -> Result<()> {
        let root = pass.option("state.checkpoints.dir").trim_start_matches("file://");
        let (own, kept) =
            (Path::new(root).join(text(&pass.status["jobStatus"]["jobId"])), Scratch::new("checkpoints")?);
        let copy =
            |from: &Path, to: &Path| Process::spawn(Command::new("cp").arg("-R").arg(from.join(".")).arg(to))?.wait();
        copy(&own, kept.path())?;
        self.delete_cluster(&pass.name, &mut pass.status)?;
        copy(kept.path(), &own).map(drop)
    }

    /// Without a JobManager and TaskManagers, a job ends where it is.
    pub(super) fn delete_cluster(&mut self, name: &str, status: &mut Value) -> Result<()> {
        let job_id = text(&status["jobStatus"]["jobId"]);
        if self.clusters.remove(name).is_some() && self.flink.job(job_id).is_ok_and(|job| !job.has_ended()) {
            self.flink.cancel(job_id)?;
        }
        self.server.delete(&format!("{}?gracePeriodSeconds=0&labelSelector=app%3D{name}", self.path("pods")))?;
        status["jobManagerDeploymentStatus"] = json!("MISSING");
        Ok(())
    }
}

fn pod(name: &str, spec: &Value, role: &str, component: &str) -> Value {
    let labels = json!({ "app": name, "component": component, "type": "flink-native-kubernetes" });
    let mut pod = json!({
        "metadata": { "name": format!("{name}-{component}"), "labels": labels },
        "spec": { "nodeName": node::NAME, "serviceAccountName": spec["serviceAccount"], "containers": [{ "name": MAIN, "image": spec["image"] }] },
    });
    merge_by_name(&mut pod, &spec["podTemplate"]);
    merge_by_name(&mut pod, &spec[role]["podTemplate"]);
    pod
}

fn merge_by_name(into: &mut Value, from: &Value) {
    match (into, from) {
        (_, Value::Null) => {}
        (into @ Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(name, field)| merge_by_name(&mut into[name], field));
        }
        (Value::Array(items), Value::Array(more)) => {
            for item in more {
                match items.iter_mut().find(|other| other["name"] == item["name"]) {
                    Some(other) => merge_by_name(other, item),
                    None => items.push(item.clone()),
                }
            }
        }
        (into, _) => *into = from.clone(),
    }
}
