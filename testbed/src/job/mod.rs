//! The job that every test runs: `examples/counter-job`, as a [`Jar`] and as the [`Journal`] that it writes.
//!
//! ```no_run
//! # use testbed::{flink::Version, job::*};
//! # fn main() -> anyhow::Result<()> {
//! let good = Jar::new("1").path(Version::V2)?;
//! let bad = Jar::new("2").with(Quirk::CrashesAfter { millis: 300 }).path(Version::V2)?;
//!
//! let journal = Journal::at("/tmp/counts.log");
//! // Run `good` with `journal.arguments()`, and upgrade it. Then:
//! journal.await_progress("the new job's ID")?;
//! journal.read()?.check_exactly_once()?;
//! # Ok(()) }
//! ```

mod classes;
mod history;
mod jar;
mod journal;

pub use history::{Audit, History, Record, Run};
pub use jar::{Jar, Quirk};
pub use journal::{Journal, Trigger};

/// How many keys the job deals its records out to.
const KEYS: u64 = 10;
