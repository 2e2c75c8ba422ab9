//! The project's tasks. Each installs the programs that it lacks, and leaves nothing running, however it ends.

mod bench;
mod cargo;
mod demo;
mod test;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "The project's tasks")]
enum Task {
    /// Start a local Flink, run a job on it with Terraform, and upgrade the job with its state.
    Demo(demo::Options),
    /// Run every test.
    Test(test::Options),
    /// Time the provider beside the other ways to do the same.
    Bench(bench::Options),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Demo(options) => demo::run(&options),
        Task::Test(options) => test::run(&options),
        Task::Bench(options) => bench::run(&options),
    }
}
