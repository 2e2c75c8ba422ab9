//! Ctrl-C, timeouts and kills, at moments that the job itself provides.

use anyhow::Result;
use testbed::job::{Jar, Trigger};
use testbed::proxy::{Fault, Gate};
use testbed::stack::Stack;

use super::{Act, apply_all_but_the_deployment, apply_until, behind_proxy, only_job, refusal, resume_as_told};

scenarios! {
    sample {
        ctrl_c_brings_the_old_job_back: OpenTofu V2,
    }
    rest {
        a_timeout_brings_the_old_job_back: Terraform V1_20,
        ctrl_c_waits_for_a_stop_that_has_begun: Terraform V2,
        a_kill_while_the_job_stops_or_starts_loses_nothing: OpenTofu V1_20,
        a_killed_first_apply_starts_no_second_copy: Terraform V2,
        a_killed_destroy_is_finished_by_the_next: Terraform V1_20,
    }
}

/// Deploys the example, which ignores triggers, and builds a successor whose tasks never come up.
fn deploy_before_a_jar_that_hangs(stack: &Stack) -> Result<()> {
    stack.build(&Jar::example("1"))?;
    stack.deploy()?;
    stack.build(&Jar::new("2"))?;
    stack.journal.set(Trigger::HoldOpen)
}

fn finish_the_upgrade(stack: &Stack) -> Result<()> {
    assert_eq!(only_job(stack)?.build, "1");
    stack.journal.clear(Trigger::HoldOpen)?;
    stack.converge_on("2")?;
    stack.finish().map(drop)
}

fn ctrl_c_brings_the_old_job_back(stack: Stack) -> Result<()> {
    deploy_before_a_jar_that_hangs(&stack)?;
    let mut apply = stack.spawn_apply()?;
    stack.journal.await_reached(Trigger::HoldOpen)?;
    apply.interrupt()?;
    refusal(apply.wait()?, &["interrupted", "was restarted"])?;
    finish_the_upgrade(&stack)
}

fn a_timeout_brings_the_old_job_back(mut stack: Stack) -> Result<()> {
    deploy_before_a_jar_that_hangs(&stack)?;
    stack.config.deployment.block("timeouts").set("create", "20s");
    refusal(stack.apply()?, &["timed out", "was restarted"])?;
    stack.config.deployment.remove("timeouts");
    finish_the_upgrade(&stack)
}

fn ctrl_c_waits_for_a_stop_that_has_begun(mut stack: Stack) -> Result<()> {
    let (proxy, gate) = (behind_proxy(&mut stack)?, Gate::default());
    stack.config.create_before_destroy(true);
    deploy_before_a_jar_that_hangs(&stack)?;
    proxy.once(Act::Stop.request(), Fault::HoldRequest(gate.clone()));
    let mut apply = apply_until(&stack, &gate)?;
    apply.interrupt()?;
    apply.await_output("Stopping operation")?;
    gate.open();
    refusal(apply.wait()?, &["interrupted", "was restarted"])?;
    finish_the_upgrade(&stack)
}

pub(super) fn kill_at(stack: &Stack, moment: Trigger, options: &[&str]) -> Result<()> {
    stack.journal.set(moment)?;
    let mut apply = stack.written()?.spawn_apply(options)?;
    stack.journal.await_reached(moment)?;
    apply.kill()?;
    stack.journal.clear(moment)
}

fn a_kill_while_the_job_stops_or_starts_loses_nothing(mut stack: Stack) -> Result<()> {
    stack.deploy()?;
    for create_before_destroy in [false, true] {
        stack.config.create_before_destroy(create_before_destroy);
        for moment in [Trigger::HoldSnapshot, Trigger::HoldOpen] {
            let build = format!("{moment:?}-{create_before_destroy}");
            stack.build(&Jar::new(&build))?;
            kill_at(&stack, moment, &[])?;
            stack.converge_on(&build)?;
        }
    }
    stack.finish_after_failures().map(drop)
}

fn a_killed_first_apply_starts_no_second_copy(stack: Stack) -> Result<()> {
    apply_all_but_the_deployment(&stack)?;
    kill_at(&stack, Trigger::HoldOpen, &[])?;
    stack.plan()?.succeeded()?.warned_of(&["runs without a deployment", &only_job(&stack)?.job])?;
    stack.converge_on("1")?;
    stack.finish().map(drop)
}

fn a_killed_destroy_is_finished_by_the_next(mut stack: Stack) -> Result<()> {
    stack.deploy()?;
    kill_at(&stack, Trigger::HoldSnapshot, &["-destroy"])?;
    let printed = stack.destroy()?.succeeded()?.warnings();
    resume_as_told(&mut stack, &printed, "2")?;
    stack.finish().map(drop)
}
