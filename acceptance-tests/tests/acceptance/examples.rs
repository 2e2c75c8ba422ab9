//! Everything under `examples/` that no other test runs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use testbed::terraform::{Cli, REQUIRED_PROVIDERS, Workspace};
use testbed::tools::Package;

const COMPOSE: Package = Package::new("docker-compose", "5.5.1");

fn examples() -> PathBuf {
    testbed::workspace().join("examples")
}

/// The directories and files below `directory`.
fn below(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(below(&path)?);
        }
        found.push(path);
    }
    Ok(found)
}

fn is_hcl(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "tf" || extension == "hcl")
}

/// Validates the files as one configuration.
fn validate(cli: Cli, files: &[&PathBuf]) -> Result<()> {
    let workspace = Workspace::new(cli)?;
    let mut all = String::new();
    for file in files {
        let text = fs::read_to_string(file)?;
        workspace.write(&file.file_name().unwrap_or_default().to_string_lossy(), &text)?;
        all += &text;
    }
    if !all.contains("required_providers") {
        workspace.write("providers.tf", REQUIRED_PROVIDERS)?;
    }
    let query = all.contains("list \"").then_some("-query");
    let arguments: Vec<_> = ["validate", "-json"].into_iter().chain(query).collect();
    workspace.run(&arguments)?.succeeded().map(drop)
}

#[test]
fn every_configuration_is_valid() -> Result<()> {
    let files: Vec<_> = below(&examples())?.into_iter().filter(|path| is_hcl(path)).collect();
    assert!(files.len() >= 10, "only {files:?} were found");
    let is_import = |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("import-"));
    for file in &files {
        // Each way to import goes with the resource, but not with the other ways.
        let beside = |other: &&PathBuf| other.parent() == file.parent() && (*other == file || !is_import(other));
        let configuration: Vec<_> = files.iter().filter(beside).collect();
        let needs_terraform = file.ends_with("import-by-identity.tf") || file.to_string_lossy().contains("tfquery");
        for cli in [Cli::Terraform, Cli::OpenTofu] {
            if cli == Cli::Terraform || !needs_terraform {
                validate(cli, &configuration).with_context(|| format!("{cli:?} refuses {}", file.display()))?;
            }
        }
    }
    Ok(())
}

#[test]
fn every_configuration_is_formatted() -> Result<()> {
    let directory = examples().display().to_string();
    let workspace = Workspace::without_provider(Cli::Terraform)?;
    workspace.run(&["fmt", "-check", "-diff", "-recursive", &directory])?.succeeded().map(drop)
}

/// Compose checks the file without a Docker engine. Nothing is started.
#[test]
fn the_compose_file_is_valid_and_publishes_on_loopback_only() -> Result<()> {
    let workspace = Workspace::without_provider(Cli::Terraform)?;
    workspace.write("compose.yaml", fs::read(examples().join("getting-started/compose.yaml"))?)?;
    let mut compose = workspace.command(&COMPOSE.program("docker-compose")?);
    let output = workspace.spawn_command(compose.args(["config", "--format=json"]))?.wait()?.succeeded()?;
    let project: serde_json::Value = serde_json::from_str(&output.raw)?;
    assert_eq!(project["services"]["jobmanager"]["ports"][0]["host_ip"], "127.0.0.1");
    Ok(())
}
