//! The provider under Pulumi's CLI and bridge, which create before they delete and keep nothing of a failed create.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::flink::{Cluster, Version};
use testbed::job::{Jar, Quirk, Run, Trigger};
use testbed::pulumi::{Project, typescript};
use testbed::stack::{HEALTHY_AFTER, SOURCE, Stack};
use testbed::terraform::{Cli, Outcome, Output};

const EXAMPLE: &str = include_str!("../../../examples/pulumi/yaml/Pulumi.yaml");
const RESOURCES: [(&str, &str); 3] = [
    ("application", "flink:index/jarApplication:JarApplication"),
    ("version", "flink:index/jarApplicationVersion:JarApplicationVersion"),
    ("deployment", "flink:index/jarApplicationDeployment:JarApplicationDeployment"),
];

/// A stack's directory, jar and journal, with Pulumi in the place of Terraform.
struct Program<'a> {
    stack: &'a Stack,
    project: Project<'a>,
}

impl<'a> Program<'a> {
    /// The YAML example under the stack's name, with more properties and options for its deployment.
    fn new(stack: &'a Stack, mut properties: Value, options: Value) -> Result<Self> {
        properties["healthyAfter"] = HEALTHY_AFTER.into();
        let mut deployment = format!("JarApplicationDeployment\n    options: {options}\n    properties:\n");
        for (name, value) in properties.as_object().into_iter().flatten() {
            deployment += &format!("      {name}: {value}\n");
        }
        let example = EXAMPLE.replace("JarApplicationDeployment\n    properties:\n", &deployment);
        let example = example.replace("      name: orders", &format!("      name: {}", stack.name()));
        let program = Self { stack, project: Project::new(&stack.workspace, &example)? };
        program.configure("savepoints")?;
        Ok(program)
    }

    fn configure(&self, savepoints: &str) -> Result<()> {
        self.project.configure(&json!({
            "flink:session": { "endpoint": Cluster::shared(Version::V2)?.endpoint() },
            // As Pulumi's docs spell it.
            "flink:storeOptions": { "awsRegion": "eu-west-1" },
            "orders:jar": SOURCE,
            "orders:programArgs": self.stack.journal.arguments(),
            "orders:savepointDirectory": format!("file://{}/{savepoints}", self.stack.files().display()),
        }))
    }

    fn edit(&self, old: &str, new: &str) -> Result<()> {
        let text = std::fs::read_to_string(self.stack.workspace.path().join("Pulumi.yaml"))?;
        ensure!(text.contains(old), "there is no {old:?} in:\n{text}");
        self.stack.workspace.write("Pulumi.yaml", text.replace(old, new))
    }

    fn up(&self, options: &[&str]) -> Result<Outcome> {
        self.project.run(&[&["up"], options].concat())
    }

    fn deploy(&self, build: &str) -> Result<Output> {
        self.stack.build(&Jar::new(build))?;
        let up = self.up(&[])?.succeeded()?;
        ensure!(self.running()?.build == build, "build {build} does not run:\n{up}");
        Ok(up)
    }

    /// The only live job, once it has counted every key.
    fn live(&self) -> Result<Run> {
        let live = self.stack.live_jobs()?;
        ensure!(live.len() == 1, "the live jobs are {live:?}");
        Ok(self.stack.journal.await_progress(&live[0])?.run(&live[0])?.clone())
    }

    /// The same, and the state has it.
    fn running(&self) -> Result<Run> {
        let (live, job) = (self.live()?, self.project.output("deployment", "jobId")?);
        ensure!(live.job == job, "the state has job {job}, but {} runs", live.job);
        Ok(live)
    }

    fn destroy(&self) -> Result<Output> {
        let destroy = self.project.run(&["destroy"])?.succeeded()?;
        ensure!(self.stack.live_jobs()?.is_empty(), "the destroy left a job running:\n{destroy}");
        self.stack.journal.read()?.check_state_kept()?;
        Ok(destroy)
    }

    fn finish(&self) -> Result<Output> {
        self.project.check_preview_is_empty()?;
        self.destroy()
    }
}

