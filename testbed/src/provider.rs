//! The provider binary under test.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

pub const ADDRESS: &str = "terraform.local/local/flink";
pub const PROGRAM: &str = "terraform-provider-flink";
/// The environment variable that names a binary to use instead of this build's.
pub const VARIABLE: &str = "PROVIDER_BINARY";

/// `$PROVIDER_BINARY`, or else the one in the target directory that the running test or task was built into.
pub fn binary() -> Result<PathBuf> {
    let binary = match std::env::var_os(VARIABLE) {
        Some(named) => std::path::absolute(named)?,
        None => {
            let running = std::env::current_exe()?;
            let profile = running.ancestors().skip(1).find(|directory| !directory.ends_with("deps"));
            profile.context("the running program is in no directory")?.join(PROGRAM)
        }
    };
    ensure!(binary.is_file(), "there is no {}; `cargo xtask test` builds it", binary.display());
    Ok(binary)
}
