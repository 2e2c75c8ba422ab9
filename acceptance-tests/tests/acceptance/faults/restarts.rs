//! A JobManager without high availability that restarts, and so forgets jobs whose tasks still run.

use std::fs;

use anyhow::{Context, Result};
use serde_json::json;
use testbed::flink::{Cluster, Version, local_path};
use testbed::job::Jar;
use testbed::proxy::{Gate, Proxy};
use testbed::stack::{APPLICATION, DEPLOYMENT, Session, Stack};
use testbed::terraform::Cli;
use testbed::wait;

use super::{CRITICAL, apply_until, refusal};

/// A cluster whose tasks outlive their JobManager by seconds, not by a minute.
fn restartable(version: Version) -> Result<Cluster> {
    let impatient = Cluster::builder(version).set("heartbeat.timeout", "10 s").set("heartbeat.interval", "1 s");
    // A lost job is also given time for its next checkpoint.
    impatient.set("cluster.registration.max-timeout", "1 s").set("execution.checkpointing.interval", "10 s").start()
}

#[test]
fn a_lost_job_resumes_from_its_own_checkpoint() -> Result<()> {
    let mut cluster = restartable(Version::V2)?;
    let stack = Stack::new(Cli::Terraform, Session::on(&cluster))?;
    let lost = stack.deploy()?.job;
    cluster.start_job_manager()?;

    let apply = stack.apply()?.succeeded()?.warned_of(&["The job is lost", &lost])?;
    assert_eq!(apply.action(DEPLOYMENT), "replace");
    stack.running()?;
    assert!(stack.workspace.attribute(DEPLOYMENT, "restored_from")?.contains(&format!("{lost}/chk-")));
    stack.finish_after_failures().map(drop)
}

#[test]
#[ignore = "slow, and a sample of its kind runs by default"]
fn a_restart_during_an_upgrade_loses_nothing() -> Result<()> {
    let mut cluster = restartable(Version::V1_20)?;
    let proxy = Proxy::before(cluster.endpoint())?;
    let mut stack = Stack::new(Cli::OpenTofu, Session::on(&cluster))?;
    stack.config.set_endpoint(proxy.url());
    stack.deploy()?;

    for (round, (act, hold)) in CRITICAL.into_iter().enumerate() {
        let (build, gate) = (format!("round-{round}"), Gate::default());
        stack.config.create_before_destroy(round % 2 == 1);
        stack.build(&Jar::new(&build))?;
        proxy.once(act.request(), hold(gate.clone()));
        let apply = apply_until(&stack, &gate)?;
        cluster.start_job_manager()?;
        gate.open();
        println!("round {round}: {}", apply.wait()?.0.errors());
        super::only_job(&stack).context(build.clone())?;
        stack.converge_on(&build).context(build)?;
    }
    stack.finish_after_failures().map(drop)
}

#[test]
#[ignore = "slow, and a sample of its kind runs by default"]
fn a_lost_job_that_cannot_be_traced_is_refused() -> Result<()> {
    let mut cluster = restartable(Version::V2)?;
    let mut stack = Stack::new(Cli::OpenTofu, Session::on(&cluster))?;
    let lost = stack.deploy()?.job;
    cluster.start_job_manager()?;

    let another_address = Proxy::before(cluster.endpoint())?;
    stack.config.set_endpoint(another_address.url());
    refusal(stack.apply()?, &["started on another cluster", cluster.endpoint()])?;
    stack.config.set_endpoint(cluster.endpoint());

    // As when only the cluster's machines have the directory mounted.
    let (visible, hidden) = (stack.files().join("savepoints"), stack.files().join("hidden"));
    fs::rename(&visible, &hidden)?;
    let error = refusal(stack.apply()?, &["newest state cannot be found", "starting_savepoint"])?;
    stack.plan()?.succeeded()?.warned_of(&["will refuse"])?;
    stack.check_nothing_runs()?;
    let _ = fs::remove_dir_all(&visible);
    fs::rename(&hidden, &visible)?;

    stack.config.deployment.set("starting_savepoint", checkpoint_in(&error, &lost)?);
    stack.deploy()?;
    stack.finish_after_failures().map(drop)
}

