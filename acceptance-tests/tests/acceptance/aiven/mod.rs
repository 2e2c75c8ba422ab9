//! The Aiven back end, against a stand-in for Aiven's API.
//!
//! `real_flink` and the shared suite count records on a real cluster. The others watch the API's handling, with
//! imitated jobs that only know which jobs they descend from.

mod faults;
mod hand_over;
mod live;
mod moved;
mod real_flink;
mod refusals;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::Value;
use testbed::aiven::{ImitatedJob, Imitation, Reading, StandIn};
use testbed::job::Jar;
use testbed::stack::{Aiven, Stack};
use testbed::terraform::{Cli, Output};

/// A stack whose jobs are imitated.
struct Rig {
    stack: Stack,
    aiven: Arc<StandIn>,
    jobs: Arc<Imitation>,
    builds: u32,
}

impl Rig {
    fn new(cli: Cli, reading: Reading) -> Result<Self> {
        let jobs = Arc::new(Imitation::default());
        let aiven = Arc::new(StandIn::start(jobs.clone(), reading)?);
        Ok(Self { stack: Stack::new(cli, Aiven(aiven.clone()))?, aiven, jobs, builds: 1 })
    }

    /// With the harsh reading, and a job that runs.
    fn deployed() -> Result<Self> {
        let rig = Self::new(Cli::Terraform, Reading::default())?;
        rig.converge()?;
        Ok(rig)
    }

    fn rebuild(&mut self) -> Result<()> {
        self.builds += 1;
        self.stack.build(&Jar::new(&self.builds.to_string()))
    }

    /// Applies, and returns the job, which must be the state's and the only live one.
    fn converge(&self) -> Result<ImitatedJob> {
        let apply = self.apply()?.succeeded()?;
        let job = self.only_job()?;
        ensure!(job.id == self.job_id()?, "the state has another job than {job:?}:\n{apply}");
        Ok(job)
    }

    fn upgrade(&mut self) -> Result<ImitatedJob> {
        self.rebuild()?;
        self.converge()
    }

    fn only_job(&self) -> Result<ImitatedJob> {
        let mut live: Vec<_> = self.jobs.jobs().into_iter().filter(ImitatedJob::is_live).collect();
        ensure!(live.len() == 1, "one job should be live: {live:#?}");
        Ok(live.remove(0))
    }

    /// The application's `deployments` or `application_versions`.
    fn listed(&self, what: &str) -> Vec<Value> {
        self.aiven.applications()[0][what].as_array().cloned().unwrap_or_default()
    }

    /// The plan is empty, and a destroy leaves nothing.
    fn end(&self) -> Result<Output> {
        self.written()?.check_plan_is_empty()?;
        let destroy = self.destroy()?.succeeded()?;
        ensure!(self.aiven.applications().is_empty(), "the destroy left {:#?}", self.aiven.applications());
        ensure!(self.live_jobs()?.is_empty(), "the destroy left a job");
        Ok(destroy)
    }

    /// The same, and each job carried on the state of all before it.
    fn end_with_promise_kept(&self) -> Result<()> {
        self.end()?;
        self.jobs.check_promise()
    }
}

impl Deref for Rig {
    type Target = Stack;

    fn deref(&self) -> &Stack {
        &self.stack
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut Stack {
        &mut self.stack
    }
}
