use anyhow::Result;
use serde_json::json;
use testbed::job::{Audit, Jar, Quirk, Trigger};
use testbed::stack::Stack;
use testbed::wait;

on!(terraform_flink_2, Terraform, Session::shared(Version::V2)?, [a_kill_settles_to_one_job]);
on!(opentofu_flink_1_20, OpenTofu, Session::shared(Version::V1_20)?, [the_old_job_never_pauses]);

fn the_old_job_never_pauses(mut stack: Stack) -> Result<()> {
    stack.config.deployment.set("blue_green", json!({ "deletion_delay": "soon" }));
    stack.plan()?.failed_with(&["deletion_delay"])?;
    stack.config.deployment.set("blue_green", json!({ "deletion_delay": "1s" }));
    let blue = stack.deploy()?.job;

    stack.build(&Jar::new("broken").with(Quirk::ChangesStateType))?;
    stack.apply()?.failed_with(&[&blue])?;
    assert_eq!(stack.live_jobs()?, [blue.as_str()]);

    stack.build(&Jar::new("slow"))?;
    stack.config.deployment.set("blue_green", json!({ "abort_grace_period": "2s" }));
    stack.journal.set(Trigger::HoldOpen)?;
    let refused = stack.apply()?;
    stack.journal.clear(Trigger::HoldOpen)?;
    refused.failed_with(&["abort_grace_period"])?;
    assert_eq!(stack.live_jobs()?, [blue.as_str()]);
    stack.journal.await_more(&blue)?.check_exactly_once()?;

    stack.build(&Jar::new("2"))?;
    stack.config.deployment.set("blue_green", json!({ "deletion_delay": "1s" }));
    let green = stack.deploy()?.job;
    let records = stack.journal.read()?.records;
    let first_green = records.iter().position(|record| record.job == green);
    assert!(
        first_green < records.iter().rposition(|record| record.job == blue),
        "the old job outlasts the new one's start"
    );
    finish(&stack)
}

fn a_kill_settles_to_one_job(mut stack: Stack) -> Result<()> {
    stack.config.deployment.set("blue_green", json!({}));
    stack.deploy()?;

    for (build, trigger) in [("2", Some(Trigger::HoldSnapshot)), ("3", Some(Trigger::HoldOpen)), ("4", None)] {
        stack.build(&Jar::new(build))?;
        stack.config.deployment.set("blue_green", json!({ "deletion_delay": "1h" }));
        trigger.map(|trigger| stack.journal.set(trigger)).transpose()?;
        let mut apply = stack.spawn_apply()?;
        match trigger {
            Some(trigger) => stack.journal.await_reached(trigger)?,
            None => wait::until("both jobs to count", || {
                let history = stack.journal.read()?;
                let green = history.runs.iter().find(|run| run.build == build);
                Ok(green.is_some_and(|green| history.records.iter().any(|record| record.job == green.job)))
            })?,
        }
        apply.kill()?;
        trigger.map(|trigger| stack.journal.clear(trigger)).transpose()?;

        stack.config.deployment.set("blue_green", json!({}));
        stack.converge_on(build)?;
    }
    finish(&stack)
}

/// Both jobs count while they overlap, so records repeat. Nothing else may go wrong.
fn finish(stack: &Stack) -> Result<()> {
    stack.workspace.check_plan_is_empty()?;
    stack.destroy()?.succeeded()?;
    stack.check_nothing_runs()?;
    assert_eq!(Audit { repeated: 0, overlaps: 0, ..stack.journal.read()?.audit() }, Audit::default());
    Ok(())
}
