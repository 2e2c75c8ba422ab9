use anyhow::Result;
use testbed::flink::is_snapshot;
use testbed::stack::{APPLICATION, DEPLOYMENT, Stack};
use testbed::terraform::Cli;

const SAVEPOINT: &str = "flink_jar_application_savepoint.copy";

on!(terraform_flink_2, Terraform, Session::shared(Version::V2)?, [one_on_demand_starts_a_staging_copy]);
on!(opentofu_flink_1_20, OpenTofu, Session::shared(Version::V1_20)?, [only_surplus_ones_are_disposed_of]);

fn ask_for_savepoint(stack: &mut Stack, settings: &str) {
    stack.config.extra = format!(
        "resource \"flink_jar_application_savepoint\" \"copy\" {{\napplication_id = {APPLICATION}.application_id\n\
         deployment_id = {DEPLOYMENT}.deployment_id\n{settings}\n}}\n"
    );
}

fn one_on_demand_starts_a_staging_copy(mut production: Stack) -> Result<()> {
    let job = production.deploy()?.job;
    let retake = |stack: &mut Stack, settings: &str| {
        ask_for_savepoint(stack, settings);
        assert_eq!(stack.deploy()?.job, job, "a savepoint does not stop the job");
        stack.workspace.attribute(SAVEPOINT, "path")
    };

    ask_for_savepoint(&mut production, "format = \"zip\"");
    production.plan()?.failed_with(&["format", "canonical"])?;
    ask_for_savepoint(&mut production, "directory = \"nowhere://at/all\"");
    production.apply()?.failed_with(&["nowhere://at/all"])?;
    let kept = retake(&mut production, "triggers = { day = 1 }")?;

    let id = production.workspace.attribute(SAVEPOINT, "id")?;
    production.workspace.run(&["state", "rm", SAVEPOINT])?.succeeded()?;
    production.workspace.import(SAVEPOINT, &id)?.succeeded()?;
    assert_eq!(retake(&mut production, "triggers = { day = 1 }")?, kept);

    let directory = format!("file://{}/on demand/", production.files().display());
    let settings = format!("format = \"native\"\ndirectory = {directory:?}\ndispose_on_destroy = true");
    let disposable = retake(&mut production, &settings)?;
    assert!(
        is_snapshot(&kept) && is_snapshot(&disposable) && disposable.contains("/on demand/savepoint-"),
        "{disposable}"
    );

    let mut staging = Stack::on_session(Cli::Terraform)?;
    staging.config.deployment.set("starting_savepoint", disposable.as_str());
    staging.deploy()?;
    let copied = staging.journal.read()?;
    assert!(copied.records.iter().all(|record| record.count > 1), "the copy carries on from production's counts");
    assert_eq!(copied.audit().miscounted, 0);

    production.finish()?;
    assert!(is_snapshot(&kept) && !is_snapshot(&disposable));
    staging.replace()?.succeeded()?;
    staging.running()?;
    assert_eq!(staging.journal.read()?.audit().miscounted, 0, "the copy no longer needs the savepoint");
    Ok(())
}

fn only_surplus_ones_are_disposed_of(mut stack: Stack) -> Result<()> {
    stack.config.application.set("keep_savepoints", 0);
    stack.plan()?.failed_with(&["keep_savepoints"])?;
    stack.config.application.remove("keep_savepoints");
    ask_for_savepoint(&mut stack, "lifecycle { ignore_changes = [deployment_id] }");
    stack.deploy()?;
    let requested = stack.workspace.attribute(SAVEPOINT, "path")?;

    let mut made = Vec::new();
    let mut upgrade = |stack: &Stack| {
        stack.replace()?.succeeded()?;
        made.push(stack.workspace.attribute(DEPLOYMENT, "restored_from")?);
        anyhow::Ok(made.iter().map(|savepoint| is_snapshot(savepoint)).collect::<Vec<_>>())
    };
    upgrade(&stack)?;
    assert_eq!(upgrade(&stack)?, [true, true], "by default all are kept");
    stack.config.application.set("keep_savepoints", 2);
    assert_eq!(upgrade(&stack)?, [false, true, true]);

    stack.config.application.set("keep_savepoints", 1);
    stack.change_in_place(APPLICATION)?;
    assert_eq!(made.iter().map(|savepoint| is_snapshot(savepoint)).collect::<Vec<_>>(), [false, false, true]);
    let listed = &stack.workspace.resource(APPLICATION)?["savepoints"];
    assert_eq!((listed[0]["path"].as_str(), listed[1].is_null()), (made.last().map(String::as_str), true));

    stack.finish()?;
    assert!(is_snapshot(&requested), "only the savepoints of hand-overs are disposed of");
    Ok(())
}
