//! Upgrades to something that cannot run: caught before the old job stops, or rolled back.

use anyhow::{Context, Result, ensure};
use testbed::flink::Version;
use testbed::job::{Jar, Quirk};
use testbed::stack::{DEPLOYMENT, Stack};

use super::{named_snapshot, only_job, refusal, resume_as_told};

scenarios! {
    sample {
        a_bad_jar_is_rolled_back_in_both_orders: Terraform V2,
        a_dry_run_spares_the_old_job: OpenTofu V1_20,
    }
    rest {
        every_bad_jar_is_rolled_back: OpenTofu V1_20,
        every_bad_jar_is_rolled_back_with_create_before_destroy: Terraform V2,
        a_main_that_misbehaves_leaves_one_job: Terraform V2,
        a_main_that_misbehaves_leaves_one_job_on_the_oldest_flink: OpenTofu V1_20,
        a_rollback_gets_past_a_checkpoint_that_the_old_jar_cannot_read: Terraform V2,
        without_rollback_the_next_apply_resumes: Terraform V1_20,
        a_first_job_that_fails_leaves_nothing: OpenTofu V2,
        a_destroy_after_a_rollback_stops_the_restarted_job: OpenTofu V2,
    }
}

/// Each jar that starts and then cannot go on, and Flink's reason.
const UNFIT: [(Quirk, &str); 5] = [
    (Quirk::RenamesOperator, "Cannot map checkpoint/savepoint state"),
    (Quirk::ChangesStateTypeLazily, "StateMigrationException"),
    (Quirk::MaxParallelism(64), "Max parallelism mismatch"),
    (Quirk::ChangesStateType, "StateMigrationException"),
    (Quirk::CrashesAfter { millis: 300 }, "crashed on purpose"),
];

/// Applies, and fails unless the job is replaced by one of its own build, with an error that says so.
fn check_rolled_back(stack: &Stack, cause: &str) -> Result<()> {
    let before = only_job(stack)?;
    let error = refusal(stack.apply()?, &[cause, "was restarted"])?;
    let after = only_job(stack)?;
    ensure!(after.build == before.build && after.job != before.job, "{before:?} became {after:?}");
    ensure!(error.contains(&after.job), "the error does not name job {}", after.job);
    named_snapshot(&error)?;
    stack.workspace.resource(DEPLOYMENT).context("the restarted job has no owner").map(drop)
}

/// Long enough for any crash to show, and not waited out when one does.
fn watch_closely(stack: &mut Stack, closely: bool) {
    stack.config.deployment.set("healthy_after", if closely { "2m" } else { "0s" });
}

fn a_bad_jar_is_rolled_back_in_both_orders(mut stack: Stack) -> Result<()> {
    stack.deploy()?;
    watch_closely(&mut stack, true);
    for ((quirk, cause), create_before_destroy) in UNFIT.into_iter().zip([true, false]) {
        stack.config.create_before_destroy(create_before_destroy);
        stack.build(&Jar::new("bad").with(quirk))?;
        check_rolled_back(&stack, cause).with_context(|| format!("{quirk:?}"))?;
    }
    watch_closely(&mut stack, false);
    stack.upgrade_to("2")?;
    stack.finish().map(drop)
}

fn every_bad_jar_is_rolled_back(mut stack: Stack) -> Result<()> {
    stack.deploy()?;
    watch_closely(&mut stack, true);
    for (quirk, cause) in UNFIT {
        stack.build(&Jar::new("bad").with(quirk))?;
        check_rolled_back(&stack, cause).with_context(|| format!("{quirk:?}"))?;
    }
    watch_closely(&mut stack, false);

    stack.build(&Jar::new("2"))?;
    let missing = format!("file://{}/no-such-savepoint", stack.files().display());
    stack.config.deployment.set("starting_savepoint", missing);
    check_rolled_back(&stack, "no-such-savepoint")?;
    stack.config.deployment.remove("starting_savepoint");

    // Reverting the change is as good a way on as fixing it.
    stack.upgrade_to("1")?;
    stack.finish_after_failures().map(drop)
}

fn every_bad_jar_is_rolled_back_with_create_before_destroy(mut stack: Stack) -> Result<()> {
    stack.config.create_before_destroy(true);
    every_bad_jar_is_rolled_back(stack)
}

