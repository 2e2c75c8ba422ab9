//! Starts that are not routine: from a named savepoint, another's job, a checkpoint, part of the state, or none of it.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed::job::{Audit, Jar, Quirk};
use testbed::stack::{APPLICATION, DEPLOYMENT, RESOURCES, Session, Stack, VERSION};
use testbed::terraform::moved_block;

use super::records::take_over_as_told;
use super::{flink, named_snapshot, only_job, refusal};

scenarios! {
    sample {
        going_back_to_an_earlier_savepoint_happens_once: OpenTofu V2,
        a_job_is_taken_over_once: Terraform V1_20,
        each_upgrade_mode_starts_where_it_says: Terraform V2,
        a_plan_that_would_start_empty_is_refused: OpenTofu V1_20,
    }
    rest {
        state_is_dropped_only_when_that_is_allowed: Terraform V1_20,
        a_failed_start_from_elsewhere_leaves_the_newest_state_standing: OpenTofu V2,
        a_failed_take_over_is_finished_by_the_next_apply: Terraform V2,
        a_take_over_that_would_lose_state_is_refused: OpenTofu V2,
        two_deployments_of_one_application_are_refused: Terraform V1_20,
    }
}

/// Starts the stack's job as something other than the provider would, and waits until it is at work.
pub(super) fn start_by_hand(stack: &Stack, savepoint: Option<&str>, mut options: Value) -> Result<String> {
    let flink = flink(stack)?;
    let jar = flink.upload(&Jar::new("by-hand").path(stack.backend().flink_version())?)?;
    if options["pipeline.name"].is_null() {
        options["pipeline.name"] = stack.name().into();
    }
    let arguments = stack.journal.arguments();
    let request = json!({ "programArgsList": arguments, "flinkConfiguration": options, "savepointPath": savepoint });
    let job = flink.run(&jar, &request)?;
    flink.delete(&format!("/jars/{jar}"))?;
    stack.journal.await_progress(&job)?;
    Ok(job)
}

/// The numbers of the first and last records that a job counted.
fn span(stack: &Stack, job: &str) -> Result<(u64, u64)> {
    let history = stack.journal.read()?;
    let numbers = || history.records.iter().filter(|record| record.job == job).map(|record| record.number);
    numbers().min().zip(numbers().max()).with_context(|| format!("job {job} counted nothing"))
}

fn going_back_to_an_earlier_savepoint_happens_once(mut stack: Stack) -> Result<()> {
    let yesterday = stack.deploy()?.job;
    let checksum = stack.workspace.attribute(VERSION, "source_checksum")?;
    stack.upgrade_to("2")?;
    let resumes_at = span(&stack, &yesterday)?.1 + 1;

    stack.workspace.apply(&["-refresh-only"])?.succeeded()?;
    let savepoints = stack.workspace.resource(APPLICATION)?["savepoints"].take();
    let written_by_it = savepoints.as_array().into_iter().flatten().find(|it| it["source_checksum"] == *checksum);
    let savepoint = written_by_it.and_then(|it| it["path"].as_str()).context("the first jar wrote no savepoint")?;

    stack.build(&Jar::new("1"))?;
    stack.config.deployment.set("starting_savepoint", savepoint);
    stack.apply()?.succeeded()?.warned_of(&["named savepoint", savepoint, "written again"])?;
    let rewound = stack.running()?;
    assert_eq!((rewound.build.as_str(), span(&stack, &rewound.job)?.0), ("1", resumes_at));

    stack.build(&Jar::new("3"))?;
    assert_eq!(stack.apply()?.succeeded()?.warnings(), "");
    assert_eq!(span(&stack, &stack.running()?.job)?.0, span(&stack, &rewound.job)?.1 + 1);

    stack.config.deployment.remove("starting_savepoint");
    stack.change_in_place(DEPLOYMENT)?;
    stack.config.deployment.set("starting_savepoint", savepoint);
    assert_eq!(span(&stack, &stack.deploy()?.job)?.0, resumes_at);
    stack.finish_after_failures().map(drop)
}

