//! The stand-in's FlinkDeployments: observe, validate, then reconcile, as the operator's controller does.

mod pods;
mod snapshots;

use std::collections::{HashMap, HashSet};
use std::sync::Weak;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use self::pods::Launch;
use super::{ApiServer, text};
use crate::flink::Rest;
use crate::process::Scratch;

/// As by default, a job whose JobManager is up is looked at once a minute, unless its spec changes.
const RECONCILE_INTERVAL: Duration = Duration::from_secs(60);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
const RETRY_INTERVAL: Duration = Duration::from_secs(3);
const JOB_MANAGER_START: Duration = Duration::from_secs(3);
/// With this annotation, a running job is reported as if its JobManager did not answer.
pub const UNREACHABLE: &str = "testbed/unreachable";
const OPTION: &str = "kubernetes.operator";

pub struct Operator {
    server: &'static ApiServer,
    flink: Rest,
    clusters: HashMap<String, (Launch, Instant)>,
    namespace: String,
    /// By UID, the generation that was last reconciled and when the next pass is due.
    due: HashMap<String, (Value, Instant)>,
    used_job_ids: HashSet<String>,
    /// What became of the snapshots that are still reported as in progress.
    outcomes: HashMap<String, Value>,
    /// Each operator fails its first snapshot with a conflict.
    has_collided: bool,
    /// Holds the files of the JobManagers' volumes.
    volumes: Scratch,
}

/// One FlinkDeployment during one pass.
struct Pass {
    name: String,
    uid: String,
    generation: Value,
    spec: Value,
    status: Value,
}

impl Pass {
    fn reconciled(&self) -> Value {
        let stored = text(&self.status["reconciliationStatus"]["lastReconciledSpec"]);
        serde_json::from_str::<Value>(stored).unwrap_or_default()["spec"].take()
    }

    fn store(&mut self, spec: &Value, state: &str) {
        self.status["reconciliationStatus"] =
            json!({ "state": state, "lastReconciledSpec": json!({ "spec": spec }).to_string() });
    }

    /// Records the spec as acted on. Its `upgradeMode` then says how the job was suspended, not what was asked for.
    fn record(&mut self, job_state: &str, mode: &str, state: &str) {
        let mut spec = self.spec.clone();
        (spec["job"]["state"], spec["job"]["upgradeMode"]) = (json!(job_state), json!(mode));
        self.store(&spec, state);
        (self.status["observedGeneration"], self.status["error"]) = (self.generation.clone(), Value::Null);
    }

    fn phase(&self) -> String {
        text(&self.status["reconciliationStatus"]["state"]).to_owned()
    }

    fn job(&mut self) -> &mut Value {
        &mut self.status["jobStatus"]
    }

    fn state(&self) -> &str {
        text(&self.status["jobStatus"]["state"])
    }

    fn has_ended(&self) -> bool {
        matches!(self.state(), "FINISHED" | "CANCELED" | "FAILED")
    }

    fn job_path(&self) -> String {
        format!("/jobs/{}", text(&self.status["jobStatus"]["jobId"]))
    }

    fn option(&self, key: &str) -> &str {
        text(&self.spec["flinkConfiguration"][key])
    }

    /// The operator reports an exception and its first two causes.
    fn fail(&mut self, trace: &str) {
        let mut causes = trace.split("\nCaused by: ").map(|cause| {
            let line = cause.lines().next().unwrap_or_default();
            let (kind, message) = line.split_once(": ").unwrap_or((line, ""));
            json!({ "type": kind, "message": message })
        });
        let mut error = causes.next().unwrap_or_default();
        error["throwableList"] = causes.take(2).collect();
        self.status["error"] = json!(error.to_string());
    }
}

impl Operator {
    pub fn new(server: &'static ApiServer, namespace: &str, flink: Rest) -> Result<Self> {
        let (clusters, due, used_job_ids, outcomes, has_collided) = Default::default();
        let volumes = Scratch::new("volumes")?;
        Ok(Self {
            server,
            flink,
            clusters,
            namespace: namespace.to_owned(),
            due,
            used_job_ids,
            outcomes,
            has_collided,
            volumes,
        })
    }

