//! The provider's peak memory. Terraform launches a script in its place, which runs it under this task.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nix::sys::resource::{UsageWho, getrusage};
use testbed::job::Jar;
use testbed::provider;
use testbed::stack::{Session, Stack};
use testbed::terraform::{Cli, Workspace};

use super::report::Quantity;
use super::rounds::Bench;

const SCRIPT: &str = "#!/bin/sh\nexec \"$XTASK\" watch-memory \"$WATCHED_PROVIDER\" \"$PEAKS\"\n";
const BYTES_PER_UNIT: f64 = if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };

pub fn measure(bench: &mut Bench, jar_megabytes: u64) -> Result<()> {
    let cluster = super::cluster().start()?;
    let mut stack = Stack::new(Cli::Terraform, Session::on(&cluster))?;
    stack.deploy()?;
    let (watch, mut builds) = (Watch::over(&mut stack.workspace)?, 1);
    let upgrade = move || {
        builds += 1;
        stack.build(&Jar::new(&builds.to_string()).padded(jar_megabytes))?;
        Ok([watch.peak_during(|| stack.deploy())?])
    };
    bench.compare(
        &format!("an upgrade to a {jar_megabytes} MB jar"),
        [peak()],
        vec![("this provider", Box::new(upgrade))],
    )
}

pub fn peak() -> Quantity {
    Quantity::megabytes("Peak memory").under(50.0)
}

/// The file in which each provider process of a workspace leaves its peak.
pub struct Watch(PathBuf);

impl Watch {
    pub fn over(workspace: &mut Workspace) -> Result<Self> {
        let (script, peaks) = (workspace.path().join("watched-provider"), workspace.path().join("peaks"));
        fs::write(&script, SCRIPT)?;
        fs::set_permissions(&script, PermissionsExt::from_mode(0o755))?;
        workspace.env("XTASK", std::env::current_exe()?).env("WATCHED_PROVIDER", provider::binary()?);
        workspace.env("PEAKS", &peaks).override_providers(&[(provider::ADDRESS, &script)])?;
        Ok(Self(peaks))
    }

    /// In megabytes.
    pub fn peak_during<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<f64> {
        fs::write(&self.0, "")?;
        work()?;
        let peaks = fs::read_to_string(&self.0)?.lines().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        peaks.into_iter().reduce(f64::max).context("no provider ran")
    }
}

/// Runs `program`, and appends its peak resident size to `peaks`.
pub fn watch(program: &Path, peaks: &Path) -> Result<()> {
    Command::new(program).status()?;
    let megabytes = getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as f64 * BYTES_PER_UNIT / 1e6;
    Ok(File::options().append(true).open(peaks)?.write_all(format!("{megabytes}\n").as_bytes())?)
}
