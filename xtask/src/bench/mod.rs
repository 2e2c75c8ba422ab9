//! `cargo xtask bench`: the provider and its alternatives side by side, in one run.
//!
//! A measure is a module that hands each of its cases to [`Bench::compare`].

mod deployers;
mod report;
mod rounds;
mod upgrade;

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use testbed::flink::{Cluster, Version};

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
    /// Also write every sample to this file.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Measure {
    /// The processing gap and the whole time of an upgrade, by size of jar.
    Upgrade,
}

pub fn run(options: &Options) -> Result<()> {
    let provider = cargo::provider(Profile::Release)?;
    testbed::provider::choose(provider.clone());
    eprintln!("Starting Flink {}", FLINK.number());
    let cluster = Cluster::builder(FLINK).stock_jvm().slots(8).start()?;

    let mut bench = Bench::new(options.rounds.get());
    for measure in if options.measures.is_empty() { Measure::value_variants() } else { &options.measures } {
        match measure {
            Measure::Upgrade => upgrade::measure(&mut bench, &cluster, &options.jar_megabytes)?,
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
