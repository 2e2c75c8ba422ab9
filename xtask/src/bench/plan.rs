//! A plan with nothing to change, beside one of as many resources that need no provider at all.

use anyhow::Result;
use testbed::proxy::Proxy;
use testbed::terraform::{Cli, Workspace};

use super::fleet::stack_of;
use super::memory::{self, Watch};
use super::modules;
use super::report::Quantity;
use super::rounds::{Bench, Contender, timed};

const BUILT_IN: &str = "as many terraform_data";
/// Records a second: the jobs run, but are all but idle.
const RATE: f64 = 0.01;
/// Flink shares the machine with Terraform here, so hundreds of jobs must need little of it.
const IDLE: [(&str, &str); 4] = [
    ("taskmanager.memory.segment-size", "4kb"),
    ("execution.checkpointing.interval", "1d"),
    ("heartbeat.interval", "1h"),
    ("heartbeat.timeout", "1d"),
];
const CHAIN_OF_THREE: &str = r#"
resource "terraform_data" "application" { input = var.index }
resource "terraform_data" "version" { input = terraform_data.application.id }
resource "terraform_data" "deployment" { input = [terraform_data.application.id, terraform_data.version.id] }
"#;

pub fn measure(bench: &mut Bench, sizes: &[u32]) -> Result<()> {
    for &applications in sizes {
        let idle = IDLE.into_iter().fold(super::cluster(), |cluster, (key, value)| cluster.set(key, value));
        let cluster = idle.slots(applications).roomy_jvm().start()?;
        eprintln!("Starting {applications} jobs");
        let mut stack = stack_of(applications, RATE, &cluster)?;
        modules::create_in_batches(stack.written()?, applications)?;

        let floor = Workspace::without_provider(Cli::Terraform)?;
        modules::install(&floor, CHAIN_OF_THREE, applications)?;
        modules::create_in_batches(&floor, applications)?;

        let time = Quantity::milliseconds("Unchanged plan").at_most(3.0, BUILT_IN, 0.0);
        let contenders = vec![planning("this provider", &stack.workspace), planning(BUILT_IN, &floor)];
        let case = format!("applications: {applications}");
        bench.compare_quick(&case, [time], contenders)?;

        let proxy = Proxy::before(cluster.endpoint())?;
        stack.config.set_endpoint(proxy.url());
        let watch = Watch::over(&mut stack.workspace)?;
        let costs = || {
            let usage = watch.during(|| stack.written()?.check_plan_is_empty())?;
            Ok([usage.peak_megabytes, usage.processor_milliseconds, proxy.take_log().len() as f64])
        };
        let own_time = Quantity::milliseconds("The provider's own processor time");
        let quantities = [memory::peak(), own_time, Quantity::count("Requests to Flink")];
        bench.compare(&format!("a plan of {case}"), quantities, vec![("this provider", Box::new(costs))])?;
        // Before the stack, which would cancel its jobs one by one.
        drop(cluster);
    }
    Ok(())
}

pub fn planning<'a>(name: &'static str, workspace: &'a Workspace) -> Contender<'a, 1> {
    (name, Box::new(|| Ok([timed(|| workspace.check_plan_is_empty())?.1])))
}
