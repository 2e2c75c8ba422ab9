//! What is true of Flink however it is run, for the back ends that see it directly.

pub(super) mod causes;
pub(super) mod directories;
pub(super) mod options;

pub use directories::{Directories, Found, Mounted};

use crate::ledger::{Ending, SavepointFormat};
use crate::problem::{Problem, indented};

/// How a job in this state has ended, if it has.
pub(super) fn ending(state: &str) -> Option<Ending> {
    match state {
        "FINISHED" => Some(Ending::Finished),
        "CANCELED" => Some(Ending::Cancelled),
        "FAILED" => Some(Ending::Failed),
        _ => None,
    }
}

pub(super) fn format_type(format: SavepointFormat) -> &'static str {
    match format {
        SavepointFormat::Native => "NATIVE",
        SavepointFormat::Canonical => "CANONICAL",
    }
}

pub(super) fn not_disposed(path: &str, cause: &str) -> Problem {
    let detail = format!("Deleting {path} failed:\n\n{}\n\nTry again, or delete it yourself.", indented(cause));
    Problem::new("The savepoint could not be disposed of", detail)
}
