//! One upgrade gives two figures: the processing gap, as the job's own output shows it, and the whole time.
//!
//! The provider's whole time includes its dry run, and waiting until the new job has run and taken a checkpoint.
//! The others return as soon as the job is submitted.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use testbed::job::Jar;

use super::FLINK;
use super::deployers::{self, BARE_REST, Deployer, FINE_RATE, FLINK_CLI, PROVIDER, Script, Tool};
use super::report::{GAP, Quantity};
use super::rounds::{Bench, Contender, milliseconds, timed};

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
        bench.compare(&case, [gap, whole], contenders)?;
    }
    Ok(())
}

/// Starts a job, and upgrades it for each sample. Every jar has bytes that nothing has seen before.
pub fn upgrading<'a>(
    name: &'static str,
    mut deployer: impl Deployer + 'a,
    jar: impl Fn(&str) -> Jar + 'a,
) -> Result<Contender<'a, 2>> {
    let mut builds = 0;
    let mut deploy = move || {
        builds += 1;
        jar(&builds.to_string()).write(FLINK, &deployer.jar())?;
        // Otherwise the kernel would write the jar out while the clock runs.
        File::open(deployer.jar())?.sync_all()?;
        let superseded = savepoints(deployer.files())?;
        let (job, whole) = timed(|| deployer.deploy())?;
        let history = deployer.journal().await_progress(&job)?;
        history.check_exactly_once()?;
        // With large state they would fill the disk.
        superseded.iter().try_for_each(fs::remove_dir_all)?;
        anyhow::Ok((history.gaps().pop(), whole))
    };
    deploy()?;
    let sample = move || {
        let (gap, whole) = deploy()?;
        Ok([milliseconds(gap.context("the job was not replaced")?), whole])
    };
    Ok((name, Box::new(sample)))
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
