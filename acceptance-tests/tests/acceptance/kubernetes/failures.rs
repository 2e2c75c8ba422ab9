//! Hand-overs that fail or are killed.

use anyhow::{Context, Result};
use serde_json::json;
use testbed::job::{Jar, Quirk, Trigger};
use testbed::kubernetes::{ApiServer, Kubernetes, UNREACHABLE};
use testbed::stack::DEPLOYMENT;
use testbed::wait;

use super::{new_stack, set_override, set_pods};

#[test]
fn a_job_that_cannot_start_is_explained_and_rolled_back() -> Result<()> {
    let (mut stack, cluster) = new_stack()?;
    let first = stack.deploy()?.job;

    set_override(&mut stack, "imagePullPolcy", json!("Always"))?;
    stack.apply()?.failed_with(&["unknown field", "imagePullPolcy", "spec_overrides"])?;
    assert_eq!(stack.running()?.job, first, "the API server's dry run spares the old job");

    set_pods(&mut stack, json!({ "image": "missing:1" }));
    let errors = stack.apply()?.failed_with(&["cannot pull the image missing:1", "image_pull_secrets"])?.errors();
    assert!(!errors.contains("may repeat"), "a job that never ran repeats nothing:\n{errors}");
    stack.running()?;

    // The operator can neither start nor delete an object with this in it.
    set_override(&mut stack, "jobManager", json!({ "resource": { "memory": "plenty" } }))?;
    stack.apply()?.failed_with(&["memory parse error"])?;
    stack.running()?;

    set_pods(&mut stack, json!({}));
    stack.build(&Jar::new("2").with(Quirk::ThrowsInMain))?;
    stack.apply()?.failed_with(&["main() failed on purpose"])?;
    assert_eq!(stack.running()?.build, "1");
    stack.journal.read()?.check_exactly_once()?;

    // Flink ends the JobManager for this, and only its log says why.
    stack.build(&Jar::new("2").with(Quirk::RenamesOperator))?;
    stack.apply()?.failed_with(&["Cannot map checkpoint/savepoint state"])?;
    assert_eq!(stack.running()?.build, "1");
    stack.journal.read()?.check_exactly_once()?;

    // The operator would report RUNNING for another minute.
    stack.build(&Jar::new("3").with(Quirk::CrashesAfter { millis: 2000 }))?;
    stack.config.deployment.set("healthy_after", "6s");
    stack.apply()?.failed_with(&["crashed after it started"])?;
    assert_eq!(stack.running()?.build, "1");

    stack.destroy()?.succeeded()?;
    assert_eq!((cluster.deployments()?, stack.live_jobs()?), (vec![], vec![]));
    stack.journal.read()?.check_state_kept()
}

#[test]
fn a_failed_stop_is_withdrawn_and_a_crash_loop_resumes_from_its_checkpoint() -> Result<()> {
    let (mut stack, cluster) = new_stack()?;
    let first = stack.deploy()?.job;
    let (before, directory) = (cluster.deployment()?, stack.files().join("savepoints"));

    std::fs::write(stack.files().join("a-file"), "")?;
    stack.config.deployment.set("savepoint_directory", format!("file://{}/a-file", stack.files().display()));
    stack.build(&Jar::new("2"))?;
    stack.apply()?.failed_with(&["could not take a savepoint", "a-file"])?;
    assert_eq!(stack.running()?.job, first);
    assert_eq!(cluster.deployment()?["spec"]["job"], before["spec"]["job"], "the operator must not try again");

    stack.config.deployment.set("savepoint_directory", format!("file://{}", directory.display()));
    stack.config.deployment.set(
        "flink_configuration",
        json!({ "restart-strategy.type": "fixed-delay", "restart-strategy.fixed-delay.delay": "1 h" }),
    );
    stack.build(&Jar::new("2").with(Quirk::DiscardsCheckpoints))?;
    let second = stack.deploy()?.job;
    stack.journal.set(Trigger::Crash)?;
    cluster.flink(&second)?.await_state(&second, "RESTARTING")?;
    stack.journal.clear(Trigger::Crash)?;

    stack.build(&Jar::new("3"))?;
    assert_eq!(stack.deploy()?.build, "3");
    assert!(stack.workspace.attribute(DEPLOYMENT, "restored_from")?.contains(&format!("{second}/chk-")));
    stack.finish_after_failures().map(drop)
}

#[test]
fn last_state_keeps_the_state_of_a_jar_that_discards_its_checkpoints() -> Result<()> {
    let (mut stack, cluster) = new_stack()?;
    let restarts = json!({ "restart-strategy.type": "fixed-delay", "restart-strategy.fixed-delay.delay": "1 h" });
    stack.config.deployment.set("upgrade_mode", "last_state").set("flink_configuration", restarts);
    let build = |build: &str| stack.build(&Jar::new(build).with(Quirk::DiscardsCheckpoints));
    let restored_from = || stack.workspace.attribute(DEPLOYMENT, "restored_from");
    // With this in it, the provider cannot tell from a job's directory which checkpoint is the newest.
    let obscure = |job: &str| {
        let damaged = stack.files().join(format!("savepoints/checkpoints/{job}/chk-999"));
        std::fs::create_dir(&damaged)?;
        std::fs::write(damaged.join("_metadata"), [0; 32]).map(|()| damaged)
    };

    build("1")?;
    obscure(&stack.deploy()?.job)?;
    build("2")?;
    let second = stack.deploy()?.job;
    assert!(restored_from()?.contains("/savepoint-"));
    stack.journal.read()?.check_exactly_once()?;

    build("3")?;
    let third = stack.deploy()?.job;
    assert!(restored_from()?.contains(&format!("{second}/chk-")));

    let damaged = obscure(&third)?;
    stack.journal.set(Trigger::Crash)?;
    cluster.flink(&third)?.await_state(&third, "RESTARTING")?;
    stack.journal.clear(Trigger::Crash)?;
    build("4")?;
    stack.apply()?.failed_with(&["cannot be cancelled safely", "chk-999"])?;
    assert_eq!(stack.live_jobs()?, [third.as_str()]);
    std::fs::remove_dir_all(damaged)?;
    assert_eq!(stack.deploy()?.build, "4");
    assert!(restored_from()?.contains(&format!("{third}/chk-")));
    stack.finish_after_failures().map(drop)
}

