//! `cargo xtask test`: every test in the workspace.

use anyhow::Result;

use crate::cargo;

#[derive(clap::Args)]
pub struct Options {
    /// Run only the tests whose names contain one of these.
    filters: Vec<String>,
    /// More for the test harness, such as `--ignored` or `--nocapture`.
    #[arg(last = true)]
    harness_arguments: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    // The acceptance tests need the provider's binary. With `--tests` it gets the same features as the tests do,
    // so no dependency is compiled twice.
    cargo::run(&mut cargo::command(&["build", "--workspace", "--bins", "--tests"]))?;

    let mut test = cargo::command(&["test", "--workspace", "--no-fail-fast", "--"]);
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        // An acceptance test spends much of its time waiting for Flink.
        let threads = (2 * std::thread::available_parallelism()?.get()).min(16);
        test.env("RUST_TEST_THREADS", threads.to_string());
    }
    cargo::run(test.args(&options.filters).args(&options.harness_arguments))
}
