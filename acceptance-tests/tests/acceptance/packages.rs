//! The two ways in which the provider reaches a user: a release's zip, and `cargo install`.
//!
//! Both use the `dev` profile and one set of cached dependencies, which saves minutes and changes nothing that is
//! checked.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use testbed::cache;
use testbed::job::Jar;
use testbed::process::output_of;
use testbed::provider::{ADDRESS, PROGRAM};
use testbed::stack::Stack;
use testbed::terraform::{Cli, Workspace};
use testbed::tools::Package;

const ACTIONLINT: Package = Package::new("actionlint", "1.7.12");
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn the_release_zip_runs_the_job() -> Result<()> {
    let workspace = Workspace::without_provider(Cli::Terraform)?;
    // Terraform reads a directory of zips only if they are named and laid out as a registry's.
    let release = workspace.path().join("plugins").join(ADDRESS);
    let xtask = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("debug/xtask");
    output_of(building(&xtask, &workspace)?.args(["dist", "--profile", "dev", "--out"]).arg(&release))?;

    let mut check = Command::new("sha256sum");
    let checked = output_of(check.current_dir(&release).args(["-c", &format!("{PROGRAM}_{VERSION}_SHA256SUMS")]))?;
    let manifest = format!("{PROGRAM}_{VERSION}_manifest.json");
    assert!(checked.contains(".zip: OK") && checked.contains(&format!("{manifest}: OK")), "{checked}");
    let manifest: serde_json::Value = serde_json::from_slice(&fs::read(release.join(manifest))?)?;
    assert_eq!(manifest["metadata"]["protocol_versions"][0], "6.0");

    let stack = upgrade_a_job(workspace, &["init", "-plugin-dir=plugins"])?;
    if cfg!(target_os = "linux") {
        let unpacked = stack.workspace.path().join(".terraform/providers").join(ADDRESS).join(VERSION);
        let platform = fs::read_dir(unpacked)?.next().context("nothing was unpacked")??.path();
        let ldd =
            Command::new("ldd").arg(platform.join(format!("{PROGRAM}_v{VERSION}"))).env("LC_ALL", "C").output()?;
        let libraries = String::from_utf8([ldd.stdout, ldd.stderr].concat())?;
        assert!(["statically linked", "not a dynamic executable"].contains(&libraries.trim()), "{libraries}");
    }
    Ok(())
}

#[test]
fn cargo_install_from_git_runs_the_job() -> Result<()> {
    let workspace = Workspace::without_provider(Cli::OpenTofu)?;
    let (url, root) = (commit_the_checkout()?, workspace.path().join("cargo"));
    let mut cargo = building(Path::new(env!("CARGO")), &workspace)?;
    output_of(cargo.args(["install", "--locked", "--git", &url, PROGRAM, "--debug", "--root"]).arg(&root))?;

    output_of(workspace.command(&root.join("bin").join(PROGRAM)).arg("install"))?;
    fs::remove_dir_all(root)?;
    upgrade_a_job(workspace, &["init"]).map(drop)
}

#[test]
fn the_workflows_are_valid() -> Result<()> {
    let workspace = Workspace::without_provider(Cli::Terraform)?;
    let mut actionlint = workspace.command(&ACTIONLINT.program("actionlint")?);
    for workflow in fs::read_dir(testbed::workspace().join(".github/workflows"))? {
        actionlint.arg(workflow?.path());
    }
    workspace.spawn_command(&mut actionlint)?.wait()?.succeeded().map(drop)
}

fn upgrade_a_job(workspace: Workspace, init: &[&str]) -> Result<Stack> {
    let mut stack = Stack::on_session(workspace.cli())?;
    stack.workspace = workspace;
    stack.written()?.run(init)?.succeeded()?;
    for build in ["1", "2"] {
        stack.build(&Jar::example(build))?;
        stack.converge_on(build)?;
    }
    stack.finish()?;
    Ok(stack)
}

/// The URL of a repository that holds the checkout as it is now, with its uncommitted changes.
fn commit_the_checkout() -> Result<String> {
    // Always the same path, since Cargo keeps a clone and a build for each URL.
    let repository = Path::new(env!("CARGO_TARGET_TMPDIR")).join("checkout.git");
    let identity = ["-c", "user.name=testbed", "-c", "user.email=testbed@localhost"];
    for step in [&["init"][..], &["add", "--all"], &["commit", "--allow-empty", "--message=Snapshot"]] {
        let mut git = Command::new("git");
        git.current_dir(testbed::workspace()).env("GIT_CONFIG_GLOBAL", "/dev/null").env_remove("GIT_INDEX_FILE");
        output_of(
            git.env("GIT_DIR", &repository).env("GIT_WORK_TREE", testbed::workspace()).args(identity).args(step),
        )?;
    }
    Ok(format!("file://{}", repository.display()))
}

/// A program that builds the provider, without replacing the binary that other tests are running.
fn building(program: &Path, workspace: &Workspace) -> Result<Command> {
    let mut command = Command::new(program);
    command.current_dir(workspace.path()).env("CARGO_TARGET_DIR", workspace.path().join("build"));
    command.env("CARGO_BUILD_BUILD_DIR", cache::root()?.join("package-builds")).env("CARGO_INCREMENTAL", "0");
    // As the guide says to, since `cargo install --git` does not read `.cargo/config.toml`.
    command.env("AWS_LC_SYS_NO_JITTER_ENTROPY", "1");
    Ok(command)
}