fn a_dry_run_spares_the_old_job(mut stack: Stack) -> Result<()> {
    let job = stack.deploy()?.job;
    for create_before_destroy in [true, false] {
        stack.config.create_before_destroy(create_before_destroy);
        for (jar, parallelism, cause) in [
            (Jar::new("bad").with(Quirk::ThrowsInMain), 1, "main() failed on purpose"),
            (Jar::new("bad").with(Quirk::SubmitsNothing), 1, "A dry run"),
            (Jar::new("2"), 100, "too few slots"),
        ] {
            stack.build(&jar)?;
            stack.config.deployment.set("parallelism", parallelism);
            refusal(stack.apply()?, &[cause, &job, "left running"])?;
            assert_eq!(stack.running()?.job, job);
        }
    }
    stack.config.deployment.remove("parallelism");
    stack.converge_on("2")?;
    stack.finish().map(drop)
}

fn a_main_that_misbehaves_leaves_one_job(mut stack: Stack) -> Result<()> {
    stack.deploy()?;
    stack.config.deployment.set("preflight", false);
    for create_before_destroy in [true, false] {
        stack.config.create_before_destroy(create_before_destroy);
        for (quirk, cause) in [
            (Quirk::ThrowsInMain, "main() failed on purpose with"),
            (Quirk::SubmitsNothing, "No jobs included"),
            (Quirk::ThrowsAfterSubmitting, "on purpose after submitting"),
        ] {
            stack.build(&Jar::new("bad").with(quirk))?;
            check_rolled_back(&stack, cause).with_context(|| format!("{quirk:?}"))?;
        }
    }

    stack.build(&Jar::new("twice").with(Quirk::SubmitsTwice))?;
    match stack.backend().flink_version() {
        Version::V2 => check_rolled_back(&stack, "exactly once")?,
        // This Flink drops the second submission without a word.
        Version::V1_20 => drop(stack.converge_on("twice")?),
    }
    stack.upgrade_to("2")?;
    stack.finish_after_failures().map(drop)
}

fn a_main_that_misbehaves_leaves_one_job_on_the_oldest_flink(stack: Stack) -> Result<()> {
    a_main_that_misbehaves_leaves_one_job(stack)
}

fn a_rollback_gets_past_a_checkpoint_that_the_old_jar_cannot_read(mut stack: Stack) -> Result<()> {
    let old = stack.deploy()?.job;
    watch_closely(&mut stack, true);
    let adds_an_operator = Jar::new("bad").with(Quirk::LargeState { megabytes: 1 });
    stack.build(
        &adds_an_operator.with(Quirk::CheckpointsEvery { millis: 100 }).with(Quirk::CrashesAfter { millis: 10_000 }),
    )?;
    let error = refusal(stack.apply()?, &["crashed on purpose", "was restarted", "may be written again"])?;
    assert!(named_snapshot(&error)?.contains(&format!("{old}/savepoint-")));
    assert_eq!(only_job(&stack)?.build, "1");

    watch_closely(&mut stack, false);
    stack.upgrade_to("2")?;
    stack.finish_after_failures().map(drop)
}

fn without_rollback_the_next_apply_resumes(mut stack: Stack) -> Result<()> {
    stack.config.deployment.set("rollback", false);
    stack.deploy()?;
    for (create_before_destroy, build) in [(false, "2"), (true, "3")] {
        stack.config.create_before_destroy(create_before_destroy);
        stack.build(&Jar::new("bad").with(Quirk::RenamesOperator))?;
        let error = refusal(stack.apply()?, &["No job runs now"])?;
        stack.check_nothing_runs()?;

        stack.upgrade_to(build)?;
        assert_eq!(stack.workspace.attribute(DEPLOYMENT, "restored_from")?, named_snapshot(&error)?);
    }
    stack.finish().map(drop)
}

fn a_first_job_that_fails_leaves_nothing(mut stack: Stack) -> Result<()> {
    watch_closely(&mut stack, true);
    for quirk in [Quirk::ThrowsInMain, Quirk::CrashesAfter { millis: 0 }] {
        stack.build(&Jar::new("bad").with(quirk))?;
        refusal(stack.apply()?, &["on purpose", "No job runs now"])?;
        stack.check_nothing_runs()?;
        assert!(stack.workspace.resource(DEPLOYMENT).is_err());
    }
    watch_closely(&mut stack, false);
    stack.upgrade_to("1")?;
    stack.finish().map(drop)
}

fn a_destroy_after_a_rollback_stops_the_restarted_job(mut stack: Stack) -> Result<()> {
    stack.deploy()?;
    for create_before_destroy in [false, true] {
        stack.config.create_before_destroy(create_before_destroy);
        stack.build(&Jar::new("bad").with(Quirk::RenamesOperator))?;
        check_rolled_back(&stack, "Cannot map")?;

        // Without a refresh the state may still have the first job's ID.
        let printed = stack.workspace.destroy(&["-refresh=false"])?.succeeded()?.warnings();
        resume_as_told(&mut stack, &printed, "2")?;
    }
    stack.finish().map(drop)
}