    pub fn spawn(mut self, is_working: Weak<AtomicBool>) {
        std::thread::spawn(move || {
            while let Some(is_working) = is_working.upgrade().map(|flag| flag.load(Ordering::SeqCst)) {
                if is_working && let Err(error) = self.tick() {
                    eprintln!("the operator will try again after: {error:#}");
                }
                std::thread::sleep(PROGRESS_INTERVAL);
            }
        });
    }

    fn path(&self, plural: &str) -> String {
        super::backend::path(&self.namespace, plural)
    }

    fn tick(&mut self) -> Result<()> {
        for object in self.server.list(&self.path("flinkdeployments"))? {
            let metadata = &object["metadata"];
            let is_early = |(seen, at): &(Value, Instant)| *seen == metadata["generation"] && Instant::now() < *at;
            if !self.due.get(text(&metadata["uid"])).is_some_and(is_early) {
                let due = Instant::now() + self.control(&object)?;
                self.due.insert(text(&metadata["uid"]).to_owned(), (metadata["generation"].clone(), due));
            }
        }
        self.server.list(&self.path("flinkstatesnapshots"))?.iter().try_for_each(|it| self.reconcile_snapshot(it))
    }

    /// Returns how long until the next pass.
    fn control(&mut self, object: &Value) -> Result<Duration> {
        let metadata = &object["metadata"];
        let mut pass = Pass {
            name: text(&metadata["name"]).to_owned(),
            uid: text(&metadata["uid"]).to_owned(),
            generation: metadata["generation"].clone(),
            spec: object["spec"].clone(),
            status: object["status"].clone(),
        };
        let path = format!("{}/{}", self.path("flinkdeployments"), pass.name);
        if !metadata["deletionTimestamp"].is_null() && !is_readable(&pass.spec) {
            return Ok(RETRY_INTERVAL);
        } else if !metadata["deletionTimestamp"].is_null() {
            // Whatever `upgradeMode` says, a deletion takes no savepoint.
            self.delete_cluster(&pass.name, &mut pass.status)?;
            return self.server.patch(&path, &json!({ "metadata": { "finalizers": null } })).map(|_| Duration::ZERO);
        } else if metadata["finalizers"].is_null() {
            self.server.patch(
                &path,
                &json!({ "metadata": { "finalizers": ["flinkdeployments.flink.apache.org/finalizer"] } }),
            )?;
        }

        self.observe(&mut pass)?;
        if !metadata["annotations"][UNREACHABLE].is_null() && pass.state() == "RUNNING" {
            pass.job()["state"] = json!("RECONCILING");
        }
        let outcome =
            if validate(&mut pass) { self.write(&pass).and_then(|()| self.reconcile(&mut pass)) } else { Ok(()) };
        if let Err(error) = &outcome {
            pass.fail(&format!("{error:#}"));
        }
        self.write(&pass)?;
        let is_busy = pass.status["jobManagerDeploymentStatus"] == "DEPLOYING" || pass.state() == "CANCELLING";
        let is_upgrading = pass.reconciled()["job"]["state"] == "suspended" && pass.spec["job"]["state"] != "suspended";
        Ok(match outcome {
            Err(_) => RETRY_INTERVAL,
            Ok(()) if is_busy || is_upgrading => PROGRESS_INTERVAL,
            Ok(()) => RECONCILE_INTERVAL,
        })
    }

    fn write(&self, pass: &Pass) -> Result<()> {
        let patch = json!([{ "op": "add", "path": "/status", "value": pass.status }]);
        let path = format!("{}/{}/status", self.path("flinkdeployments"), pass.name);
        self.server.send("PATCH", &path, "application/json-patch+json", patch).map(drop)
    }