#[test]
#[ignore = "slow, and a sample of its kind runs by default"]
fn destroying_a_lost_job_says_where_its_state_is() -> Result<()> {
    let mut cluster = restartable(Version::V1_20)?;
    let mut stack = Stack::new(Cli::Terraform, Session::on(&cluster))?;

    // Without its deployment the application still knows the job, and the next one resumes it.
    stack.deploy()?;
    cluster.start_job_manager()?;
    stack.workspace.destroy(&[&format!("-target={DEPLOYMENT}")])?.succeeded()?.warned_of(&["The job is lost"])?;
    let lost = stack.upgrade_to("2")?.job;

    cluster.kill_task_manager();
    cluster.start_job_manager()?;
    cluster.start_task_manager()?;
    let printed = stack.destroy()?.succeeded()?.warned_of(&["The job is lost"])?.warnings();
    stack.config.deployment.set("starting_savepoint", checkpoint_in(&printed, &lost)?);
    stack.deploy()?;
    stack.finish_after_failures().map(drop)
}

#[test]
#[ignore = "slow, and a sample of its kind runs by default"]
fn a_job_whose_cluster_is_gone_for_good_moves_to_another() -> Result<()> {
    let gone = restartable(Version::V2)?;
    let mut stack = Stack::on_session(Cli::Terraform)?;
    stack.config.set_endpoint(gone.endpoint());
    stack.apply()?.succeeded()?;
    let lost = stack.job_id()?;
    stack.journal.await_progress(&lost)?;
    drop(gone);

    stack.config.set_endpoint(Cluster::shared(Version::V2)?.endpoint());
    refusal(stack.apply()?, &["started on another cluster", "FLINK_FORCE_DESTROY=1"])?;
    stack.workspace.env("FLINK_FORCE_DESTROY", "1");
    let printed = stack.workspace.destroy(&[&format!("-target={APPLICATION}")])?.succeeded()?.warnings();
    stack.workspace.env_remove("FLINK_FORCE_DESTROY");

    stack.config.deployment.set("starting_savepoint", checkpoint_in(&printed, &lost)?);
    stack.deploy()?;
    stack.finish_after_failures().map(drop)
}

#[test]
#[ignore = "slow, and a sample of its kind runs by default"]
fn a_job_whose_task_manager_died_resumes_from_its_checkpoint() -> Result<()> {
    let mut cluster = restartable(Version::V2)?;
    let stack = Stack::new(Cli::OpenTofu, Session::on(&cluster))?;
    let job = stack.deploy()?.job;
    cluster.kill_task_manager();
    wait::until("Flink to miss the TaskManager", || Ok(cluster.rest().get("/overview")?["slots-total"] == 0))?;

    stack.workspace.destroy(&[&format!("-target={DEPLOYMENT}")])?.succeeded()?;
    stack.check_nothing_runs()?;
    cluster.start_task_manager()?;
    stack.upgrade_to("2")?;
    assert!(stack.workspace.attribute(DEPLOYMENT, "restored_from")?.contains(&format!("{job}/chk-")));
    stack.finish_after_failures().map(drop)
}

/// Flink deletes a job's checkpoints when it stops, so nothing older may stand in for the savepoint.
#[test]
#[ignore = "slow, and a sample of its kind runs by default"]
fn a_job_that_was_stopped_and_forgotten_needs_its_savepoint_named() -> Result<()> {
    let mut cluster = restartable(Version::V1_20)?;
    let mut stack = Stack::new(Cli::Terraform, Session::on(&cluster))?;
    stack.deploy()?;
    let job = stack.upgrade_to("2")?.job;
    let savepoint = cluster.rest().stop(&job, &json!({ "targetDirectory": stack.files().join("by hand") }))?;
    let checkpoints = stack.files().join("savepoints/checkpoints").join(&job);
    wait::until("Flink to delete the checkpoints", || {
        Ok(checkpoint_in(&format!("file:{}", checkpoints.display()), &job).is_err())
    })?;
    cluster.start_job_manager()?;

    refusal(stack.apply()?, &["newest state cannot be found", "which may be older"])?;
    stack.config.deployment.set("starting_savepoint", savepoint);
    stack.deploy()?;
    stack.finish().map(drop)
}

/// The complete checkpoint in the directory that a message names for `job`.
fn checkpoint_in(message: &str, job: &str) -> Result<String> {
    let named = message.lines().map(str::trim).find(|line| line.starts_with("file:") && line.ends_with(job));
    let entries = fs::read_dir(local_path(named.with_context(|| format!("no directory is named in:\n{message}"))?))?;
    let complete = entries.flatten().map(|entry| entry.path()).find(|path| path.join("_metadata").is_file());
    Ok(format!("file://{}", complete.context("there is no checkpoint")?.display()))
}
