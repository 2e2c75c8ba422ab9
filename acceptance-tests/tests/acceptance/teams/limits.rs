//! The limits that `docs/guides/limits.md` states.

use std::fs::File;

use anyhow::Result;
use testbed::stack::{DEPLOYMENT, SOURCE, Stack, VERSION};
use testbed::terraform::Cli;

/// An expression for a list of `count` texts. Terraform's `range` stops at 1,024.
fn list_of(count: usize, item: &str) -> String {
    format!(r#"[for i, _ in split("", format("%0{count}d", 0)) : {item}]"#)
}

#[test]
fn a_plan_refuses_what_is_past_a_limit() -> Result<()> {
    let mut stack = Stack::on_session(Cli::Terraform)?;
    let valid = stack.config.clone();
    let (too_many, mebibyte) = (list_of(10_001, "\"a${i}\""), r#"format("%01048576d", 0)"#);
    for (resource, name, expression, phrase) in [
        (DEPLOYMENT, "program_args", too_many.clone(), "10000"),
        (DEPLOYMENT, "secret_args", too_many.clone(), "10000"),
        (DEPLOYMENT, "flink_configuration", format!("{{ for key in {too_many} : key => 1 }}"), "10000"),
        (DEPLOYMENT, "secret_args", list_of(17, mebibyte), "16 MiB"),
        (DEPLOYMENT, "parallelism", "32769".to_owned(), "32768"),
        (VERSION, "libraries", list_of(501, "\"a${i}.jar\""), "500"),
        (VERSION, "libraries", r#"["local:///opt/a.jar"]"#.to_owned(), "it is in an image"),
    ] {
        stack.config = valid.clone();
        stack.config.resource(resource).set_expression(name, &expression);
        stack.plan()?.failed_with(&[name, phrase])?;
    }

    stack.config = valid;
    File::create(stack.workspace.path().join(SOURCE))?.set_len((8 << 30) + 1)?;
    stack.plan()?.failed_with(&["`source`", "8 GiB"]).map(drop)
}

#[test]
fn as_many_arguments_as_are_allowed_arrive() -> Result<()> {
    let mut stack = Stack::on_session(Cli::Terraform)?;
    let many: Vec<_> = (2..10_000).map(|number| format!("argument-{number}")).collect();
    let written = stack.set_arguments(&many.iter().map(String::as_str).collect::<Vec<_>>());
    assert!(stack.deploy()?.arguments == written);
    Ok(())
}
