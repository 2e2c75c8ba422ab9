//! Upgrading and destroying a job that is not well, or not there.

use anyhow::{Context, Result};
use serde_json::json;
use testbed::job::{Jar, Quirk, Trigger};
use testbed::proxy::Fault;
use testbed::stack::{APPLICATION, DEPLOYMENT, Stack};

use super::records::take_over_as_told;
use super::starts::start_by_hand;
use super::{behind_proxy, flink, named_snapshot, only_job, refusal};

scenarios! {
    sample {
        a_job_that_ended_plans_its_own_replacement: OpenTofu V1_20,
        a_crash_loop_is_upgraded_from_its_checkpoint: Terraform V2,
        a_forced_destroy_gives_up_the_savepoint_and_starts_nothing: OpenTofu V2,
    }
    rest {
        every_broken_job_is_upgraded_with_create_before_destroy: OpenTofu V2,
        every_broken_job_is_destroyed_with_its_state_kept: Terraform V1_20,
        a_job_that_finished_plans_nothing: Terraform V2,
        a_job_that_cannot_take_a_savepoint_is_left_running: Terraform V2,
        a_savepoint_that_ends_its_job_badly_still_counts: OpenTofu V1_20,
        a_crash_loop_that_retains_nothing_is_not_cancelled: OpenTofu V2,
        a_forced_destroy_forgets_a_cluster_that_is_gone: Terraform V1_20,
    }
}

#[derive(Clone, Copy, Debug)]
enum Mishap {
    Cancelled,
    Stopped,
    Failed,
    CrashLoop,
}

impl Mishap {
    const ALL: [Self; 4] = [Self::Cancelled, Self::Stopped, Self::Failed, Self::CrashLoop];

    /// Deploys a job, and breaks it behind the provider's back. Only the example jar can run after a crash.
    fn strike(self, stack: &mut Stack) -> Result<()> {
        let _ = stack.journal.clear(Trigger::Crash);
        stack.config.deployment.set("restart_enabled", !matches!(self, Self::Failed));
        let (job, flink) = (stack.upgrade_to(&format!("{self:?}"))?.job, flink(stack)?);
        match self {
            Self::Cancelled => flink.cancel(&job),
            Self::Stopped => flink.stop(&job, &json!({ "targetDirectory": stack.files().join("by hand") })).map(drop),
            Self::Failed => stack.journal.set(Trigger::Crash).and_then(|()| flink.await_state(&job, "FAILED")),
            Self::CrashLoop => stack.journal.set(Trigger::Crash).and_then(|()| flink.await_state(&job, "RESTARTING")),
        }
    }
}

fn a_job_that_ended_plans_its_own_replacement(mut stack: Stack) -> Result<()> {
    for (mishap, status, warning) in [
        (Mishap::Stopped, "FINISHED", None),
        (Mishap::Cancelled, "CANCELED", Some("was cancelled without a savepoint")),
        (Mishap::Failed, "FAILED", Some("failed without a savepoint")),
    ] {
        mishap.strike(&mut stack)?;
        stack.workspace.apply(&["-refresh-only"])?.succeeded()?;
        let seen = stack.workspace.resource(DEPLOYMENT)?;
        assert_eq!(seen["status"], status);
        assert_eq!(seen["error_msg"].to_string().contains("crashed on purpose"), status == "FAILED");

        let _ = stack.journal.clear(Trigger::Crash);
        let apply = stack.apply()?.succeeded()?;
        assert_eq!(apply.action(DEPLOYMENT), "replace", "{mishap:?}");
        stack.running()?;
        match warning {
            Some(warning) => {
                drop(apply.warned_of(&[warning, " old", &stack.workspace.attribute(DEPLOYMENT, "restored_from")?])?)
            }
            None => assert_eq!(apply.warnings(), "", "going on from a savepoint is routine"),
        }
    }
    stack.finish_after_failures().map(drop)
}

fn upgrade_after(mut stack: Stack, mishaps: &[Mishap]) -> Result<()> {
    for mishap in mishaps {
        mishap.strike(&mut stack)?;
        stack.build(&Jar::example("fixed"))?;
        stack.converge_on("fixed").with_context(|| format!("{mishap:?}"))?;
    }
    stack.finish_after_failures().map(drop)
}

fn a_crash_loop_is_upgraded_from_its_checkpoint(stack: Stack) -> Result<()> {
    upgrade_after(stack, &[Mishap::CrashLoop])
}

fn every_broken_job_is_upgraded_with_create_before_destroy(mut stack: Stack) -> Result<()> {
    stack.config.create_before_destroy(true);
    upgrade_after(stack, &Mishap::ALL)
}

fn every_broken_job_is_destroyed_with_its_state_kept(mut stack: Stack) -> Result<()> {
    for mishap in Mishap::ALL {
        mishap.strike(&mut stack)?;
        let printed = stack.destroy()?.succeeded().with_context(|| format!("{mishap:?}"))?.warnings();
        stack.check_nothing_runs()?;
        stack.config.deployment.set("starting_savepoint", named_snapshot(&printed)?);
    }
    stack.journal.clear(Trigger::Crash)?;
    stack.deploy()?;
    stack.finish_after_failures().map(drop)
}

