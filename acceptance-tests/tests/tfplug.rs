//! `tfplug` under real Terraform and OpenTofu, through its `notes` example and its `probe` test provider.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::process::Signal;
use testbed::terraform::{Cli, Running, Workspace};
use testbed::wait;

const NOTES: &str = "terraform.local/local/notes";
const PROBE: &str = "terraform.local/local/probe";
const NOTE: &str = "notes_note.a";
const THING: &str = "probe_thing.a";

macro_rules! on_both_clis {
    ($($test:ident)*) => {$(
        mod $test {
            #[test]
            fn terraform() -> anyhow::Result<()> {
                super::$test(super::workspace(super::Cli::Terraform)?)
            }

            #[test]
            fn opentofu() -> anyhow::Result<()> {
                super::$test(super::workspace(super::Cli::OpenTofu)?)
            }
        }
    )*};
}

on_both_clis! {
    the_example_lives_a_whole_life
    provider_settings_may_be_unknown
    values_may_be_unknown_at_any_depth
    declarations_decide_between_update_and_replacement
    drift_forces_a_replacement
    bad_values_are_refused_at_their_line
    a_failed_create_keeps_what_exists
    a_failed_update_or_delete_keeps_the_state
    private_data_reaches_read_and_delete
    only_the_read_of_an_import_follows_it
    old_state_is_upgraded_and_newer_refused
    state_moves_from_another_provider
    large_values_pass
    signals_stop_a_handler_without_losing_its_result
    the_plugin_exits_when_the_cli_is_killed
    a_client_with_another_certificate_is_refused
    tls_can_be_turned_off_and_the_temp_dir_be_long
    logs_hold_only_own_redacted_lines
    the_exported_schema_is_what_the_cli_prints
}

fn example(name: &str) -> Result<PathBuf> {
    let binary = std::env::current_exe()?.ancestors().nth(2).context("no target")?.join("examples").join(name);
    ensure!(binary.is_file(), "there is no {}; `cargo build --workspace --examples` builds it", binary.display());
    Ok(binary)
}

