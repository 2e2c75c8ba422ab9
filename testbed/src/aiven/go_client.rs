//! A check of the stand-in by a client that this project did not write: Aiven's own, in Go.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::{PROJECT, SERVICE, StandIn, TOKEN};
use crate::cache;
use crate::process::Process;
use crate::tools::Package;

const GO: Package = Package::new("go-nocgo", "1.26.3");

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
    let digest = hex::encode(Sha256::digest(SOURCES.map(|(_, text)| text).concat()));
    let directory = cache::entry(&format!("aiven-check-{}", &digest[..12]), |directory| {
        fs::create_dir(directory)?;
        for (name, text) in SOURCES {
            fs::write(directory.join(name), text)?;
        }
        let mut go = Command::new(GO.program("go")?);
        // Without optimisation the build takes half the time.
        go.args(["build", "-buildvcs=false", "-gcflags=all=-N -l", "-o", "check"]).current_dir(directory);
        go.env_remove("GOROOT").env("CGO_ENABLED", "0").env("GOTOOLCHAIN", "local");
        Process::spawn(&mut go)?.succeed()
    })?;
    Ok(directory.join("check"))
}
