//! Bad days. Each scenario ends with at most one job, every count intact and an empty plan, and takes the way out that
//! the provider's own message names.
//!
//! A sample runs by default, and `cargo xtask test faults -- --ignored` runs the rest.

/// Makes a test of each scenario, under one CLI on one shared session cluster.
macro_rules! scenarios {
    ($($tier:ident { $($scenario:ident: $cli:ident $version:ident,)* })*) => {
        mod on_session {
            $($(scenarios!(@$tier fn $scenario() -> anyhow::Result<()> {
                let session = testbed::stack::Session::shared(testbed::flink::Version::$version)?;
                super::$scenario(testbed::stack::Stack::new(testbed::terraform::Cli::$cli, session)?)
            });)*)*
        }
    };
    (@sample $test:item) => { #[test] $test };
    (@rest $test:item) => { #[test] #[ignore = "slow, and a sample of its kind runs by default"] $test };
}

mod answers;
mod bad_jars;
mod broken_jobs;
mod campaign;
mod interruptions;
mod kills;
mod records;
mod restarts;
mod rivals;
mod starts;
mod unusual;

use anyhow::{Context, Result, ensure};
use testbed::flink::{Cluster, Rest, is_snapshot};
use testbed::job::Run;
use testbed::proxy::{Fault, Gate, Proxy, Request};
use testbed::stack::{Stack, VERSION};
use testbed::terraform::{Outcome, Running};
use testbed::wait;

/// The most lines that a failure may take, with its cause, its aftermath and its remedy.
const LONGEST_ERROR: usize = 40;

/// A request that changes something in the course of an upgrade.
#[derive(Clone, Copy, Debug)]
enum Act {
    Upload,
    DryRun,
    Stop,
    Start,
    Checkpoint,
    Tidy,
}

impl Act {
    const ALL: [Self; 6] = [Self::Upload, Self::DryRun, Self::Stop, Self::Start, Self::Checkpoint, Self::Tidy];

    fn request(self) -> impl Fn(&Request) -> bool + Send + 'static {
        let (method, path) = match self {
            Self::Upload => ("POST", "/jars/upload"),
            Self::DryRun => ("POST", "/jars/*/plan"),
            Self::Stop => ("POST", "/jobs/*/stop"),
            Self::Start => ("POST", "/jars/*/run"),
            Self::Checkpoint => ("POST", "/jobs/*/checkpoints"),
            Self::Tidy => ("DELETE", "/jars/*"),
        };
        move |request| request.is(method, path)
    }
}

/// Which side of Flink a request is held on: [`Fault::HoldRequest`] or [`Fault::HoldAnswer`].
type Hold = fn(Gate) -> Fault;

/// The moments from just before the old job stops until the new one is found healthy.
const CRITICAL: [(Act, Hold); 5] = [
    (Act::Stop, Fault::HoldRequest),
    (Act::Stop, Fault::HoldAnswer),
    (Act::Start, Fault::HoldRequest),
    (Act::Start, Fault::HoldAnswer),
    (Act::Checkpoint, Fault::HoldAnswer),
];

/// The shared cluster, past any proxy.
fn flink(stack: &Stack) -> Result<&'static Rest> {
    Ok(Cluster::shared(stack.backend().flink_version())?.rest())
}

fn behind_proxy(stack: &mut Stack) -> Result<Proxy> {
    let proxy = Proxy::before(flink(stack)?.endpoint())?;
    stack.config.set_endpoint(proxy.url());
    Ok(proxy)
}

/// Waits until the command has come to the gate, or has ended without.
fn reaches(command: &mut Running, gate: &Gate) -> Result<bool> {
    let pause = std::time::Duration::from_millis(5);
    wait::polling_every(pause, "the gate", || Ok((gate.is_reached() || !command.is_running()?).then_some(())))?;
    Ok(gate.is_reached())
}

/// Starts an apply, and returns it once it has come to the gate.
fn apply_until(stack: &Stack, gate: &Gate) -> Result<Running> {
    let mut apply = stack.spawn_apply()?;
    ensure!(reaches(&mut apply, gate)?, "the apply ended early:\n{}", apply.wait()?.0);
    Ok(apply)
}

/// A CLI that is killed may not have written even the objects that it has finished creating.
fn apply_all_but_the_deployment(stack: &Stack) -> Result<()> {
    stack.written()?.apply(&[&format!("-target={VERSION}")])?.succeeded().map(drop)
}

/// The errors of a command that failed with these phrases, and briefly.
fn refusal(outcome: Outcome, phrases: &[&str]) -> Result<String> {
    let output = outcome.failed_with(phrases)?;
    let errors = output.errors();
    println!("{errors}");
    for error in output.diagnostics.iter().filter(|diagnostic| diagnostic.severity == "error") {
        let is_brief = error.detail.lines().count() <= LONGEST_ERROR && !error.detail.contains("\tat ");
        ensure!(is_brief, "this is too much to read on call:\n{errors}");
    }
    Ok(errors)
}

/// The first savepoint or checkpoint that a message names and that exists.
fn named_snapshot(message: &str) -> Result<&str> {
    let named = message.lines().map(str::trim).find(|line| is_snapshot(line));
    named.with_context(|| format!("no snapshot is named in:\n{message}"))
}

/// After a destroy that printed these warnings: nothing runs, and `build` starts from the snapshot that they name.
fn resume_as_told(stack: &mut Stack, warnings: &str, build: &str) -> Result<()> {
    stack.check_nothing_runs()?;
    stack.config.deployment.set("starting_savepoint", named_snapshot(warnings)?);
    stack.upgrade_to(build).map(drop)
}

/// The stack's one live job, seen at work, whether or not Terraform's state knows it.
fn only_job(stack: &Stack) -> Result<Run> {
    let live = stack.live_jobs()?;
    let [job] = &live[..] else { anyhow::bail!("one job should be live, not {live:?}") };
    Ok(stack.journal.await_more(job)?.run(job)?.clone())
}
