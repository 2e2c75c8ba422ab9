//! Jobs without Flink, for tests of the API's handling and not of the state itself.
//!
//! A job's only state is the list of jobs that it descends from, which its savepoint holds.

use std::fs;
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::engine::{Engine, Launch};
use crate::flink::Job;
use crate::lock;

pub const IMITATED_SLOTS: u64 = 8;

/// A job with the argument `--throw` never starts. With `--crash` it keeps restarting, and with `--finish` it ends.
#[derive(Default)]
pub struct Imitation {
    jobs: Mutex<Vec<ImitatedJob>>,
}

#[derive(Clone, Debug)]
pub struct ImitatedJob {
    pub id: String,
    pub name: String,
    pub arguments: Vec<String>,
    pub status: &'static str,
    /// The jobs whose state it carries on, oldest first.
    pub ancestors: Vec<String>,
    /// It started while another job of its name was live.
    pub is_copy: bool,
    parallelism: u64,
}

impl ImitatedJob {
    pub fn is_live(&self) -> bool {
        matches!(self.status, "RUNNING" | "RESTARTING")
    }
}

impl Imitation {
    /// Every job that ever started, oldest first.
    pub fn jobs(&self) -> Vec<ImitatedJob> {
        lock(&self.jobs).clone()
    }

    pub fn set_status(&self, job: &str, status: &'static str) {
        lock(&self.jobs).iter_mut().filter(|it| it.id == job).for_each(|it| it.status = status);
    }

    /// Fails if two copies ever ran, or a job did not carry on all those that were stopped before it.
    pub fn check_promise(&self) -> Result<()> {
        let jobs = self.jobs();
        for (index, job) in jobs.iter().enumerate() {
            let stopped = jobs[..index].iter().filter(|it| it.name == job.name && it.status == "FINISHED");
            ensure!(!job.is_copy, "job {} was a second copy: {jobs:#?}", job.id);
            ensure!(stopped.map(|it| &it.id).eq(&job.ancestors), "job {} lost state: {jobs:#?}", job.id);
        }
        Ok(())
    }

    fn job(&self, id: &str) -> Result<ImitatedJob> {
        lock(&self.jobs).iter().find(|job| job.id == id).cloned().context("there is no such job")
    }
}

impl Engine for Imitation {
    fn overview(&self) -> Result<Value> {
        let taken = self.jobs().iter().filter(|job| job.is_live()).map(|job| job.parallelism).sum();
        Ok(json!({ "slots-total": IMITATED_SLOTS, "slots-available": IMITATED_SLOTS.saturating_sub(taken) }))
    }

    fn submit(&self, Launch { name, request, .. }: &Launch, _: &Path) -> Result<String> {
        let arguments: Vec<String> = serde_json::from_value(request["program_args"].clone()).unwrap_or_default();
        let has = |flag: &str| arguments.iter().any(|argument| argument == flag);
        ensure!(!has("--throw"), "main() failed on purpose");
        let ancestors = match request["starting_savepoint"].as_str() {
            Some(path) => serde_json::from_slice(&fs::read(path).context("the savepoint does not exist")?)?,
            None => Vec::new(),
        };
        let (id, mut jobs) = (uuid::Uuid::new_v4().simple().to_string(), lock(&self.jobs));
        let job = ImitatedJob {
            id: id.clone(),
            name: name.clone(),
            status: match (has("--crash"), has("--finish")) {
                (true, _) => "RESTARTING",
                (_, true) => "FINISHED",
                _ => "RUNNING",
            },
            ancestors,
            is_copy: jobs.iter().any(|other| other.name == *name && other.is_live()),
            parallelism: request["parallelism"].as_u64().unwrap_or(1),
            arguments,
        };
        jobs.push(job);
        Ok(id)
    }

    fn status(&self, job: &str, _: Instant) -> Result<Option<&'static str>> {
        Ok(Some(self.job(job)?.status))
    }

    fn exception(&self, _: &str) -> Option<String> {
        Some("crashed on purpose".to_owned())
    }

    fn stop(&self, job: &str, directory: &Path) -> Result<String> {
        let (path, mut state) = (directory.join("savepoint"), self.job(job)?.ancestors);
        state.push(job.to_owned());
        fs::create_dir_all(directory)?;
        fs::write(&path, json!(state).to_string())?;
        self.set_status(job, "FINISHED");
        Ok(path.display().to_string())
    }

    fn cancel(&self, job: &str) -> Result<()> {
        self.set_status(job, "CANCELED");
        Ok(())
    }

    fn live_jobs(&self) -> Result<Vec<Job>> {
        let live = self.jobs().into_iter().filter(ImitatedJob::is_live);
        Ok(live.map(|job| Job { id: job.id, name: job.name, state: job.status.to_owned() }).collect())
    }
}
