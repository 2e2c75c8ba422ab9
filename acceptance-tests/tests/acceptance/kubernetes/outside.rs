//! What the operator, kubectl and Helm do to a FlinkDeployment.

use anyhow::Result;
use serde_json::json;
use testbed::job::{Jar, Quirk, Trigger};
use testbed::stack::{DEPLOYMENT, SOURCE};
use testbed::wait;

use super::new_stack;

#[test]
fn an_edit_is_drift_but_a_restart_by_the_operator_is_not() -> Result<()> {
    let (mut stack, cluster) = new_stack()?;
    stack.deploy()?;
    let uid = cluster.deployment()?["metadata"]["uid"].take();

    let rescale = json!({ "spec": { "flinkConfiguration": { "pipeline.jobvertex-parallelism-overrides": "0:2" } } });
    stack.journal.await_more(&cluster.await_restart(|| cluster.patch(&rescale))?)?;
    stack.workspace.check_plan_is_empty()?;

    // The operator turns one edit down and cannot parse the other. It acts on nothing more until each is undone.
    for edit in [json!({ "job": { "parallelism": 0 } }), json!({ "image": "flink:1", "imagePullPolicy": "Seldom" })] {
        cluster.patch(&json!({ "spec": edit }))?;
        wait::until("the operator's error", || Ok(cluster.deployment()?["status"]["error"].is_string()))?;
        let jobs = stack.journal.read()?.runs.len();
        assert_eq!(stack.apply()?.succeeded()?.action(DEPLOYMENT), "replace");
        stack.running()?;
        assert_eq!(stack.journal.read()?.runs.len(), jobs + 1, "undoing the edit restarts nothing");
    }

    // A job that was resumed by hand has newer state than the store knows of.
    stack.config.deployment.set("suspended", true);
    stack.apply()?.succeeded()?;
    assert!(stack.live_jobs()?.is_empty());
    let resume = json!({ "spec": { "job": { "state": "running" } } });
    stack.journal.await_more(&cluster.await_restart(|| cluster.patch(&resume))?)?;
    stack.config.deployment.set("suspended", false);
    let job = stack.deploy()?.job;
    stack.journal.read()?.check_exactly_once()?;
    assert_eq!(cluster.deployment()?["metadata"]["uid"], uid, "one object lasts through it all");

    cluster.server.delete(&format!("{}/{}", cluster.path("flinkdeployments"), stack.name()))?;
    wait::until("the object to go", || Ok(cluster.deployments()?.is_empty()))?;
    stack.deploy()?;
    assert!(stack.workspace.attribute(DEPLOYMENT, "restored_from")?.contains(&format!("{job}/chk-")));
    stack.finish_after_failures().map(drop)
}

#[test]
fn a_first_job_that_is_cancelled_through_flink_comes_back_with_its_state() -> Result<()> {
    let (stack, cluster) = new_stack()?;
    let job = stack.deploy()?.job;
    assert_eq!(stack.workspace.resource(DEPLOYMENT)?["restored_from"], json!(null));
    let flink = cluster.flink(&job)?;
    flink.post(&format!("/jobs/{job}/checkpoints"), &json!({}))?;
    wait::until("a checkpoint with counts in it", || {
        Ok(flink.get(&format!("/jobs/{job}/checkpoints"))?["counts"]["completed"].as_u64() > Some(1))
    })?;

    let restarted = cluster.await_restart(|| flink.cancel(&job).and_then(|()| cluster.nudge()))?;
    stack.journal.await_more(&restarted)?;
    let restored =
        cluster.flink(&restarted)?.get(&format!("/jobs/{restarted}/checkpoints"))?["latest"]["restored"].take();
    assert!(restored["external_path"].as_str().is_some_and(|path| path.contains(&format!("{job}/chk-"))), "{restored}");
    stack.finish_after_failures().map(drop)
}

#[test]
fn a_flink_deployment_in_the_way_is_refused_or_taken_over() -> Result<()> {
    let (mut stack, cluster) = new_stack()?;
    let job = json!({
        "jarURI": format!("local://{}/{SOURCE}", stack.workspace.path().display()),
        "args": stack.journal.arguments(),
        "parallelism": 1,
    });
    let size = json!({ "resource": { "cpu": 1, "memory": "2g" } });
    // Helm's usual object: stateless, without a directory, and under a job ID that the operator chose.
    let spec = json!({ "image": "flink:1.20", "flinkVersion": "v1_20", "serviceAccount": "flink", "job": job, "jobManager": size, "taskManager": size });
    let object = json!({ "apiVersion": "flink.apache.org/v1beta1", "kind": "FlinkDeployment", "metadata": { "name": "by-helm" }, "spec": spec });
    cluster.server.create(&cluster.path("flinkdeployments"), object)?;
    let (foreign, created) = (cluster.await_job("RUNNING")?, cluster.deployment()?);
    stack.journal.await_progress(&foreign)?;

    stack.build(&Jar::new("2"))?;
    super::set_pods(&mut stack, json!({ "name": "by-helm" }));
    stack.apply()?.failed_with(&["in the way", &format!("take_over_job_id = \"{foreign}\"")])?;
    assert_eq!(cluster.deployment()?["spec"], created["spec"]);

    super::set_pods(&mut stack, json!({}));
    stack.config.deployment.set("take_over_job_id", foreign.as_str());
    assert_eq!(stack.deploy()?.build, "2");
    assert_eq!(cluster.deployment()?["metadata"]["uid"], created["metadata"]["uid"]);

    stack.workspace.lose_state()?;
    stack.config.deployment.remove("take_over_job_id");
    stack.config.provider.set("store", stack.files().join("another-store").display().to_string());
    stack.apply()?.failed_with(&["already running", "take_over_job_id"])?;
    assert_eq!(stack.live_jobs()?.len(), 1);
    stack.journal.read()?.check_exactly_once()
}

#[test]
fn a_job_that_finishes_is_done_and_one_that_fails_resumes() -> Result<()> {
    let (mut stack, cluster) = new_stack()?;
    stack.build(&Jar::new("1").with(Quirk::Bounded { records: 5 }))?;
    stack.apply()?.succeeded()?;
    let bounded = stack.job_id()?;
    cluster.flink(&bounded)?.await_state(&bounded, "FINISHED")?;
    cluster.nudge()?;
    cluster.await_job("FINISHED")?;
    stack.workspace.check_plan_is_empty()?;

    std::fs::remove_file(stack.journal.path())?;
    stack.build(&Jar::new("2"))?;
    stack.config.deployment.set("restart_enabled", false);
    let failed = stack.deploy()?.job;
    assert_eq!(stack.workspace.resource(DEPLOYMENT)?["restored_from"], json!(null));

    // The operator has yet to notice the failure when the stop begins.
    stack.journal.set(Trigger::Crash)?;
    cluster.flink(&failed)?.await_state(&failed, "FAILED")?;
    stack.journal.clear(Trigger::Crash)?;
    stack.replace()?.succeeded()?;
    stack.running()?;
    assert!(stack.workspace.attribute(DEPLOYMENT, "restored_from")?.contains(&format!("{failed}/chk-")));
    stack.finish_after_failures().map(drop)
}
