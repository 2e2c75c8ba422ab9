//! `cargo xtask test`: every test in the workspace.

use anyhow::{Result, ensure};

use crate::cargo;

#[derive(clap::Args)]
pub struct Options {
    /// Run only the tests whose names contain one of these.
    filters: Vec<String>,
    /// Instead, take a job through its life on this Flink service of Aiven's, with the token in AIVEN_TOKEN.
    #[arg(long, value_name = "PROJECT/SERVICE", conflicts_with = "filters")]
    live_aiven: Option<String>,
    /// More for the test harness, such as `--ignored` or `--nocapture`.
    #[arg(last = true)]
    harness_arguments: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let has_token = std::env::var_os("AIVEN_TOKEN").is_some();
    ensure!(options.live_aiven.is_none() || has_token, "--live-aiven needs a token in AIVEN_TOKEN");

    // The acceptance tests need the provider's binary. With `--tests` it gets the same features as the tests do,
    // so no dependency is compiled twice.
    cargo::run(&mut cargo::command(&["build", "--workspace", "--bins", "--tests"]))?;

    let mut test = cargo::command(&["test", "--workspace", "--no-fail-fast", "--"]);
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        // An acceptance test spends much of its time waiting for Flink.
        let threads = (2 * std::thread::available_parallelism()?.get()).min(16);
        test.env("RUST_TEST_THREADS", threads.to_string());
    }
    if let Some(service) = &options.live_aiven {
        test.env("TESTBED_LIVE_AIVEN", service).args(["--ignored", "--exact", "aiven::live::on_aiven_itself"]);
    }
    cargo::run(test.args(&options.filters).args(&options.harness_arguments))
}