/// Whether an update made the new deployment before it deleted the old one.
fn created_first(up: &Output) -> Result<bool> {
    let step = |name: &str| up.raw.find(&format!("JarApplicationDeployment deployment {name}"));
    let (created, deleted) = (step("created replacement"), step("deleted original"));
    ensure!(created.is_some() && deleted.is_some(), "the deployment was not replaced:\n{up}");
    Ok(created < deleted)
}

#[test]
fn the_examples_upgrade_a_job_in_create_first_order() -> Result<()> {
    let stack = Stack::on_session(Cli::Terraform)?;
    let program = Program::new(&stack, json!({}), json!({}))?;
    program.deploy("1")?;
    program.project.check_preview_is_empty()?;
    assert!(created_first(&program.deploy("2")?)?);

    // The TypeScript example describes the same stack.
    stack.build(&Jar::new("3"))?;
    typescript::up(&program.project, &testbed::workspace().join("examples/pulumi/typescript"))?.succeeded()?;
    assert_eq!(program.running()?.build, "3");

    let destroy = program.destroy()?;
    assert!(destroy.raw.contains(&format!("{}/savepoints/", stack.files().display())), "no savepoint in:\n{destroy}");
    stack.journal.read()?.check_exactly_once()
}

#[test]
fn delete_before_replace_keeps_the_state() -> Result<()> {
    let stack = Stack::on_session(Cli::Terraform)?;
    let program = Program::new(&stack, json!({}), json!({ "deleteBeforeReplace": true }))?;
    program.deploy("1")?;
    assert!(!created_first(&program.deploy("2")?)?);

    // The old job is stopped before the provider hears of a new one, so there is nothing to roll back to.
    stack.build(&Jar::new("3").with(Quirk::RenamesOperator))?;
    program.up(&[])?.failed_with(&["Cannot map checkpoint/savepoint state", "No job runs now"])?;
    stack.check_nothing_runs()?;

    program.deploy("4")?;
    program.finish()?;
    stack.journal.read()?.check_exactly_once()
}

#[test]
fn a_failed_upgrade_is_rolled_back() -> Result<()> {
    let stack = Stack::on_session(Cli::Terraform)?;
    let program = Program::new(&stack, json!({}), json!({}))?;
    program.deploy("1")?;
    let first = program.running()?;

    stack.build(&Jar::new("2").with(Quirk::ThrowsInMain))?;
    program.up(&[])?.failed_with(&["main() failed on purpose"])?;
    assert_eq!(program.running()?, first);

    stack.build(&Jar::new("3").with(Quirk::ChangesStateType))?;
    program.up(&[])?.failed_with(&["StateMigrationException", "was restarted"])?;
    let restarted = program.live()?;
    assert_eq!(restarted.build, "1");
    assert_ne!(restarted.job, first.job);
    program.project.run(&["refresh"])?.succeeded()?;
    assert_eq!(program.running()?, restarted);
    program.deploy("4")?;

    // Without a refresh, the state has the ID of a job that has ended, and the destroy must find the restarted one.
    stack.build(&Jar::new("5").with(Quirk::RenamesOperator))?;
    program.up(&[])?.failed_with(&["was restarted"])?;
    assert_eq!(program.live()?.build, "4");
    program.destroy()?;
    stack.journal.read()?.check_exactly_once()
}

#[test]
fn the_next_up_finishes_what_a_killed_one_began() -> Result<()> {
    let stack = Stack::on_session(Cli::Terraform)?;
    let mut program = Program::new(&stack, json!({}), json!({}))?;
    program.deploy("1")?;

    // Everything dies while the old job writes its savepoint. Then the CLI alone dies while the new job starts.
    for (build, moment, plugins_die) in [("2", Trigger::HoldSnapshot, true), ("3", Trigger::HoldOpen, false)] {
        stack.build(&Jar::new(build))?;
        stack.journal.set(moment)?;
        let mut up = program.project.spawn(&["up", "--skip-preview"])?;
        up.await_output("JarApplicationDeployment deployment creating replacement")?;
        stack.journal.await_reached(moment)?;
        up.kill()?;
        up.wait()?.failed_with(&[])?;
        if plugins_die {
            program.project.kill_plugins()?;
        }

        program.project.run(&["cancel"])?.succeeded()?;
        stack.journal.clear(moment)?;
        program.deploy(build)?;
    }
    program.project.run(&["refresh", "--clear-pending-creates"])?.succeeded()?;
    program.finish().map(drop)
}

