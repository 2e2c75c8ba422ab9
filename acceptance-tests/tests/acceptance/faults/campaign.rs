//! One job, upgraded over and over, with a `kill -9` at a random step of each upgrade.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use testbed::job::Jar;
use testbed::proxy::{Fault, Gate};
use testbed::stack::Stack;
use testbed::terraform::Cli;

use super::kills::{Victim, has_deposed_object, hold_at_step, kill};
use super::{Act, behind_proxy, reaches};

/// `KILLS` and `SEED` choose the campaign. Three kills in four are followed by another, which then hits a recovery.
#[test]
#[ignore = "a campaign of many minutes"]
fn random_kills_lose_nothing() -> Result<()> {
    const MOST_STEPS: usize = 20;
    let number = |name, default| std::env::var(name).map_or(Ok(default), |value| value.parse::<u64>());
    let (wanted, seed) = (number("KILLS", 200)?, number("SEED", 1)?);
    let mut random = fastrand::Rng::with_seed(seed);
    let mut stack = Stack::on_session(Cli::Terraform)?;
    let proxy = behind_proxy(&mut stack)?;
    stack.set_arguments(&["--rate", "10"]);
    stack.deploy()?;

    let (began, mut kills, mut recoveries, mut after) = (Instant::now(), 0, 0, BTreeMap::<String, u32>::new());
    let mut late = Gate::default();
    for round in 0.. {
        let (build, gate) = (format!("round-{round}"), Gate::default());
        // The later steps are the ones that touch jobs.
        let step = random.usize(..MOST_STEPS).max(random.usize(..MOST_STEPS));
        let victim = [Victim::Machine, Victim::Provider][random.usize(..2)];
        let (manner, delay) = (random.u8(..4), Duration::from_millis(random.u64(..100)));
        let (arrives_late, recovers) = (random.bool(), random.u8(..4) == 0);
        let create_before_destroy = random.bool() || has_deposed_object(&stack)?;
        stack.config.create_before_destroy(create_before_destroy);
        stack.build(&Jar::new(&build))?;

        proxy.take_log();
        hold_at_step(&proxy, step, if manner == 0 { Fault::HoldRequest } else { Fault::HoldAnswer }(gate.clone()));
        let mut apply = stack.spawn_apply()?;
        let reached = reaches(&mut apply, &gate)?;
        late.open();
        if manner >= 2 {
            // Running on for a moment reaches the steps that make no request, such as writes to the store.
            gate.open();
            std::thread::sleep(delay);
        }
        if reached && apply.is_running()? {
            kill(apply, victim)?;
            kills += 1;
            let log = proxy.take_log();
            let act = log.iter().rev().find_map(|request| Act::ALL.into_iter().find(|act| act.request()(request)));
            *after.entry(act.map_or("nothing".to_owned(), |act| format!("{act:?}"))).or_default() += 1;
            println!("round {round}: kill {kills}, of the {victim:?} at step {step}, after {act:?}");
        } else {
            apply.wait()?.succeeded().with_context(|| format!("in round {round}"))?;
        }
        proxy.heal();
        late = if arrives_late { gate } else { Gate::default() };
        ensure!(stack.live_jobs()?.len() <= 1, "two jobs are live in round {round}");

        if recovers || kills == wanted {
            stack.converge_on(&build).with_context(|| format!("after round {round}"))?;
            stack.journal.read()?.check_state_kept()?;
            recoveries += 1;
        }
        if kills == wanted {
            break;
        }
    }
    stack.finish_after_failures()?;
    let history = stack.journal.read()?;
    println!("{kills} kills and {recoveries} recoveries in {:?}; kills by the last act: {after:?}", began.elapsed());
    println!("{} jobs counted {} records: {:?}", history.runs.len(), history.records.len(), history.audit());
    Ok(())
}
