//! One upgrade gives three figures: the processing gap and the time until the new job's first record, both by the job's
//! own output, and the whole time of the command.
//!
//! The provider's command also makes a dry run, and waits until the new job has run and taken a checkpoint. The others
//! return as soon as the job is submitted.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};
use testbed::job::Jar;

use super::FLINK;
use super::deployers::{self, BARE_REST, Deployer, FINE_RATE, FLINK_CLI, PROVIDER, Script, Tool};
use super::report::{GAP, Quantity};
use super::rounds::{Bench, Contender, milliseconds, timed};

pub const UNTIL_WORKING: &str = "Until the new job's first record";

pub fn measure(bench: &mut Bench, jar_megabytes: &[u64]) -> Result<()> {
    let cluster = &super::cluster().start()?;
    for &megabytes in jar_megabytes {
        let (case, share_of_whole) =
            if megabytes == 0 { ("small jar".to_owned(), 0.25) } else { (format!("{megabytes} MB jar"), 0.5) };
        let gap = Quantity::milliseconds(GAP).at_most(0.25, FLINK_CLI, 0.0).at_most(1.25, BARE_REST, 50.0);
        let whole = Quantity::milliseconds("Whole upgrade").at_most(share_of_whole, FLINK_CLI, 0.0);
        let jar = move |build: &str| Jar::example(build).padded(megabytes);
        let contenders = vec![
            upgrading(PROVIDER, deployers::provider(cluster)?, jar)?,
            upgrading(FLINK_CLI, Script::new(Tool::FlinkCli, cluster, FINE_RATE)?, jar)?,
            upgrading(BARE_REST, Script::new(Tool::BareRest, cluster, FINE_RATE)?, jar)?,
        ];
        bench.compare(&case, [gap, Quantity::milliseconds(UNTIL_WORKING), whole], contenders)?;
    }
    Ok(())
}

/// Starts a job, and upgrades it for each sample. Every jar has bytes that nothing has seen before.
pub fn upgrading<'a>(
    name: &'static str,
    mut deployer: impl Deployer + 'a,
    jar: impl Fn(&str) -> Jar + 'a,
) -> Result<Contender<'a, 3>> {
    let mut builds = 0;
    let mut deploy = move || {
        builds += 1;
        jar(&builds.to_string()).write(FLINK, &deployer.jar())?;
        // Otherwise the kernel would write the jar out while the clock runs.
        File::open(deployer.jar())?.sync_all()?;
        let superseded = savepoints(deployer.files())?;
        let began = UNIX_EPOCH.elapsed()?;
        let (job, whole) = timed(|| deployer.deploy())?;
        let history = deployer.journal().await_progress(&job)?;
        history.check_exactly_once()?;
        // With large state they would fill the disk.
        superseded.iter().try_for_each(fs::remove_dir_all)?;
        let times = history
            .handovers()
            .last()
            .map(|(last, first)| [last.time, began].map(|since| first.time.saturating_sub(since)));
        anyhow::Ok(times.map(|[gap, until_working]| [milliseconds(gap), milliseconds(until_working), whole]))
    };
    deploy()?;
    Ok((name, Box::new(move || deploy()?.context("the job was not replaced"))))
}

fn savepoints(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(b"savepoint-") {
            found.push(entry.path());
        } else if entry.file_type()?.is_dir() {
            found.extend(savepoints(&entry.path())?);
        }
    }
    Ok(found)
}
