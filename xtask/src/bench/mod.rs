//! `cargo xtask bench`: the provider and its alternatives side by side, in one run.
//!
//! A measure is a module that hands each of its cases to [`Bench::compare`].

mod aiven;
mod chart;
mod deployers;
mod distance;
mod features;
mod fleet;
mod history;
mod launch;
pub mod memory;
mod modules;
mod plan;
mod pulumi;
mod report;
mod rounds;
mod state;
mod upgrade;

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{ValueEnum, value_parser};
use testbed::flink::{Cluster, ClusterBuilder, Version};

use crate::cargo::{self, Profile};
use report::{Report, Setup};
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
    /// How many upgrades to make before timing a plan.
    #[arg(long, default_value = "1000", value_parser = value_parser!(u32).range(1..))]
    history_upgrades: u32,
    /// The size of jar at which to measure memory.
    #[arg(long, default_value = "2000")]
    memory_jar_megabytes: u64,
    /// Where to time the features.
    #[arg(long, value_delimiter = ',', default_value = "session,session-on-s3,aiven,kubernetes")]
    places: Vec<features::Place>,
    /// What a relay adds to each round trip while the features are timed.
    #[arg(long, default_value = "50")]
    latency_milliseconds: u64,
    /// The numbers of applications on Aiven.
    #[arg(long, value_delimiter = ',', default_value = "1,100", value_parser = value_parser!(u32).range(1..))]
    aiven_applications: Vec<u32>,
    /// Also draw the processing gaps into this SVG file.
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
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
    /// The same after many upgrades, on a local and on an S3 store.
    History,
    /// Peak memory with a very large jar.
    Memory,
    /// From the provider's launch to its schema.
    Launch,
    /// Every operation through Terraform, OpenTofu and Pulumi, on distant back ends and stores.
    Features,
    /// Create, upgrade, plan and destroy on a stand-in for Aiven, beside the provider in PEER_PROVIDER.
    Aiven,
}

pub fn run(options: &Options) -> Result<()> {
    let provider = cargo::provider(Profile::Release)?;
    testbed::provider::choose(provider.clone());

    let setup = Setup::of_this_run(provider, options.rounds.get())?;
    println!("{setup}");

    let mut bench = Bench::new(options.rounds.get());
    for measure in if options.measures.is_empty() { Measure::value_variants() } else { &options.measures } {
        match measure {
            Measure::Upgrade => upgrade::measure(&mut bench, &options.jar_megabytes)?,
            Measure::State => state::measure(&mut bench, options.state_megabytes)?,
            Measure::Fleet => fleet::measure(&mut bench, options.fleet_jobs)?,
            Measure::Plan => plan::measure(&mut bench, &options.plan_applications)?,
            Measure::History => history::measure(&mut bench, options.history_upgrades)?,
            Measure::Memory => memory::measure(&mut bench, options.memory_jar_megabytes)?,
            Measure::Aiven => aiven::measure(&mut bench, &options.aiven_applications)?,
            Measure::Launch => launch::measure(&mut bench)?,
            Measure::Features => {
                features::measure(&mut bench, &options.places, Duration::from_millis(options.latency_milliseconds))?
            }
        }
    }

    let report = Report { setup, comparisons: bench.comparisons };
    let files = [(&options.json, serde_json::to_string_pretty(&report)? + "\n"), (&options.chart, chart::svg(&report))];
    for (path, content) in files {
        if let Some(path) = path {
            fs::write(path, content).with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    Ok(())
}

/// Each measure has a cluster of its own, so that none depends on which others ran.
fn cluster() -> ClusterBuilder {
    eprintln!("Starting Flink {}", FLINK.number());
    Cluster::builder(FLINK).stock_jvm()
}
