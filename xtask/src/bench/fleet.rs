//! Upgrading many jobs: one apply, beside Flink's CLI in a loop.

use anyhow::Result;
use testbed::flink::Cluster;
use testbed::job::{Jar, Journal};
use testbed::stack::{DEPLOYMENT, Session, Stack};
use testbed::terraform::{Cli, literal};

use super::deployers::{Deployer, FLINK_CLI, PROVIDER, Script, Tool};
use super::report::Quantity;
use super::rounds::{Bench, timed};
use super::{FLINK, modules};

/// Records a second: few, so that the jobs themselves take little of the machine.
const RATE: f64 = 10.0;

pub fn measure(bench: &mut Bench, jobs: u32) -> Result<()> {
    let cluster = super::cluster().slots(2 * jobs).start()?;

    let (stack, mut builds) = (stack_of(jobs, RATE, &cluster)?, 0);
    let mut one_apply = move || {
        builds += 1;
        stack.build(&Jar::example(&builds.to_string()))?;
        let (_, time) = timed(|| stack.apply()?.succeeded())?;
        for index in 0..jobs {
            let job = stack.workspace.attribute(&format!("module.job[{index}].{DEPLOYMENT}"), "job_id")?;
            let journal = Journal::at(format!("{}-{index}", stack.journal.path().display()));
            journal.await_progress(&job)?.check_exactly_once()?;
        }
        anyhow::Ok([time])
    };

    let mut scripts = (0..jobs).map(|_| Script::new(Tool::FlinkCli, &cluster, RATE)).collect::<Result<Vec<_>>>()?;
    let mut builds = 0;
    let mut cli_loop = move || {
        builds += 1;
        scripts.iter().try_for_each(|script| Jar::example(&builds.to_string()).write(FLINK, &script.jar()))?;
        let (started, time) = timed(|| scripts.iter_mut().map(Script::deploy).collect::<Result<Vec<_>>>())?;
        for (script, job) in scripts.iter().zip(started) {
            script.journal().await_progress(&job)?.check_exactly_once()?;
        }
        anyhow::Ok([time])
    };

    eprintln!("Starting {jobs} jobs twice");
    one_apply()?;
    cli_loop()?;
    let whole = Quantity::milliseconds("Whole upgrade").at_most(0.2, FLINK_CLI, 0.0);
    bench.compare(
        &format!("{jobs} jobs"),
        [whole],
        vec![(PROVIDER, Box::new(one_apply)), (FLINK_CLI, Box::new(cli_loop))],
    )
}

/// Each job's journal is the stack's, followed by `-` and its index.
pub fn stack_of(applications: u32, rate: f64, cluster: &Cluster) -> Result<Stack> {
    let mut stack = Stack::new(Cli::Terraform, Session::on(cluster))?;
    let numbered = |text: &str| format!(r#"format("%s-%d", {}, var.index)"#, literal(text));
    let (name, output) = (numbered(stack.name()), numbered(&stack.journal.path().display().to_string()));
    stack.config.application.set_expression("name", &name);
    stack.config.deployment.set_expression("program_args", &format!(r#"["--output", {output}, "--rate", "{rate}"]"#));
    modules::repeat(&mut stack, applications)?;
    Ok(stack)
}
