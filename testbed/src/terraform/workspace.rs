use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Cli, Outcome, Output, Running, literal};
use crate::process::Scratch;
use crate::provider;

const APPLY: &[&str] = &["apply", "-json", "-auto-approve"];

/// A working directory with local state. Its commands see none of the host's environment.
pub struct Workspace {
    cli: Cli,
    directory: PathBuf,
    environment: BTreeMap<String, OsString>,
    scratch: Scratch,
}

impl Workspace {
    /// A workspace that finds [`provider::binary`] by a development override, and so needs no `init`.
    pub fn new(cli: Cli) -> Result<Self> {
        let mut workspace = Self::without_provider(cli)?;
        workspace.override_providers(&[(provider::ADDRESS, &provider::binary()?)])?;
        Ok(workspace)
    }

    /// A workspace as a new user has it: an empty home directory, and no CLI configuration.
    pub fn without_provider(cli: Cli) -> Result<Self> {
        let scratch = Scratch::new("tf")?;
        let (directory, home, temporary) =
            (scratch.path().join("work"), scratch.path().join("home"), scratch.path().to_owned());
        fs::create_dir(&directory)?;
        fs::create_dir(&home)?;
        let mut workspace = Self { cli, directory, environment: BTreeMap::new(), scratch };
        workspace.env("HOME", home).env("TMPDIR", temporary).env("PATH", "/usr/bin:/bin").env("USER", "testbed");
        workspace.env("CHECKPOINT_DISABLE", "1").env("TF_INPUT", "0");
        Ok(workspace)
    }

    /// Makes each source address mean a binary, in place of any earlier overrides. Nothing is ever downloaded.
    pub fn override_providers(&mut self, providers: &[(&str, &Path)]) -> Result<()> {
        let root = tempfile::tempdir_in(self.scratch.path())?.keep();
        let mut overrides = String::new();
        for (address, binary) in providers {
            let (directory, name) = (root.join(address), address.rsplit('/').next().unwrap_or_default());
            fs::create_dir_all(&directory)?;
            symlink(binary, directory.join(format!("terraform-provider-{name}")))?;
            overrides += &format!("    {} = {}\n", literal(*address), literal(json!(directory)));
        }
        let settings = root.join("settings.tfrc");
        fs::write(&settings, format!("provider_installation {{\n  dev_overrides {{\n{overrides}  }}\n}}\n"))?;
        self.env("TF_CLI_CONFIG_FILE", settings);
        Ok(())
    }

    pub fn cli(&self) -> Cli {
        self.cli
    }

    /// The working directory.
    pub fn path(&self) -> &Path {
        &self.directory
    }

    /// Lets the workspace outlive this process, until its working directory is removed.
    pub fn keep(self) -> Result<()> {
        self.scratch.keep_while_exists(&self.directory)
    }

    /// Sets an environment variable for every later command.
    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.environment.insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    pub fn env_remove(&mut self, name: &str) -> &mut Self {
        self.environment.remove(name);
        self
    }

    /// Writes a file under the working directory.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.directory.join(name);
        path.parent().map(fs::create_dir_all).transpose()?;
        Ok(fs::write(path, contents)?)
    }

    /// Any program, in this workspace's directory and environment.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.directory).env_clear().envs(&self.environment);
        command
    }

    /// Starts the CLI with these arguments.
    pub fn spawn(&self, arguments: &[&str]) -> Result<Running> {
        self.spawn_command(self.command(&self.cli.program()?).args(arguments).env("TF_CLI_ARGS", "-no-color"))
    }

    /// Starts any program, and keeps its output.
    pub fn spawn_command(&self, command: &mut Command) -> Result<Running> {
        Running::spawn(command, self.scratch.path())
    }

    /// Runs the CLI with these arguments. Like all that follow, it returns a failed command as an [`Outcome`].
    pub fn run(&self, arguments: &[&str]) -> Result<Outcome> {
        self.spawn(arguments)?.wait()
    }

    pub fn plan(&self, options: &[&str]) -> Result<Outcome> {
        self.run(&[&["plan", "-json"], options].concat())
    }

    pub fn apply(&self, options: &[&str]) -> Result<Outcome> {
        self.spawn_apply(options)?.wait()
    }

    pub fn spawn_apply(&self, options: &[&str]) -> Result<Running> {
        self.spawn(&[APPLY, options].concat())
    }

    pub fn destroy(&self, options: &[&str]) -> Result<Outcome> {
        self.apply(&[&["-destroy"], options].concat())
    }

    pub fn import(&self, address: &str, id: &str) -> Result<Outcome> {
        self.run(&["import", address, id])
    }

    /// Fails if a plan would change anything.
    pub fn check_plan_is_empty(&self) -> Result<Output> {
        self.plan(&["-detailed-exitcode"])?.succeeded().context("the plan should be empty")
    }

    pub fn state_file(&self) -> PathBuf {
        self.directory.join("terraform.tfstate")
    }

    pub fn state(&self) -> Result<Value> {
        let state = fs::read(self.state_file()).context("there is no state")?;
        Ok(serde_json::from_slice(&state)?)
    }

    /// The attributes of every object in the state, by address. Deposed objects are left out.
    pub fn resources(&self) -> Result<BTreeMap<String, Value>> {
        let mut found = BTreeMap::new();
        for resource in self.state()?["resources"].as_array().into_iter().flatten() {
            let mode = json!((resource["mode"] == "data").then_some("data"));
            let parts = [&resource["module"], &mode, &resource["type"], &resource["name"]];
            let address = parts.iter().filter_map(|part| part.as_str()).collect::<Vec<_>>().join(".");
            for instance in resource["instances"].as_array().into_iter().flatten().filter(|it| it["deposed"].is_null())
            {
                let key = instance.get("index_key").map(|key| format!("[{key}]")).unwrap_or_default();
                found.insert(format!("{address}{key}"), instance["attributes"].clone());
            }
        }
        Ok(found)
    }

    /// One object's attributes.
    pub fn resource(&self, address: &str) -> Result<Value> {
        self.resources()?.remove(address).with_context(|| format!("the state has no {address}"))
    }

    /// An attribute that is a string.
    pub fn attribute(&self, address: &str, name: &str) -> Result<String> {
        let value = self.resource(address)?[name].take();
        Ok(value.as_str().with_context(|| format!("{address}.{name} is {value}, not a string"))?.to_owned())
    }

    /// Loses the state file and its backup.
    pub fn lose_state(&self) -> Result<()> {
        let _ = fs::remove_file(self.directory.join("terraform.tfstate.backup"));
        Ok(fs::remove_file(self.state_file())?)
    }
}
