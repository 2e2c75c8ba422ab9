//! Two applies at once, from checkouts that share the store but no lock on Terraform's state.

use std::fs;

use anyhow::{Context, Result};
use serde_json::json;
use testbed::job::Jar;
use testbed::proxy::{Fault, Gate};
use testbed::stack::{APPLICATION, SOURCE, Session, Stack, VERSION};
use testbed::terraform::Workspace;

use super::records::{forget, paste_import_blocks};
use super::starts::start_by_hand;
use super::{Act, apply_until, behind_proxy, only_job, refusal};

scenarios! {
    sample {
        the_later_apply_takes_over_in_the_gap: Terraform V2,
    }
    rest {
        the_later_apply_takes_over_at_any_act: OpenTofu V1_20,
        of_two_first_applies_one_imports_the_others_job: OpenTofu V2,
        a_second_job_of_the_name_holds_up_an_upgrade: Terraform V2,
        applies_that_race_leave_one_job: Terraform V2,
    }
}

/// Another checkout with the stack's present state, and a jar of its own.
fn rival(stack: &Stack, build: &str) -> Result<Workspace> {
    let rival = Workspace::new(stack.workspace.cli())?;
    rival.write("main.tf", stack.config.to_string())?;
    rival.write("terraform.tfstate", fs::read(stack.workspace.state_file())?)?;
    Jar::new(build).write(stack.backend().flink_version(), &rival.path().join(SOURCE))?;
    Ok(rival)
}

fn share_the_store(stack: &mut Stack) {
    let store = stack.files().join("store");
    stack.config.provider.set("store", json!(store));
}

fn overtake_at(mut stack: Stack, acts: &[Act]) -> Result<()> {
    let proxy = behind_proxy(&mut stack)?;
    share_the_store(&mut stack);
    stack.deploy()?;
    for (round, act) in acts.iter().enumerate() {
        let (build, gate) = (format!("{act:?}"), Gate::default());
        stack.config.create_before_destroy(round % 2 == 1);
        let later = rival(&stack, "rival")?;
        stack.build(&Jar::new(&build))?;
        proxy.once(act.request(), Fault::HoldRequest(gate.clone()));
        let earlier = apply_until(&stack, &gate)?;

        later.apply(&[])?.succeeded().context(build.clone())?;
        let winner = only_job(&stack)?;
        gate.open();
        refusal(earlier.wait()?, &["Another run took over"]).context(build.clone())?;
        assert_eq!((only_job(&stack)?.job, winner.build.as_str()), (winner.job, "rival"));
        stack.converge_on(&build)?;
    }
    stack.finish().map(drop)
}

fn the_later_apply_takes_over_in_the_gap(stack: Stack) -> Result<()> {
    overtake_at(stack, &[Act::Start])
}

fn the_later_apply_takes_over_at_any_act(stack: Stack) -> Result<()> {
    overtake_at(stack, &[Act::Upload, Act::DryRun, Act::Stop, Act::Start, Act::Checkpoint])
}

fn of_two_first_applies_one_imports_the_others_job(mut stack: Stack) -> Result<()> {
    let (proxy, gate) = (behind_proxy(&mut stack)?, Gate::default());
    share_the_store(&mut stack);
    stack.workspace.write("terraform.tfstate", "")?;
    let later = rival(&stack, "1")?;
    proxy.once(Act::Upload.request(), Fault::HoldRequest(gate.clone()));
    let earlier = apply_until(&stack, &gate)?;
    later.apply(&[])?.succeeded()?;
    gate.open();
    let error = refusal(earlier.wait()?, &["Two applications have one name"])?;
    let job = only_job(&stack)?.job;

    forget(&stack, &[VERSION, APPLICATION])?;
    paste_import_blocks(&mut stack, &error);
    assert_eq!(stack.deploy()?.job, job);
    stack.config.extra.clear();
    stack.finish().map(drop)
}

fn a_second_job_of_the_name_holds_up_an_upgrade(stack: Stack) -> Result<()> {
    stack.deploy()?;
    let other = Stack::new(stack.workspace.cli(), Session::shared(stack.backend().flink_version())?)?;
    let second = start_by_hand(&other, None, json!({ "pipeline.name": stack.name() }))?;
    refusal(stack.replace()?, &["Two jobs of this name", &format!("flink cancel {second}")])?;
    stack.backend().cancel(&second)?;
    stack.upgrade_to("2")?;
    stack.finish().map(drop)
}

fn applies_that_race_leave_one_job(mut stack: Stack) -> Result<()> {
    share_the_store(&mut stack);
    stack.deploy()?;
    for round in 0..6 {
        let build = format!("round-{round}");
        stack.config.create_before_destroy(round % 2 == 1);
        let other = rival(&stack, "rival")?;
        stack.build(&Jar::new(&build))?;
        let applies = [stack.spawn_apply()?, other.spawn_apply(&[])?];
        for apply in applies {
            let outcome = apply.wait()?;
            if !outcome.0.status.success() {
                refusal(outcome, &["Another run took over"])?;
            }
        }
        only_job(&stack)?;
        stack.converge_on(&build)?;
    }
    stack.finish_after_failures().map(drop)
}
