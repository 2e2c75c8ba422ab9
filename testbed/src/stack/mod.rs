//! One job under one CLI on one back end: what an acceptance test starts from.
//!
//! Change [`Stack::config`] or the jar, apply, and check. Each command writes the configuration out first.
//!
//! ```no_run
//! # use testbed::{job::*, stack::*, terraform::Cli};
//! # fn main() -> anyhow::Result<()> {
//! let mut stack = Stack::on_session(Cli::Terraform)?;
//! let first = stack.deploy()?;
//!
//! stack.config.deployment.set("parallelism", 2);
//! assert_eq!(stack.deploy()?.parallelism, 2);
//!
//! stack.build(&Jar::new("2").with(Quirk::ThrowsInMain))?;
//! stack.apply()?.failed_with(&["main() failed on purpose"])?;
//!
//! assert_ne!(stack.upgrade_to("3")?.job, first.job);
//! stack.finish()?;
//! # Ok(()) }
//! ```

mod aiven;
mod backend;
mod configuration;
mod session;

use std::path::Path;

pub use aiven::Aiven;
use anyhow::{Context, Result, ensure};
pub use backend::Backend;
pub use configuration::{APPLICATION, Configuration, DEPLOYMENT, HEALTHY_AFTER, RESOURCES, VERSION};
pub use session::Session;

use crate::flink::Version;
use crate::job::{Jar, Journal, Run};
use crate::process::Scratch;
use crate::terraform::{Cli, Outcome, Output, Running, Workspace};

/// The version's `source`, until a test sets another.
pub const SOURCE: &str = "target/job.jar";

/// Dropping it cancels whatever it left running.
pub struct Stack {
    pub config: Configuration,
    /// For the state, the environment and other commands. See [`Self::written`].
    pub workspace: Workspace,
    pub journal: Journal,
    name: String,
    backend: Box<dyn Backend>,
    files: Scratch,
}

impl Stack {
    /// Nothing is applied yet. The jar is `Jar::new("1")`, and `healthy_after` is `0s`.
    pub fn new(cli: Cli, backend: impl Backend + 'static) -> Result<Self> {
        let files = Scratch::new("job")?;
        let name = format!("job-{:08x}", fastrand::u32(..));
        let journal = Journal::at(files.path().join("counts.log"));
        let mut config = Configuration::new(&name, SOURCE, journal.arguments());
        backend.configure(&mut config, files.path());
        let stack = Self { config, workspace: Workspace::new(cli)?, journal, name, backend: Box::new(backend), files };
        stack.build(&Jar::new("1"))?;
        Ok(stack)
    }

    /// On the shared session cluster of the newest Flink.
    pub fn on_session(cli: Cli) -> Result<Self> {
        Self::new(cli, Session::shared(Version::V2)?)
    }

    /// The application's name, which no other stack has. Keep it as part of any new name.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// Holds the journal and the savepoints, apart from the working directory.
    pub fn files(&self) -> &Path {
        self.files.path()
    }

    /// Overwrites the jar at [`SOURCE`].
    pub fn build(&self, jar: &Jar) -> Result<()> {
        self.build_at(SOURCE, jar)
    }

    /// Writes a jar to a path under the working directory.
    pub fn build_at(&self, path: &str, jar: &Jar) -> Result<()> {
        jar.write(self.backend.flink_version(), &self.workspace.path().join(path))
    }

    /// Sets `program_args` to the journal's and then `more`, and returns the whole list.
    pub fn set_arguments(&mut self, more: &[&str]) -> Vec<String> {
        let mut arguments = self.journal.arguments();
        arguments.extend(more.iter().map(ToString::to_string));
        self.config.deployment.set("program_args", arguments.clone());
        arguments
    }

    /// The workspace, with the configuration written out: `stack.written()?.apply(&["-refresh=false"])`.
    pub fn written(&self) -> Result<&Workspace> {
        self.workspace.write("main.tf", self.config.to_string())?;
        Ok(&self.workspace)
    }