fn a_job_is_taken_over_once(mut stack: Stack) -> Result<()> {
    let job = start_by_hand(&stack, None, json!({}))?;
    stack.config.deployment.set("take_over_job_id", "0".repeat(32));
    let mistyped = stack.apply()?;
    mistyped.0.clone().warned_of(&["no rollback"])?;
    refusal(mistyped, &[&job])?;

    stack.config.deployment.remove("take_over_job_id");
    take_over_as_told(&mut stack, "already running")?;

    stack.build(&Jar::new("2"))?;
    assert_eq!(stack.apply()?.succeeded()?.warnings(), "");
    stack.config.deployment.remove("take_over_job_id");
    stack.change_in_place(DEPLOYMENT)?;
    stack.finish().map(drop)
}

fn a_failed_take_over_is_finished_by_the_next_apply(mut stack: Stack) -> Result<()> {
    let job = start_by_hand(&stack, None, json!({}))?;
    stack.config.deployment.set("take_over_job_id", job);
    stack.build(&Jar::new("bad").with(Quirk::RenamesOperator))?;
    named_snapshot(&refusal(stack.apply()?, &["Cannot map", "No job runs now"])?)?;
    stack.upgrade_to("1")?;
    stack.finish().map(drop)
}

fn a_take_over_that_would_lose_state_is_refused(mut stack: Stack) -> Result<()> {
    stack.config.deployment.set("take_over_job_id", "0".repeat(32));
    refusal(stack.apply()?, &["no such job to take over"])?;

    let job = start_by_hand(&stack, None, json!({ "execution.checkpointing.interval": "1s" }))?;
    stack.config.deployment.set("take_over_job_id", job.as_str()).set("upgrade_mode", "last_state");
    refusal(stack.apply()?, &["cannot be cancelled safely", "not retained"])?;
    assert_eq!(only_job(&stack)?.job, job);
    stack.config.deployment.remove("upgrade_mode");
    let own = stack.deploy()?.job;

    let other = Stack::new(stack.workspace.cli(), Session::shared(stack.backend().flink_version())?)?;
    stack.config.deployment.set("take_over_job_id", start_by_hand(&other, None, json!({}))?);
    refusal(stack.apply()?, &["already has a job"])?;
    assert_eq!((only_job(&stack)?.job, other.live_jobs()?.len()), (own, 1));
    stack.config.deployment.remove("take_over_job_id");
    stack.deploy()?;
    stack.finish().map(drop)
}

fn each_upgrade_mode_starts_where_it_says(mut stack: Stack) -> Result<()> {
    let first = stack.deploy()?.job;
    stack.config.deployment.set("upgrade_mode", "last_state");
    let second = stack.upgrade_to("2")?.job;
    assert_eq!(flink(&stack)?.job(&first)?.state, "CANCELED");
    assert!(stack.workspace.attribute(DEPLOYMENT, "restored_from")?.contains(&format!("{first}/chk-")));
    stack.journal.read()?.check_state_kept()?;

    stack.config.deployment.set("upgrade_mode", "stateless");
    stack.build(&Jar::new("3"))?;
    stack.apply()?.succeeded()?.warned_of(&["will start empty"])?;
    assert_eq!(span(&stack, &stack.running()?.job)?.0, 0);
    assert!(span(&stack, &second)?.0 > 0);

    stack.build(&Jar::new("4"))?;
    assert_eq!(stack.apply()?.succeeded()?.warnings(), "", "a job without state has none to lose");
    stack.running()?;
    stack.workspace.check_plan_is_empty()?;
    stack.destroy()?.succeeded()?;
    let audit = stack.journal.read()?.audit();
    assert_eq!(Audit { repeated: 0, ..audit }, Audit { empty_starts: 2, ..Audit::default() });
    Ok(())
}

