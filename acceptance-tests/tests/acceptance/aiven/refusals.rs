//! What a plan refuses, and how the provider is told to use Aiven.

use anyhow::Result;
use serde_json::json;
use testbed::aiven::{IMITATED_SLOTS, PROJECT, Reading, SERVICE, TOKEN};
use testbed::stack::{APPLICATION, DEPLOYMENT};
use testbed::terraform::{Block, Cli};

use super::Rig;

#[test]
fn what_aiven_cannot_honour_is_refused_by_name() -> Result<()> {
    let mut rig = Rig::new(Cli::Terraform, Reading::default())?;
    let unsupported = [
        ("secret_args", json!(["--key"])),
        ("flink_configuration", json!({ "a": "b" })),
        ("take_over_job_id", json!("0".repeat(32))),
        ("savepoint_directory", json!("s3://bucket/savepoints")),
        ("savepoint_format", json!("native")),
        ("allow_non_restored_state", json!(true)),
        ("preflight", json!(true)),
        ("blue_green", json!({})),
    ];
    let others = [
        ("upgrade_mode", json!("last_state"), "`upgrade_mode = \"last_state\"` is not supported on Aiven"),
        ("parallelism", json!(129), "Lower it to 128"),
        ("program_args", json!(vec!["a"; 33]), "It has 33 arguments"),
        ("program_args", json!(["a", "é".repeat(65)]), "`program_args[1]` has 65 characters"),
        ("project", json!(null), "`project` is required"),
    ];
    let cases = unsupported.map(|(name, value)| (name, value, format!("`{name}` is not supported on Aiven")));
    let cases = cases.into_iter().chain(others.map(|(name, value, error)| (name, value, error.to_owned())));
    let in_service = || Block::default().set("project", PROJECT).set("service_name", SERVICE).clone();
    let (mut errors, deployment) = (Vec::new(), rig.config.deployment.clone());
    for (index, (name, value, error)) in cases.enumerate() {
        let body = deployment.clone().set(name, value).to_string();
        rig.config.extra += &format!("resource \"flink_jar_application_deployment\" \"d{index}\" {body}\n");
        errors.push(error);
    }
    let application = in_service().set("name", "other").set("keep_savepoints", 3).to_string();
    let savepoint = in_service().set("application_id", "a").set("deployment_id", "d").to_string();
    rig.config.extra += &format!("resource \"flink_jar_application\" \"other\" {application}\n");
    rig.config.extra += &format!("resource \"flink_jar_application_savepoint\" \"s\" {savepoint}\n");
    errors.extend(
        ["keep_savepoints", "flink_jar_application_savepoint"].map(|name| format!("`{name}` is not supported")),
    );
    rig.apply()?.failed_with(&errors.iter().map(String::as_str).collect::<Vec<_>>())?;
    assert_eq!(rig.aiven.applications().len(), 0);

    // Values that ask for nothing pass, and so do those at a limit.
    rig.config.extra.clear();
    let deployment = rig.config.deployment.set("secret_args", json!([])).set("flink_configuration", json!({}));
    deployment.set("preflight", false).set("program_args", vec!["é".repeat(64); 32]);
    let job = rig.converge()?.id;

    rig.config.deployment.set("parallelism", IMITATED_SLOTS + 1);
    rig.apply()?.failed_with(&["too few slots", "left running"])?;
    assert_eq!(rig.only_job()?.id, job);
    rig.config.deployment.set("parallelism", IMITATED_SLOTS);
    rig.converge()?;
    rig.end_with_promise_kept()
}

#[test]
fn the_environment_chooses_a_back_end_only_if_it_names_one() -> Result<()> {
    let mut rig = Rig::deployed()?;
    let url = rig.aiven.url().to_owned();
    rig.config.provider.set("session", json!({ "endpoint": url }));
    rig.plan()?.failed_with(&["More than one back end", "`session` and `aiven`"])?;
    rig.config.provider.remove("session").remove("aiven");
    rig.plan()?.failed_with(&["No back end is configured", "FLINK_ENDPOINT", "AIVEN_TOKEN"])?;

    // Aiven needs no store, so it has none to miss in automation.
    rig.workspace.env("AIVEN_WEB_URL", format!("{url}/")).env("AIVEN_TOKEN", format!("{TOKEN}\r\n")).env("CI", "true");
    rig.written()?.check_plan_is_empty()?;
    assert!(!rig.workspace.path().join(".flink").exists());
    rig.workspace.env("FLINK_ENDPOINT", &url);
    rig.plan()?.failed_with(&["Both FLINK_ENDPOINT and AIVEN_TOKEN are set"])?;

    rig.config.provider.set("aiven", json!({ "api_token": "wrong-token-41c7" }));
    let shown = rig.plan()?.failed_with(&["HTTP 403", "aiven.api_token", "service:data:write"])?.raw;
    assert!(!shown.contains("wrong-token-41c7"));
    Ok(())
}

#[test]
fn nothing_is_taken_for_gone_while_the_service_is_off() -> Result<()> {
    let mut rig = Rig::new(Cli::OpenTofu, Reading::default())?;
    let mut unborn = Block::default();
    unborn.set("project", PROJECT).set("service_name", "created-by-the-same-apply").set("name", "other");
    rig.config.extra = format!("resource \"flink_jar_application\" \"other\" {unborn}");
    rig.plan()?.succeeded()?;
    rig.config.extra.clear();

    rig.converge()?;
    rig.aiven.set_powered(false);
    for reading in [Reading::default(), Reading::opposite()] {
        rig.aiven.set_reading(reading);
        rig.apply()?.failed_with(&["powered off", "FLINK_FORCE_DESTROY"])?;
        rig.written()?.destroy(&["-refresh=false"])?.failed_with(&["powered off"])?;
    }
    rig.aiven.set_powered(true);
    rig.written()?.check_plan_is_empty()?;

    let ids = [APPLICATION, DEPLOYMENT].map(|address| rig.workspace.attribute(address, "id"));
    let state = rig.workspace.state()?.to_string();
    rig.workspace.lose_state()?;
    let [application, deployment] = ids;
    rig.plan()?.failed_with(&["already has state", &application?, &deployment?])?;

    rig.workspace.write("terraform.tfstate", &state)?;
    rig.end_with_promise_kept()?;
    rig.workspace.write("terraform.tfstate", &state)?;
    assert_eq!(rig.plan()?.succeeded()?.action(APPLICATION), "create");
    Ok(())
}
