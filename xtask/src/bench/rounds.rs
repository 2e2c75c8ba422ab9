//! Takes the samples. Contenders take turns, so that a drift in the machine's speed falls on all alike.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};

use super::report::{Comparison, Quantity, Series};

const QUICK_FACTOR: usize = 5;
/// The sample of something that cannot be done in this case. Its quantity is left out.
pub const UNSUPPORTED: f64 = f64::NAN;

/// A name, and a way to take one sample of each of `N` quantities.
pub type Contender<'a, const N: usize> = (&'static str, Box<dyn FnMut() -> Result<[f64; N]> + 'a>);

pub struct Bench {
    rounds: usize,
    pub comparisons: Vec<Comparison>,
}

impl Bench {
    pub fn new(rounds: usize) -> Self {
        Self { rounds, comparisons: Vec::new() }
    }

    /// Samples every contender in each round, after one round that does not count. The provider comes first.
    pub fn compare<const N: usize>(
        &mut self,
        case: &str,
        quantities: [Quantity; N],
        contenders: Vec<Contender<N>>,
    ) -> Result<()> {
        self.sample(self.rounds, case, quantities, contenders)
    }

    /// The same with more rounds, for samples so short that noise would decide.
    pub fn compare_quick(
        &mut self,
        case: &str,
        quantities: [Quantity; 1],
        contenders: Vec<Contender<1>>,
    ) -> Result<()> {
        self.sample(QUICK_FACTOR * self.rounds, case, quantities, contenders)
    }

    fn sample<const N: usize>(
        &mut self,
        rounds: usize,
        case: &str,
        quantities: [Quantity; N],
        mut contenders: Vec<Contender<N>>,
    ) -> Result<()> {
        eprintln!("Measuring: {case}");
        let count = contenders.len();
        let style = ProgressStyle::with_template("{bar:40} {pos}/{len} {elapsed} {msg}")?;
        let progress = ProgressBar::new(((rounds + 1) * count) as u64).with_style(style);
        progress.enable_steady_tick(Duration::from_secs(1));

        let mut samples = vec![Vec::new(); count];
        for round in 0..=rounds {
            for index in (round..round + count).map(|turn| turn % count) {
                let (name, sample) = &mut contenders[index];
                progress.set_message(*name);
                samples[index].push(sample().with_context(|| format!("{case}: {name}"))?);
                progress.inc(1);
            }
        }
        progress.finish_and_clear();

        for (column, quantity) in quantities.into_iter().enumerate() {
            if samples[0][0][column].is_nan() {
                continue;
            }
            let series = contenders.iter().zip(&samples).map(|((name, _), samples)| {
                Series::new(name, samples[1..].iter().map(|sample| sample[column]).collect())
            });
            let comparison = Comparison::new(case, quantity, series.collect());
            println!("{comparison}");
            self.comparisons.push(comparison);
        }
        Ok(())
    }
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

/// What `work` returns, and the milliseconds that it took.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let started = Instant::now();
    Ok((work()?, milliseconds(started.elapsed())))
}

#[test]
fn contenders_rotate_and_the_warm_up_is_dropped() -> Result<()> {
    let clock = &std::cell::Cell::new(0.0);
    let contender = |name| -> Contender<1> { (name, Box::new(move || Ok([clock.replace(clock.get() + 1.0)]))) };
    let mut bench = Bench::new(2);
    bench.compare("case", [Quantity::milliseconds("Time")], vec![contender("a"), contender("b")])?;
    let samples: Vec<_> = bench.comparisons[0].series.iter().map(|series| &series.samples[..]).collect();
    assert_eq!(samples, [[3.0, 4.0], [2.0, 5.0]]);
    Ok(())
}