#[test]
fn a_cancelled_job_is_resumed_with_or_without_a_refresh() -> Result<()> {
    let stack = Stack::on_session(Cli::Terraform)?;
    let program = Program::new(&stack, json!({}), json!({}))?;
    program.deploy("1")?;
    for refresh in [true, false] {
        let job = program.running()?.job;
        stack.backend().cancel(&job)?;
        if refresh {
            program.project.run(&["refresh"])?.succeeded()?;
            assert_eq!(program.project.output("deployment", "status")?, "CANCELED");
        }
        program.deploy("1")?;
        assert_ne!(program.running()?.job, job);
    }
    program.destroy().map(drop)
}

#[test]
fn an_import_restarts_nothing_and_secrets_stay_encrypted() -> Result<()> {
    let stack = Stack::on_session(Cli::Terraform)?;
    let properties = json!({
        "parallelism": 2,
        "secretArgs": ["--password", "marker-secret"],
        "flinkConfiguration": { "pipeline.max-parallelism": "128" },
        "timeouts": { "create": "10m" },
    });
    let program = Program::new(&stack, properties, json!({}))?;
    let project = &program.project;
    let creation = program.up(&["--diff"])?.succeeded()?;
    let first = program.running()?;
    assert!(first.arguments.ends_with(&["--password".to_owned(), "marker-secret".to_owned()]), "{first:?}");
    let ids = RESOURCES.iter().map(|(name, _)| project.output(name, "id")).collect::<Result<Vec<_>>>()?;
    let mut written = creation.raw + &project.state()?.to_string();

    project.run(&["state", "delete", "--all"])?.succeeded()?;
    program.up(&[])?.failed_with(&["already has state", &ids[2]])?;
    for ((name, token), id) in RESOURCES.iter().zip(&ids) {
        written += &project.run(&["import", "--protect=false", token, name, id])?.succeeded()?.raw;
    }
    written += &program.up(&["--refresh", "--diff"])?.succeeded()?.raw;
    assert_eq!(program.running()?, first);
    project.check_preview_is_empty()?;
    written += &project.state()?.to_string();
    assert!(!written.contains("marker-secret"), "{written}");

    program.deploy("2")?;
    program.destroy()?;
    stack.journal.read()?.check_exactly_once()
}

#[test]
fn savepoints_lookups_and_changes_in_place_work() -> Result<()> {
    let stack = Stack::on_session(Cli::Terraform)?;
    let program = Program::new(&stack, json!({ "suspended": false }), json!({}))?;
    let extras = r#"  backup:
    type: flink:JarApplicationSavepoint
    properties:
      applicationId: ${found.applicationId}
      deploymentId: ${found.deploymentId}
variables:
  found:
    fn::invoke:
      function: flink:getJarApplicationDeployment
      arguments:
        applicationId: ${deployment.applicationId}
outputs:
"#;
    program.deploy("1")?;
    let first = program.running()?;

    program.configure("moved")?;
    program.edit("suspended: false", "suspended: false\n      upgradeMode: lastState")?;
    program.edit("outputs:\n", extras)?;
    program.deploy("1")?;
    assert_eq!(program.running()?, first);
    assert!(program.project.output("backup", "path")?.contains("/moved/"));

    program.edit(extras, "outputs:\n")?;
    program.edit("suspended: false\n      upgradeMode: lastState", "suspended: true")?;
    program.up(&[])?.succeeded()?;
    stack.check_nothing_runs()?;

    program.edit("suspended: true", "suspended: false")?;
    program.deploy("1")?;
    program.destroy()?;
    stack.journal.read()?.check_exactly_once()
}
