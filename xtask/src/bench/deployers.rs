//! The ways to run a job and upgrade it with its state.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;
use testbed::flink::Cluster;
use testbed::job::Journal;
use testbed::process::{Process, Scratch};
use testbed::stack::{SOURCE, Session, Stack};
use testbed::terraform::Cli;

pub const PROVIDER: &str = "terraform apply";
pub const FLINK_CLI: &str = "flink stop + flink run";
pub const NATIVE_FLINK_CLI: &str = "the same with --type native";
pub const BARE_REST: &str = "bare REST calls";

/// Records a second: enough that the journal shows a gap to within 5 ms.
pub const FINE_RATE: f64 = 200.0;

/// Looks after one job, and cancels it when dropped.
pub trait Deployer {
    /// Where it expects the next jar.
    fn jar(&self) -> PathBuf;
    fn journal(&self) -> &Journal;
    /// Holds its savepoints, at any depth.
    fn files(&self) -> &Path;
    /// Runs the jar, from the state of the last one if there was one, and returns the job's ID.
    fn deploy(&mut self) -> Result<String>;
}

pub fn provider(cluster: &Cluster) -> Result<Stack> {
    let mut stack = Stack::new(Cli::Terraform, Session::on(cluster))?;
    stack.set_arguments(&["--rate", &FINE_RATE.to_string()]);
    Ok(stack)
}

impl Deployer for Stack {
    fn jar(&self) -> PathBuf {
        self.workspace.path().join(SOURCE)
    }

    fn journal(&self) -> &Journal {
        &self.journal
    }

    fn files(&self) -> &Path {
        Stack::files(self)
    }

    fn deploy(&mut self) -> Result<String> {
        self.apply()?.succeeded()?;
        self.job_id()
    }
}

#[derive(Clone, Copy)]
pub enum Tool {
    /// `flink stop`, then `flink run -d -s`, with their defaults.
    FlinkCli,
    /// The same with a native savepoint.
    NativeFlinkCli,
    /// The least that Flink allows: upload, stop with a native savepoint, run. Nothing is checked or recorded.
    BareRest,
}

/// A deployer that is a few lines of script.
pub struct Script<'a> {
    tool: Tool,
    cluster: &'a Cluster,
    rate: f64,
    job: Option<String>,
    journal: Journal,
    files: Scratch,
}

impl<'a> Script<'a> {
    pub fn new(tool: Tool, cluster: &'a Cluster, rate: f64) -> Result<Self> {
        let files = Scratch::new("bench")?;
        Ok(Self { tool, cluster, rate, job: None, journal: Journal::at(files.path().join("counts.log")), files })
    }

    fn with_flink_cli(&self, jar: &Path, arguments: &[String], savepoints: &str) -> Result<String> {
        let format = if let Tool::NativeFlinkCli = self.tool { "native" } else { "canonical" };
        let stop = |job: &String| self.flink(&["stop", "--type", format, "--savepointPath", savepoints, job], "Path: ");
        let savepoint = self.job.as_ref().map(stop).transpose()?;
        let jar = jar.display().to_string();
        let mut run = vec!["run", "--detached"];
        run.extend(savepoint.iter().flat_map(|path| ["--fromSavepoint", path]));
        run.push(&jar);
        run.extend(arguments.iter().map(String::as_str));
        self.flink(&run, "JobID ")
    }

    /// Runs `flink`, and returns the rest of the line in which it printed `label`.
    fn flink(&self, arguments: &[&str], label: &str) -> Result<String> {
        let log = self.files.path().join("flink.log");
        fs::write(&log, "")?;
        Process::spawn_logged(self.cluster.cli()?.args(arguments), &log)?.wait()?;
        let output = fs::read_to_string(log)?;
        let value = output.lines().find_map(|line| Some(line.split_once(label)?.1.to_owned()));
        value.with_context(|| format!("flink {} failed:\n{output}", arguments[0]))
    }

    fn with_bare_rest(&self, jar: &Path, arguments: &[String], savepoints: &str) -> Result<String> {
        let rest = self.cluster.rest();
        let uploaded = rest.upload(jar)?;
        let stop = |job: &String| rest.stop(job, &json!({ "targetDirectory": savepoints, "formatType": "NATIVE" }));
        let savepoint = self.job.as_ref().map(stop).transpose()?;
        let job = rest.run(&uploaded, &json!({ "programArgsList": arguments, "savepointPath": savepoint }))?;
        rest.delete(&format!("/jars/{uploaded}"))?;
        Ok(job)
    }
}

impl Deployer for Script<'_> {
    fn jar(&self) -> PathBuf {
        self.files.path().join("job.jar")
    }

    fn journal(&self) -> &Journal {
        &self.journal
    }

    fn files(&self) -> &Path {
        self.files.path()
    }

    fn deploy(&mut self) -> Result<String> {
        let arguments = [self.journal.arguments(), vec!["--rate".to_owned(), self.rate.to_string()]].concat();
        let savepoints = format!("file://{}/savepoints", self.files.path().display());
        let job = match self.tool {
            Tool::FlinkCli | Tool::NativeFlinkCli => self.with_flink_cli(&self.jar(), &arguments, &savepoints)?,
            Tool::BareRest => self.with_bare_rest(&self.jar(), &arguments, &savepoints)?,
        };
        Ok(self.job.insert(job).clone())
    }
}

impl Drop for Script<'_> {
    fn drop(&mut self) {
        if let Some(job) = &self.job {
            let _ = self.cluster.rest().cancel(job);
        }
    }
}
