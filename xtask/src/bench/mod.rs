//! `cargo xtask bench`: the provider and its alternatives side by side, in one run.
//!
//! A measure is a module that hands each of its cases to [`Bench::compare`].

mod deployers;
mod fleet;
mod plan;
mod report;
mod rounds;
mod state;
mod upgrade;

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{ValueEnum, value_parser};
use testbed::flink::{Cluster, ClusterBuilder, Version};

use crate::cargo::{self, Profile};
use rounds::Bench;

const FLINK: Version = Version::V2;

#[derive(clap::Args)]
#[command(after_help = "It makes a release build of the provider, unless PROVIDER_BINARY names a binary.")]
pub struct Options {
    /// What to measure. Default: everything.
    measures: Vec<Measure>,
    /// How many times to take each figure, after one round to warm up.
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
    /// The sizes of jar to upgrade. 0 is the example job as it is.
    #[arg(long, value_delimiter = ',', default_value = "0,100,500")]
    jar_megabytes: Vec<u64>,
    /// The size of the RocksDB state.
    #[arg(long, default_value = "1000")]
    state_megabytes: u64,
    /// How many jobs to upgrade in one apply.
    #[arg(long, default_value = "20", value_parser = value_parser!(u32).range(1..))]
    fleet_jobs: u32,
    /// The numbers of applications to plan.
    #[arg(long, value_delimiter = ',', default_value = "1,50,500", value_parser = value_parser!(u32).range(1..))]
    plan_applications: Vec<u32>,
    /// Also write every sample to this file.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Measure {
    /// The processing gap and the whole time of an upgrade, by size of jar.
    Upgrade,
    /// The same with large RocksDB state.
    State,
    /// Upgrading many jobs in one apply.
    Fleet,
    /// A plan with nothing to change, by number of applications.
    Plan,
}

pub fn run(options: &Options) -> Result<()> {
    let provider = cargo::provider(Profile::Release)?;
    testbed::provider::choose(provider.clone());

    let mut bench = Bench::new(options.rounds.get());
    for measure in if options.measures.is_empty() { Measure::value_variants() } else { &options.measures } {
        match measure {
            Measure::Upgrade => upgrade::measure(&mut bench, &options.jar_megabytes)?,
            Measure::State => state::measure(&mut bench, options.state_megabytes)?,
            Measure::Fleet => fleet::measure(&mut bench, options.fleet_jobs)?,
            Measure::Plan => plan::measure(&mut bench, &options.plan_applications)?,
        }
    }

    let report = bench.report(provider)?;
    println!("{report}");
    if let Some(path) = &options.json {
        let json = serde_json::to_string_pretty(&report)?;
        fs::write(path, json + "\n").with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// Each measure has a cluster of its own, so that none depends on which others ran.
fn cluster() -> ClusterBuilder {
    eprintln!("Starting Flink {}", FLINK.number());
    Cluster::builder(FLINK).stock_jvm()
}
