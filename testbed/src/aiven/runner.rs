//! Runs one deployment on the real cluster, and keeps its record up to date.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::model::Deployment;
use super::{Shared, lock};
use crate::flink::Rest;

const POLL: Duration = Duration::from_millis(50);
/// How long a status lasts that stands for no real work.
const MOMENT: Duration = Duration::from_millis(15);

/// How a stop ends without a savepoint.
#[derive(Clone, Copy, Debug)]
pub enum StopFailure {
    JobLivesOn,
    JobFails,
    JobIsCancelled,
}

pub enum Order {
    Stop(Option<StopFailure>),
    Cancel,
    Delete,
}

pub struct Launch {
    pub deployment: String,
    pub name: String,
    pub jar: PathBuf,
    pub restarts: bool,
    pub request: Value,
}

/// The cluster, with one recent listing of its jobs for all runners.
pub struct Flink {
    pub rest: Rest,
    listing: Mutex<(Instant, Value)>,
}

impl Flink {
    pub fn new(rest: Rest) -> Self {
        Self { rest, listing: Mutex::new((Instant::now(), Value::Null)) }
    }

    /// The job's row in a listing that was asked for after `since`.
    fn job(&self, id: &str, since: Instant) -> Result<Value> {
        let mut listing = lock(&self.listing);
        if listing.0 < since {
            *listing = (Instant::now(), self.rest.get("/jobs/overview")?);
        }
        Ok(listing.1["jobs"].as_array().into_iter().flatten().find(|job| job["jid"] == id).cloned().unwrap_or_default())
    }
}

pub struct Runner {
    orders: Sender<Order>,
    thread: JoinHandle<()>,
}

impl Runner {
    pub(super) fn spawn(shared: Arc<Shared>, launch: Launch) -> Self {
        let (orders, inbox) = mpsc::channel();
        Self { orders, thread: thread::spawn(move || Run { shared, launch, inbox }.live()) }
    }

    pub fn send(&self, order: Order) {
        let _ = self.orders.send(order);
    }

    /// Waits until the job, if there is one, has been cancelled.
    pub fn dismiss(self) {
        drop(self.orders);
        let _ = self.thread.join();
    }
}

struct Run {
    shared: Arc<Shared>,
    launch: Launch,
    inbox: Receiver<Order>,
}

impl Run {
    fn live(self) {
        if let Err(error) = self.submit().and_then(|job| self.follow(&job)) {
            let cause = root_cause(&format!("{error:#}"));
            self.update(|record| (record.status, record.error) = ("FAILED", Some(cause)));
        }
        if self.inbox.iter().any(|order| matches!(order, Order::Delete)) {
            self.delete();
        }
    }

    fn submit(&self) -> Result<String> {
        let (rest, request) = (&self.shared.flink.rest, &self.launch.request);
        let parallelism = request["parallelism"].as_u64().unwrap_or(1);
        let slots = rest.get("/overview")?["slots-total"].as_u64().unwrap_or_default();
        ensure!(parallelism <= slots, "a parallelism of {parallelism} needs more than the service's {slots} slots");
        let jar = rest.upload(&self.launch.jar)?;
        let run = json!({
            "entryClass": request["entry_class"],
            "programArgsList": request["program_args"],
            "parallelism": parallelism,
            "savepointPath": request["starting_savepoint"],
            "flinkConfiguration": {
                "pipeline.name": self.launch.name,
                "execution.checkpointing.interval": "1s",
                "execution.checkpointing.dir": format!("file://{}/checkpoints", self.directory().display()),
                "restart-strategy.type": if self.launch.restarts { "exponential-delay" } else { "none" },
            },
        });
        let job = rest.run(&jar, &run);
        rest.delete(&format!("/jars/{jar}"))?;
        let job = job?;
        self.pass_rarely_through(&["RECONCILING", "STATUS_OF_A_LATER_API"]);
        self.update(|record| (record.status, record.job_id) = ("CREATED", Some(job.clone())));
        Ok(job)
    }

