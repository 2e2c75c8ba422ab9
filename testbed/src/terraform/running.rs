use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::{NamedTempFile, TempPath};

use super::{Outcome, Output};
use crate::process::{Process, Signal};
use crate::wait;

/// A command under way. Dropping it kills the CLI and its providers.
pub struct Running {
    process: Process,
    log: TempPath,
}

impl Running {
    /// Starts `command`, and keeps its output in a file in `scratch`.
    pub(super) fn spawn(command: &mut Command, scratch: &Path) -> Result<Self> {
        let log = NamedTempFile::new_in(scratch)?.into_temp_path();
        Ok(Self { process: Process::spawn_logged(command, &log)?, log })
    }

    /// Ctrl-C, which reaches the providers too. A second one makes the CLI give up at once.
    pub fn interrupt(&mut self) -> Result<()> {
        self.process.signal_group(Signal::SIGINT)
    }

    /// `kill -9` of the CLI and its providers, as when the machine dies.
    pub fn kill(&mut self) -> Result<()> {
        self.process.signal_group(Signal::SIGKILL)
    }

    /// `kill -9` of the providers alone, as when one runs out of memory. The CLI then reports a crash.
    pub fn kill_providers(&mut self) -> Result<()> {
        self.process.signal_children(Signal::SIGKILL)
    }

    /// Signals the CLI alone. After `SIGKILL` its provider is an orphan until this value is dropped or waited for.
    pub fn signal_cli(&mut self, signal: Signal) -> Result<()> {
        self.process.signal(signal)
    }

    pub fn is_running(&mut self) -> Result<bool> {
        self.process.is_running()
    }

    /// What it has written so far.
    pub fn output(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(&self.log)?).into_owned())
    }

    /// Waits until the output holds `phrase`, such as `flink_jar_application_deployment.job: Creating`.
    pub fn await_output(&mut self, phrase: &str) -> Result<()> {
        wait::polling_every(Duration::from_millis(10), &format!("the CLI to print {phrase:?}"), || {
            let (running, output) = (self.is_running()?, self.output()?);
            ensure!(running || output.contains(phrase), "it ended:\n{output}");
            Ok(output.contains(phrase).then_some(()))
        })
    }

    pub fn wait(mut self) -> Result<Outcome> {
        let ended = || Ok((!self.process.is_running()?).then_some(()));
        wait::polling_every(Duration::from_millis(3), "the CLI to end", ended)
            .with_context(|| self.output().unwrap_or_default())?;
        Output::parse(self.process.wait()?, &self.output()?).map(Outcome)
    }
}
