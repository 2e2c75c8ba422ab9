//! The provider binary under test.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};

pub const ADDRESS: &str = "terraform.local/local/flink";
pub const PROGRAM: &str = "terraform-provider-flink";
/// The environment variable that names a binary to use instead of this build's.
pub const VARIABLE: &str = "PROVIDER_BINARY";

static CHOSEN: OnceLock<PathBuf> = OnceLock::new();

/// Makes [`binary`] this one from now on. Only the first call counts.
pub fn choose(binary: PathBuf) {
    CHOSEN.get_or_init(|| binary);
}

/// `$PROVIDER_BINARY`, or else the one in the target directory that the running test or task was built into.
pub fn binary() -> Result<PathBuf> {
    let binary = match CHOSEN.get().cloned().or_else(|| std::env::var_os(VARIABLE).map(PathBuf::from)) {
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
