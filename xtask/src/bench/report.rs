//! The figures, as text and as JSON.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

/// The headline quantity.
pub const GAP: &str = "Processing gap";

#[derive(Serialize)]
pub struct Report {
    pub setup: Setup,
    pub comparisons: Vec<Comparison>,
}

#[derive(Serialize)]
pub struct Setup {
    provider: PathBuf,
    flink: &'static str,
    terraform: &'static str,
    platform: String,
    cores: usize,
    rounds: usize,
    healthy_after: &'static str,
}

impl Setup {
    pub fn of_this_run(provider: PathBuf, rounds: usize) -> Result<Self> {
        Ok(Self {
            provider,
            flink: super::FLINK.number(),
            terraform: testbed::tools::TERRAFORM.version,
            platform: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
            cores: std::thread::available_parallelism()?.get(),
            rounds,
            healthy_after: testbed::stack::HEALTHY_AFTER,
        })
    }
}

/// Something to measure, and what the provider should reach in it.
pub struct Quantity {
    name: &'static str,
    unit: &'static str,
    goals: Vec<Goal>,
}

impl Quantity {
    pub fn milliseconds(name: &'static str) -> Self {
        Self { name, unit: "ms", goals: Vec::new() }
    }

    pub fn megabytes(name: &'static str) -> Self {
        Self { unit: "MB", ..Self::milliseconds(name) }
    }

    pub fn count(name: &'static str) -> Self {
        Self { unit: "", ..Self::milliseconds(name) }
    }

    /// The provider's median should be at most `limit`, whatever the others'.
    pub fn under(mut self, limit: f64) -> Self {
        self.goals.push(Goal::Fixed(limit));
        self
    }

    /// The provider's median should be at most `factor` times that of `beside`, and `plus` more.
    pub fn at_most(mut self, factor: f64, beside: &'static str, plus: f64) -> Self {
        self.goals.push(Goal::Relative { factor, beside, plus });
        self
    }
}

enum Goal {
    Fixed(f64),
    Relative { factor: f64, beside: &'static str, plus: f64 },
}

/// One quantity in one case, for each contender. The provider is the first.
#[derive(Serialize)]
pub struct Comparison {
    pub quantity: &'static str,
    pub case: String,
    unit: &'static str,
    pub series: Vec<Series>,
    pub goals: Vec<Verdict>,
}

#[derive(Serialize)]
pub struct Verdict {
    goal: String,
    limit: f64,
    met: bool,
}

impl Comparison {
    pub fn new(case: &str, Quantity { name, unit, goals }: Quantity, series: Vec<Series>) -> Self {
        let judge = |goal| {
            let (goal, limit) = match goal {
                Goal::Fixed(limit) => ("a fixed limit".to_owned(), limit),
                Goal::Relative { factor, beside, plus } => {
                    let theirs = series.iter().find(|series| series.contender == beside)?.median;
                    let margin = if plus > 0.0 { format!(" + {plus} {unit}") } else { String::new() };
                    (format!("{factor} x {beside}{margin}"), factor * theirs + plus)
                }
            };
            Some(Verdict { goal, limit, met: series[0].median <= limit })
        };
        let goals = goals.into_iter().filter_map(judge).collect();
        Self { quantity: name, case: case.to_owned(), unit, series, goals }
    }
}

#[derive(Serialize)]
pub struct Series {
    pub contender: &'static str,
    pub median: f64,
    min: f64,
    max: f64,
    /// In the order taken.
    pub samples: Vec<f64>,
}

impl Series {
    pub fn new(contender: &'static str, samples: Vec<f64>) -> Self {
        let mut sorted = samples.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        Self { contender, median, min: sorted[0], max: sorted[last], samples }
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Setup { provider, flink, terraform, platform, cores, rounds, healthy_after } = self;
        writeln!(f, "{} with healthy_after = {healthy_after:?}", provider.display())?;
        writeln!(f, "Flink {flink} and Terraform {terraform} on {platform} with {cores} cores")?;
        writeln!(f, "Medians of {rounds} rounds (lowest to highest), and the first row as a share of each other")
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { quantity, case, unit, series, goals } = self;
        writeln!(f, "{quantity}, {case}")?;
        for (row, Series { contender, median, min, max, .. }) in series.iter().enumerate() {
            let spread = format!("({min:.0} to {max:.0})");
            let share = if row > 0 { format!("{:.2}", series[0].median / median) } else { String::new() };
            writeln!(f, "{}", format!("  {contender:<32}{median:>8.0} {unit}  {spread:<20}{share}").trim_end())?;
        }
        for Verdict { goal, limit, met } in goals {
            writeln!(f, "  goal {}: at most {limit:.0} {unit}, {goal}", if *met { "met" } else { "MISSED" })?;
        }
        Ok(())
    }
}

#[test]
fn goals_are_judged_by_medians() {
    let quantity = Quantity::milliseconds("Gap").at_most(0.25, "slow", 0.0).at_most(0.25, "slow", 5.0);
    let series = vec![Series::new("ours", vec![900.0, 10.0, 30.0]), Series::new("slow", vec![120.0, 80.0])];
    let comparison = Comparison::new("case", quantity, series);
    let verdicts: Vec<_> = comparison.goals.iter().map(|verdict| (verdict.limit, verdict.met)).collect();
    assert_eq!(verdicts, [(25.0, false), (30.0, true)]);
}
