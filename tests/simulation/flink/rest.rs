//! The cluster's REST API.

use bytes::Bytes;
use flink_provider::service::session::{Body, Request, Response};
use serde_json::{Value, json};

use super::job::{Phase, Task};
use super::{Flink, Millis, SAVEPOINTS, SnapshotKind, Submission};
use crate::history::Jar;
use crate::oracle::{Caller, JobNumber, State};

const CACHED_FOR: Millis = 3_000;
const SLOTS: usize = 4;
const UNKNOWN_JOB: &str = "org.apache.flink.runtime.messages.FlinkJobNotFoundException: Could not find Flink job";

pub enum Reply {
    Now(Response),
    /// The answer comes when `main()` ends, which it does even if nobody waits.
    Later(Main),
    Down,
}

/// A jar's `main()`, running in the JobManager.
pub struct Main {
    pub takes: Millis,
    incarnation: u32,
    submission: Submission,
    dry: bool,
}

fn ok(body: impl Into<Bytes>) -> Response {
    Response { status: 200, body: body.into() }
}

fn error(status: u16, cause: &str) -> Response {
    let trace = format!("org.apache.flink.runtime.rest.handler.RestHandlerException\nCaused by: {cause}");
    Response { status, body: json!({ "errors": [trace] }).to_string().into() }
}

