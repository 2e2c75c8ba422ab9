//! A store or a Terraform state that is lost, stale or damaged.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::job::{Jar, Quirk, Trigger};
use testbed::stack::{APPLICATION, DEPLOYMENT, Stack, VERSION};

use super::interruptions::kill_at;
use super::{flink, named_snapshot, only_job, refusal};

scenarios! {
    sample {
        a_lost_store_is_rebuilt_from_the_running_job: Terraform V1_20,
        a_stale_store_is_brought_up_to_date: OpenTofu V2,
        a_damaged_or_newer_record_touches_nothing: OpenTofu V1_20,
        a_lost_state_is_imported_with_the_printed_blocks: Terraform V2,
    }
    rest {
        a_stale_store_with_a_state_as_stale_does_not_rewind: Terraform V2,
        a_stale_store_does_not_rewind_a_job_that_has_ended: OpenTofu V1_20,
        a_destroy_from_a_stale_store_calls_no_old_savepoint_final: Terraform V1_20,
        a_stale_state_goes_on_from_the_newest_job: OpenTofu V2,
        a_first_apply_killed_before_it_wrote_any_state_is_imported: OpenTofu V2,
        losing_both_starts_no_second_copy: OpenTofu V1_20,
        a_lost_state_of_a_stopped_job_starts_no_empty_one: OpenTofu V2,
        a_rollback_whose_jar_is_lost_says_where_the_state_is: Terraform V1_20,
    }
}

fn store(stack: &Stack) -> PathBuf {
    stack.workspace.path().join(".flink")
}

fn application_folder(stack: &Stack, kind: &str) -> Result<PathBuf> {
    Ok(store(stack).join("applications").join(stack.workspace.attribute(APPLICATION, "application_id")?).join(kind))
}

/// The value in a message's line `attribute = "value"`.
fn suggested<'a>(message: &'a str, attribute: &str) -> Result<&'a str> {
    let value = |line: &'a str| line.trim().strip_prefix(attribute)?.split('"').nth(1);
    message.lines().find_map(value).with_context(|| format!("no {attribute} is suggested in:\n{message}"))
}

fn copy_directory(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let (source, target) = entry.map(|entry| (entry.path(), to.join(entry.file_name())))?;
        if source.is_dir() { copy_directory(&source, &target)? } else { fs::copy(source, target).map(drop)? }
    }
    Ok(())
}

/// Deploys, copies the store, upgrades, and puts the copy back. Returns Terraform's state as it was at the copy.
fn upgrade_and_restore_an_old_store(stack: &Stack) -> Result<Vec<u8>> {
    stack.deploy()?;
    let (backup, state) = (stack.files().join("backup"), fs::read(stack.workspace.state_file())?);
    copy_directory(&store(stack), &backup)?;
    stack.upgrade_to("2")?;
    fs::remove_dir_all(store(stack))?;
    copy_directory(&backup, &store(stack))?;
    Ok(state)
}

/// Fails unless an apply and a destroy both refuse, and leave the job alone.
fn check_all_is_refused(stack: &Stack, phrases: &[&str]) -> Result<String> {
    let job = stack.job_id()?;
    refusal(stack.destroy()?, phrases)?;
    let error = refusal(stack.replace()?, phrases)?;
    ensure!(stack.running()?.job == job, "job {job} was touched");
    Ok(error)
}

pub(super) fn forget(stack: &Stack, addresses: &[&str]) -> Result<()> {
    stack.workspace.run(&[&["state", "rm"], addresses].concat())?.succeeded().map(drop)
}

/// Fails unless an apply refuses and names the running job, and one with that line added takes it over.
pub(super) fn take_over_as_told(stack: &mut Stack, phrase: &str) -> Result<()> {
    let job = only_job(stack)?.job;
    let error = refusal(stack.apply()?, &[phrase])?;
    ensure!(stack.live_jobs()? == [job.as_str()], "job {job} was touched, or has a twin");
    ensure!(!error.contains("No job runs now"), "job {job} does");
    stack.config.deployment.set("take_over_job_id", suggested(&error, "take_over_job_id")?);
    ensure!(stack.deploy()?.job != job, "job {job} was not replaced");
    Ok(())
}

fn a_lost_store_is_rebuilt_from_the_running_job(mut stack: Stack) -> Result<()> {
    stack.deploy()?;
    let moved = stack.files().join("moved");
    fs::rename(store(&stack), &moved)?;
    check_all_is_refused(&stack, &["does not know this application", "terraform state rm"])?;
    stack.config.provider.set("store", json!(moved));
    stack.written()?.check_plan_is_empty()?;
    stack.config.provider.remove("store");

    forget(&stack, &[DEPLOYMENT, VERSION, APPLICATION])?;
    take_over_as_told(&mut stack, "already running")?;
    stack.finish().map(drop)
}

fn a_stale_store_is_brought_up_to_date(mut stack: Stack) -> Result<()> {
    upgrade_and_restore_an_old_store(&stack)?;
    check_all_is_refused(&stack, &["out of date", "terraform state rm"])?;

    forget(&stack, &[DEPLOYMENT, VERSION])?;
    take_over_as_told(&mut stack, "out of date")?;
    stack.finish().map(drop)
}

