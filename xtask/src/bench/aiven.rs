//! An application's life on a stand-in for Aiven, beside Aiven's own provider if `PEER_PROVIDER` names its binary.
//!
//! The jobs are imitated, so the figures are the providers' own waits and requests, and not Flink's.

use std::sync::Arc;

use anyhow::{Result, ensure};
use testbed::aiven::{Imitation, Peer, Reading, StandIn};
use testbed::job::Jar;
use testbed::stack::{Aiven, Stack};
use testbed::terraform::{Cli, Output};
use testbed::wait;

use super::deployers::PROVIDER;
use super::modules;
use super::report::Quantity;
use super::rounds::{Bench, Contender, timed};

const PEER: &str = "Aiven's provider";
/// Aiven's limit.
const APPLICATIONS_PER_SERVICE: u32 = 4;

pub fn measure(bench: &mut Bench, sizes: &[u32]) -> Result<()> {
    let peer = Peer::from_environment()?;
    if peer.is_none() {
        eprintln!("PEER_PROVIDER is not set, so {PEER} is left out");
    }
    for &applications in sizes {
        let jobs = Arc::new(Imitation::default());
        let stand_in = Arc::new(StandIn::start(jobs.clone(), Reading::as_aivens_tools_expect())?);
        let mut contenders = vec![life(PROVIDER, None, applications, &stand_in, &jobs)?];
        if let Some(peer) = &peer {
            contenders.push(life(PEER, Some(peer), applications, &stand_in, &jobs)?);
        }
        let time = |name| Quantity::milliseconds(name).at_most(0.5, PEER, 0.0);
        let quantities = [
            time("Create"),
            Quantity::count("Requests of a create"),
            time("Upgrade"),
            Quantity::count("Requests of an upgrade"),
            time("Unchanged plan"),
            Quantity::count("Requests of an unchanged plan"),
            time("Destroy"),
            Quantity::count("Requests of a destroy"),
        ];
        bench.compare(&format!("applications on Aiven: {applications}"), quantities, contenders)?;
    }
    Ok(())
}

fn life<'a>(
    name: &'static str,
    peer: Option<&Peer>,
    applications: u32,
    stand_in: &'a Arc<StandIn>,
    jobs: &'a Imitation,
) -> Result<Contender<'a, 8>> {
    let stack = stack_of(applications, peer, stand_in)?;
    // Aiven's provider does not wait for its jobs to run, and that wait is not counted against it.
    let step = move |running: u32, command: &dyn Fn() -> Result<Output>| {
        stand_in.take_calls();
        let (_, time) = timed(command)?;
        let requests = stand_in.take_calls().len() as f64;
        wait::until("the jobs to run", || {
            let runs = |application: &&serde_json::Value| application["current_deployment"]["status"] == "RUNNING";
            Ok(stand_in.applications().iter().filter(runs).count() == running as usize)
        })?;
        anyhow::Ok([time, requests])
    };
    let sample = move || {
        let apply = || stack.workspace.apply(&[])?.succeeded();
        stack.build(&Jar::example("1"))?;
        let [create, create_requests] = step(applications, &apply)?;
        stack.build(&Jar::example("2"))?;
        let before = jobs.jobs().len();
        let [upgrade, upgrade_requests] = step(applications, &apply)?;
        let started = jobs.jobs().split_off(before);
        let resumed = started.iter().filter(|job| job.ancestors.len() == 1).count();
        ensure!(started.len() == applications as usize && (name == PEER || resumed == started.len()), "{started:#?}");
        let [plan, plan_requests] = step(applications, &|| stack.workspace.check_plan_is_empty())?;
        let [destroy, destroy_requests] = step(0, &|| stack.workspace.destroy(&[])?.succeeded())?;
        Ok([create, create_requests, upgrade, upgrade_requests, plan, plan_requests, destroy, destroy_requests])
    };
    Ok((name, Box::new(sample)))
}

fn stack_of(applications: u32, peer: Option<&Peer>, stand_in: &Arc<StandIn>) -> Result<Stack> {
    for service in 0..applications.div_ceil(APPLICATIONS_PER_SERVICE) {
        stand_in.add_service(&format!("service-{service}"));
    }
    let mut stack = Stack::new(Cli::Terraform, Aiven(stand_in.clone()))?;
    let service = format!(r#""service-${{floor(var.index / {APPLICATIONS_PER_SERVICE})}}""#);
    for resource in stack.config.resources() {
        resource.set_expression("service_name", &service);
    }
    stack.config.application.set_expression("name", r#""job-${var.index}""#);
    if let Some(peer) = peer {
        peer.install(&mut stack.workspace, stand_in)?;
        modules::install(&stack.workspace, &Peer::translate(&stack.config), applications)?;
    } else {
        modules::repeat(&mut stack, applications)?;
        stack.written()?;
    }
    Ok(stack)
}