fn a_job_that_finished_plans_nothing(mut stack: Stack) -> Result<()> {
    // The first ends after it was found healthy, and the second while it is watched.
    for (build, healthy_after, records) in [("1", "0s", 200), ("2", "2m", 20)] {
        stack.config.deployment.set("healthy_after", healthy_after);
        stack.build(&Jar::new(build).with(Quirk::Bounded { records }))?;
        assert_eq!(stack.apply()?.succeeded()?.warnings(), "");
        flink(&stack)?.await_state(&stack.job_id()?, "FINISHED")?;
        stack.workspace.check_plan_is_empty()?;
    }
    assert_eq!(stack.workspace.attribute(DEPLOYMENT, "status")?, "FINISHED");
    assert_eq!(stack.destroy()?.succeeded()?.warnings(), "");
    let history = stack.journal.read()?;
    assert_eq!((history.records.len(), history.audit().empty_starts), (220, 1), "each job reads its input once");
    Ok(())
}

fn a_job_that_cannot_take_a_savepoint_is_left_running(mut stack: Stack) -> Result<()> {
    stack.config.deployment.set("flink_configuration", json!({ "execution.checkpointing.interval": "1h" }));
    let job = stack.deploy()?.job;
    stack.build(&Jar::example("2"))?;

    let usable = stack.config.clone();
    stack
        .config
        .deployment
        .set("savepoint_directory", format!("file://{}/below-a-file", stack.journal.path().display()));
    refusal(stack.apply()?, &["could not take a savepoint", "savepoint_directory", "left running"])?;
    assert_eq!(only_job(&stack)?.job, job);
    stack.config = usable;

    stack.journal.set(Trigger::FailSnapshot)?;
    refusal(stack.apply()?, &["the snapshot failed on purpose", "last_state", "left running"])?;
    refusal(stack.destroy()?, &["the snapshot failed on purpose", "FLINK_FORCE_DESTROY"])?;
    assert_eq!(only_job(&stack)?.job, job);

    stack.config.deployment.set("upgrade_mode", "last_state");
    stack.converge_on("2")?;
    stack.finish_after_failures().map(drop)
}

fn a_savepoint_that_ends_its_job_badly_still_counts(mut stack: Stack) -> Result<()> {
    stack.config.deployment.set("flink_configuration", json!({ "execution.checkpointing.interval": "1h" }));
    let job = stack.deploy()?.job;
    stack.journal.set(Trigger::FailCommit)?;
    stack.build(&Jar::example("2"))?;
    stack.converge_on("2")?;
    assert_eq!(flink(&stack)?.job(&job)?.state, "FAILED");
    stack.finish().map(drop)
}

fn a_crash_loop_that_retains_nothing_is_not_cancelled(mut stack: Stack) -> Result<()> {
    let flink = flink(&stack)?;
    let savepoint =
        flink.stop(&start_by_hand(&stack, None, json!({}))?, &json!({ "targetDirectory": stack.files() }))?;
    for fixable in [true, false] {
        let job = start_by_hand(&stack, Some(&savepoint), json!({ "execution.checkpointing.interval": "1s" }))?;
        stack.journal.set(Trigger::Crash)?;
        flink.await_state(&job, "RESTARTING")?;

        stack.build(&Jar::example("fixed"))?;
        stack.config.deployment.set("take_over_job_id", job.as_str());
        refusal(stack.apply()?, &["neither stopped nor cancelled", "crashed on purpose"])?;
        if fixable {
            stack.journal.clear(Trigger::Crash)?;
            assert_eq!(only_job(&stack)?.job, job);
        } else {
            stack.config.deployment.set("starting_savepoint", savepoint.as_str());
        }
        stack.converge_on("fixed")?;
        stack.finish_after_failures()?;
    }
    Ok(())
}

fn a_forced_destroy_gives_up_the_savepoint_and_starts_nothing(mut stack: Stack) -> Result<()> {
    let job = stack.deploy()?.job;
    stack.workspace.env("FLINK_FORCE_DESTROY", "1");
    refusal(stack.replace()?, &["unset FLINK_FORCE_DESTROY"])?;
    assert_eq!(only_job(&stack)?.job, job);

    let destroy = stack.workspace.destroy(&[&format!("-target={APPLICATION}")])?.succeeded()?;
    let printed = destroy.warned_of(&["without a savepoint"])?.warnings();
    assert_eq!(flink(&stack)?.job(&job)?.state, "CANCELED");

    stack.workspace.env_remove("FLINK_FORCE_DESTROY");
    stack.config.deployment.set("starting_savepoint", named_snapshot(&printed)?);
    stack.deploy()?;
    stack.finish_after_failures().map(drop)
}

fn a_forced_destroy_forgets_a_cluster_that_is_gone(mut stack: Stack) -> Result<()> {
    let proxy = behind_proxy(&mut stack)?;
    let job = stack.deploy()?.job;
    proxy.intercept(|_| Some(Fault::DropRequest));
    refusal(stack.destroy()?, &["cannot be reached", "FLINK_FORCE_DESTROY=1"])?;

    stack.workspace.env("FLINK_FORCE_DESTROY", "1");
    stack.destroy()?.succeeded()?.warned_of(&[&job, "may still run"])?;
    assert!(stack.workspace.resources()?.is_empty());

    // It was not gone after all, and its job must not get a twin.
    proxy.heal();
    stack.workspace.env_remove("FLINK_FORCE_DESTROY");
    take_over_as_told(&mut stack, "already running")?;
    stack.finish().map(drop)
}
