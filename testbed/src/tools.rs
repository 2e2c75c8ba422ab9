//! The pinned programs, installed into the [`cache`] on first use with nothing but Python 3.

use std::io::{Write, stderr};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::cache;
use crate::process::Process;

const GO: Package = Package::new("go-nocgo", "1.26.3");
const JDK: Package = Package::new("openjdk", "17.0.18");
pub const OPENTOFU: Package = Package::new("opentofu", "1.11.5");
pub const TERRAFORM: Package = Package::new("terraform", "1.15.5");

const RATTLER_VERSION: &str = "0.30.0";

/// A package of conda-forge.
#[derive(Clone, Copy, Debug)]
pub struct Package {
    pub name: &'static str,
    pub version: &'static str,
}

impl Package {
    pub const fn new(name: &'static str, version: &'static str) -> Self {
        Self { name, version }
    }

    /// The directory that holds this package and its dependencies.
    pub fn prefix(&self) -> Result<PathBuf> {
        let Self { name, version } = self;
        cache::entry(&format!("{name}-{version}"), |prefix| {
            let mut command = installer("conda", prefix);
            command.arg(format!("{name}=={version}")).env("PYTHONPATH", rattler()?);
            install(name, version, &mut command)
        })
    }

    /// The path of one of the package's programs.
    pub fn program(&self, name: &str) -> Result<PathBuf> {
        Ok(self.prefix()?.join("bin").join(name))
    }
}

pub fn java_home() -> Result<PathBuf> {
    Ok(JDK.prefix()?.join("lib/jvm"))
}

/// `go build` for the module in `directory`. `toolchain` is `local`, or a newer Go to fetch as a module.
pub fn go_build(directory: &Path, toolchain: &str) -> Result<Command> {
    let mut go = Command::new(GO.program("go")?);
    go.current_dir(directory).env_remove("GOROOT").env("CGO_ENABLED", "0").env("GOTOOLCHAIN", toolchain);
    go.args(["build", "-buildvcs=false"]);
    Ok(go)
}

/// A Flink distribution: `bin`, `conf`, `lib`, `opt` and `plugins`.
pub fn flink_home(version: &str) -> Result<PathBuf> {
    cache::entry(&format!("flink-{version}"), |home| install("flink", version, installer("flink", home).arg(version)))
}

fn rattler() -> Result<PathBuf> {
    cache::entry(&format!("py-rattler-{RATTLER_VERSION}"), |directory| {
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--target"]).arg(directory).arg(format!("py-rattler=={RATTLER_VERSION}"));
        install("py-rattler", RATTLER_VERSION, &mut pip)
    })
}

fn installer(kind: &str, directory: &Path) -> Command {
    let mut python = Command::new("python3");
    python.args(["-c", include_str!("../python/install.py"), kind]).arg(directory);
    python
}

fn install(name: &str, version: &str, command: &mut Command) -> Result<()> {
    // Not `eprintln!`, which the test harness would hold back.
    writeln!(stderr(), "Installing {name} {version} into {} (once)", cache::root()?.display())?;
    Process::spawn(command.stdout(stderr()))?.succeed()
}
