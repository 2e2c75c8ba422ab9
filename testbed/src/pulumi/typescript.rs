//! Runs a TypeScript program through Pulumi's Automation API, which needs no Node.js language host.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use super::{Project, link, programs};
use crate::cache;
use crate::process::Process;
use crate::terraform::Outcome;
use crate::tools::Package;

const NODE: Package = Package::new("nodejs", "24.16.0");

const PACKAGES: [(&str, &str); 2] = [
    ("package.json", include_str!("../../pulumi/package.json")),
    ("package-lock.json", include_str!("../../pulumi/package-lock.json")),
];

/// Compiles the program in `source` against the provider's generated SDK, and runs `pulumi up` with it.
pub fn up(project: &Project, source: &Path) -> Result<Outcome> {
    let (workspace, modules) = (project.workspace, node_modules()?);
    link(&modules, &workspace.path().join("node_modules"))?;
    for name in ["index.ts", "tsconfig.json"] {
        workspace.write(&format!("program/{name}"), fs::read(source.join(name))?)?;
    }
    workspace.write("schema.json", project.schema()?.to_string())?;
    workspace.write("up.js", include_str!("../../pulumi/up.js"))?;

    let script = "
        typescript-sdk schema.json program/node_modules/@pulumi/flink
        (cd program/node_modules/@pulumi/flink && node scripts/postinstall.js)
        tsc --project program
        node up.js ./program/bin";
    let path = env::join_paths([programs::directory()?, modules.join(".bin"), NODE.prefix()?.join("bin")])?;
    let mut shell = project.command(Path::new("/bin/sh"));
    project.wait(workspace.spawn_command(shell.args(["-ec", script]).env("PATH", path))?)
}

fn node_modules() -> Result<PathBuf> {
    let directory = cache::built_from("pulumi-node", &PACKAGES, |directory| {
        let mut npm = Command::new(NODE.program("node")?);
        npm.arg(NODE.program("npm")?).arg("ci");
        npm.args(["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]);
        Process::spawn(npm.current_dir(directory))?.succeed()
    })?;
    Ok(directory.join("node_modules"))
}
