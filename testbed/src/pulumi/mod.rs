//! Real Pulumi, in a workspace's directory and environment.

mod dead_end;
mod programs;
pub mod typescript;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use self::dead_end::DeadEnd;
use crate::process::{Process, Scratch};
use crate::provider;
use crate::terraform::{Outcome, Output, Running, Workspace};

/// With its version. Without one, `pulumi package` asks GitHub for the latest, whatever [`SWITCHES`] say.
const BRIDGE: &str = "terraform-provider@0.0.0-dev";
/// Where that version counts as installed. `pulumi package` would download one that is only on `PATH`.
const BRIDGE_PLUGIN: &str = "plugins/resource-terraform-provider-v0.0.0-dev/pulumi-resource-terraform-provider";

/// In a subdirectory, because the bridge drops a bare `./` and then searches `PATH`.
const PROVIDER: &str = "./bin/terraform-provider-flink";

/// Pulumi gives each plugin a process group of its own, out of a [`Running`]'s reach. This ends the group when the pipe
/// closes.
const PLUGIN: &str = r#"#!/bin/sh
(read -r _ < "$PULUMI_HOME/lifeline"; kill -s KILL -- -$$) > /dev/null 2>&1 &
exec "${0%/*}/program" "$@"
"#;

const SWITCHES: [&str; 6] = [
    "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION",
    "PULUMI_DISABLE_HINTS",
    "PULUMI_DISABLE_REGISTRY_RESOLVE",
    "PULUMI_HIDE_NOTIFICATIONS",
    "PULUMI_SKIP_CONFIRMATIONS",
    "PULUMI_SKIP_UPDATE_CHECK",
];

/// A project, `orders`, with one stack, `test`, whose state is on disk.
pub struct Project<'a> {
    workspace: &'a Workspace,
    home: Scratch,
    proxy: DeadEnd,
    /// The pipe that [`PLUGIN`] waits on.
    lifeline: File,
}

impl<'a> Project<'a> {
    /// Writes `Pulumi.yaml`, and adds the provider to it as a user does.
    pub fn new(workspace: &'a Workspace, pulumi_yaml: &str) -> Result<Self> {
        let home = Scratch::new("pulumi")?;
        let project = Self { workspace, proxy: DeadEnd::new()?, lifeline: lifeline(home.path())?, home };
        project.install_plugin(programs::BRIDGE, BRIDGE_PLUGIN)?;
        project.install_plugin("pulumi-language-yaml", "bin/pulumi-language-yaml")?;
        link(&provider::binary()?, &workspace.path().join(PROVIDER))?;
        workspace.write("Pulumi.yaml", pulumi_yaml)?;
        project.run(&["package", "add", BRIDGE, PROVIDER])?.succeeded()?;
        project.run(&["stack", "init", "test"])?.succeeded()?;
        Ok(project)
    }

    fn install_plugin(&self, program: &str, path: &str) -> Result<()> {
        let (program, script) = (programs::directory()?.join(program), self.home.path().join(path));
        link(&program, &script.with_file_name("program"))?;
        fs::write(&script, PLUGIN)?;
        Ok(fs::set_permissions(script, Permissions::from_mode(0o755))?)
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = self.workspace.command(program);
        command.env("PATH", self.home.path().join("bin")).env("PULUMI_HOME", self.home.path());
        command.env("PULUMI_BACKEND_URL", format!("file://{}", self.home.path().display()));
        command.env("PULUMI_CONFIG_PASSPHRASE", "testbed").envs(SWITCHES.map(|switch| (switch, "true")));
        command.env("HTTPS_PROXY", &self.proxy.url).env("HTTP_PROXY", &self.proxy.url);
        command.env("NO_PROXY", "localhost,127.0.0.1").env("PULUMI_CREDENTIAL_STORE", "plaintext");
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> Result<Running> {
        let mut pulumi = self.command(&programs::directory()?.join("pulumi"));
        self.workspace.spawn_command(pulumi.args(["--non-interactive", "--color=never"]).args(arguments))
    }

    pub fn run(&self, arguments: &[&str]) -> Result<Outcome> {
        self.wait(self.spawn(arguments)?)
    }

    fn wait(&self, command: Running) -> Result<Outcome> {
        let outcome = command.wait()?;
        self.proxy.check_unused().with_context(|| outcome.0.to_string())?;
        Ok(outcome)
    }

    /// Kills the bridge and the provider, which a killed CLI leaves running for minutes.
    pub fn kill_plugins(&mut self) -> Result<()> {
        fs::remove_file(self.home.path().join("lifeline"))?;
        self.lifeline = lifeline(self.home.path())?;
        Ok(())
    }

    /// Replaces the stack's configuration.
    pub fn configure(&self, configuration: &Value) -> Result<()> {
        let file = self.workspace.path().join("Pulumi.test.yaml");
        let text = fs::read_to_string(&file)?;
        let salt = text.lines().find(|line| line.starts_with("encryptionsalt:")).context("the stack has no salt")?;
        Ok(fs::write(file, format!("{salt}\nconfig: {configuration}\n"))?)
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
        json(&self.run(&["package", "get-schema", BRIDGE, PROVIDER])?.succeeded()?)
    }

    /// The stack's state, with its secrets encrypted.
    pub fn state(&self) -> Result<Value> {
        let state = fs::read(self.home.path().join(".pulumi/stacks/orders/test.json"))?;
        Ok(serde_json::from_slice::<Value>(&state)?["checkpoint"]["latest"].take())
    }

    /// An output that is a string. Resources that only wait to be deleted are left out.
    pub fn output(&self, resource: &str, name: &str) -> Result<String> {
        let state = self.state()?;
        let is_named = |urn: &str| urn.ends_with(&format!("::{resource}"));
        let mut resources = state["resources"].as_array().into_iter().flatten();
        let current = resources.find(|it| it["urn"].as_str().is_some_and(is_named) && it["delete"] != true);
        let value = &current.with_context(|| format!("the stack has no {resource}"))?["outputs"][name];
        Ok(value.as_str().with_context(|| format!("{resource}.{name} is {value}, not a string"))?.to_owned())
    }
}

fn lifeline(home: &Path) -> Result<File> {
    let pipe = home.join("lifeline");
    Process::spawn(Command::new("mkfifo").arg(&pipe))?.succeed()?;
    Ok(File::options().read(true).write(true).open(pipe)?)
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