impl Flink {
    pub fn handle(&mut self, request: &Request, by: Caller, omit_live: bool) -> Reply {
        if self.now < self.down_until {
            return Reply::Down;
        }
        let matches = |pattern: &str| {
            let path = request.path.join("/");
            pattern.strip_prefix('*').map_or(path == pattern, |end| path.ends_with(end))
        };
        if let Some((_, status, body)) = self.canned.filter(|(pattern, ..)| matches(pattern)) {
            return Reply::Now(Response { status, body: body.into() });
        }
        let body = if let Body::Json(body) = &request.body { body } else { &Value::Null };
        let path: Vec<_> = request.path.iter().map(String::as_str).collect();
        Reply::Now(match (request.method.as_str(), &path[..]) {
            ("GET", ["config"]) => ok(r#"{"flink-version":"2.3.0","features":{"web-submit":true}}"#),
            ("GET", ["jobmanager", "config"]) => ok(format!(
                r#"[{{"key":"web.tmpdir","value":"/tmp/flink-web-{}"}},{{"key":"state.savepoints.dir","value":"{SAVEPOINTS}"}}]"#,
                self.incarnation
            )),
            ("GET", ["overview"]) => {
                let taken: usize =
                    self.live().map(|job| if self.jobs[job].jar == Jar::TooWide { SLOTS } else { 1 }).sum();
                ok(format!(r#"{{"slots-total":{SLOTS},"slots-available":{}}}"#, SLOTS.saturating_sub(taken)))
            }
            ("GET", ["jobs", "overview"]) => self.overview(omit_live),
            ("GET", ["jars"]) => {
                ok(json!({ "files": self.jars.iter().map(|id| json!({ "id": id })).collect::<Vec<_>>() }).to_string())
            }
            ("POST", ["jars", "upload"]) => {
                let Body::Jar { name, .. } = &request.body else { panic!("an upload without a jar") };
                self.serial += 1;
                self.jars.push(format!("{}_{name}", self.serial));
                ok(format!(r#"{{"filename":"/tmp/upload/{}_{name}"}}"#, self.serial))
            }
            (method, ["jars", id, ..]) if !self.jars.iter().any(|jar| jar == id) => error(
                if method == "DELETE" { 400 } else { 500 },
                "java.io.FileNotFoundException: Jar file does not exist",
            ),
            ("DELETE", ["jars", id]) => {
                self.jars.retain(|jar| jar != id);
                ok("{}")
            }
            ("POST", ["jars", _, act]) => return Reply::Later(self.begin_main(body, by, *act == "plan")),
            ("POST", ["savepoint-disposal"]) => {
                self.serial += 1;
                let outcome = self.dispose(body["savepoint-path"].as_str().unwrap());
                self.operations.insert(self.serial.to_string(), Some((outcome, self.now)));
                ok(format!(r#"{{"request-id":"{}"}}"#, self.serial))
            }
            ("GET", ["savepoint-disposal", trigger]) => self.progress(trigger),
            ("GET", ["jobs", _, "savepoints" | "checkpoints", trigger]) if *trigger != "config" => {
                self.progress(trigger)
            }
            ("POST", ["jobs", id, act]) => self.trigger(id, act, body, by),
            (method, ["jobs", id, view @ ..]) => match (self.listed(id), method, view) {
                (None, _, ["status"]) => error(500, UNKNOWN_JOB),
                (None, ..) => error(404, UNKNOWN_JOB),
                (Some(job), "PATCH", []) => match self.jobs[job].phase {
                    Phase::Ended("CANCELED") => ok("{}"),
                    Phase::Ended(_) => {
                        error(409, "org.apache.flink.runtime.messages.FlinkJobTerminatedWithoutCancellationException")
                    }
                    _ => {
                        self.cancel(job, by);
                        ok("{}")
                    }
                },
                (Some(job), "GET", ["status"]) => ok(format!(r#"{{"status":"{}"}}"#, self.jobs[job].state())),
                (Some(job), "GET", []) => self.cached(job, "details", Self::details),
                (Some(job), "GET", ["exceptions"]) => self.cached(job, "exceptions", Self::exceptions),
                (Some(job), "GET", ["checkpoints", ..]) if !self.jobs[job].initialised => {
                    error(404, "org.apache.flink.runtime.rest.NotFoundException: Checkpointing has not been enabled.")
                }
                (Some(job), "GET", ["checkpoints"]) => self.cached(job, "statistics", Self::statistics),
                (Some(job), "GET", ["checkpoints", "config"]) => ok(format!(
                    r#"{{"interval":{},"externalization":{{"enabled":{},"delete_on_cancellation":{}}}}}"#,
                    self.jobs[job].interval.map_or(i64::MAX, |interval| interval as i64),
                    self.jobs[job].retains,
                    !self.jobs[job].retains
                )),
                _ => panic!("{method} {path:?} is not simulated"),
            },
            (method, _) => panic!("{method} {path:?} is not simulated"),
        })
    }

    fn begin_main(&self, body: &Value, by: Caller, dry: bool) -> Main {
        let option = |key: &str| body["flinkConfiguration"][key].as_str();
        let text = |key: &str| body[key].as_str().unwrap_or_default().to_owned();
        let submission = Submission {
            id: text("jobId"),
            name: option("pipeline.name").unwrap_or_default().to_owned(),
            intent: body["programArgsList"][0].as_str().unwrap().parse().unwrap(),
            by,
            restore_from: text("savepointPath"),
            allow_non_restored_state: body["allowNonRestoredState"] == true,
            checkpoint_root: option("execution.checkpointing.dir").map(str::to_owned),
            periodic: option("execution.checkpointing.interval").is_some(),
            retains: option("execution.checkpointing.externalized-checkpoint-retention")
                == Some("RETAIN_ON_CANCELLATION"),
            restarts: option("restart-strategy.type") != Some("none"),
        };
        let takes = match self.oracle.intents[submission.intent].jar {
            Jar::Slow(seconds) => Millis::from(seconds) * 1000,
            _ => 100,
        };
        Main { takes, incarnation: self.incarnation, submission, dry }
    }

    /// `None` if the JobManager died first.
    pub fn end_main(&mut self, Main { incarnation, submission, dry, .. }: &Main) -> Option<Response> {
        const THROWS: &str =
            "java.lang.IllegalArgumentException: no topic\n\tat com.example.Orders.main(Orders.java:41)";
        let jar = self.oracle.intents[submission.intent].jar;
        (*incarnation == self.incarnation).then(|| match jar {
            Jar::ThrowsInMain => error(if *dry { 500 } else { 400 }, THROWS),
            _ if *dry => {
                let parallelism = if jar == Jar::TooWide { 2 * SLOTS } else { 1 };
                ok(format!(r#"{{"plan":{{"type":"STREAMING","nodes":[{{"parallelism":{parallelism}}}]}}}}"#))
            }
            _ => {
                let submitted = self.submit(submission).and_then(|()| match jar {
                    Jar::ThrowsAfterSubmitting => Err(THROWS.to_owned()),
                    Jar::SubmitsTwice => self.submit(submission),
                    _ => Ok(()),
                });
                submitted
                    .map_or_else(|cause| error(400, &cause), |()| ok(format!(r#"{{"jobid":"{}"}}"#, submission.id)))
            }
        })
    }

    fn trigger(&mut self, id: &str, act: &str, body: &Value, by: Caller) -> Response {
        let key = body["triggerId"].as_str().unwrap();
        if self.operation(key).is_none() {
            self.operations.insert(key.to_owned(), None);
            let (trigger, directory) =
                (key.to_owned(), |name: &str| body[name].as_str().unwrap_or(SAVEPOINTS).to_owned());
            let task = match act {
                "checkpoints" => Task::Checkpoint { trigger },
                "savepoints" => Task::Savepoint { trigger, directory: directory("target-directory"), by },
                "stop" => Task::Stop { trigger, directory: directory("targetDirectory"), by, spoiler: None },
                _ => panic!("POST {act} is not simulated"),
            };
            let job = self.listed(id).filter(|job| self.jobs[*job].is_live()).ok_or(UNKNOWN_JOB);
            if let Err(cause) = job.and_then(|job| self.begin(job, task)) {
                self.complete(key, Err(cause));
            }
        } else if act == "stop" {
            self.reach("a stop is joined");
        }
        ok("{}")
    }

    fn progress(&self, trigger: &str) -> Response {
        let operation = match self.operation(trigger) {
            None => {
                return error(404, "org.apache.flink.runtime.rest.NotFoundException: Operation not found under key");
            }
            Some(None) => return ok(r#"{"status":{"id":"IN_PROGRESS"}}"#),
            Some(Some(Ok(snapshot))) => json!({ "location": snapshot.and_then(|it| self.snapshots[it].path.as_ref()) }),
            Some(Some(Err(cause))) => json!({ "failure-cause": { "stack-trace": cause } }),
        };
        ok(format!(r#"{{"status":{{"id":"COMPLETED"}},"operation":{operation}}}"#))
    }

    fn overview(&self, omit_live: bool) -> Response {
        let mut body = String::with_capacity(1024) + r#"{"jobs":["#;
        for job in self.jobs.iter().filter(|job| job.listed && !(omit_live && job.is_live())) {
            let tasks = match job.phase {
                Phase::Running => r#"{"total":2,"running":2}"#,
                Phase::Starved => r#"{"total":2,"scheduled":2}"#,
                _ => r#"{"total":2}"#,
            };
            let (comma, modified) = (if body.ends_with('[') { "" } else { "," }, job.modified.to_string());
            body.extend([comma, r#"{"jid":""#, &job.id, r#"","name":""#, &job.name, r#"","state":""#, job.state()]);
            body.extend([r#"","last-modification":"#, &modified, r#","tasks":"#, tasks, "}"]);
        }
        ok(body + "]}")
    }

    /// The first look fills the cache, so an early look delays the truth.
    fn cached(&mut self, job: JobNumber, view: &'static str, render: fn(&Self, JobNumber) -> String) -> Response {
        if self.cache.get(&(job, view)).is_none_or(|(at, _)| self.now >= at + CACHED_FOR) {
            self.cache.insert((job, view), (self.now, render(self, job).into()));
        }
        ok(self.cache[&(job, view)].1.clone())
    }

    fn details(&self, job: JobNumber) -> String {
        let job = &self.jobs[job];
        let end = if job.is_live() { -1 } else { job.modified as i64 };
        let vertices = if job.initialised { r#"{"parallelism":1,"slotSharingGroupId":"default"}"# } else { "" };
        let (state, now) = (job.state(), self.now);
        format!(r#"{{"state":"{state}","job-type":"STREAMING","end-time":{end},"now":{now},"vertices":[{vertices}]}}"#)
    }

    fn exceptions(&self, job: JobNumber) -> String {
        let entries: Vec<_> = self.jobs[job].exception.iter().map(|trace| json!({ "stacktrace": trace })).collect();
        json!({ "exceptionHistory": { "entries": entries } }).to_string()
    }

    fn statistics(&self, job: JobNumber) -> String {
        let entry = |state: State, is_restored: bool| {
            let Some(snapshot) = state.map(|number| &self.snapshots[number]) else { return "null".to_owned() };
            let path = snapshot.path.as_deref().unwrap_or("<checkpoint-not-externally-addressable>");
            let (id, is_savepoint) = (snapshot.id, snapshot.kind != SnapshotKind::Checkpoint);
            let common = format!(r#""id":{id},"external_path":"{path}","is_savepoint":{is_savepoint}"#);
            if is_restored {
                return format!("{{{common}}}");
            }
            let kind = match snapshot.kind {
                SnapshotKind::Checkpoint => "CHECKPOINT",
                SnapshotKind::Savepoint => "SAVEPOINT",
                SnapshotKind::Stop => "SYNC_SAVEPOINT",
            };
            // Flink does not hear of a savepoint's disposal.
            let (discarded, at) = (!snapshot.exists && !is_savepoint, snapshot.taken_at.as_millisecond());
            format!(r#"{{{common},"checkpoint_type":"{kind}","discarded":{discarded},"trigger_timestamp":{at}}}"#)
        };
        let latest = self.jobs[job].latest;
        let (completed, savepoint, restored) =
            (entry(latest.completed, false), entry(latest.savepoint, false), entry(latest.restored, true));
        format!(r#"{{"latest":{{"completed":{completed},"savepoint":{savepoint},"restored":{restored}}}}}"#)
    }
}
