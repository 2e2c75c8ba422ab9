//! Random histories. `SIMULATION_HISTORIES` says how many, and `SIMULATION_SEED` where to begin.

use std::collections::BTreeMap;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestCaseError, TestError, TestRng, TestRunner};
use sha2::{Digest, Sha256};

use crate::history::{History, histories};
use crate::operator::judge;

/// Without these, the histories would pass for want of trying. Most are the summaries of messages.
const MUST_REACH: &[&str] = &[
    "a blue/green overlap",
    "a disposal of a Savepoint",
    "a disposal of a Stop",
    "a rollback or a late start",
    "a stop is joined",
    "two runs submit one job ID",
    "A job runs without a deployment",
    "A running job will be taken over",
    "Another run took over this application",
    "FLINK_FORCE_DESTROY is set",
    "The Flink cluster cannot be reached",
    "The job did not become healthy",
    "The job did not start",
    "The job is lost",
    "The job may start from a checkpoint",
    "The job will start empty",
    "The job will start from a checkpoint",
    "The job will start from a named savepoint",
    "The operation timed out",
    "The operation was interrupted",
    "The running job could not take a savepoint",
    "The store cannot be used",
    "advice of: A job of this name is already running",
    "advice of: An application of this name already has state",
    "advice of: The job was started on another cluster",
    "advice of: The job's newest state cannot be found",
    "advice of: The store does not know this application",
    "advice of: The store is out of date",
];
const USUAL_COUNT: u64 = 500;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn runner(seed: u64) -> TestRunner {
    let config = Config { failure_persistence: None, max_shrink_iters: 2000, ..Config::default() };
    TestRunner::new_with_rng(
        config,
        TestRng::from_seed(RngAlgorithm::XorShift, &Sha256::digest(seed.to_le_bytes())[..16]),
    )
}

fn kind(violation: &str) -> String {
    violation.replace(|c: char| c.is_ascii_digit(), "")
}

/// The smallest history that still breaks the promise, and what happens in it.
fn shrink(strategy: &impl Strategy<Value = History>, seed: u64, sought: &str) -> String {
    let mut runner = runner(seed);
    let tree = strategy.new_tree(&mut runner).unwrap();
    let check = |history| {
        let violation = judge(&history, false).violation.filter(|violation| kind(violation) == sought);
        violation.map_or(Ok(()), |why| Err(TestCaseError::fail(why)))
    };
    let Err(TestError::Fail(_, history)) = runner.run_one(tree, check) else { panic!("seed {seed} does not repeat") };
    let verdict = judge(&history, true);
    format!("{}\n\n{history:?}\n\nSIMULATION_SEED={seed}: {}", verdict.trace.join("\n"), verdict.violation.unwrap())
}

#[test]
fn random_histories_keep_the_promise() {
    let (first, count) = (setting("SIMULATION_SEED", 0), setting("SIMULATION_HISTORIES", USUAL_COUNT));
    let strategy = histories();
    let mut reached = BTreeMap::<String, u64>::new();
    let mut failures = BTreeMap::<String, Vec<u64>>::new();
    for seed in first..first + count {
        let history = strategy.new_tree(&mut runner(seed)).unwrap().current();
        let verdict = judge(&history, false);
        if let Some(violation) = verdict.violation {
            failures.entry(kind(&violation)).or_default().push(seed);
        }
        verdict.reached.into_iter().for_each(|path| *reached.entry(path).or_default() += 1);
        if (seed + 1 - first) % 50_000 == 0 {
            println!("{} histories, {} kinds of failure", seed + 1 - first, failures.len());
        }
    }
    reached.iter().for_each(|(path, count)| println!("{count:>8} {path}"));
    for (kind, seeds) in &failures {
        println!("FAILS {:>6} {kind} {:?}", seeds.len(), &seeds[..seeds.len().min(8)]);
    }
    if let Some((kind, seeds)) = failures.first_key_value() {
        panic!("{}", shrink(&strategy, seeds[0], kind));
    } else if count < USUAL_COUNT {
        return;
    }
    let missed: Vec<_> = MUST_REACH.iter().filter(|path| !reached.contains_key(**path)).collect();
    assert!(missed.is_empty(), "no history reached {missed:?}");
    // Refusing everything would keep the promise too, and so would calling everything a limit.
    assert!(reached["convergence at the first apply"] > count * 2 / 3);
    let beyond: u64 = reached.iter().filter(|(path, _)| path.starts_with("beyond")).map(|(_, count)| count).sum();
    assert!(beyond <= count / 100, "{beyond} histories went beyond the promise");
}
