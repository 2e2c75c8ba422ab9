//! The processing gap of a job with large RocksDB state.

use anyhow::Result;
use testbed::job::{Jar, Quirk};
use testbed::process::Scratch;

use super::deployers::{self, FINE_RATE, FLINK_CLI, NATIVE_FLINK_CLI, PROVIDER, Script, Tool};
use super::report::{GAP, Quantity};
use super::rounds::Bench;
use super::upgrade::{UNTIL_WORKING, upgrading};

pub fn measure(bench: &mut Bench, megabytes: u64) -> Result<()> {
    // Without a checkpoint directory, Flink refuses even a savepoint of more than 5 MB.
    let checkpoints = Scratch::new("checkpoints")?;
    let directory = format!("file://{}", checkpoints.path().display());
    let cluster = super::cluster().set("state.backend.type", "rocksdb").set("execution.checkpointing.dir", directory);
    let cluster = cluster.start()?;
    let jar = move |build: &str| Jar::new(build).with(Quirk::LargeState { megabytes });
    let contenders = vec![
        upgrading(PROVIDER, deployers::provider(&cluster)?, jar)?,
        upgrading(FLINK_CLI, Script::new(Tool::FlinkCli, &cluster, FINE_RATE)?, jar)?,
        upgrading(NATIVE_FLINK_CLI, Script::new(Tool::NativeFlinkCli, &cluster, FINE_RATE)?, jar)?,
    ];
    let gap = Quantity::milliseconds(GAP).at_most(0.5, FLINK_CLI, 0.0).at_most(1.0, NATIVE_FLINK_CLI, 0.0);
    bench.compare(
        &format!("{megabytes} MB of RocksDB state"),
        [gap, Quantity::milliseconds(UNTIL_WORKING), Quantity::milliseconds("Whole upgrade")],
        contenders,
    )
}
