//! The provider's peak memory and processor time. Terraform launches a script in its place, which runs it under this task.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde::{Deserialize, Serialize};
use testbed::job::Jar;
use testbed::provider;
use testbed::stack::{Session, Stack};
use testbed::terraform::{Cli, Workspace};

use super::report::Quantity;
use super::rounds::Bench;

const SCRIPT: &str = "#!/bin/sh\nexec \"$XTASK\" watch-memory \"$WATCHED_PROVIDER\" \"$USAGE_LOG\"\n";
const BYTES_PER_UNIT: f64 = if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };
/// Several times as many as the largest fat jars have.
const ENTRIES: u32 = 500_000;

pub fn measure(bench: &mut Bench, jar_megabytes: u64) -> Result<()> {
    let cluster = super::cluster().start()?;
    let mut stack = Stack::new(Cli::Terraform, Session::on(&cluster))?;
    stack.deploy()?;
    let (watch, mut builds) = (Watch::over(&mut stack.workspace)?, 1);
    let upgrade = move || {
        builds += 1;
        stack.build(&Jar::new(&builds.to_string()).padded(jar_megabytes).with_entries(ENTRIES))?;
        Ok([watch.during(|| stack.deploy())?.peak_megabytes])
    };
    bench.compare(
        &format!("an upgrade to a {jar_megabytes} MB jar of {ENTRIES} entries"),
        [peak()],
        vec![("this provider", Box::new(upgrade))],
    )
}

pub fn peak() -> Quantity {
    Quantity::megabytes("Peak memory").under(50.0)
}

#[derive(Serialize, Deserialize)]
pub struct Usage {
    pub peak_megabytes: f64,
    pub processor_milliseconds: f64,
}

/// The file in which each provider process of a workspace leaves its [`Usage`].
pub struct Watch(PathBuf);

impl Watch {
    pub fn over(workspace: &mut Workspace) -> Result<Self> {
        let (script, log) = (workspace.path().join("watched-provider"), workspace.path().join("usage"));
        fs::write(&script, SCRIPT)?;
        fs::set_permissions(&script, PermissionsExt::from_mode(0o755))?;
        workspace.env("XTASK", std::env::current_exe()?).env("WATCHED_PROVIDER", provider::binary()?);
        workspace.env("USAGE_LOG", &log).override_providers(&[(provider::ADDRESS, &script)])?;
        Ok(Self(log))
    }

    pub fn during<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<Usage> {
        fs::write(&self.0, "")?;
        work()?;
        let each = fs::read_to_string(&self.0)?.lines().map(serde_json::from_str).collect::<Result<Vec<Usage>, _>>()?;
        let together = |a: Usage, b: Usage| Usage {
            peak_megabytes: a.peak_megabytes.max(b.peak_megabytes),
            processor_milliseconds: a.processor_milliseconds + b.processor_milliseconds,
        };
        each.into_iter().reduce(together).context("no provider ran")
    }
}

/// Runs `program`, and appends its [`Usage`] to `log`.
pub fn watch(program: &Path, log: &Path) -> Result<()> {
    Command::new(program).status()?;
    let used = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let usage = Usage {
        peak_megabytes: used.max_rss() as f64 * BYTES_PER_UNIT / 1e6,
        processor_milliseconds: (used.user_time() + used.system_time()).num_microseconds() as f64 / 1e3,
    };
    Ok(File::options().append(true).open(log)?.write_all(format!("{}\n", serde_json::to_string(&usage)?).as_bytes())?)
}