#[test]
fn an_evicted_job_keeps_its_checkpoints_and_resumes_from_the_newest() -> Result<()> {
    let (mut stack, cluster) = new_stack()?;
    stack.config.deployment.set("upgrade_mode", "last_state");
    stack.build(&Jar::new("1").with(Quirk::DiscardsCheckpoints))?;
    let first = stack.deploy()?.job;

    cluster.patch(&json!({ "metadata": { "annotations": { UNREACHABLE: "true" } } }))?;
    stack.config.deployment.set("suspended", true);
    stack.apply()?.succeeded()?;

    // What the job leaves if someone resumes it and suspends it again: the operator reports no path.
    let directory = stack.files().join(format!("savepoints/checkpoints/{first}"));
    let mut entries = std::fs::read_dir(&directory)?.flatten().map(|entry| entry.path());
    let left = entries.find(|path| path.join("_metadata").exists()).context("the checkpoint is gone")?;
    std::fs::rename(left, directory.join("chk-999"))?;

    stack.config.deployment.set("suspended", false);
    stack.deploy()?;
    assert!(stack.workspace.attribute(DEPLOYMENT, "restored_from")?.ends_with("/chk-999"));
    stack.finish_after_failures().map(drop)
}

#[test]
fn the_next_apply_finishes_what_a_killed_one_left() -> Result<()> {
    let (stack, cluster) = new_stack()?;
    stack.deploy()?;

    for (build, trigger) in [("2", Trigger::HoldSnapshot), ("3", Trigger::HoldOpen)] {
        stack.build(&Jar::new(build))?;
        stack.journal.set(trigger)?;
        let mut apply = stack.spawn_apply()?;
        stack.journal.await_reached(trigger)?;
        wait::until("the stop or the start", || {
            Ok(build == "3" || cluster.deployment()?["spec"]["job"]["state"] == "suspended")
        })?;
        apply.kill()?;
        drop(apply.wait()?);
        stack.journal.clear(trigger)?;
        assert_eq!(stack.deploy()?.build, build);
    }
    stack.finish_after_failures()?;
    assert!(cluster.deployments()?.is_empty());
    Ok(())
}

#[test]
fn what_the_cluster_lacks_is_named() -> Result<()> {
    let (mut stack, cluster) = new_stack()?;
    let role = format!("{}/terraform-provider-flink", cluster.path("roles"));
    let rules = cluster.server.get(&role)?["rules"].take();
    cluster.server.patch(
        &role,
        &json!({ "rules": [rules[0], { "apiGroups": [""], "resources": ["pods"], "verbs": ["list"] }] }),
    )?;
    stack.apply()?.failed_with(&["permission is lacking", "list events"])?;
    cluster.server.patch(&role, &json!({ "rules": [] }))?;
    stack.apply()?.failed_with(&["permission is lacking", "flinkdeployments"])?;
    cluster.server.patch(&role, &json!({ "rules": rules }))?;

    let bare = ApiServer::start()?;
    Kubernetes::admit(&bare, &cluster.namespace)?;
    let mut settings = json!({ "host": bare.url(), "token": "wrong", "cluster_ca_certificate": bare.certificate()? });
    stack.config.provider.set("kubernetes", settings.clone());
    stack.apply()?.failed_with(&["did not accept the credentials"])?;

    let credential = json!({ "apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": { "token": ApiServer::TOKEN } });
    settings["token"] = json!(null);
    settings["exec"] =
        json!({ "api_version": credential["apiVersion"], "command": "sh", "env": { "OUT": credential.to_string() } });
    settings["exec"]["args"] = json!(["-c", "echo \"$OUT\"; echo log in first >&2; exit 3"]);
    stack.config.provider.set("kubernetes", settings.clone());
    assert!(!stack.apply()?.failed_with(&["log in first"])?.errors().contains(ApiServer::TOKEN));

    settings["exec"]["args"] = json!(["-c", "echo \"$OUT\""]);
    stack.config.provider.set("kubernetes", settings);
    stack.apply()?.failed_with(&["Operator is not installed", "flinkdeployments.flink.apache.org"])?;

    bare.install_crds()?;
    stack.apply()?.failed_with(&["No Flink Kubernetes Operator answers", &cluster.namespace])?;
    assert!(bare.list(&cluster.path("flinkdeployments"))?.is_empty(), "an operator that comes later would start it");
    Ok(())
}

#[test]
#[ignore = "waits a minute for an operator that is down"]
fn no_stop_is_left_for_an_operator_that_is_down() -> Result<()> {
    let (stack, cluster) = new_stack()?;
    let job = stack.deploy()?.job;
    cluster.set_operator(false)?;
    stack.build(&Jar::new("2"))?;
    stack.apply()?.failed_with(&["No Flink Kubernetes Operator answers"])?;

    cluster.set_operator(true)?;
    assert_eq!(cluster.await_job("RUNNING")?, job);
    assert_eq!(stack.deploy()?.build, "2");
    stack.finish().map(drop)
}