    fn observe(&mut self, pass: &mut Pass) -> Result<()> {
        let Some((launch, began)) = self.clusters.get(&pass.name).cloned() else { return Ok(()) };
        if pass.reconciled()["job"]["state"] != "running" {
            return Ok(());
        }
        let (state, start_time, failure) = match launch {
            Launch::Waiting(reason) => {
                pass.status["jobManagerDeploymentStatus"] = json!("ERROR");
                pass.fail(&format!("DeploymentFailedException: {reason}"));
                return Ok(());
            }
            Launch::Forgotten => {
                (pass.status["jobManagerDeploymentStatus"], pass.status["error"]) =
                    (json!("READY"), json!("Job Not Found"));
                return Ok(());
            }
            Launch::MainFailed(trace) => ("FAILED".to_owned(), json!(fastrand::u32(..)), Some(trace)),
            Launch::Submitted => self.observe_job(pass)?,
        };
        if state == "CREATED" && began.elapsed() < JOB_MANAGER_START {
            return Ok(());
        }
        pass.status["jobManagerDeploymentStatus"] = json!("READY");
        if state != pass.state() {
            pass.job()["updateTime"] = json!(jiff::Timestamp::now().as_millisecond().to_string());
            (pass.job()["state"], pass.job()["startTime"]) = (json!(state), json!(start_time.to_string()));
        }
        match failure.filter(|_| state == "FAILED") {
            Some(trace) => pass.fail(&trace),
            None => pass.status["error"] = Value::Null,
        }
        if state == "CANCELED" {
            // The reconciliation's state stays as it is, and the generation unobserved.
            let mut spec = pass.reconciled();
            spec["job"]["state"] = json!("suspended");
            pass.store(&spec, &pass.phase());
        }
        if pass.has_ended() {
            let latest = self.final_statistics(pass);
            let entries = ["restored", "completed", "savepoint"].map(|kind| &latest[kind]);
            let newest = entries.into_iter().filter(|entry| entry.is_object()).max_by_key(|entry| entry["id"].as_i64());
            if newest.is_some() || state == "CANCELED" {
                pass.job()["upgradeSavepointPath"] =
                    json!(newest.map(|entry| self.in_pod(text(&entry["external_path"]))));
            }
        }
        Ok(())
    }

    /// The job's state, start time and failure. The first five lines of its latest exception become an event.
    fn observe_job(&self, pass: &mut Pass) -> Result<(String, Value, Option<String>)> {
        let overview = self.flink.get("/jobs/overview")?;
        let id = pass.job()["jobId"].clone();
        let Some(job) = overview["jobs"].as_array().into_iter().flatten().find(|job| job["jid"] == id) else {
            bail!("Flink does not list job {id}");
        };
        pass.job()["jobName"] = job["name"].clone();
        let up = ["running", "finished"].iter().filter_map(|state| job["tasks"][state].as_u64()).sum::<u64>();
        let is_starting = job["state"] == "INITIALIZING" || (job["state"] == "RUNNING" && job["tasks"]["total"] != up);
        let state = if is_starting { "CREATED" } else { text(&job["state"]) };
        // Asking early would fill Flink's cache with an empty history.
        let history = if state == "CREATED" && pass.state() == "RECONCILING" {
            Value::Null
        } else {
            self.flink.get(&format!("{}/exceptions", pass.job_path()))?
        };
        let latest = &history["exceptionHistory"]["entries"][0];
        if let Some(at) = latest["timestamp"].as_i64() {
            let annotations = json!({ "exception-timestamp": jiff::Timestamp::from_millisecond(at)?.to_string() });
            let event = json!({
                "metadata": { "generateName": "exception-", "annotations": annotations },
                "involvedObject": { "kind": "FlinkDeployment", "namespace": self.namespace, "name": pass.name, "uid": pass.uid },
                "reason": "JobException",
                "message": text(&latest["stacktrace"]).lines().take(5).collect::<Vec<_>>().join("\n"),
            });
            self.server.create(&self.path("events"), event)?;
        }
        let result = self.flink.get(&format!("{}/execution-result", pass.job_path())).unwrap_or_default();
        let failure = result["job-execution-result"]["failure-cause"]["stack-trace"].as_str();
        Ok((state.to_owned(), job["start-time"].clone(), failure.map(str::to_owned)))
    }