    pub fn plan(&self) -> Result<Outcome> {
        self.written()?.plan(&[])
    }

    pub fn apply(&self) -> Result<Outcome> {
        self.written()?.apply(&[])
    }

    pub fn spawn_apply(&self) -> Result<Running> {
        self.written()?.spawn_apply(&[])
    }

    /// Applies with `-replace` of the deployment.
    pub fn replace(&self) -> Result<Outcome> {
        self.written()?.apply(&[&format!("-replace={DEPLOYMENT}")])
    }

    pub fn destroy(&self) -> Result<Outcome> {
        self.written()?.destroy(&[])
    }

    /// A successful apply, and then [`Self::running`].
    pub fn deploy(&self) -> Result<Run> {
        self.apply()?.succeeded()?;
        self.running()
    }

    /// Deploys, and fails unless this is the build that then runs.
    pub fn converge_on(&self, build: &str) -> Result<Run> {
        let run = self.deploy()?;
        ensure!(run.build == build, "build {} runs instead of {build}", run.build);
        Ok(run)
    }

    /// Builds `Jar::new(build)`, and converges on it.
    pub fn upgrade_to(&self, build: &str) -> Result<Run> {
        self.build(&Jar::new(build))?;
        self.converge_on(build)
    }

    /// Applies, and fails unless `address` was updated, nothing was replaced, and the same job runs on.
    pub fn change_in_place(&self, address: &str) -> Result<()> {
        let (before, apply) = (self.job_id()?, self.apply()?.succeeded()?);
        let only_updates = apply.changes.values().all(|action| action == "update");
        ensure!(only_updates && apply.action(address) == "update", "{address} should change in place:\n{apply}");
        ensure!(self.running()?.job == before, "job {before} was replaced:\n{apply}");
        Ok(())
    }

    /// The deployment's `job_id` in the state.
    pub fn job_id(&self) -> Result<String> {
        self.workspace.attribute(DEPLOYMENT, "job_id")
    }

    /// The IDs of the live jobs that bear this stack's name or have written to its journal.
    pub fn live_jobs(&self) -> Result<Vec<String>> {
        let (jobs, history) = (self.backend.live_jobs()?, self.journal.read()?);
        let ours = jobs.into_iter().filter(|job| job.name.contains(&self.name) || history.run(&job.id).is_ok());
        Ok(ours.map(|job| job.id).collect())
    }

    pub fn check_nothing_runs(&self) -> Result<()> {
        let live = self.live_jobs()?;
        ensure!(live.is_empty(), "no job should be live, but {live:?} are");
        Ok(())
    }

    /// Fails unless the state's job is the only live one. Waits until it has counted every key, and returns it.
    pub fn running(&self) -> Result<Run> {
        let (job, live) = (self.job_id()?, self.live_jobs()?);
        ensure!(live == [job.as_str()], "the state has job {job}, but the live jobs are {live:?}");
        Ok(self.journal.await_progress(&job)?.run(&job)?.clone())
    }

    /// Ends a lifecycle: the plan is empty, a destroy leaves no job, and every record was counted exactly once.
    /// Returns the destroy.
    pub fn finish(&self) -> Result<Output> {
        let destroy = self.finish_after_failures()?;
        self.journal.read()?.check_exactly_once()?;
        Ok(destroy)
    }

    /// The same for a job that went back to a checkpoint on the way, so that records may have repeated.
    pub fn finish_after_failures(&self) -> Result<Output> {
        self.written()?.check_plan_is_empty()?;
        let destroy = self.destroy()?.succeeded()?;
        self.check_nothing_runs().with_context(|| format!("after this destroy:\n{destroy}"))?;
        self.journal.read()?.check_state_kept()?;
        Ok(destroy)
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        for job in self.live_jobs().unwrap_or_default() {
            let _ = self.backend.cancel(&job);
        }
    }
}
