//! The project's tasks. Each installs the programs that it lacks, and leaves nothing running, however it ends.

mod bench;
mod cargo;
mod demo;
mod dist;
mod docs;
mod test;

use std::path::PathBuf;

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
    /// Write the reference pages from the provider's schema and the examples.
    Docs(docs::Options),
    /// Build one platform's release files: the zip, the manifest and their checksums.
    Dist(dist::Options),
    /// The benchmarks run the provider under this.
    #[command(hide = true)]
    WatchMemory { program: PathBuf, log: PathBuf },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Demo(options) => demo::run(&options),
        Task::Test(options) => test::run(&options),
        Task::Bench(options) => bench::run(&options),
        Task::Docs(options) => docs::run(&options),
        Task::Dist(options) => dist::run(&options),
        Task::WatchMemory { program, log } => bench::memory::watch(&program, &log),
    }
}
