//! What runs a stand-in's jobs, and the real cluster as that.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::flink::{Job, Rest};
use crate::lock;

/// A deployment to start.
pub struct Launch {
    pub deployment: String,
    /// The application's name.
    pub name: String,
    pub jar: PathBuf,
    pub restarts: bool,
    /// The body that created it.
    pub request: Value,
}

pub trait Engine: Send + Sync {
    /// Flink's `/overview`.
    fn overview(&self) -> Result<Value>;

    /// Returns the job's ID. `directory` is the deployment's own.
    fn submit(&self, launch: &Launch, directory: &Path) -> Result<String>;

    /// The job's status as of some time after `since`, or `None` while it is on its way to one.
    fn status(&self, job: &str, since: Instant) -> Result<Option<&'static str>>;

    /// The job's latest stack trace.
    fn exception(&self, job: &str) -> Option<String>;

    /// Returns the savepoint's path.
    fn stop(&self, job: &str, directory: &Path) -> Result<String>;

    fn cancel(&self, job: &str) -> Result<()>;

    fn live_jobs(&self) -> Result<Vec<Job>>;
}

/// A real cluster, with one recent listing of its jobs for all who ask.
pub struct RealFlink {
    rest: Rest,
    listing: Mutex<(Instant, Value)>,
}

impl RealFlink {
    pub fn new(rest: &Rest) -> Self {
        Self { rest: rest.clone(), listing: Mutex::new((Instant::now(), Value::Null)) }
    }
}

impl Engine for RealFlink {
    fn overview(&self) -> Result<Value> {
        self.rest.get("/overview")
    }

    fn submit(&self, Launch { name, jar, restarts, request, .. }: &Launch, directory: &Path) -> Result<String> {
        let parallelism = request["parallelism"].as_u64().unwrap_or(1);
        let slots = self.overview()?["slots-total"].as_u64().unwrap_or_default();
        ensure!(parallelism <= slots, "a parallelism of {parallelism} needs more than the service's {slots} slots");
        let jar = self.rest.upload(jar)?;
        let run = json!({
            "entryClass": request["entry_class"],
            "programArgsList": request["program_args"],
            "parallelism": parallelism,
            "savepointPath": request["starting_savepoint"],
            "flinkConfiguration": {
                "pipeline.name": name,
                "execution.checkpointing.interval": "1s",
                "execution.checkpointing.dir": format!("file://{}/checkpoints", directory.display()),
                "restart-strategy.type": if *restarts { "exponential-delay" } else { "none" },
            },
        });
        let job = self.rest.run(&jar, &run);
        self.rest.delete(&format!("/jars/{jar}"))?;
        job
    }

    fn status(&self, job: &str, since: Instant) -> Result<Option<&'static str>> {
        let mut listing = lock(&self.listing);
        if listing.0 < since {
            *listing = (Instant::now(), self.rest.get("/jobs/overview")?);
        }
        let row = listing.1["jobs"].as_array().into_iter().flatten().find(|row| row["jid"] == job);
        let Some(row) = row else { return Ok(Some("FAILED")) };
        let tasks = |state: &str| row["tasks"][state].as_u64().unwrap_or_default();
        let all_run = tasks("running") + tasks("finished") == tasks("total");
        let shared = ["RUNNING", "RESTARTING", "FAILING", "CANCELLING", "CANCELED", "FINISHED", "FAILED"];
        Ok(shared.into_iter().find(|status| row["state"] == *status && (all_run || *status != "RUNNING")))
    }

    fn exception(&self, job: &str) -> Option<String> {
        let exceptions = self.rest.get(&format!("/jobs/{job}/exceptions")).ok()?;
        exceptions["exceptionHistory"]["entries"][0]["stacktrace"].as_str().map(str::to_owned)
    }

    fn stop(&self, job: &str, directory: &Path) -> Result<String> {
        self.rest.stop(job, &json!({ "targetDirectory": directory, "drain": false }))
    }

    fn cancel(&self, job: &str) -> Result<()> {
        self.rest.cancel(job)
    }

    fn live_jobs(&self) -> Result<Vec<Job>> {
        self.rest.live_jobs()
    }
}
