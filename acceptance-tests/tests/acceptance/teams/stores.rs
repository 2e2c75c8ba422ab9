//! One store, several runners.

use std::fs;

use anyhow::Result;
use testbed::job::Jar;
use testbed::s3::{Key, READER, REGION, S3, WRITER};
use testbed::stack::{DEPLOYMENT, SOURCE, Stack};
use testbed::terraform::{Cli, Workspace};

/// As CI gives credentials. A saved plan would hold those of the provider block.
fn log_in(workspace: &mut Workspace, key: Key) -> Result<()> {
    workspace.env("AWS_ENDPOINT_URL", S3::shared()?.endpoint()).env("AWS_REGION", REGION).env("CI", "true");
    workspace.env("AWS_ACCESS_KEY_ID", key.id).env("AWS_SECRET_ACCESS_KEY", key.secret);
    Ok(())
}

/// Another machine, with the configuration, the state and these files.
fn another_runner(stack: &Stack, files: &[&str]) -> Result<Workspace> {
    let mut runner = Workspace::new(stack.workspace.cli())?;
    log_in(&mut runner, WRITER)?;
    for file in ["main.tf", "terraform.tfstate"].iter().chain(files) {
        runner.write(file, fs::read(stack.workspace.path().join(file))?)?;
    }
    Ok(runner)
}

#[test]
fn a_local_store_moves_into_a_bucket_where_one_runner_plans_and_another_applies() -> Result<()> {
    let (mut stack, bucket) = (Stack::on_session(Cli::Terraform)?, S3::shared()?.bucket()?);
    stack.deploy()?;

    log_in(&mut stack.workspace, READER)?;
    stack.config.provider.set("store", bucket.url("flink/"));
    stack.plan()?.failed_with(&[&bucket.url("flink"), "has no record of application"])?;
    let local = stack.workspace.path().join(".flink");
    bucket.upload(&local, "flink")?;
    fs::remove_dir_all(local)?;
    stack.workspace.check_plan_is_empty()?;

    stack.build(&Jar::new("2"))?;
    assert_eq!(stack.workspace.plan(&["-out=saved"])?.succeeded()?.action(DEPLOYMENT), "replace");
    let job = stack.job_id()?;
    stack.apply()?.failed_with(&["Cannot write to", "AccessDenied"])?;
    assert_eq!(stack.running()?.job, job);

    stack.workspace.plan(&["-out=saved"])?.succeeded()?;
    stack.workspace = another_runner(&stack, &["saved", SOURCE])?;
    stack.workspace.run(&["apply", "-json", "saved"])?.succeeded()?;
    assert_eq!(stack.running()?.build, "2");

    // A read would like to note that the job has ended, and does without.
    let job = stack.job_id()?;
    stack.backend().cancel(&job)?;
    testbed::wait::until("the job to end", || Ok(stack.live_jobs()?.is_empty()))?;
    log_in(&mut stack.workspace, READER)?;
    assert_eq!(stack.plan()?.succeeded()?.action(DEPLOYMENT), "replace");

    log_in(&mut stack.workspace, WRITER)?;
    stack.deploy()?;
    stack.finish_after_failures()?;
    let left = bucket.keys()?;
    assert!(!left.iter().any(|key| key.ends_with(".jar")) && left.len() <= 3, "{left:?}");
    Ok(())
}

#[test]
fn a_saved_plan_deploys_no_other_jar_than_the_one_that_it_saw() -> Result<()> {
    let (mut stack, bucket) = (Stack::on_session(Cli::OpenTofu)?, S3::shared()?.bucket()?);
    log_in(&mut stack.workspace, WRITER)?;
    stack.config.provider.set("store", bucket.url(""));
    stack.deploy()?;

    for (files, phrase) in [(&["saved"][..], "does not exist"), (&["saved", SOURCE], "was planned")] {
        let job = stack.job_id()?;
        stack.build(&Jar::new("planned"))?;
        stack.workspace.plan(&["-out=saved"])?.succeeded()?;
        stack.build(&Jar::new(phrase))?;
        stack.workspace = another_runner(&stack, files)?;
        stack.workspace.run(&["apply", "-json", "saved"])?.failed_with(&[SOURCE, phrase, "A saved plan needs"])?;
        assert_eq!(stack.live_jobs()?, [job]);

        stack.build(&Jar::new(&files.len().to_string()))?;
        assert_eq!(stack.deploy()?.build, files.len().to_string());
    }
    stack.finish().map(drop)
}

/// Terraform's own lock would prevent this, so each apply has a copy of the state.
#[test]
fn two_applies_that_race_leave_one_job_with_all_its_state() -> Result<()> {
    let (mut stack, bucket) = (Stack::on_session(Cli::Terraform)?, S3::shared()?.bucket()?);
    log_in(&mut stack.workspace, WRITER)?;
    stack.config.provider.set("store", bucket.url("flink"));
    stack.deploy()?;

    for round in 0..2 {
        stack.build(&Jar::new(&format!("theirs-{round}")))?;
        let rival = another_runner(&stack, &[SOURCE])?;
        stack.build(&Jar::new(&format!("ours-{round}")))?;
        let applies = [stack.spawn_apply()?, rival.spawn_apply(&[])?];
        let mut successes = 0;
        for apply in applies {
            let outcome = apply.wait()?;
            if outcome.0.status.success() {
                successes += 1;
            } else {
                outcome.failed_with(&["Another run"])?;
            }
        }
        let live = stack.live_jobs()?;
        assert!(successes > 0 && live.len() == 1, "{successes} applies succeeded, and {live:?} run");
        if rival.attribute(DEPLOYMENT, "job_id").is_ok_and(|job| job == live[0]) {
            stack.workspace = rival;
        }
        stack.running()?;
    }
    stack.finish().map(drop)
}

#[test]
fn nothing_starts_without_a_store_that_lasts_and_takes_turns() -> Result<()> {
    let mut stack = Stack::on_session(Cli::Terraform)?;
    for variable in ["CI", "TF_IN_AUTOMATION"] {
        stack.workspace.env(variable, "1");
        stack.apply()?.failed_with(&["No store is configured", "FLINK_STORE"])?;
        stack.workspace.run(&["validate"])?.succeeded()?;
        stack.workspace.env_remove(variable);
    }
    stack.workspace.env("CI", "false");
    stack.plan()?.succeeded()?;

    let (bucket, careless) = S3::shared()?.careless()?;
    stack.config.provider.set("store", bucket.url("")).set("store_options", WRITER.options(careless.url()));
    stack.apply()?.failed_with(&["ignores conditional writes", "If-None-Match"])?;
    assert!(stack.live_jobs()?.is_empty() && !stack.workspace.path().join(".flink").exists());
    Ok(())
}
