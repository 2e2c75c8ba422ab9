//! A check of the stand-in by a client that this project did not write: Aiven's own, in Go.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{PROJECT, SERVICE, StandIn, TOKEN};
use crate::process::Process;
use crate::{cache, tools};

const SOURCES: [(&str, &str); 3] = [
    ("go.mod", include_str!("../../go/aiven-check/go.mod")),
    ("go.sum", include_str!("../../go/aiven-check/go.sum")),
    ("main.go", include_str!("../../go/aiven-check/main.go")),
];

/// Takes an application through every endpoint, with `jar` and `arguments` as its job.
pub fn check_with_go_client(stand_in: &StandIn, jar: &Path, arguments: &[String]) -> Result<()> {
    let mut check = Command::new(program()?);
    check.env_clear().args([stand_in.url(), TOKEN, PROJECT, SERVICE]).arg(jar).args(arguments);
    Process::spawn(&mut check)?.succeed()
}

fn program() -> Result<PathBuf> {
    let directory = cache::built_from("aiven-check", &SOURCES, |directory| {
        // Without optimisation the build takes half the time.
        Process::spawn(tools::go_build(directory, "local")?.args(["-gcflags=all=-N -l", "-o", "check"]))?.succeed()
    })?;
    Ok(directory.join("check"))
}
