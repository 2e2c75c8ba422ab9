//! Calls to Cargo.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use testbed::provider;

pub enum Profile {
    Debug,
    Release,
}

pub fn command(arguments: &[&str]) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(testbed::workspace()).args(arguments);
    cargo
}

pub fn run(cargo: &mut Command) -> Result<()> {
    let status = cargo.status().context("cannot start Cargo")?;
    ensure!(status.success(), "Cargo ended with {status}");
    Ok(())
}

/// The provider that `PROVIDER_BINARY` names, or else a fresh build.
pub fn provider(profile: Profile) -> Result<PathBuf> {
    if std::env::var_os(provider::VARIABLE).is_some() {
        return provider::binary();
    }
    let (name, directory) = match profile {
        Profile::Debug => ("dev", "debug"),
        Profile::Release => ("release", "release"),
    };
    run(&mut command(&["build", "--package", provider::PROGRAM, "--profile", name]))?;
    let this = std::env::current_exe()?;
    let target = this.ancestors().nth(2).context("xtask is not in a target directory")?;
    Ok(target.join(directory).join(provider::PROGRAM))
}
