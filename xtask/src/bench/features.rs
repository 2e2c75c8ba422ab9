//! One job's whole life through each CLI and on each store, with Flink and S3 as far away as another region.
//!
//! Each operation's time and number of requests show fixed sleeps and round trips in series.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed::flink::Cluster;
use testbed::job::Jar;
use testbed::proxy::Proxy;
use testbed::pulumi::Project;
use testbed::s3::{S3, WRITER};
use testbed::stack::{APPLICATION, DEPLOYMENT, HEALTHY_AFTER, SOURCE, Session, Stack};
use testbed::terraform::Cli;

use super::deployers::FINE_RATE;
use super::report::{GAP, Quantity};
use super::rounds::{Bench, Contender, milliseconds, timed};

/// Not the size that the upgrade was tuned on.
const JAR_MEGABYTES: u64 = 7;

const TIMES: [&str; 9] =
    ["Create", "Unchanged plan", "Upgrade", GAP, "Savepoint", "Suspend", "Resume", "Blue/green", "Destroy"];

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

#[derive(Clone, Copy)]
enum Tool {
    Hcl(Cli),
    Pulumi,
}

pub fn measure(bench: &mut Bench, latency: Duration) -> Result<()> {
    let (cluster, s3) = (&super::cluster().start()?, &S3::start()?);
    let (far_flink, far_s3) = (&Proxy::before(cluster.endpoint())?, &Proxy::before(s3.endpoint())?);
    [far_flink, far_s3].iter().for_each(|proxy| proxy.set_latency(latency));

    let contender = |name, tool, on_s3: bool| -> Contender<10> {
        let life = move || {
            let mut provider = json!({ "session": { "endpoint": far_flink.url() } });
            if on_s3 {
                provider["store"] = s3.bucket()?.url("store").into();
                provider["store_options"] = WRITER.options(far_s3.url());
            }
            let times = live(tool, cluster, &provider)?;
            let requests = far_flink.take_log().len() + far_s3.take_log().len();
            Ok(std::array::from_fn(|index| times.get(index).copied().unwrap_or(requests as f64)))
        };
        (name, Box::new(life))
    };
    let contenders = vec![
        contender("Terraform, local store", Tool::Hcl(Cli::Terraform), false),
        contender("Terraform, S3 store", Tool::Hcl(Cli::Terraform), true),
        contender("OpenTofu, local store", Tool::Hcl(Cli::OpenTofu), false),
        contender("Pulumi, local store", Tool::Pulumi, false),
    ];
    let quantities = std::array::from_fn(|index| {
        TIMES.get(index).map_or(Quantity::count("Requests in all"), |name| Quantity::milliseconds(name))
    });
    bench.compare(&format!("{} ms of latency", latency.as_millis()), quantities, contenders)
}

/// Returns [`TIMES`].
fn live(tool: Tool, cluster: &Cluster, provider: &Value) -> Result<[f64; 9]> {
    let cli = if let Tool::Hcl(cli) = tool { cli } else { Cli::Terraform };
    let mut stack = Stack::new(cli, Session::on(cluster))?;
    let arguments = stack.set_arguments(&["--rate", &FINE_RATE.to_string()]);
    let stack = &stack;
    let run = match tool {
        Tool::Hcl(_) => with_hcl(stack, provider),
        Tool::Pulumi => with_pulumi(stack, provider, arguments)?,
    };
    let time = |command, wanted| anyhow::Ok(timed(|| run(command, wanted))?.1);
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

type Runner<'a> = Box<dyn Fn(Command, Wanted) -> Result<()> + 'a>;

fn with_hcl<'a>(stack: &'a Stack, provider: &'a Value) -> Runner<'a> {
    Box::new(move |command, wanted| {
        let mut config = stack.config.clone();
        for (name, value) in provider.as_object().into_iter().flatten() {
            config.provider.set(name, value.clone());
        }
        config.deployment.set("suspended", wanted.suspended).set("blue_green", wanted.blue_green.then(|| json!({})));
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
    })
}

fn with_pulumi<'a>(stack: &'a Stack, provider: &Value, arguments: Vec<String>) -> Result<Runner<'a>> {
    let project = Project::new(&stack.workspace, "name: bench\nruntime: yaml\n")?;
    project.configure(&json!({ "flink:session": provider["session"] }))?;
    let header = std::fs::read_to_string(stack.workspace.path().join("Pulumi.yaml"))?;
    Ok(Box::new(move |command, wanted| {
        let resource = |kind: &str, properties| json!({ "type": format!("flink:Jar{kind}"), "properties": properties });
        let application = "${application.applicationId}";
        let mut deployment = json!({
            "applicationId": application,
            "versionId": "${version.applicationVersionId}",
            "programArgs": arguments,
            "savepointDirectory": format!("file://{}/savepoints", stack.files().display()),
            "healthyAfter": HEALTHY_AFTER,
            "suspended": wanted.suspended,
        });
        if wanted.blue_green {
            deployment["blueGreen"] = json!({});
        }
        let mut resources = json!({
            "application": resource("Application", json!({ "name": stack.name() })),
            "version": resource("ApplicationVersion", json!({ "applicationId": application, "source": SOURCE })),
            "deployment": resource("ApplicationDeployment", deployment),
        });
        if wanted.savepoint {
            let of_job = json!({ "applicationId": application, "deploymentId": "${deployment.deploymentId}" });
            resources["savepoint"] = resource("ApplicationSavepoint", of_job);
        }
        stack.workspace.write("Pulumi.yaml", format!("{header}resources: {resources}\n"))?;
        let arguments: &[&str] = match command {
            Command::Plan => &["preview", "--expect-no-changes"],
            Command::Apply => &["up"],
            Command::Destroy => &["destroy"],
        };
        project.run(arguments)?.succeeded().map(drop)
    }))
}
