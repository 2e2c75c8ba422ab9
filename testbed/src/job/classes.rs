//! Compiles the example job and its test variant.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::flink::Version;
use crate::process::Process;
use crate::{cache, tools};

pub const EXAMPLE: &str = "examples/counter-job/src/counter";
pub const VARIANT: &str = "testbed/java/counter";

/// The class files of the package `counter`, compiled from these directories of the repository.
pub fn compile(directories: &[&str], flink: Version) -> Result<Vec<PathBuf>> {
    let mut sources = Vec::new();
    for directory in directories {
        sources.extend(files(&crate::workspace().join(directory))?);
    }
    let texts = sources.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;
    let classes = cache::entry(&cache::name_for("job-classes", &(flink.number(), texts)), |classes| {
        let mut javac = Command::new(tools::java_home()?.join("bin/javac"));
        javac.args(["-J-XX:TieredStopAtLevel=1", "--release", "11", "-proc:none", "-encoding", "UTF-8"]);
        javac.arg("-cp").arg(flink.home()?.join("lib/*")).arg("-d").arg(classes).args(&sources);
        Process::spawn(&mut javac)?.succeed()
    })?;
    files(&classes.join("counter"))
}

fn files(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    Ok(files)
}
