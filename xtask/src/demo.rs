//! `cargo xtask demo`: `examples/quickstart` from `init` to `destroy`, with an upgrade between.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use testbed::flink::{Cluster, Version};
use testbed::job::{History, Jar, Journal, Quirk, Record};
use testbed::process::Process;
use testbed::terraform::{Cli, Workspace, literal};

use crate::cargo::{self, Profile};

const FLINK: Version = Version::V2;
const DEPLOYMENT: &str = "flink_jar_application_deployment.counter";

#[derive(clap::Args)]
pub struct Options {
    /// Leave the cluster, the job and a working directory to play in.
    #[arg(long)]
    keep: bool,
}

pub fn run(options: &Options) -> Result<()> {
    step("Building the provider");
    let provider = cargo::provider(Profile::Debug)?;

    step(&format!("Starting Flink {}", FLINK.number()));
    let cluster = Cluster::builder(FLINK).start()?;
    println!("Flink's dashboard is at {}", cluster.endpoint());

    step("Preparing examples/quickstart");
    let workspace = prepare(&provider, cluster.endpoint())?;
    let journal = Journal::at(workspace.path().join("counts.log"));

    step("Starting the job: terraform apply");
    deploy(&workspace, &journal, "1")?;

    step("Changing the jar, and upgrading the job: terraform apply");
    let history = deploy(&workspace, &journal, "2")?;

    if !options.keep {
        step("Cleaning up: terraform destroy");
        terraform(&workspace, &["destroy", "-auto-approve"])?;
    }
    step("What the job counted around the upgrade");
    show(&history)?;
    if options.keep { leave(cluster, workspace) } else { Ok(()) }
}

fn step(title: &str) {
    println!("\n{}", console::style(format!("==> {title}")).cyan().bold());
}

/// The provider goes into the working directory's own plugin directory, so the user's is left alone.
fn prepare(provider: &Path, endpoint: &str) -> Result<Workspace> {
    let workspace = Workspace::without_provider(Cli::Terraform)?;
    workspace.write("main.tf", include_str!("../../examples/quickstart/main.tf"))?;
    workspace.write("terraform.tfvars", format!("endpoint = {}\n", literal(endpoint)))?;
    let mut install = workspace.command(provider);
    Process::spawn(install.args(["install", "--dir", "terraform.d/plugins"]).stdout(Stdio::null()))?.succeed()?;
    workspace.run(&["init"])?.succeeded()?;
    println!("The working directory is {}", workspace.path().display());
    Ok(workspace)
}

fn deploy(workspace: &Workspace, journal: &Journal, build: &str) -> Result<History> {
    Jar::example(build).write(FLINK, &workspace.path().join("counter.jar"))?;
    terraform(workspace, &["apply", "-auto-approve"])?;
    journal.await_progress(&workspace.attribute(DEPLOYMENT, "job_id")?)
}

fn terraform(workspace: &Workspace, arguments: &[&str]) -> Result<()> {
    let mut terraform = workspace.command(&workspace.cli().program()?);
    terraform.args(arguments).args((!console::colors_enabled()).then_some("-no-color"));
    Process::spawn(&mut terraform)?.succeed()
}

fn show(history: &History) -> Result<()> {
    let (last, first) = history.handovers().next().context("the job was not upgraded")?;
    let of_key: Vec<&Record> = history.records.iter().filter(|record| record.key == first.key).collect();
    let upgrade = of_key.partition_point(|record| record.job == last.job);
    for record in of_key.iter().skip(upgrade.saturating_sub(3)).take(6) {
        let (build, job) = (&history.run(&record.job)?.build, &record.job);
        println!("  jar {build}   job {job}   key {}   count {}", record.key, record.count);
    }
    history.check_exactly_once()?;
    println!("\nThe count went on. Of {} records none was lost or repeated,", history.records.len());
    println!("and the two jobs never ran at once. The processing gap was {:?}.", history.gaps()[0]);
    Ok(())
}

fn leave(cluster: Cluster, workspace: Workspace) -> Result<()> {
    let directory = workspace.path().to_owned();
    Jar::example("3").write(FLINK, &directory.join("builds/next.jar"))?;
    let broken = Jar::example("4").with(Quirk::CrashesAfter { millis: 0 });
    broken.write(FLINK, &directory.join("builds/broken.jar"))?;
    symlink(workspace.cli().program()?, directory.join("terraform"))?;

    step(&format!("Flink and the job are still running, at {}", cluster.endpoint()));
    cluster.keep_while_exists(&directory)?;
    workspace.keep()?;
    let directory = directory.display();
    println!(
        "  cd {directory}
  tail counts.log
  cp builds/next.jar counter.jar && ./terraform apply     # another upgrade
  cp builds/broken.jar counter.jar && ./terraform apply   # a rollback

To stop Flink and clean up, remove the directory:

  rm -rf {directory}"
    );
    Ok(())
}
