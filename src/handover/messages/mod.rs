//! Everything that a hand-over says to its user. Each message gives what happened, and the line or command that
//! comes next; after a failure, [`aftermath`] adds what runs now and where the state is.

mod aftermath;
mod failures;
mod refusals;
mod warnings;

pub(super) use aftermath::{Repeats, Rollback, aftermath, aftermath_of_delete, aftermath_of_settling};
pub(super) use failures::*;
pub use refusals::*;
pub(super) use warnings::*;

use crate::ledger::{Ending, Ledger, Run};
use crate::problem::indented;

/// How to give up on a job that cannot be reached or stopped. Every job has an application, but not always a deployment.
const FORCE_DESTROY: &str = "FLINK_FORCE_DESTROY=1 terraform destroy -target=flink_jar_application.<its name>";

/// Completes "the job ...".
pub(super) fn ending(how: Option<Ending>) -> &'static str {
    match how {
        Some(Ending::Stopped) => "was stopped",
        Some(Ending::Finished) => "finished",
        Some(Ending::Cancelled) => "was cancelled",
        Some(Ending::Failed) => "failed",
        Some(Ending::Refused | Ending::NotStarted) => "did not start",
        Some(Ending::Lost) | None => "is no longer known to the cluster",
    }
}

/// `text` as a string in Terraform's language.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace("${", "$${").replace("%{", "%%{")
}

fn directories(run: &Run) -> Option<String> {
    let places: Vec<_> = run.places.checkpoints.iter().chain(&run.places.savepoints).map(String::as_str).collect();
    (!places.is_empty()).then(|| indented(&places.join("\n")))
}

/// Where a person should look for state that the provider cannot find.
fn leads(ledger: &Ledger) -> String {
    let mut leads = Vec::new();
    if let Some(run) = &ledger.run
        && let Some(directories) = directories(run)
    {
        leads.push(format!("Job {} kept its state in:\n\n{directories}", run.job_id));
    }
    let origin = ledger.run.as_ref().and_then(|run| Some(&run.origin.as_ref()?.path));
    match ledger.savepoints.last().map(|savepoint| &savepoint.path).or(origin) {
        Some(path) => leads.push(format!("The last known savepoint, which may be older, is:\n\n  {path}")),
        None => leads.push("No earlier savepoint is known.".to_owned()),
    }
    leads.join("\n\n")
}
