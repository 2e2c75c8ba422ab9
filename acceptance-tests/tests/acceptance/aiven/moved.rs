//! Coming from Aiven's own provider, by `moved` blocks or by import.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed::aiven::{Peer, Reading};
use testbed::provider;
use testbed::stack::{APPLICATION, DEPLOYMENT, RESOURCES, SOURCE, VERSION};
use testbed::terraform::{Cli, moved_block};

use super::Rig;

const WRITTEN: [&str; 5] = ["--topic", "b", "--topic", "a", "--fast"];
/// The same, after Aiven's provider has made a set of them.
const SENT: [&str; 4] = ["--fast", "--topic", "a", "b"];

#[derive(Clone, Copy, PartialEq)]
enum Release {
    /// Up to 4.61, after an import that left the IDs' own attributes empty.
    Sdk,
    Framework,
    /// It calls the jar's checksum `file_sha256`.
    RenamedChecksum,
}

/// A job as Aiven's provider would have started it, and a configuration as its user wrote it.
fn started_by_aiven(cli: Cli) -> Result<Rig> {
    let mut rig = Rig::new(cli, Reading::as_aivens_tools_expect())?;
    rig.config.deployment.set("program_args", SENT.to_vec());
    rig.converge()?;
    rig.config.deployment.set("program_args", WRITTEN.to_vec());
    Ok(rig)
}

/// The state that `release` keeps of the resource at `address`, whose attributes in ours are `ours`.
fn their_state(release: Release, address: &str, ours: &Value) -> Value {
    let is_sdk = release == Release::Sdk;
    let none = if is_sdk { json!("") } else { json!(null) };
    let file_info = json!([{ "file_status": "READY", "url": none, "verify_error_code": 0, "file_size": 1 }]);
    let checksum = if release == Release::RenamedChecksum { "file_sha256" } else { "source_checksum" };
    let mut state = match address {
        APPLICATION => json!({
            "name": ours["name"], "application_versions": [{ "id": "v", "version": 1, "file_info": file_info }],
            "current_deployment": [{ "id": "", "parallelism": 0, "program_args": [] }],
        }),
        VERSION => json!({
            "application_version_id": ours["application_version_id"], "version": 1, "file_info": file_info,
            "source": if is_sdk { "renamed-since.jar" } else { SOURCE }, checksum: ours["source_checksum"],
        }),
        _ => json!({
            "deployment_id": ours["deployment_id"], "version_id": ours["version_id"], "parallelism": 1,
            "program_args": SENT, "restart_enabled": if is_sdk { json!(null) } else { json!(true) },
            "status": "INITIALIZING", "job_id": none, "entry_class": none, "starting_savepoint": none,
            "last_savepoint": none, "error_msg": none,
        }),
    };
    for name in ["project", "service_name", "application_id"] {
        state[name] = if is_sdk { json!("") } else { ours[name].clone() };
    }
    for name in ["id", "created_at", "created_by"] {
        state[name] = ours[name].clone();
    }
    state["timeouts"] = if is_sdk { json!({ "create": "30m", "default": null }) } else { json!(null) };
    state
}

fn moved_blocks() -> String {
    RESOURCES.map(|address| moved_block(&format!("aiven_{address}"), address)).concat()
}

/// The first apply restarts nothing, and from then on the configuration counts exactly.
fn adopt_and_upgrade(rig: &mut Rig) -> Result<()> {
    let job = rig.only_job()?.id;
    rig.apply()?.succeeded()?.warned_of(&["arguments in another order"])?;
    assert_eq!((rig.only_job()?.id, rig.job_id()?), (job.clone(), job.clone()));
    rig.written()?.check_plan_is_empty()?;

    rig.config.deployment.set("program_args", SENT.to_vec());
    assert_eq!(rig.plan()?.succeeded()?.action(DEPLOYMENT), "replace");
    rig.config.deployment.set("program_args", WRITTEN.to_vec());
    let upgraded = rig.upgrade()?;
    assert_eq!((upgraded.ancestors, upgraded.arguments), (vec![job], WRITTEN.map(str::to_owned).to_vec()));
    rig.end_with_promise_kept()
}

fn move_from(release: Release, cli: Cli) -> Result<()> {
    let mut rig = started_by_aiven(cli)?;
    let theirs = Peer::address(cli);
    let mut state = rig.workspace.state()?;
    for resource in state["resources"].as_array_mut().context("no resources")? {
        let kind = resource["type"].as_str().unwrap_or_default().to_owned();
        let attributes = their_state(release, &format!("{kind}.job"), &resource["instances"][0]["attributes"]);
        resource["type"] = format!("aiven_{kind}").into();
        resource["provider"] = format!("provider[\"{theirs}\"]").into();
        resource["instances"] = json!([{ "schema_version": 0, "attributes": attributes }]);
    }
    rig.workspace.write("terraform.tfstate", state.to_string())?;
    // The CLI starts every provider that the state names, but asks only the new one to move anything.
    let binary = provider::binary()?;
    rig.workspace.override_providers(&[(provider::ADDRESS, &binary), (theirs, &binary)])?;
    rig.config.extra = moved_blocks();

    // What the job was not started with is still a change.
    rig.config.deployment.set("program_args", vec!["--topic", "c"]);
    rig.rebuild()?;
    let plan = rig.plan()?.succeeded()?;
    assert_eq!([VERSION, DEPLOYMENT].map(|address| plan.action(address)), ["replace"; 2]);
    rig.build(&testbed::job::Jar::new("1"))?;
    assert_eq!(rig.plan()?.succeeded()?.action(DEPLOYMENT), "replace");
    rig.config.deployment.set("program_args", WRITTEN.to_vec());
    adopt_and_upgrade(&mut rig)
}

#[test]
fn state_of_the_sdk_releases_moves() -> Result<()> {
    move_from(Release::Sdk, Cli::Terraform)
}

#[test]
fn state_of_the_framework_releases_moves() -> Result<()> {
    move_from(Release::Framework, Cli::OpenTofu)
}

#[test]
fn state_with_the_renamed_checksum_moves() -> Result<()> {
    move_from(Release::RenamedChecksum, Cli::Terraform)
}

#[test]
fn a_job_that_aivens_provider_started_is_imported() -> Result<()> {
    let mut rig = started_by_aiven(Cli::Terraform)?;
    for address in RESOURCES {
        let id = rig.workspace.attribute(address, "id")?;
        rig.config.import(address, &id);
    }
    rig.workspace.lose_state()?;
    rig.config.deployment.set("starting_savepoint", "file:/long/ago").set("parallelism", 2);
    rig.plan()?.failed_with(&["Remove `starting_savepoint`"])?;
    rig.config.deployment.remove("starting_savepoint").remove("parallelism").set("restart_enabled", false);
    adopt_and_upgrade(&mut rig)
}

#[test]
#[ignore = "needs Aiven's provider in PEER_PROVIDER"]
fn state_that_aivens_provider_wrote_moves() -> Result<()> {
    let peer = Peer::from_environment()?.context("set PEER_PROVIDER")?;
    let mut rig = Rig::new(Cli::Terraform, Reading::as_aivens_tools_expect())?;
    rig.config.deployment.set("program_args", WRITTEN.to_vec());
    peer.install(&mut rig.stack.workspace, &rig.aiven)?;
    rig.workspace.write("main.tf", Peer::translate(&rig.config))?;
    rig.workspace.apply(&[])?.succeeded()?;
    testbed::wait::until("the job", || Ok(rig.listed("deployments")[0]["status"] == "RUNNING"))?;

    rig.config.extra = moved_blocks();
    adopt_and_upgrade(&mut rig)
}