    fn final_statistics(&self, pass: &Pass) -> Value {
        self.flink
            .get(&format!("{}/checkpoints", pass.job_path()))
            .map(|mut it| it["latest"].take())
            .unwrap_or_default()
    }

    fn reconcile(&mut self, pass: &mut Pass) -> Result<()> {
        ensure!(is_readable(&pass.spec), "RuntimeException: Failed to load configuration");
        let (last, job) = (pass.reconciled(), pass.spec["job"].clone());
        let (wants_running, initial) = (job["state"] != "suspended", job["initialSavepointPath"].as_str());
        let nonce = &job["savepointRedeployNonce"];
        if last.is_null() && !wants_running {
            return Ok(());
        } else if last.is_null() || (!nonce.is_null() && *nonce != last["job"]["savepointRedeployNonce"]) {
            // These two are the only times that `initialSavepointPath` is read.
            pass.job()["upgradeSavepointPath"] = json!(initial);
            return self.deploy(pass, initial);
        } else if essence(&last) == essence(&pass.spec) && pass.phase() != "UPGRADING" {
            pass.status["observedGeneration"] = pass.generation.clone();
            return Ok(());
        } else if last["job"]["state"] == "running" {
            return self.suspend(pass, wants_running);
        } else if !wants_running {
            return Ok(());
        }
        let keeps_state = job["upgradeMode"] != "stateless" && last["job"]["upgradeMode"] == "savepoint";
        let path = pass.job()["upgradeSavepointPath"].as_str().filter(|_| keeps_state).map(str::to_owned);
        self.deploy(pass, path.as_deref())
    }

    fn suspend(&mut self, pass: &mut Pass, wants_running: bool) -> Result<()> {
        let mode = pass.spec["job"]["upgradeMode"].as_str().unwrap_or("stateless").to_owned();
        let may_fall_back = pass.option(&format!("{OPTION}.job.upgrade.last-state-fallback.enabled")) != "false";
        let has_ha = !pass.option("high-availability.type").is_empty();
        let may_cancel =
            !has_ha || pass.option(&format!("{OPTION}.job.upgrade.last-state.job-cancel.enabled")) == "true";
        let restore_mode = match (mode.as_str(), pass.state()) {
            ("stateless", _) => self.delete_cluster(&pass.name, &mut pass.status).map(|()| "stateless")?,
            _ if pass.has_ended() => "savepoint",
            (_, "CANCELLING") => return Ok(()),
            ("savepoint", "RUNNING") => {
                let format = Some(pass.option(&format!("{OPTION}.savepoint.format.type"))).filter(|it| !it.is_empty());
                // Like an administrator's default, this drains unless the spec says otherwise.
                let drain = pass.option(&format!("{OPTION}.job.drain-on-savepoint-deletion")) != "false";
                let request = json!({ "targetDirectory": pass.option("state.savepoints.dir"), "formatType": format, "drain": drain });
                match self.operate(
                    &format!("{}/stop", pass.job_path()),
                    &request,
                    &format!("{}/savepoints", pass.job_path()),
                ) {
                    Ok(stopped) => pass.job()["upgradeSavepointPath"] = stopped["location"].clone(),
                    Err(trace) => bail!("UpgradeFailureException: Savepoint Error\nCaused by: {trace}"),
                }
                "savepoint"
            }
            ("savepoint", _) if !may_fall_back => return Ok(()),
            (_, state) if state != "RECONCILING" && may_cancel => {
                self.flink.cancel(text(&pass.job()["jobId"]))?;
                let mut spec = pass.reconciled();
                (spec["job"]["upgradeMode"], pass.job()["state"]) = (json!("savepoint"), json!("CANCELLING"));
                pass.store(&spec, "UPGRADING");
                return Ok(());
            }
            // Only the high-availability data knows the state now, and `upgradeSavepointPath` is stale.
            _ => self.remove_pods(pass).map(|()| "last-state")?,
        };
        pass.job()["state"] = json!("FINISHED");
        pass.record("suspended", restore_mode, if wants_running { "UPGRADING" } else { "DEPLOYED" });
        Ok(())
    }