    /// Returns when the job has ended.
    fn follow(&self, job: &str) -> Result<()> {
        let rest = &self.shared.flink.rest;
        loop {
            let since = Instant::now();
            match self.inbox.recv_timeout(POLL) {
                Ok(Order::Stop(failure)) if self.stop(job, failure)? => return Ok(()),
                Ok(Order::Cancel) => return self.cancel(job, "CANCELED"),
                Err(RecvTimeoutError::Disconnected) => return rest.cancel(job),
                Ok(_) => continue,
                Err(RecvTimeoutError::Timeout) => {}
            }
            let Ok(seen) = self.shared.flink.job(job, since) else { continue };
            let tasks = |state: &str| seen["tasks"][state].as_u64().unwrap_or_default();
            let status = match seen["state"].as_str() {
                Some("RUNNING") if tasks("running") + tasks("finished") == tasks("total") => "RUNNING",
                Some("RESTARTING") => "RESTARTING",
                Some("FAILING") => "FAILING",
                Some("CANCELLING") => "CANCELLING",
                Some("CANCELED") => "CANCELED",
                Some("FINISHED") => "FINISHED",
                Some("FAILED") | None => "FAILED",
                Some(_) => continue,
            };
            let error = matches!(status, "RESTARTING" | "FAILED").then(|| self.exception(job)).flatten();
            let ended = self.update(|record| {
                // An order that came meanwhile is for the next round, unless there is no job left to give it to.
                if !record.status.ends_with("_REQUESTED") || matches!(status, "CANCELED" | "FINISHED" | "FAILED") {
                    record.status = status;
                }
                record.error = error.or(record.error.take());
                record.has_ended()
            });
            if ended == Some(true) {
                return Ok(());
            }
        }
    }

    /// Returns whether the job has ended.
    fn stop(&self, job: &str, failure: Option<StopFailure>) -> Result<bool> {
        thread::sleep(MOMENT);
        self.pass_rarely_through(&["SAVING"]);
        self.pass_through("SAVING_AND_STOP");
        let stopped = match failure {
            None => self.shared.flink.rest.stop(job, &json!({ "targetDirectory": self.directory(), "drain": false })),
            Some(StopFailure::JobLivesOn) => Err(anyhow::anyhow!("the savepoint could not be written")),
            Some(StopFailure::JobFails) => return self.cancel(job, "FAILED").map(|()| true),
            Some(StopFailure::JobIsCancelled) => return self.cancel(job, "CANCELED").map(|()| true),
        };
        let ended = stopped.is_ok();
        self.update(|record| match stopped {
            Ok(path) => (record.status, record.savepoint) = ("FINISHED", Some(path)),
            Err(error) => (record.status, record.error) = ("FAILING", Some(root_cause(&format!("{error:#}")))),
        });
        Ok(ended)
    }

    fn cancel(&self, job: &str, end: &'static str) -> Result<()> {
        self.pass_through("CANCELLING");
        self.shared.flink.rest.cancel(job)?;
        self.update(|record| record.status = end);
        Ok(())
    }

    fn delete(&self) {
        thread::sleep(MOMENT);
        self.pass_through("DELETING");
        let mut world = self.shared.world();
        if world.reading.delete_destroys_savepoint {
            let _ = std::fs::remove_dir_all(self.directory());
        }
        for application in &mut world.applications {
            application.deployments.retain(|record| record.id != self.launch.deployment);
        }
    }

    fn exception(&self, job: &str) -> Option<String> {
        let exceptions = self.shared.flink.rest.get(&format!("/jobs/{job}/exceptions")).ok()?;
        exceptions["exceptionHistory"]["entries"][0]["stacktrace"].as_str().map(root_cause)
    }

    fn directory(&self) -> PathBuf {
        self.shared.files.path().join(&self.launch.deployment)
    }

    fn pass_rarely_through(&self, statuses: &[&'static str]) {
        if self.shared.world().reading.uses_rare_statuses {
            statuses.iter().for_each(|status| self.pass_through(status));
        }
    }

    fn pass_through(&self, status: &'static str) {
        self.update(|record| record.status = status);
        thread::sleep(MOMENT);
    }

    fn update<T>(&self, change: impl FnOnce(&mut Deployment) -> T) -> Option<T> {
        self.shared.world().deployment_mut(&self.launch.deployment).map(change)
    }
}

/// The last cause in a Java stack trace, which may still be escaped as JSON.
fn root_cause(trace: &str) -> String {
    let trace = trace.replace("\\n", "\n");
    trace.rsplit("Caused by: ").next().and_then(|cause| cause.lines().next()).unwrap_or_default().to_owned()
}