fn state_is_dropped_only_when_that_is_allowed(mut stack: Stack) -> Result<()> {
    stack.deploy()?;
    stack.build(&Jar::new("2").with(Quirk::RenamesOperator))?;
    refusal(stack.apply()?, &["allow_non_restored_state = true"])?;
    let restarted = only_job(&stack)?.job;
    stack.journal.read()?.check_exactly_once()?;

    stack.config.deployment.set("allow_non_restored_state", true);
    let job = stack.converge_on("2")?.job;
    assert_eq!(span(&stack, &job)?.0, span(&stack, &restarted)?.1 + 1, "the source keeps its position");
    let first = stack.journal.read()?.records.into_iter().find(|record| record.job == job);
    assert_eq!(first.map(|record| record.count), Some(1), "the renamed operator starts empty");
    stack.workspace.check_plan_is_empty().map(drop)
}

/// The failed job completes checkpoints, and they must not take the place of the state that it did not carry on.
fn a_failed_start_from_elsewhere_leaves_the_newest_state_standing(mut stack: Stack) -> Result<()> {
    let mut old = stack.deploy()?.job;
    let crashes =
        Jar::new("bad").with(Quirk::CheckpointsEvery { millis: 100 }).with(Quirk::CrashesAfter { millis: 3000 });
    let routine = stack.config.clone();
    for (setting, value, jar) in [
        ("upgrade_mode", json!("stateless"), crashes.clone()),
        ("allow_non_restored_state", json!(true), crashes.with(Quirk::RenamesOperator)),
    ] {
        stack.config = routine.clone();
        stack.config.deployment.set("healthy_after", "2m").set(setting, value);
        stack.build(&jar)?;
        refusal(stack.apply()?, &["crashed on purpose", "was restarted"])?;
        let restarted = only_job(&stack)?.job;
        assert_eq!(span(&stack, &restarted)?.0, span(&stack, &old)?.1 + 1, "{setting}");
        old = restarted;
    }
    stack.config = routine;
    let job = stack.upgrade_to("2")?.job;
    let records = stack.journal.read()?.records;
    assert!(records.iter().filter(|record| record.job == job).all(|record| record.count == record.number / 10 + 1));
    stack.workspace.check_plan_is_empty().map(drop)
}

fn a_plan_that_would_start_empty_is_refused(mut stack: Stack) -> Result<()> {
    let job = stack.deploy()?.job;
    refusal(stack.workspace.apply(&[&format!("-replace={APPLICATION}")])?, &["state"])?;

    let renamed =
        |stack: &Stack| stack.config.to_string().replace("\"job\" {", "\"renamed\" {").replace(".job.", ".renamed.");
    stack.workspace.write("main.tf", renamed(&stack))?;
    refusal(stack.workspace.apply(&[])?, &["already has state", "`moved` block"])?;

    stack.config.extra = RESOURCES.map(|from| moved_block(from, &from.replace(".job", ".renamed"))).concat();
    stack.workspace.write("main.tf", renamed(&stack))?;
    assert!(stack.workspace.plan(&[])?.succeeded()?.changes.values().all(|action| action == "move"));

    let before = stack.config.clone();
    stack.config.extra = format!("resource \"flink_jar_application\" \"other\" {{ name = \"{} 2\" }}", stack.name());
    for resource in [VERSION, DEPLOYMENT] {
        stack.config.resource(resource).set_expression("application_id", "flink_jar_application.other.application_id");
    }
    refusal(stack.apply()?, &["would start without its state", "starting_savepoint"])?;

    stack.config = before;
    stack.config.extra.clear();
    assert_eq!(stack.running()?.job, job);
    stack.finish().map(drop)
}

fn two_deployments_of_one_application_are_refused(mut stack: Stack) -> Result<()> {
    let mut twin = stack.config.deployment.clone();
    twin.set_expression("depends_on", &format!("[{DEPLOYMENT}]"));
    stack.config.extra = format!("resource \"flink_jar_application_deployment\" \"twin\" {twin}");
    refusal(stack.apply()?, &["Two deployments share one application"])?;
    stack.running()?;

    stack.config.extra.clear();
    stack.finish().map(drop)
}
