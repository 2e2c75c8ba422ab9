//! One job's whole life through each CLI, on each back end and store, with every server as far away as another region.
//!
//! Each operation's time shows fixed sleeps and round trips in series.

use std::cell::RefCell;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde_json::{Value, json};
use testbed::flink::Cluster;
use testbed::job::Jar;
use testbed::kubernetes::Kubernetes;
use testbed::s3::{S3, WRITER};
use testbed::stack::{APPLICATION, Aiven, DEPLOYMENT, Session, Stack};
use testbed::terraform::Cli;

use super::deployers::FINE_RATE;
use super::distance::Distance;
use super::pulumi::Program;
use super::report::{GAP, Quantity};
use super::rounds::{Bench, Contender, UNSUPPORTED, milliseconds, timed};

/// Not the size that the upgrade was tuned on.
const JAR_MEGABYTES: u64 = 13;

const TIMES: [&str; 9] =
    ["Create", "Unchanged plan", "Upgrade", GAP, "Savepoint", "Suspend", "Resume", "Blue/green", "Destroy"];

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Place {
    /// A session cluster, with the store in a directory.
    Session,
    /// A session cluster, with the store on S3.
    SessionOnS3,
    /// The stand-in for Aiven, on real Flink.
    Aiven,
    /// The tests' Kubernetes, with the store on S3.
    Kubernetes,
}

/// What the configuration asks for.
#[derive(Clone, Copy, Default)]
struct Wanted {
    savepoint: bool,
    suspended: bool,
    blue_green: bool,
}

#[derive(Clone, Copy)]
enum Command {
    Plan,
    Apply,
    Destroy,
}

pub fn measure(bench: &mut Bench, places: &[Place], latency: Duration) -> Result<()> {
    let (cluster, distance) = (&super::cluster().start()?, &RefCell::new(Distance::new(latency)));
    for &place in places {
        let contender = |name, cli, is_pulumi| -> Contender<9> {
            let life = move || live(&stack_at(place, cli, cluster, &mut distance.borrow_mut())?, place, is_pulumi);
            (name, Box::new(life))
        };
        let contenders = vec![
            contender("Terraform", Cli::Terraform, false),
            contender("OpenTofu", Cli::OpenTofu, false),
            contender("Pulumi", Cli::Terraform, true),
        ];
        let case = format!("{place:?} at {} ms", latency.as_millis());
        bench.compare(&case, TIMES.map(Quantity::milliseconds), contenders)?;
    }
    Ok(())
}

fn stack_at(place: Place, cli: Cli, cluster: &Cluster, distance: &mut Distance) -> Result<Stack> {
    let mut stack = match place {
        Place::Session | Place::SessionOnS3 => Stack::new(cli, Session::on(cluster))?,
        Place::Aiven => Stack::new(cli, Aiven::on_real_flink()?)?,
        Place::Kubernetes => Stack::new(cli, Kubernetes::shared()?)?,
    };
    stack.set_arguments(&["--rate", &FINE_RATE.to_string()]);
    let provider = &mut stack.config.provider;
    if place == Place::SessionOnS3 {
        let s3 = S3::shared()?;
        provider.set("store", s3.bucket()?.url("store")).set("store_options", WRITER.options(s3.endpoint()));
    }
    for (name, mut value) in provider.values() {
        if let Some(Value::String(kubeconfig)) = value.get_mut("config_path") {
            // Beside the original, as its paths are relative.
            let text = distance.lengthen(&fs::read_to_string(&*kubeconfig)?)?;
            kubeconfig.push_str(".far");
            fs::write(kubeconfig, text)?;
        }
        provider.set_expression(&name, &distance.lengthen(&value.to_string())?);
    }
    Ok(stack)
}

/// Returns [`TIMES`].
fn live(stack: &Stack, place: Place, is_pulumi: bool) -> Result<[f64; 9]> {
    let pulumi = is_pulumi.then(|| Program::new(stack)).transpose()?;
    let time = |command, wanted: Wanted| {
        if place == Place::Aiven && (wanted.savepoint || wanted.blue_green) {
            return Ok(UNSUPPORTED);
        }
        anyhow::Ok(timed(|| run(stack, pulumi.as_ref(), command, wanted))?.1)
    };
    let deploy = |build: &str, wanted| {
        stack.build(&Jar::example(build).padded(JAR_MEGABYTES))?;
        let time = time(Command::Apply, wanted)?;
        stack.journal.await_progress(stack.live_jobs()?.first().context("no job runs")?)?;
        anyhow::Ok(time)
    };
    let plain = Wanted::default();
    Ok([
        deploy("1", plain)?,
        time(Command::Plan, plain)?,
        deploy("2", plain)?,
        milliseconds(stack.journal.read()?.gaps().pop().context("the job was not replaced")?),
        time(Command::Apply, Wanted { savepoint: true, ..plain })?,
        time(Command::Apply, Wanted { suspended: true, ..plain })?,
        deploy("2", plain)?,
        deploy("3", Wanted { blue_green: true, ..plain })?,
        time(Command::Destroy, plain)?,
    ])
}

fn run(stack: &Stack, pulumi: Option<&Program>, command: Command, wanted: Wanted) -> Result<()> {
    let mut config = stack.config.clone();
    config.deployment.set("suspended", wanted.suspended).set("blue_green", wanted.blue_green.then(|| json!({})));
    if let Some(program) = pulumi {
        program.write(&config, wanted.savepoint)?;
        let arguments: &[&str] = match command {
            Command::Plan => &["preview", "--expect-no-changes"],
            Command::Apply => &["up"],
            Command::Destroy => &["destroy"],
        };
        return program.project.run(arguments)?.succeeded().map(drop);
    }
    if wanted.savepoint {
        config.extra = format!(
            "resource \"flink_jar_application_savepoint\" \"job\" {{\napplication_id = {APPLICATION}.application_id\n\
             deployment_id = {DEPLOYMENT}.deployment_id\n}}\n"
        );
    }
    stack.workspace.write("main.tf", config.to_string())?;
    match command {
        Command::Plan => stack.workspace.check_plan_is_empty(),
        Command::Apply => stack.workspace.apply(&[])?.succeeded(),
        Command::Destroy => stack.workspace.destroy(&[])?.succeeded(),
    }
    .map(drop)
}