fn workspace(cli: Cli) -> Result<Workspace> {
    let mut tf = Workspace::without_provider(cli)?;
    tf.override_providers(&[(NOTES, &example("notes")?), (PROBE, &example("probe")?)])?;
    let required = format!("notes = {{ source = {NOTES:?} }}\nprobe = {{ source = {PROBE:?} }}");
    tf.write("versions.tf", format!("terraform {{\nrequired_providers {{\n{required}\n}}\n}}\n"))?;
    tf.write("notes.tf", r#"provider "notes" { directory = "notes" }"#)?;
    fs::create_dir(tf.path().join("notes"))?;
    Ok(tf)
}

fn note(tf: &Workspace, body: &str) -> Result<()> {
    tf.write("main.tf", format!("resource \"notes_note\" \"a\" {{\n{body}\n}}\n"))
}

/// The body starts on line 2.
fn thing(tf: &Workspace, body: &str) -> Result<()> {
    tf.write("main.tf", format!("resource \"probe_thing\" \"a\" {{\n{body}\n}}\n"))
}

fn applied_action(tf: &Workspace, address: &str) -> Result<String> {
    let action = tf.apply(&[])?.succeeded()?.action(address).to_owned();
    tf.check_plan_is_empty()?;
    Ok(action)
}

fn instance(tf: &Workspace) -> Result<Value> {
    Ok(tf.state()?["resources"][0]["instances"][0].clone())
}

/// The directories that hold the sockets of running plugins.
fn socket_directories(tf: &Workspace) -> Result<Vec<PathBuf>> {
    let temporary = fs::read_dir(tf.path().join(".."))?.flatten();
    Ok(temporary.filter(|it| it.file_name().to_string_lossy().starts_with("tfplug")).map(|it| it.path()).collect())
}

/// An apply whose create waits to be stopped, and the plugin's process ID.
fn waiting_apply(tf: &Workspace) -> Result<(Running, String)> {
    thing(tf, r#"fault = "wait""#)?;
    let apply = tf.spawn_apply(&[])?;
    let marker = tf.path().join("waiting");
    let pid = wait::for_value("the create", || Ok(fs::read_to_string(&marker).ok().filter(|pid| !pid.is_empty())))?;
    fs::remove_file(marker)?;
    Ok((apply, pid))
}

fn the_example_lives_a_whole_life(tf: Workspace) -> Result<()> {
    let file = |name: &str| tf.path().join("notes").join(name);
    note(&tf, r#"name = "one""#)?;
    assert_eq!(applied_action(&tf, NOTE)?, "create");
    note(&tf, "name = \"one\"\ntext = \"計\"")?;
    assert_eq!(applied_action(&tf, NOTE)?, "update");
    assert_eq!(tf.resource(NOTE)?, json!({ "id": "one", "name": "one", "text": "計", "size": 3 }));
    note(&tf, "name = \"two\"\ntext = \"計\"")?;
    assert_eq!(applied_action(&tf, NOTE)?, "replace");
    fs::remove_file(file("two"))?;
    assert_eq!(applied_action(&tf, NOTE)?, "create");

    tf.lose_state()?;
    tf.import(NOTE, "two")?.succeeded()?;
    tf.write("data.tf", r#"data "notes_names" "all" {}"#)?;
    assert_eq!(applied_action(&tf, NOTE)?, "none");
    assert_eq!(tf.resource("data.notes_names.all")?["names"], json!(["two"]));
    tf.destroy(&[])?.succeeded()?;
    assert!(!file("two").exists());
    assert_eq!(socket_directories(&tf)?, [] as [PathBuf; 0]);
    Ok(())
}

fn provider_settings_may_be_unknown(tf: Workspace) -> Result<()> {
    tf.write("later.tf", r#"resource "terraform_data" "later" { input = "notes" }"#)?;
    tf.write("notes.tf", r#"provider "notes" { directory = terraform_data.later.output }"#)?;
    note(&tf, r#"name = "one""#)?;
    assert_eq!(applied_action(&tf, NOTE)?, "create");
    assert_eq!(tf.plan(&["-replace=terraform_data.later"])?.succeeded()?.action(NOTE), "none");
    Ok(())
}

fn values_may_be_unknown_at_any_depth(tf: Workspace) -> Result<()> {
    tf.write(
        "later.tf",
        "resource \"terraform_data\" \"x\" { input = \"2\" }\nlocals { x = terraform_data.x.output }",
    )?;
    let body = r#"
        size   = local.x
        words  = ["a", "b${local.x}"]
        tables = { a = { b = local.x }, c = local.x == "" ? null : { d = "e" } }
        main   = local.x == "" ? null : { label = "m" }
        parts  = [{ label = local.x }, local.x == "" ? null : { label = "p" }]
        spares = { s = { label = local.x, enabled = false } }
        timeouts { create = "${local.x}m" }"#;
    thing(&tf, body)?;
    tf.apply(&[])?.succeeded()?.warned_of(&["within 120s"])?;
    tf.check_plan_is_empty()?;
    let (state, part) = (tf.resource(THING)?, |label, on| json!({ "label": label, "enabled": on, "shape": null }));
    assert_eq!((&state["size"], &state["words"]), (&json!(2), &json!(["a", "b2"])));
    assert_eq!(state["tables"], json!({ "a": { "b": "2" }, "c": { "d": "e" } }));
    assert_eq!((&state["main"], &state["spares"]["s"]), (&part("m", true), &part("2", false)));
    assert_eq!(state["parts"], json!([part("2", true), part("p", true)]));
    Ok(())
}

fn declarations_decide_between_update_and_replacement(tf: Workspace) -> Result<()> {
    thing(&tf, "")?;
    tf.apply(&[])?.succeeded()?.warned_of(&["within 1200s"])?;
    for (body, action) in [
        ("size = 1", "none"),
        (r#"timeouts { read = "1s" }"#, "update"),
        (r#"main = { label = "a" }"#, "update"),
        (r#"main = { label = "a", shape = "round" }"#, "replace"),
        (r#"parts = [{ label = "a" }]"#, "replace"),
        (r#"parts = [{ label = "b" }, { label = "c" }]"#, "update"),
        (r#"parts = [{ label = "b" }, { label = "c", shape = "flat" }]"#, "replace"),
    ] {
        let id = tf.attribute(THING, "id")?;
        thing(&tf, body)?;
        assert_eq!(applied_action(&tf, THING)?, action, "{body}");
        assert_eq!(tf.attribute(THING, "id")? != id, action == "replace", "{body}");
    }
    Ok(())
}

fn drift_forces_a_replacement(tf: Workspace) -> Result<()> {
    thing(&tf, "")?;
    tf.apply(&[])?.succeeded()?;
    tf.write("probe.tf", r#"provider "probe" { health = "tired" }"#)?;
    tf.check_plan_is_empty()?;
    tf.write("probe.tf", r#"provider "probe" { health = "broken" }"#)?;
    assert_eq!(tf.apply(&[])?.succeeded()?.action(THING), "replace");
    Ok(())
}

fn bad_values_are_refused_at_their_line(tf: Workspace) -> Result<()> {
    for (body, phrases) in [
        ("size = 0", ["`size` must be at least 1.", "line 2"]),
        ("size = 0.1", ["`size` must be a whole number", "line 2"]),
        ("size = 1e30", ["`size` must be a whole number", "line 2"]),
        (r#"words = ["a", "far too long"]"#, ["`words[1]` must have at most 8 characters, but it has 12.", "line 2"]),
        ("timeouts {\nread = \"1d\"\n}", ["`timeouts.read` must be a duration", "line 3"]),
        ("fault = \"invalid\"\ntables = { a = {} }", ["Refused", "line 3"]),
    ] {
        thing(&tf, body)?;
        tf.run(&["validate"])?.failed_with(&phrases)?;
    }
    Ok(())
}

fn a_failed_create_keeps_what_exists(tf: Workspace) -> Result<()> {
    for (fault, phrase, status) in [
        ("fail", "Nothing made (redacted)", Value::Null),
        ("panic", "panicked in ApplyResourceChange: lost (redacted)", Value::Null),
        ("taint", "Half made", json!("tainted")),
        ("unknown", "left `health` unknown", json!("tainted")),
    ] {
        thing(&tf, &format!("fault = {fault:?}"))?;
        tf.apply(&[])?.failed_with(&[phrase])?.warned_of(&["Created"])?;
        assert_eq!((instance(&tf)?.is_null(), &instance(&tf)?["status"]), (status.is_null(), &status), "{fault}");
    }
    Ok(())
}

fn a_failed_update_or_delete_keeps_the_state(tf: Workspace) -> Result<()> {
    thing(&tf, r#"fault = "stay""#)?;
    tf.apply(&[])?.succeeded()?;
    let before = tf.resource(THING)?;
    for (fault, phrase) in [("fail", "Nothing changed"), ("panic", "panicked")] {
        thing(&tf, &format!("fault = {fault:?}"))?;
        tf.apply(&[])?.failed_with(&[phrase])?;
        assert_eq!(tf.resource(THING)?, before);
    }
    tf.destroy(&[])?.failed_with(&["Still there"])?;
    assert_eq!(tf.resource(THING)?, before);
    Ok(())
}

fn private_data_reaches_read_and_delete(tf: Workspace) -> Result<()> {
    thing(&tf, "")?;
    tf.apply(&[])?.succeeded()?;
    thing(&tf, r#"kind = "other""#)?;
    tf.apply(&[])?.succeeded()?.warned_of(&["Read import: false, private: create", "Deleted private: plan_create"])?;
    tf.destroy(&[])?.succeeded()?.warned_of(&["Deleted private: plan_destroy"])?;
    Ok(())
}

fn only_the_read_of_an_import_follows_it(tf: Workspace) -> Result<()> {
    thing(&tf, "")?;
    tf.write("import.tf", "import {\nto = probe_thing.a\nid = \"found\"\n}")?;
    assert_eq!(tf.apply(&[])?.succeeded()?.warned_of(&["import: true"])?.action(THING), "import");
    tf.check_plan_is_empty()?.warned_of(&["import: false"])?;
    Ok(())
}

fn old_state_is_upgraded_and_newer_refused(tf: Workspace) -> Result<()> {
    thing(&tf, r#"kind = "old""#)?;
    tf.apply(&[])?.succeeded()?;
    let mut state = tf.state()?;
    let mut store = |version: i64| {
        let attributes = json!({ "id": "x", "sort": "old", "retired": [1] });
        // The private data is another framework's: `{"schema_version":"0"}`.
        let private = "eyJzY2hlbWFfdmVyc2lvbiI6IjAifQ==";
        state["resources"][0]["instances"][0] =
            json!({ "schema_version": version, "attributes": attributes, "private": private });
        tf.write("terraform.tfstate", state.to_string())
    };
    store(0)?;
    tf.check_plan_is_empty()?;
    store(2)?;
    tf.plan(&[])?.failed_with(&["newer provider"])?;
    Ok(())
}

fn state_moves_from_another_provider(tf: Workspace) -> Result<()> {
    note(&tf, "name = \"one\"\ntext = \"kept\"")?;
    tf.apply(&[])?.succeeded()?;
    thing(&tf, r#"kind = "kept""#)?;
    tf.write("moved.tf", format!("moved {{\nfrom = {NOTE}\nto = {THING}\n}}"))?;
    tf.apply(&[])?.succeeded()?.warned_of(&["private: move_state"])?;
    assert_eq!(tf.attribute(THING, "id")?, "one");
    tf.check_plan_is_empty()?;

    note(&tf, r#"name = "one""#)?;
    tf.write("moved.tf", format!("moved {{\nfrom = {THING}\nto = {NOTE}\n}}"))?;
    tf.plan(&[])?.failed_with(&["A `probe_thing` cannot become a `notes_note`"])?;
    Ok(())
}

fn large_values_pass(tf: Workspace) -> Result<()> {
    tf.write("large.txt", "x".repeat(5 << 20))?;
    note(&tf, "name = \"large\"\ntext = file(\"large.txt\")")?;
    tf.apply(&[])?.succeeded()?;
    assert_eq!(tf.resource(NOTE)?["size"], 5 << 20);
    Ok(())
}

fn signals_stop_a_handler_without_losing_its_result(tf: Workspace) -> Result<()> {
    let (mut apply, pid) = waiting_apply(&tf)?;
    apply.interrupt()?;
    apply.wait()?.0.warned_of(&["Stopped"])?;
    assert_eq!(tf.attribute(THING, "id")?, format!("thing-{pid}"));

    tf.lose_state()?;
    let (apply, pid) = waiting_apply(&tf)?;
    assert!(Command::new("sh").args(["-c", r#"kill -s TERM "$0""#, &pid]).status()?.success());
    apply.wait()?.succeeded()?.warned_of(&["Stopped"])?;
    Ok(())
}

fn the_plugin_exits_when_the_cli_is_killed(tf: Workspace) -> Result<()> {
    let (mut apply, pid) = waiting_apply(&tf)?;
    let directories = socket_directories(&tf)?;
    let directory = directories.first().context("there is no socket")?;
    assert_eq!(fs::metadata(directory)?.permissions().mode() & 0o777, 0o700);

    apply.signal_cli(Signal::SIGKILL)?;
    wait::until("the plugin to exit", || {
        let status = Command::new("ps").args(["-o", "stat=", "-p", &pid]).output()?.stdout;
        Ok(matches!(status.trim_ascii().first(), None | Some(b'Z')))
    })?;
    assert!(!directory.exists());
    Ok(())
}

fn a_client_with_another_certificate_is_refused(mut tf: Workspace) -> Result<()> {
    // Each launch has a new client certificate. This wrapper has the plugin expect that of the first launch.
    let script = format!(
        "#!/bin/sh\n[ -f first.pem ] || echo \"$PLUGIN_CLIENT_CERT\" > first.pem\n\
         PLUGIN_CLIENT_CERT=$(cat first.pem) exec '{}'\n",
        example("probe")?.display()
    );
    let wrapper = tf.path().join("wrapper");
    tf.write("wrapper", script)?;
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o700))?;
    tf.override_providers(&[(NOTES, &example("notes")?), (PROBE, &wrapper)])?;

    tf.run(&["providers", "schema", "-json"])?.succeeded()?;
    tf.env("TF_LOG_PROVIDER", "warn");
    tf.run(&["providers", "schema", "-json"])?.failed_with(&["refused a connection", "invalid peer certificate"])?;
    Ok(())
}

fn tls_can_be_turned_off_and_the_temp_dir_be_long(mut tf: Workspace) -> Result<()> {
    let long = tf.path().join("x".repeat(120));
    fs::create_dir(&long)?;
    tf.env("TF_DISABLE_PLUGIN_TLS", "1").env("TMPDIR", long);
    thing(&tf, "")?;
    assert_eq!(applied_action(&tf, THING)?, "create");
    Ok(())
}

fn logs_hold_only_own_redacted_lines(mut tf: Workspace) -> Result<()> {
    thing(&tf, "fault = \"panic\"\nwords = [\"whisper\"]")?;
    tf.env("TF_LOG", "trace").env("TF_LOG_PATH", "log");
    tf.apply(&[])?.failed_with(&["panicked"])?;
    let log = fs::read_to_string(tf.path().join("log"))?;
    let logged = |level, text| log.lines().any(|line| line.contains(level) && line.contains(text));
    assert!(logged("[WARN]", "own line with (redacted)") && logged("[DEBUG]", "method=ApplyResourceChange"));
    for absent in ["hunter2", "whisper", "foreign line", "@module=h2", "@level"] {
        assert!(!log.contains(absent), "{absent} is in the log");
    }
    Ok(())
}

fn the_exported_schema_is_what_the_cli_prints(tf: Workspace) -> Result<()> {
    let mut exported: Value = serde_json::from_slice(&Command::new(example("probe")?).output()?.stdout)?;
    if tf.cli() == Cli::OpenTofu {
        let members = exported.as_object_mut().context("not an object")?;
        members.retain(|name, _| !["list_resource_schemas", "resource_identity_schemas"].contains(&name.as_str()));
    }
    let printed = tf.run(&["providers", "schema", "-json"])?.succeeded()?.raw;
    let printed: Value = serde_json::from_str(printed.lines().find(|line| line.starts_with('{')).context("no JSON")?)?;
    assert_eq!(exported, printed["provider_schemas"][PROBE]);
    Ok(())
}

#[test]
fn terraform_stores_and_imports_identities() -> Result<()> {
    let tf = workspace(Cli::Terraform)?;
    thing(&tf, "")?;
    tf.write("import.tf", "import {\nto = probe_thing.a\nidentity = { id = \"found\" }\n}")?;
    assert_eq!(applied_action(&tf, THING)?, "import");
    thing(&tf, "size = 2")?;
    assert_eq!(applied_action(&tf, THING)?, "update");
    assert_eq!(instance(&tf)?["identity"], json!({ "id": "found", "region": "north" }));
    thing(&tf, r#"kind = "other""#)?;
    assert_eq!(applied_action(&tf, THING)?, "replace");
    assert_eq!(instance(&tf)?["identity"]["id"], tf.resource(THING)?["id"]);
    Ok(())
}

#[test]
fn terraform_queries_lists() -> Result<()> {
    let tf = workspace(Cli::Terraform)?;
    let query = |body: &str| {
        tf.write("main.tfquery.hcl", format!("list \"probe_thing\" \"all\" {{\nprovider = probe\n{body}\n}}"))?;
        tf.run(&["query", "-json"])
    };
    let count = |body| anyhow::Ok(query(body)?.succeeded()?.warned_of(&["Listed"])?.raw.matches("\"Thing ").count());
    assert_eq!((count("")?, count("limit = 2")?, count("config { found = 5 }")?), (3, 2, 5));
    query("config { found = 0 }")?.failed_with(&["Nothing to list"])?;
    query("config { found = -1 }")?.failed_with(&["`found` must be at least 0"])?;

    tf.write("notes/one", "first")?;
    tf.write("main.tfquery.hcl", r#"list "notes_note" "all" { provider = notes }"#)?;
    tf.run(&["query", "-generate-config-out=found.tf"])?.succeeded()?;
    tf.apply(&[])?.succeeded()?;
    assert_eq!(tf.attribute("notes_note.all_0", "text")?, "first");
    Ok(())
}
