//! What Kubernetes and Flink would make of a FlinkDeployment: pods, and a job that runs.

use std::fs;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::Operator;
use crate::kubernetes::{MAIN, text};
use crate::process::Scratch;
use crate::s3::S3;

/// Options of the job's own cluster, which mean nothing to the shared one.
const OF_THE_CLUSTER: [&str; 5] = ["kubernetes.", "high-availability", "taskmanager.", "io.tmp.dirs", "$internal."];

/// What became of a JobManager.
#[derive(Clone)]
pub enum Launch {
    Submitted,
    /// It reports a failed job, with this stack trace.
    MainFailed(String),
    /// Its container waits, for this reason.
    Waiting(&'static str),
}

impl Operator {
    /// No image whose name has `missing` in it can be pulled. A `local://` jar is a file on this machine.
    pub(super) fn launch(&self, name: &str, spec: &Value, job_id: &str, savepoint: Option<&str>) -> Result<Launch> {
        for (role, component) in [("taskManager", "taskmanager"), ("jobManager", "jobmanager")] {
            self.server.create(&self.path("pods"), pod(name, spec, role, component))?;
        }
        let (reason, log) = if text(&spec["image"]).contains("missing") {
            ("ImagePullBackOff", String::new())
        } else {
            match self.submit(spec, job_id, savepoint) {
                Ok(launch) => return Ok(launch),
                Err(error) => ("CrashLoopBackOff", format!("{error:#}")),
            }
        };
        let main = json!({
            "name": MAIN,
            "image": spec["image"],
            "state": { "waiting": { "reason": reason, "message": "Back-off" } },
            "lastState": { "terminated": { "exitCode": 1, "reason": "Error", "message": log } },
        });
        let status = format!("{}/{name}-jobmanager/status", self.path("pods"));
        self.server.patch(&status, &json!({ "status": { "containerStatuses": [main] } }))?;
        Ok(Launch::Waiting(reason))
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
            Err(error) if self.flink.job(job_id).is_err() => {
                error.to_string().replace("\\n", "\n").replace("\\t", "\t")
            }
            _ => return Ok(Launch::Submitted),
        };
        anyhow::ensure!(trace.contains("main method") || trace.contains("No jobs"), "{trace}");
        // A cluster of the job's own has no REST handler around `main()`.
        let own = trace.find("org.apache.flink.client.program.ProgramInvocationException").unwrap_or(0);
        Ok(Launch::MainFailed(format!(
            "ApplicationExecutionException: Could not execute application.\nCaused by: {}",
            &trace[own..]
        )))
    }

    /// Without a JobManager and TaskManagers, a job ends where it is.
    pub(super) fn delete_cluster(&mut self, name: &str, status: &mut Value) -> Result<()> {
        let job_id = text(&status["jobStatus"]["jobId"]);
        if self.clusters.remove(name).is_some() && self.flink.job(job_id).is_ok_and(|job| !job.has_ended()) {
            self.flink.cancel(job_id)?;
        }
        self.server.delete(&format!("{}?labelSelector=app%3D{name}", self.path("pods")))?;
        status["jobManagerDeploymentStatus"] = json!("MISSING");
        Ok(())
    }
}

fn pod(name: &str, spec: &Value, role: &str, component: &str) -> Value {
    let labels = json!({ "app": name, "component": component, "type": "flink-native-kubernetes" });
    let mut pod = json!({
        "metadata": { "name": format!("{name}-{component}"), "labels": labels },
        "spec": { "serviceAccountName": spec["serviceAccount"], "containers": [{ "name": MAIN, "image": spec["image"] }] },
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