    fn deploy(&mut self, pass: &mut Pass, savepoint: Option<&str>) -> Result<()> {
        self.delete_cluster(&pass.name, &mut pass.status)?;
        // The shared Flink takes no job ID twice, so a job that is restarted gets another even if its ID is fixed.
        let fixed = pass.option("$internal.pipeline.job-id").to_owned();
        let is_usable = !fixed.is_empty() && self.used_job_ids.insert(fixed.clone());
        let job_id = if is_usable { fixed } else { uuid::Uuid::new_v4().simple().to_string() };
        // The new ID is published beside the old job's state.
        pass.job()["jobId"] = json!(job_id);
        self.write(pass)?;
        let launch = self.launch(&pass.name, &pass.spec, &job_id, savepoint)?;
        self.clusters.insert(pass.name.clone(), (launch, Instant::now()));
        pass.job()["state"] = json!("RECONCILING");
        pass.status["jobManagerDeploymentStatus"] = json!("DEPLOYING");
        pass.record("running", if savepoint.is_some() { "savepoint" } else { "stateless" }, "DEPLOYED");
        Ok(())
    }
}

/// The part of a spec whose change restarts the job.
fn essence(spec: &Value) -> Value {
    let mut spec = spec.clone();
    for ignored in ["upgradeMode", "initialSavepointPath", "allowNonRestoredState"] {
        spec["job"][ignored] = Value::Null;
    }
    spec["job"]["state"] = json!(spec["job"]["state"] == "suspended");
    spec["flinkConfiguration"][OPTION] = Value::Null;
    spec["flinkConfiguration"].as_object_mut().into_iter().for_each(|it| it.retain(|key, _| !key.starts_with(OPTION)));
    spec
}

/// The operator makes Flink's configuration of the spec even to delete an object. These are two of the fields.
fn is_readable(spec: &Value) -> bool {
    let policy = spec["imagePullPolicy"].as_str();
    has_readable_memory(spec) && matches!(policy, None | Some("Always" | "IfNotPresent" | "Never"))
}

fn has_readable_memory(spec: &Value) -> bool {
    spec["jobManager"]["resource"]["memory"].as_str().is_none_or(|size| size.starts_with(|c: char| c.is_ascii_digit()))
}

/// Whether there is a spec to go on with. An invalid one gives way to the last, which is started if it was upgrading.
fn validate(pass: &mut Pass) -> bool {
    let (job, last) = (&pass.spec["job"], pass.reconciled());
    let is_redeploy = !last.is_null() && job["savepointRedeployNonce"] != last["job"]["savepointRedeployNonce"];
    let mode = job["upgradeMode"].as_str().unwrap_or("stateless");
    let complaint = match () {
        () if pass.name.len() > 45 => "The FlinkDeployment name is invalid",
        () if mode != "stateless" && pass.option("state.checkpoints.dir").is_empty() => {
            "Checkpoint directory must be defined"
        }
        () if mode == "savepoint" && pass.option("state.savepoints.dir").is_empty() => {
            "Savepoint directory must be defined"
        }
        () if job["parallelism"].as_i64() < Some(1) => "Job parallelism must be larger than 0",
        () if is_redeploy && job["initialSavepointPath"].is_null() => "InitialSavepointPath must not be empty",
        () if !has_readable_memory(&pass.spec) => "JobManager resource memory parse error",
        () if pass.spec["serviceAccount"].is_null() => "spec.serviceAccount must be defined",
        () => return true,
    };
    pass.fail(&format!("org.apache.flink.kubernetes.operator.exception.ValidationException: {complaint}"));
    (pass.spec, pass.generation) = (last, pass.status["observedGeneration"].clone());
    if pass.spec.is_object() && pass.phase() == "UPGRADING" {
        pass.spec["job"]["state"] = json!("running");
    }
    pass.spec.is_object()
}
