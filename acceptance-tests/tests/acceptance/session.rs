//! What is particular to a Flink session cluster: its endpoint, its settings and its savepoints.

use std::fs;

use anyhow::{Context, Result};
use serde_json::json;
use testbed::flink::{Cluster, Version, is_snapshot};
use testbed::job::Jar;
use testbed::stack::{APPLICATION, DEPLOYMENT, Session, Stack, VERSION};
use testbed::terraform::Cli;
use testbed::{ports, web};

on_session_clusters![
    the_endpoint_may_be_unknown_at_plan_time,
    savepoint_settings_change_in_place_and_then_count,
    job_settings_reach_flink,
    awkward_directories_work,
    without_a_savepoint_directory_nothing_starts,
    a_wrong_endpoint_loses_nothing,
];

fn shared_cluster(stack: &Stack) -> Result<&'static Cluster> {
    Cluster::shared(stack.backend().flink_version())
}

fn the_endpoint_may_be_unknown_at_plan_time(mut stack: Stack) -> Result<()> {
    let endpoint = shared_cluster(&stack)?.endpoint();
    stack.config.provider.set_expression("session", "{ endpoint = terraform_data.cluster.output }");
    stack.config.extra = format!(r#"resource "terraform_data" "cluster" {{ input = "{endpoint}" }}"#);
    let job = stack.deploy()?.job;

    stack.workspace.apply(&["-replace=terraform_data.cluster"])?.succeeded()?;
    assert_eq!(stack.running()?.job, job);

    stack.build(&Jar::new("2"))?;
    stack.workspace.apply(&["-replace=terraform_data.cluster"])?.succeeded()?;
    assert_eq!(stack.running()?.build, "2");
    stack.finish().map(drop)
}

fn savepoint_settings_change_in_place_and_then_count(mut stack: Stack) -> Result<()> {
    stack.deploy()?;
    let elsewhere = stack.files().join("elsewhere").display().to_string();
    for (setting, value) in [
        ("upgrade_mode", json!("last_state")),
        ("upgrade_mode", json!("savepoint")),
        ("savepoint_directory", json!(format!("file://{elsewhere}"))),
        ("savepoint_format", json!("canonical")),
        ("allow_non_restored_state", json!(true)),
        ("preflight", json!(false)),
    ] {
        stack.config.deployment.set(setting, value);
        stack.change_in_place(DEPLOYMENT).context(setting)?;
    }

    stack.replace()?.succeeded()?;
    stack.running()?;
    let savepoint = stack.workspace.attribute(DEPLOYMENT, "restored_from")?;
    assert!(savepoint.contains(&elsewhere) && is_snapshot(&savepoint), "restored from {savepoint}");
    stack.finish().map(drop)
}

fn job_settings_reach_flink(mut stack: Stack) -> Result<()> {
    let cluster = shared_cluster(&stack)?;
    let first = stack.deploy()?.job;
    assert_eq!(cluster.rest().job(&first)?.name, stack.name());
    let web_url = stack.workspace.attribute(DEPLOYMENT, "web_url")?;
    assert!(web_url.starts_with(cluster.endpoint()) && web_url.contains(&first), "{web_url}");

    stack.config.deployment.set("flink_configuration", json!({ "execution.checkpointing.interval": "7s" }));
    let second = stack.deploy()?.job;
    assert_eq!(cluster.rest().get(&format!("/jobs/{second}/checkpoints/config"))?["interval"], 7000);

    stack.config.deployment.set("restart_enabled", false);
    assert_ne!(stack.deploy()?.job, second);
    stack.finish().map(drop)
}

fn awkward_directories_work(mut stack: Stack) -> Result<()> {
    let directory = stack.files().join("it's #1, 注文");
    stack.config.provider.set("store", json!(directory.join("the store")));
    stack.config.deployment.set("savepoint_directory", format!("file://{}/save points/", directory.display()));
    stack.deploy()?;

    stack.replace()?.succeeded()?;
    stack.running()?;
    for made in ["the store", "save points"] {
        assert!(fs::read_dir(directory.join(made))?.next().is_some(), "{made} is empty");
    }
    stack.finish().map(drop)
}

fn without_a_savepoint_directory_nothing_starts(mut stack: Stack) -> Result<()> {
    let complete = stack.config.clone();
    stack.config.deployment.remove("savepoint_directory");
    stack.apply()?.failed_with(&["savepoint_directory"])?;
    assert!(stack.live_jobs()?.is_empty() && stack.journal.read()?.runs.is_empty());

    stack.config = complete;
    stack.deploy()?;
    stack.finish().map(drop)
}

fn a_wrong_endpoint_loses_nothing(mut stack: Stack) -> Result<()> {
    let job = stack.deploy()?.job;
    let before = stack.workspace.resources()?;

    let down = format!("http://127.0.0.1:{}", ports::reserve()?);
    let html = web::Page::serve("<!DOCTYPE html><title>Welcome</title>")?;
    let json = web::Page::serve(r#"{"status": "ok"}"#)?;
    stack.build(&Jar::new("2"))?;
    for endpoint in [&down, html.url(), json.url()] {
        stack.config.set_endpoint(endpoint);
        stack.apply()?.failed_with(&[endpoint, "endpoint"])?;
        stack.destroy()?.failed_with(&[endpoint])?;
        assert!(stack.workspace.resources()?.keys().eq(before.keys()));
        assert_eq!(stack.running()?.job, job);
    }

    let as_copied_from_a_browser = format!("{}/", shared_cluster(&stack)?.endpoint());
    stack.config.set_endpoint(&as_copied_from_a_browser);
    stack.converge_on("2")?;
    stack.finish().map(drop)
}

/// On a cluster of its own, so that every jar and job there is this test's.
#[test]
fn destroy_leaves_only_a_savepoint_and_prints_its_path() -> Result<()> {
    let savepoints = testbed::process::Scratch::new("savepoints")?;
    let directory = format!("file://{}", savepoints.path().display());
    let cluster = Cluster::builder(Version::V2).set("execution.checkpointing.savepoint-dir", directory).start()?;

    for cli in [Cli::Terraform, Cli::OpenTofu] {
        let mut stack = Stack::new(cli, Session::on(&cluster))?;
        stack.config.deployment.remove("savepoint_directory");
        stack.deploy()?;
        stack.build(&Jar::new("2"))?;
        stack.deploy()?;

        let printed = stack.finish()?.warnings();
        assert!(cluster.rest().live_jobs()?.is_empty() && stack.workspace.resources()?.is_empty());
        assert_eq!(cluster.rest().jars()?, [""; 0]);

        let mut words = printed.split([' ', '\n', '"', '`']).map(|word| word.trim_end_matches(['.', ',']));
        let savepoint = words.find(|word| is_snapshot(word)).with_context(|| format!("no savepoint in {printed:?}"))?;
        assert!(savepoint.contains(&savepoints.path().display().to_string()));

        // The savepoint is the last one: a job that is started from it by hand repeats no record.
        let jar = cluster.rest().upload(&Jar::new("3").path(cluster.version())?)?;
        let by_hand = json!({ "programArgsList": stack.journal.arguments(), "savepointPath": savepoint });
        stack.journal.await_progress(&cluster.rest().run(&jar, &by_hand)?)?.check_exactly_once()?;
        cluster.rest().delete(&format!("/jars/{jar}"))?;
    }
    Ok(())
}

#[test]
fn a_cluster_without_web_submission_is_explained() -> Result<()> {
    let cluster = Cluster::builder(Version::V2).set("web.submit.enable", false).start_without_task_manager()?;
    for cli in [Cli::Terraform, Cli::OpenTofu] {
        let stack = Stack::new(cli, Session::on(&cluster))?;
        stack.apply()?.failed_with(&["web.submit.enable"])?;
        assert!(cluster.rest().jobs()?.is_empty());
        stack.destroy()?.succeeded()?;
    }
    Ok(())
}

#[test]
fn values_past_their_limits_are_refused_by_name() -> Result<()> {
    for cli in [Cli::Terraform, Cli::OpenTofu] {
        let mut stack = Stack::on_session(cli)?;
        let valid = stack.config.clone();
        for (resource, name, value) in [
            (APPLICATION, "name", json!("é".repeat(129))),
            (VERSION, "application_id", json!("a".repeat(37))),
            (DEPLOYMENT, "version_id", json!("a".repeat(37))),
            (DEPLOYMENT, "entry_class", json!("a".repeat(129))),
            (DEPLOYMENT, "starting_savepoint", json!(format!("file:///{}", "a".repeat(2048)))),
            (DEPLOYMENT, "parallelism", json!(0)),
            (DEPLOYMENT, "upgrade_mode", json!("sideways")),
            (DEPLOYMENT, "savepoint_format", json!("floppy")),
            (DEPLOYMENT, "healthy_after", json!("5 minutes")),
        ] {
            stack.config = valid.clone();
            stack.config.resource(resource).set(name, value);
            stack.plan()?.failed_with(&[name])?;
        }

        stack.config = valid;
        stack.config.application.set("name", "é".repeat(128));
        stack.plan()?.succeeded()?;
    }
    Ok(())
}
