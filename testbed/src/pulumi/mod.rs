//! Real Pulumi, in a workspace's directory and environment.

mod programs;
pub mod typescript;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::Scratch;
use crate::terraform::{Outcome, Output, Running, Workspace};
use crate::{ports, provider};

/// In a subdirectory, because the bridge drops a bare `./` and then searches `PATH`.
const PROVIDER: &str = "./bin/terraform-provider-flink";

const SWITCHES: [&str; 4] = [
    "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION",
    "PULUMI_DISABLE_REGISTRY_RESOLVE",
    "PULUMI_SKIP_CONFIRMATIONS",
    "PULUMI_SKIP_UPDATE_CHECK",
];

/// A project with one stack, `test`, whose state is on disk.
pub struct Project<'a> {
    workspace: &'a Workspace,
    home: Scratch,
    /// Nothing listens here. The switches do not cover all of Pulumi's look-ups, and this keeps the rest on loopback.
    proxy_port: u16,
}

impl<'a> Project<'a> {
    /// Writes `Pulumi.yaml`, and adds the provider to it as a user does.
    pub fn new(workspace: &'a Workspace, pulumi_yaml: &str) -> Result<Self> {
        let project = Self { workspace, home: Scratch::new("pulumi")?, proxy_port: ports::reserve()? };
        let plugin = project.home.path().join("plugins/resource-terraform-provider-v0.0.0-dev");
        link(&programs::directory()?.join(programs::BRIDGE), &plugin.join("pulumi-resource-terraform-provider"))?;
        link(&provider::binary()?, &workspace.path().join(PROVIDER))?;
        workspace.write("Pulumi.yaml", pulumi_yaml)?;
        project.run(&["package", "add", "terraform-provider", PROVIDER])?.succeeded()?;
        project.run(&["stack", "init", "test"])?.succeeded()?;
        Ok(project)
    }

    fn command(&self, program: &Path) -> Result<Command> {
        let mut command = self.workspace.command(program);
        command.env("PATH", programs::directory()?).env("PULUMI_HOME", self.home.path());
        command.env("PULUMI_BACKEND_URL", format!("file://{}", self.home.path().display()));
        command.env("PULUMI_CONFIG_PASSPHRASE", "testbed").envs(SWITCHES.map(|switch| (switch, "true")));
        command.env("HTTPS_PROXY", format!("http://127.0.0.1:{}", self.proxy_port));
        Ok(command)
    }

    pub fn spawn(&self, arguments: &[&str]) -> Result<Running> {
        let mut pulumi = self.command(&programs::directory()?.join("pulumi"))?;
        self.workspace.spawn_command(pulumi.args(["--non-interactive", "--color=never"]).args(arguments))
    }

    pub fn run(&self, arguments: &[&str]) -> Result<Outcome> {
        self.spawn(arguments)?.wait()
    }

    /// Sets the stack's configuration. A key may be a path, such as `flink:session.endpoint`.
    pub fn configure(&self, key: &str, value: &str) -> Result<()> {
        self.run(&["config", "set", "--path", "--plaintext", "--", key, value])?.succeeded().map(drop)
    }

    /// Fails if `pulumi up` would change anything, with or without a refresh.
    pub fn check_preview_is_empty(&self) -> Result<()> {
        for refresh in ["--refresh=false", "--refresh=true"] {
            let preview = self.run(&["preview", refresh, "--expect-no-changes", "--diff"])?;
            preview.succeeded().with_context(|| format!("the preview with {refresh} should be empty"))?;
        }
        Ok(())
    }

    /// The provider's schema as Pulumi sees it.
    pub fn schema(&self) -> Result<Value> {
        json(&self.run(&["package", "get-schema", "terraform-provider", PROVIDER])?.succeeded()?)
    }

    /// The stack's state, with its secrets encrypted.
    pub fn state(&self) -> Result<Value> {
        json(&self.run(&["stack", "export"])?.succeeded()?)
    }

    /// An output that is a string. Resources that only wait to be deleted are left out.
    pub fn output(&self, resource: &str, name: &str) -> Result<String> {
        let state = self.state()?;
        let is_named = |urn: &str| urn.ends_with(&format!("::{resource}"));
        let mut resources = state["deployment"]["resources"].as_array().into_iter().flatten();
        let current = resources.find(|it| it["urn"].as_str().is_some_and(is_named) && it["delete"] != true);
        let value = &current.with_context(|| format!("the stack has no {resource}"))?["outputs"][name];
        Ok(value.as_str().with_context(|| format!("{resource}.{name} is {value}, not a string"))?.to_owned())
    }
}

fn link(original: &Path, link: &Path) -> Result<()> {
    link.parent().map(fs::create_dir_all).transpose()?;
    Ok(symlink(original, link)?)
}

/// The document that a command printed, among its warnings.
fn json(output: &Output) -> Result<Value> {
    let lines = output.raw.lines().filter(|line| !line.starts_with("warning: "));
    serde_json::from_str(&lines.collect::<String>()).with_context(|| format!("expected JSON:\n{output}"))
}
