//! Creating, upgrading and changing a job, on every back end.

use anyhow::Result;
use serde_json::json;
use testbed::job::{Jar, Quirk};
use testbed::stack::{APPLICATION, DEPLOYMENT, SOURCE, Stack, VERSION};

on_every_backend! {
    main: [replacements_keep_every_count, replacements_keep_every_count_with_create_before_destroy],
    others: [
        changes_in_place_leave_the_job_alone,
        awkward_text_arrives_exactly,
        entry_class_stands_in_for_the_manifest,
        a_file_that_is_not_a_jar_is_refused_by_the_plan,
        a_wrong_entry_class_loses_nothing,
    ],
}

fn replacements_keep_every_count(mut stack: Stack) -> Result<()> {
    stack.build(&Jar::example("1"))?;
    let created = stack.deploy()?;
    assert_eq!((created.build.as_str(), created.parallelism), ("1", 1));
    assert_eq!(stack.workspace.attribute(DEPLOYMENT, "status")?, "RUNNING");
    assert_eq!(stack.workspace.resource(VERSION)?["version"], 1);
    stack.workspace.check_plan_is_empty()?;

    stack.build(&Jar::example("2"))?;
    let upgrade = stack.apply()?.succeeded()?;
    assert_eq!([APPLICATION, VERSION, DEPLOYMENT].map(|it| upgrade.action(it)), ["none", "replace", "replace"]);
    assert_eq!(upgrade.warnings(), "", "a routine upgrade has no warning");
    assert_eq!(stack.running()?.build, "2");
    assert_eq!(stack.workspace.resource(VERSION)?["version"], 2);

    let arguments = stack.set_arguments(&["--rate", "30"]);
    assert_eq!(stack.deploy()?.arguments, arguments);

    stack.config.deployment.set("parallelism", 2);
    assert_eq!(stack.deploy()?.parallelism, 2);

    stack.replace()?.succeeded()?;
    stack.running()?;

    stack.finish()?;
    assert_eq!(stack.journal.read()?.runs.len(), 5, "each apply starts one job");
    Ok(())
}

fn replacements_keep_every_count_with_create_before_destroy(mut stack: Stack) -> Result<()> {
    stack.config.create_before_destroy(true);
    replacements_keep_every_count(stack)
}

fn changes_in_place_leave_the_job_alone(mut stack: Stack) -> Result<()> {
    let job = stack.deploy()?.job;

    stack.config.application.set("name", format!("{} renamed", stack.name()));
    stack.change_in_place(APPLICATION)?;

    let directory = stack.workspace.path();
    std::fs::rename(directory.join(SOURCE), directory.join("moved.jar"))?;
    stack.config.version.set("source", "moved.jar");
    stack.change_in_place(VERSION)?;

    for (setting, value) in [("healthy_after", json!("1s")), ("rollback", json!(false))] {
        stack.config.deployment.set(setting, value);
        stack.change_in_place(DEPLOYMENT)?;
    }
    for mode in ["stateless", "savepoint"] {
        stack.config.deployment.set("upgrade_mode", mode);
        stack.change_in_place(DEPLOYMENT)?;
    }
    for resource in stack.config.resources() {
        resource.block("timeouts").set("create", "1h30m").set("delete", "600s");
    }
    stack.change_in_place(DEPLOYMENT)?;

    stack.journal.await_more(&job)?;
    stack.finish()?;
    assert_eq!(stack.journal.read()?.runs.len(), 1);
    Ok(())
}

fn awkward_text_arrives_exactly(mut stack: Stack) -> Result<()> {
    let name = format!("{} \"Zürich\" #1, 注文 a/b?c=%41 ${{d}}", stack.name());
    let source = "it's \"here\" #1, 注文/заказы 100%?.jar";
    stack.config.application.set("name", name.as_str());
    stack.config.version.set("source", source);
    let mut arguments = vec![
        "--tag",
        "a",
        "--tag",
        "a",
        "",
        " ",
        "two  words ",
        "\"double\" 'single' `back`",
        "# no comment",
        "a,b;c",
        "",
        "注文 заказы طلبات 🦀",
        "line\r\nbreak\ttab",
        "\\ $HOME ${x} %{y} %41 a+b&c=d",
    ];
    arguments.retain(|argument| stack.backend().takes(argument));
    let arguments = stack.set_arguments(&arguments);

    for build in ["1", "2"] {
        stack.build_at(source, &Jar::new(build))?;
        let run = stack.deploy()?;
        assert_eq!((run.build.as_str(), &run.arguments), (build, &arguments));
    }
    assert_eq!(stack.workspace.attribute(APPLICATION, "name")?, name);
    stack.finish().map(drop)
}

fn entry_class_stands_in_for_the_manifest(mut stack: Stack) -> Result<()> {
    let jar = Jar::new("1").with(Quirk::NoMainClass);
    stack.build(&jar)?;
    stack.config.deployment.set("entry_class", jar.main_class());
    let first = stack.deploy()?;

    stack.config.deployment.set("entry_class", Jar::example("1").main_class());
    assert_ne!(stack.deploy()?.job, first.job);
    stack.finish().map(drop)
}

fn a_file_that_is_not_a_jar_is_refused_by_the_plan(stack: Stack) -> Result<()> {
    let job = stack.deploy()?.job;

    stack.workspace.write(SOURCE, "<!DOCTYPE html><title>Sign in</title>")?;
    stack.plan()?.failed_with(&[SOURCE, "not a jar"])?;
    stack.apply()?.failed_with(&[SOURCE, "not a jar"])?;

    stack.build(&Jar::new("1"))?;
    assert_eq!(stack.running()?.job, job);
    stack.finish().map(drop)
}

fn a_wrong_entry_class_loses_nothing(mut stack: Stack) -> Result<()> {
    stack.deploy()?;

    for create_before_destroy in [false, true] {
        stack.config.create_before_destroy(create_before_destroy);
        stack.config.deployment.set("entry_class", "counter.Missing");
        let errors = stack.apply()?.failed_with(&["counter.Missing"])?.errors();
        assert!(!errors.contains("\tat "), "a stack trace is no clear error:\n{errors}");
        assert_eq!(stack.live_jobs()?.len(), 1);

        stack.config.deployment.remove("entry_class");
        stack.deploy()?;
    }
    stack.finish().map(drop)
}