fn a_stale_store_with_a_state_as_stale_does_not_rewind(mut stack: Stack) -> Result<()> {
    fs::write(stack.workspace.state_file(), upgrade_and_restore_an_old_store(&stack)?)?;
    refusal(stack.destroy()?, &["out of date"])?;
    take_over_as_told(&mut stack, "out of date")?;
    stack.finish().map(drop)
}

fn a_stale_store_does_not_rewind_a_job_that_has_ended(mut stack: Stack) -> Result<()> {
    fs::write(stack.workspace.state_file(), upgrade_and_restore_an_old_store(&stack)?)?;
    let by_hand = json!({ "targetDirectory": stack.files().join("by hand") });
    let savepoint = flink(&stack)?.stop(&only_job(&stack)?.job, &by_hand)?;
    refusal(stack.apply()?, &["out of date", "starting_savepoint"])?;
    stack.check_nothing_runs()?;
    stack.plan()?.succeeded()?.warned_of(&["will refuse", "a later job"])?;

    stack.config.deployment.set("starting_savepoint", savepoint);
    stack.deploy()?;
    stack.finish().map(drop)
}

fn a_destroy_from_a_stale_store_calls_no_old_savepoint_final(stack: Stack) -> Result<()> {
    fs::write(stack.workspace.state_file(), upgrade_and_restore_an_old_store(&stack)?)?;
    flink(&stack)?.cancel(&only_job(&stack)?.job)?;
    stack.destroy()?.succeeded()?.warned_of(&["final state is unknown"]).map(drop)
}

fn a_stale_state_goes_on_from_the_newest_job(stack: Stack) -> Result<()> {
    stack.deploy()?;
    let old = fs::read(stack.workspace.state_file())?;
    stack.upgrade_to("2")?;
    fs::write(stack.workspace.state_file(), old)?;
    stack.upgrade_to("3")?;
    stack.finish().map(drop)
}

fn a_damaged_or_newer_record_touches_nothing(stack: Stack) -> Result<()> {
    stack.deploy()?;
    let records = fs::read_dir(application_folder(&stack, "records")?)?.flatten().map(|entry| entry.path());
    let newest = records.max().context("there is no record")?;
    let (text, place) = (fs::read_to_string(&newest)?, newest.display().to_string());

    let mut newer: Value = serde_json::from_str(&text)?;
    newer["format"] = 1000.into();
    fs::write(&newest, newer.to_string())?;
    check_all_is_refused(&stack, &["newer provider", &place])?;

    fs::write(&newest, &text[..text.len() / 2])?;
    check_all_is_refused(&stack, &["damaged", &place, "delete it"])?;

    fs::remove_file(&newest)?;
    stack.upgrade_to("2")?;
    stack.finish().map(drop)
}

/// Loses the state, and pastes the `import` blocks that the next apply refuses with.
fn import_as_told(stack: &mut Stack) -> Result<()> {
    stack.workspace.lose_state()?;
    let error = refusal(stack.apply()?, &["already has state", "import {"])?;
    paste_import_blocks(stack, &error);
    Ok(())
}

pub(super) fn paste_import_blocks(stack: &mut Stack, error: &str) {
    let blocks: Vec<_> = error.lines().filter(|line| line.starts_with("  ")).collect();
    stack.config.extra = blocks.join("\n").replace(&stack.name().replace('-', "_"), "job");
}

fn a_lost_state_is_imported_with_the_printed_blocks(mut stack: Stack) -> Result<()> {
    let job = stack.deploy()?.job;
    import_as_told(&mut stack)?;
    assert_eq!(stack.deploy()?.job, job);

    stack.config.extra.clear();
    stack.upgrade_to("2")?;
    stack.finish().map(drop)
}

fn a_lost_state_of_a_stopped_job_starts_no_empty_one(mut stack: Stack) -> Result<()> {
    let job = stack.deploy()?.job;
    flink(&stack)?.cancel(&job)?;
    import_as_told(&mut stack)?;
    stack.check_nothing_runs()?;
    stack.converge_on("1")?;
    stack.config.extra.clear();
    stack.finish_after_failures().map(drop)
}

fn a_first_apply_killed_before_it_wrote_any_state_is_imported(mut stack: Stack) -> Result<()> {
    kill_at(&stack, Trigger::HoldOpen, &[])?;
    // OpenTofu writes its state only now and then, so there may be none to lose.
    fs::write(stack.workspace.state_file(), "")?;
    import_as_told(&mut stack)?;
    stack.converge_on("1")?;
    stack.config.extra.clear();
    stack.finish_after_failures().map(drop)
}

fn losing_both_starts_no_second_copy(mut stack: Stack) -> Result<()> {
    // The job's ID is all that tells whose it is.
    stack.build(&Jar::new("1").with(Quirk::NamesItself))?;
    stack.deploy()?;
    stack.workspace.lose_state()?;
    fs::remove_dir_all(store(&stack))?;
    take_over_as_told(&mut stack, "already running")?;
    stack.finish().map(drop)
}

fn a_rollback_whose_jar_is_lost_says_where_the_state_is(stack: Stack) -> Result<()> {
    stack.deploy()?;
    fs::remove_dir_all(application_folder(&stack, "jars")?)?;
    stack.build(&Jar::new("bad").with(Quirk::RenamesOperator))?;
    named_snapshot(&refusal(stack.apply()?, &["Cannot map", "missing from the store", "No job runs now"])?)?;

    stack.upgrade_to("2")?;
    stack.finish().map(drop)
}
