//! `kill -9` between any two requests of an upgrade, and requests that arrive after their sender has died.

use std::collections::HashSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use testbed::job::{Jar, Quirk, Trigger};
use testbed::process::Signal;
use testbed::proxy::{Fault, Gate, Proxy, Request};
use testbed::stack::Stack;
use testbed::terraform::Running;

use super::starts::start_by_hand;
use super::{
    Act, CRITICAL, Hold, apply_all_but_the_deployment, apply_until, behind_proxy, named_snapshot, only_job, reaches,
    refusal, resume_as_told,
};

scenarios! {
    sample {
        a_kill_around_the_stop_or_the_start_loses_nothing: Terraform V1_20,
        a_late_main_starts_no_second_copy: OpenTofu V2,
        a_job_restarted_by_hand_after_a_kill_gets_no_twin: OpenTofu V1_20,
    }
    rest {
        a_kill_can_be_followed_by_a_revert: OpenTofu V2,
        a_kill_can_be_followed_by_a_destroy: Terraform V1_20,
        a_killed_take_over_is_finished_by_the_next_apply: OpenTofu V1_20,
        a_cycle_ends_when_create_before_destroy_is_put_back: Terraform V2,
        an_orphaned_provider_does_no_harm: Terraform V2,
        a_kill_at_any_step_loses_nothing: Terraform V2,
        a_kill_at_any_step_loses_nothing_with_create_before_destroy: OpenTofu V1_20,
        a_late_main_starts_no_second_copy_on_the_oldest_flink: Terraform V1_20,
        a_late_main_does_not_outlive_a_destroy: Terraform V2,
        a_late_main_does_not_outlive_a_destroy_on_the_oldest_flink: OpenTofu V1_20,
        a_request_that_arrives_during_the_next_apply_does_no_harm: OpenTofu V2,
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Victim {
    /// The CLI loses what it had not yet written to its state.
    Machine,
    /// The CLI lives to record the failure.
    Provider,
}

pub(super) fn kill(mut apply: Running, victim: Victim) -> Result<()> {
    match victim {
        Victim::Machine => apply.kill()?,
        Victim::Provider => apply.kill_providers()?,
    }
    apply.wait().map(drop)
}

fn a_kill_around_the_stop_or_the_start_loses_nothing(mut stack: Stack) -> Result<()> {
    let proxy = behind_proxy(&mut stack)?;
    stack.deploy()?;
    let steps: [(Act, Hold, Victim); 3] = [
        (Act::Stop, Fault::HoldAnswer, Victim::Machine),
        (Act::Start, Fault::HoldRequest, Victim::Provider),
        (Act::Checkpoint, Fault::HoldRequest, Victim::Machine),
    ];
    for (round, (act, hold, victim)) in steps.into_iter().enumerate() {
        let (build, gate) = (format!("{act:?}"), Gate::default());
        stack.config.create_before_destroy(round % 2 == 1);
        stack.build(&Jar::new(&build))?;
        proxy.once(act.request(), hold(gate.clone()));
        kill(apply_until(&stack, &gate)?, victim)?;
        stack.converge_on(&build).context(build)?;
    }
    stack.finish().map(drop)
}

/// Upgrades to `build`, and kills the machine at the act.
fn kill_upgrade(stack: &Stack, proxy: &Proxy, build: &str, (act, hold): (Act, Hold)) -> Result<()> {
    let gate = Gate::default();
    stack.build(&Jar::new(build))?;
    proxy.once(act.request(), hold(gate.clone()));
    kill(apply_until(stack, &gate)?, Victim::Machine)
}

/// What an engineer on call does when the job is down and the pipeline is too.
fn a_job_restarted_by_hand_after_a_kill_gets_no_twin(mut stack: Stack) -> Result<()> {
    let proxy = behind_proxy(&mut stack)?;
    let stopped = stack.deploy()?.job;
    kill_upgrade(&stack, &proxy, "2", (Act::Start, Fault::HoldRequest))?;

    let savepoint = fs::read_dir(stack.files().join("savepoints").join(stopped))?.next().context("no savepoint")??;
    let by_hand = start_by_hand(&stack, savepoint.path().to_str(), json!({}))?;
    refusal(stack.apply()?, &["already running"])?;
    assert_eq!(only_job(&stack)?.job, by_hand);

    stack.config.deployment.set("take_over_job_id", by_hand.as_str());
    stack.build(&Jar::new("bad").with(Quirk::ThrowsInMain))?;
    refusal(stack.apply()?, &["A dry run"])?;
    assert_eq!(only_job(&stack)?.job, by_hand);

    stack.upgrade_to("2")?;
    stack.finish().map(drop)
}

fn a_kill_can_be_followed_by_a_revert(mut stack: Stack) -> Result<()> {
    let proxy = behind_proxy(&mut stack)?;
    stack.deploy()?;
    for create_before_destroy in [false, true] {
        stack.config.create_before_destroy(create_before_destroy);
        for moment in CRITICAL {
            kill_upgrade(&stack, &proxy, "2", moment)?;
            stack.upgrade_to("1").with_context(|| format!("{:?}", moment.0))?;
        }
    }
    stack.finish_after_failures().map(drop)
}

fn a_kill_can_be_followed_by_a_destroy(mut stack: Stack) -> Result<()> {
    let proxy = behind_proxy(&mut stack)?;
    stack.deploy()?;
    for (round, moment) in CRITICAL.into_iter().chain(CRITICAL).enumerate() {
        stack.config.create_before_destroy(round % 2 == 1);
        kill_upgrade(&stack, &proxy, "2", moment)?;
        let printed = stack.destroy()?.succeeded().with_context(|| format!("in round {round}"))?.warnings();
        resume_as_told(&mut stack, &printed, "1")?;
    }
    stack.finish_after_failures().map(drop)
}

fn a_killed_take_over_is_finished_by_the_next_apply(mut stack: Stack) -> Result<()> {
    let proxy = behind_proxy(&mut stack)?;
    let mut savepoint = None;
    for moment in CRITICAL {
        apply_all_but_the_deployment(&stack)?;
        let job = start_by_hand(&stack, savepoint.as_deref(), json!({}))?;
        stack.config.deployment.set("take_over_job_id", job);
        kill_upgrade(&stack, &proxy, "1", moment)?;
        stack.converge_on("1").with_context(|| format!("{:?}", moment.0))?;
        savepoint = Some(named_snapshot(&stack.finish_after_failures()?.warnings())?.to_owned());
    }
    Ok(())
}

/// A provider outlives a CLI that is killed alone, and is let go on while the next apply works.
fn an_orphaned_provider_does_no_harm(mut stack: Stack) -> Result<()> {
    let proxy = behind_proxy(&mut stack)?;
    stack.deploy()?;
    for (round, (act, hold)) in CRITICAL.into_iter().enumerate() {
        let (build, gate, next) = (format!("round-{round}"), Gate::default(), Gate::default());
        stack.build(&Jar::new(&build))?;
        proxy.once(act.request(), hold(gate.clone()));
        let mut orphaned = apply_until(&stack, &gate)?;
        orphaned.signal_cli(Signal::SIGKILL)?;

        proxy.once(Act::DryRun.request(), Fault::HoldAnswer(next.clone()));
        let mut apply = stack.spawn_apply()?;
        reaches(&mut apply, &next)?;
        proxy.heal();
        gate.open();
        next.open();
        apply.wait()?.succeeded().context(build.clone())?;
        assert_eq!(stack.running()?.build, build);
    }
    stack.finish_after_failures().map(drop)
}

/// Holds the first request of an apply's `step`th step. A step is a kind of request that has not been seen since the
/// last one that changed something, so that polls count once.
pub(super) fn hold_at_step(proxy: &Proxy, step: usize, fault: Fault) {
    let (mut seen, mut steps) = (HashSet::new(), 0);
    let is_step = move |request: &Request| {
        if request.method != "GET" {
            seen.clear();
        }
        steps += usize::from(seen.insert(request.path.clone()));
        steps > step
    };
    proxy.once(is_step, fault);
}

fn a_kill_at_any_step_loses_nothing(mut stack: Stack) -> Result<()> {
    let proxy = behind_proxy(&mut stack)?;
    stack.deploy()?;
    for round in 0.. {
        let (step, build, gate) = (round / 2, format!("round-{round}"), Gate::default());
        let hold: Hold = if round % 2 == 0 { Fault::HoldRequest } else { Fault::HoldAnswer };
        stack.build(&Jar::new(&build))?;
        hold_at_step(&proxy, step, hold(gate.clone()));
        let mut apply = stack.spawn_apply()?;
        if !reaches(&mut apply, &gate)? {
            apply.wait()?.succeeded()?;
            ensure!(step > Act::ALL.len(), "an upgrade has more than {step} steps");
            println!("an upgrade has {step} steps");
            break;
        }
        kill(apply, if step % 2 == 0 { Victim::Machine } else { Victim::Provider })?;
        let last = proxy.take_log().pop();
        stack.converge_on(&build).with_context(|| format!("after round {round}'s kill at {last:?}"))?;
    }
    proxy.heal();
    stack.finish_after_failures().map(drop)
}

fn a_kill_at_any_step_loses_nothing_with_create_before_destroy(mut stack: Stack) -> Result<()> {
    stack.config.create_before_destroy(true);
    a_kill_at_any_step_loses_nothing(stack)
}

/// Kills an upgrade whose `main()` waits in the JobManager. The gate is reached when that submission has its answer.
fn kill_during_main(stack: &mut Stack, proxy: &Proxy) -> Result<Gate> {
    stack.config.deployment.set("preflight", false);
    stack.deploy()?;
    stack.build(&Jar::new("late"))?;
    stack.journal.set(Trigger::HoldMain)?;
    let answered = Gate::default();
    proxy.once(Act::Start.request(), Fault::HoldAnswer(answered.clone()));
    let apply = stack.spawn_apply()?;
    stack.journal.await_reached(Trigger::HoldMain)?;
    kill(apply, Victim::Machine)?;
    Ok(answered)
}

fn a_late_main_starts_no_second_copy(mut stack: Stack) -> Result<()> {
    let proxy = behind_proxy(&mut stack)?;
    let answered = kill_during_main(&mut stack, &proxy)?;
    stack.build(&Jar::example("3"))?;
    let run = stack.converge_on("3")?;

    stack.journal.clear(Trigger::HoldMain)?;
    answered.await_reached()?;
    assert_eq!(only_job(&stack)?, run);
    stack.finish().map(drop)
}

fn a_late_main_starts_no_second_copy_on_the_oldest_flink(stack: Stack) -> Result<()> {
    a_late_main_starts_no_second_copy(stack)
}

fn a_late_main_does_not_outlive_a_destroy(mut stack: Stack) -> Result<()> {
    let (proxy, withdrawal) = (behind_proxy(&mut stack)?, Gate::default());
    let answered = kill_during_main(&mut stack, &proxy)?;

    // The destroy withdraws the submission by running the same jar, so the two race from here.
    proxy.once(Act::Start.request(), Fault::HoldRequest(withdrawal.clone()));
    let mut destroy = stack.workspace.spawn_apply(&["-destroy"])?;
    reaches(&mut destroy, &withdrawal)?;
    withdrawal.open();
    stack.journal.clear(Trigger::HoldMain)?;
    let printed = destroy.wait()?.succeeded()?.warnings();
    answered.await_reached()?;
    resume_as_told(&mut stack, &printed, "3")?;
    stack.finish_after_failures().map(drop)
}

fn a_late_main_does_not_outlive_a_destroy_on_the_oldest_flink(stack: Stack) -> Result<()> {
    a_late_main_does_not_outlive_a_destroy(stack)
}

fn a_request_that_arrives_during_the_next_apply_does_no_harm(mut stack: Stack) -> Result<()> {
    let proxy = behind_proxy(&mut stack)?;
    stack.deploy()?;
    for (late, arrival) in
        [(Act::Stop, Act::Upload), (Act::Stop, Act::Stop), (Act::Start, Act::Upload), (Act::Start, Act::Start)]
    {
        let (build, gate) = (format!("{late:?}-{arrival:?}"), Gate::default());
        stack.build(&Jar::new(&build))?;
        proxy.once(late.request(), Fault::HoldRequest(gate.clone()));
        kill(apply_until(&stack, &gate)?, Victim::Machine)?;

        let next = Gate::default();
        proxy.once(arrival.request(), Fault::HoldRequest(next.clone()));
        let apply = apply_until(&stack, &next)?;
        gate.open();
        next.open();
        apply.wait()?.succeeded().context(build.clone())?;
        assert_eq!(stack.running()?.build, build);
    }
    stack.finish_after_failures().map(drop)
}

/// While there is one, Terraform reports a cycle if `create_before_destroy` is turned off.
pub(super) fn has_deposed_object(stack: &Stack) -> Result<bool> {
    Ok(stack.workspace.state()?.to_string().contains("\"deposed\":"))
}

fn a_cycle_ends_when_create_before_destroy_is_put_back(mut stack: Stack) -> Result<()> {
    stack.config.create_before_destroy(true);
    stack.deploy()?;

    // The provisioner holds the CLI between creating the new deployment and destroying the old.
    stack.config.deployment.block("provisioner \"local-exec\"").set("command", "echo under way; sleep 600");
    stack.build(&Jar::new("2"))?;
    let mut apply = stack.spawn_apply()?;
    apply.await_output("(local-exec): under way")?;
    apply.interrupt()?;
    apply.wait()?.failed_with(&[])?;
    assert!(has_deposed_object(&stack)?);
    stack.config.deployment.remove("provisioner \"local-exec\"");

    stack.config.create_before_destroy(false);
    stack.build(&Jar::new("3"))?;
    refusal(stack.apply()?, &["Cycle"])?;
    stack.config.create_before_destroy(true);
    stack.converge_on("3")?;
    stack.config.create_before_destroy(false);
    stack.upgrade_to("4")?;
    stack.finish().map(drop)
}
