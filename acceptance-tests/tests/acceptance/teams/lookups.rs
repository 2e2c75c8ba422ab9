//! Finding what exists: data sources, identities and `terraform query`.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};
use testbed::stack::{APPLICATION, DEPLOYMENT, Stack, VERSION};
use testbed::terraform::{Cli, REQUIRED_PROVIDERS, Workspace, literal};

const TYPES: [&str; 3] = ["flink_jar_application", "flink_jar_application_version", "flink_jar_application_deployment"];

/// Another configuration, with the same provider and store.
fn neighbour(stack: &Stack, cli: Cli) -> Result<Workspace> {
    let mut workspace = Workspace::new(cli)?;
    workspace.env("FLINK_STORE", stack.workspace.path().join(".flink"));
    workspace.write("provider.tf", format!("{REQUIRED_PROVIDERS}provider \"flink\" {}", stack.config.provider))?;
    Ok(workspace)
}

#[test]
fn other_configurations_find_a_job() -> Result<()> {
    let mut stack = Stack::on_session(Cli::Terraform)?;
    stack.config.application.set("project", "shop");
    stack.config.deployment.set("parallelism", 2);
    stack.config.extra = r#"resource "flink_jar_application" "idle" { name = "idle" }"#.to_owned();
    let job = stack.deploy()?.job;

    data_sources_describe_it(&stack, &job)?;
    a_query_lists_and_imports_it(&stack)?;

    let mut imports = String::new();
    for resource in stack.workspace.state()?["resources"].as_array().into_iter().flatten() {
        let mut identity = resource["instances"][0]["identity"].as_object().cloned().unwrap_or_default();
        identity.retain(|name, _| name.ends_with("_id"));
        let [kind, name] = ["type", "name"].map(|part| resource[part].as_str().unwrap_or_default());
        imports += &format!("import {{\n  to = {kind}.{name}\n  identity = {}\n}}\n", literal(identity));
    }
    stack.workspace.lose_state()?;
    stack.workspace.write("imports.tf", imports)?;
    assert_eq!(stack.deploy()?.job, job);
    fs::remove_file(stack.workspace.path().join("imports.tf"))?;
    stack.finish().map(drop)
}

fn data_sources_describe_it(stack: &Stack, job: &str) -> Result<()> {
    let (workspace, name) = (neighbour(stack, Cli::OpenTofu)?, stack.name());
    let id = stack.workspace.attribute(APPLICATION, "application_id")?;
    let data = |kind: &str, label: &str, body: &str| format!("data \"{kind}\" \"{label}\" {{\n{body}\n}}\n");
    let sources = [
        data(TYPES[0], "by_name", &format!("name = \"{name}\"")),
        data(TYPES[0], "by_id", &format!("application_id = \" {}\"", id.to_uppercase())),
        data(TYPES[2], "current", "application_id = data.flink_jar_application.by_name.application_id"),
    ];
    workspace.write("main.tf", sources.concat())?;
    workspace.apply(&[])?.succeeded()?;
    for label in ["by_name", "by_id"] {
        let found = workspace.resource(&format!("data.flink_jar_application.{label}"))?;
        assert_eq!((&found["name"], &found["id"]), (&json!(name), &json!(format!("shop/default/{id}"))));
        assert_eq!(found["current_deployment"][0]["job_id"], job);
        assert_eq!(
            found["application_versions"][0]["id"],
            stack.workspace.attribute(VERSION, "application_version_id")?
        );
    }
    let (found, deployed) =
        (workspace.resource("data.flink_jar_application_deployment.current")?, stack.workspace.resource(DEPLOYMENT)?);
    for attribute in ["id", "job_id", "status", "parallelism", "program_args", "version_id", "web_url"] {
        assert_eq!(found[attribute], deployed[attribute], "{attribute}");
    }

    let idle = stack.workspace.attribute("flink_jar_application.idle", "application_id")?;
    let mistakes = [
        data(TYPES[0], "misspelt", &format!("name = \"{}\"", name.to_uppercase())),
        data(TYPES[2], "idle", &format!("application_id = \"{idle}\"")),
        data(TYPES[2], "earlier", &format!("application_id = \"{id}\"\ndeployment_id = \"{idle}\"")),
    ];
    workspace.write("main.tf", mistakes.concat())?;
    workspace.plan(&[])?.failed_with(&[
        "No application has this name",
        "has not been deployed",
        "The current deployment",
    ])?;
    workspace.write("main.tf", data(TYPES[0], "vague", ""))?;
    workspace.plan(&[])?.failed_with(&["exactly one of"]).map(drop)
}

fn a_query_lists_and_imports_it(stack: &Stack) -> Result<()> {
    let workspace = neighbour(stack, Cli::Terraform)?;
    let query = |kinds: &[&str], body: &str, options: &[&str]| {
        let lists = kinds.iter().map(|kind| format!("list \"{kind}\" \"all\" {{\nprovider = flink\n{body}\n}}\n"));
        workspace.write("main.tfquery.hcl", lists.collect::<String>())?;
        let output = workspace.run(&[&["query", "-json"], options].concat())?.succeeded()?;
        let events = output.raw.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut names: Vec<_> =
            events.filter_map(|it| it["list_resource_found"]["display_name"].as_str().map(str::to_owned)).collect();
        names.sort();
        anyhow::Ok(names)
    };
    let name = stack.name();
    assert_eq!(query(&TYPES, "", &[])?, ["idle", name, name, &format!("{name} version 1")]);
    assert_eq!(query(&TYPES[..1], "config { name = \"idle\" }", &[])?, ["idle"]);

    // A version's `source` is not recorded, so the user has to fill that in.
    query(&TYPES, "config { project = \"shop\" }", &["-generate-config-out=found.tf"])?;
    let found = fs::read_to_string(workspace.path().join("found.tf"))?;
    let source = format!("source = {}", literal(json!(stack.workspace.path().join(testbed::stack::SOURCE))));
    let lines = found.lines().map(|line| if line.trim_start().starts_with("source ") { &source } else { line });
    workspace.write("found.tf", lines.collect::<Vec<_>>().join("\n"))?;
    let import = workspace.apply(&[])?.succeeded()?;
    assert!(import.changes.values().all(|action| ["import", "update"].contains(&action.as_str())), "{import}");
    assert_eq!(workspace.attribute("flink_jar_application_deployment.all_0", "job_id")?, stack.running()?.job);
    Ok(())
}
