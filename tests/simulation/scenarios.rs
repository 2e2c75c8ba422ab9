//! Histories written by hand: a kill at every call of the main sequences, and rare ones that once broke the promise.

use crate::history::Edit::*;
use crate::history::Landmark::*;
use crate::history::{Cue, Edit, Event, Fault, History, Jar, Landmark, Order, Run, Setup, Spoiler, Step};
use crate::operator::{Operator, judge, on_paused_clock};

pub fn apply(edits: &[Edit]) -> Step {
    Step::Apply(edits.to_vec(), Run::default())
}

pub fn with(landmark: Landmark, calls: u16, fault: Fault) -> Run {
    Run { faults: vec![(Cue(landmark, calls), fault)], ..Run::default() }
}

pub fn faulty(edits: &[Edit], landmark: Landmark, calls: u16, fault: Fault) -> Step {
    Step::Apply(edits.to_vec(), with(landmark, calls, fault))
}

/// Returns what the history reached.
#[track_caller]
fn holds(setup: Setup, steps: Vec<Step>) -> Vec<String> {
    let judgement = judge(&History { setup, steps }, true);
    assert!(judgement.violation.is_none(), "{}\n\n{:?}", judgement.trace.join("\n"), judgement.violation);
    assert!(!judgement.reached.iter().any(|path| path.starts_with("beyond")), "{}", judgement.trace.join("\n"));
    judgement.reached.into_iter().collect()
}

/// Kills the last step at each of its calls in turn, with that call still on its way. One more apply must mend it.
fn survives_every_kill(before: &[Step], order: Order, last: impl Fn(Run) -> Step + Sync) {
    let calls = on_paused_clock(async || {
        let mut operator = Operator::new(Setup::default(), false);
        for step in before.iter().chain([&last(Run { order, ..Run::default() })]) {
            operator.take(step).await;
        }
        operator.last.calls
    });
    assert!(calls > 20, "{calls}");
    for call in 0..calls {
        let killed = last(Run { order, ..with(Beginning, call, Fault::KillInFlight(call % 2)) });
        let reached = holds(Setup::default(), [before, &[killed]].concat());
        assert!(reached.iter().any(|path| path == "convergence at the first apply"), "call {call}: {reached:?}");
    }
}

#[test]
fn a_first_deployment_survives_every_kill() {
    survives_every_kill(&[], Order::DeleteFirst, |run| Step::Apply(Vec::new(), run));
}

#[test]
fn an_upgrade_survives_every_kill() {
    survives_every_kill(&[apply(&[])], Order::DeleteFirst, |run| Step::Apply(vec![Build(Jar::Good)], run));
}

#[test]
fn a_rollback_survives_every_kill() {
    survives_every_kill(&[apply(&[])], Order::CreateFirst, |run| Step::Apply(vec![Build(Jar::CrashesSoon)], run));
}

#[test]
fn blue_green_survives_every_kill() {
    survives_every_kill(&[apply(&[BlueGreen(Some(0))])], Order::Pulumi, |run| Step::Apply(vec![Arguments], run));
}

#[test]
fn a_suspension_survives_every_kill() {
    survives_every_kill(&[apply(&[])], Order::DeleteFirst, |run| Step::Apply(vec![Suspended(true)], run));
}

#[test]
fn two_first_applies_at_once_start_one_job() {
    holds(Setup::default(), vec![Step::Race(Run::default(), 0, Vec::new(), Run::default())]);
}

#[test]
fn a_job_that_a_forced_destroy_forgot_is_found_again() {
    holds(Setup::default(), vec![apply(&[]), Step::Force(with(Cancel, 0, Fault::Freeze(40))), apply(&[StartFrom(0)])]);
}

#[test]
fn an_application_is_not_deleted_while_its_job_may_still_start() {
    let killed = faulty(&[Build(Jar::Slow(400))], Submit, 1, Fault::Kill);
    holds(Setup::default(), vec![killed, Step::Destroy(Run::default())]);
}

#[test]
fn a_savepoint_that_somebody_else_took_is_never_disposed_of() {
    let overtaken = faulty(&[Arguments, KeepSavepoints(1)], Stop, 0, Fault::Meanwhile(Event::Stop));
    holds(Setup::default(), vec![apply(&[]), overtaken, apply(&[Arguments])]);
}

#[test]
fn a_stop_that_failed_earlier_is_not_taken_for_this_one() {
    let spoil = Step::Happen(Event::Spoil(Spoiler::Unwritable));
    holds(Setup::default(), vec![apply(&[]), spoil, apply(&[Arguments]), Step::RestoreStore]);
}

#[test]
fn there_is_a_way_to_another_cluster_without_a_deployment_in_the_state() {
    holds(Setup::default(), vec![apply(&[]), Step::ChangeEndpoint, apply(&[Deployed(false)])]);
}

#[test]
fn a_job_that_runs_on_behind_a_rerouted_address_gets_no_second_copy() {
    // Its checkpoints are a minute apart, which is longer than the tasks of a lost job linger.
    for seconds in [0, 30, 57, 59] {
        on_paused_clock(async || {
            let mut operator = Operator::new(Setup::default(), false);
            for step in [apply(&[]), Step::Wait(seconds), Step::Reroute, apply(&[])] {
                operator.take(&step).await;
            }
            assert_eq!(operator.last.error.expect("a second copy runs").summary, "The lost job still runs");
        });
    }
}

#[test]
fn a_job_never_seen_healthy_that_was_stopped_and_forgotten_is_not_rewound() {
    let unproven =
        [apply(&[]), faulty(&[Arguments], Submit, 2, Fault::Kill), Step::Wait(4000), Step::Happen(Event::Stop)];
    for forgetting in [&[Step::Wait(4000)][..], &[Step::Wait(2), Step::Happen(Event::Restart)]] {
        holds(Setup::default(), [&unproven, forgetting].concat());
        holds(Setup::default(), [&unproven, forgetting, &[apply(&[Suspended(true)])]].concat());
    }
}

#[test]
fn a_late_start_on_a_restarted_cluster_still_collides() {
    for private_disks in [false, true] {
        let late = faulty(&[Build(Jar::Slow(400))], Upload, 0, Fault::Meanwhile(Event::Restart));
        holds(Setup { private_disks, ..Setup::default() }, vec![late]);
    }
}

#[test]
fn a_job_that_one_listing_leaves_out_gets_no_second_copy() {
    for call in 0..20 {
        holds(Setup { foreign_job: Some(true), ..Setup::default() }, vec![faulty(&[], Beginning, call, Fault::Omit)]);
    }
}

#[test]
fn a_restart_does_not_free_the_id_of_a_start_that_got_through() {
    for call in 4..12 {
        let faults = vec![(Cue(Submit, 0), Fault::CtrlC), (Cue(Submit, call), Fault::Meanwhile(Event::Restart))];
        let interrupted = Step::Apply(vec![Arguments], Run { faults, ..Run::default() });
        holds(Setup::default(), vec![interrupted.clone()]);
        holds(Setup::default(), vec![apply(&[]), interrupted]);
    }
}

#[test]
fn a_savepoint_that_is_the_newest_state_is_not_disposed_of() {
    let last_word = faulty(&[TakeSavepoint], Checkpoint, 0, Fault::Meanwhile(Event::Fail));
    let reached = holds(Setup::default(), vec![apply(&[]), last_word, apply(&[])]);
    assert!(reached.iter().any(|path| path == "convergence at the first apply"), "{reached:?}");
    assert!(reached.iter().any(|path| path == "The savepoint was not disposed of"), "{reached:?}");
}

#[test]
fn a_savepoint_stays_while_the_state_that_came_after_it_cannot_be_found() {
    let last_word = faulty(&[TakeSavepoint], Checkpoint, 0, Fault::Meanwhile(Event::Cancel));
    let first = apply(&[Build(Jar::DropsCheckpoints)]);
    let reached = holds(Setup::default(), vec![first, last_word, Step::Happen(Event::Restart)]);
    assert!(reached.iter().any(|path| path == "The savepoint was not disposed of"), "{reached:?}");
}

#[test]
fn a_failed_first_deployment_leaves_no_job() {
    for jar in [Jar::ThrowsAfterSubmitting, Jar::SubmitsTwice, Jar::CrashesSoon, Jar::CannotCheckpoint, Jar::TooWide] {
        on_paused_clock(async || {
            let mut operator = Operator::new(Setup::default(), false);
            operator.take(&apply(&[Build(jar)])).await;
            assert!(operator.last.error.is_some() && operator.world.flink().oracle.running().is_empty(), "{jar:?}");
        });
    }
}

#[test]
fn submitting_an_old_start_again_does_not_make_its_job_new() {
    let unproven = faulty(&[Arguments], Submit, 2, Fault::Kill);
    let again = faulty(&[], Submit, 0, Fault::Meanwhile(Event::Restart));
    holds(
        Setup::default(),
        vec![apply(&[]), unproven, Step::Wait(100), Step::Happen(Event::Stop), Step::Wait(4000), again],
    );
}

#[test]
fn a_rollback_that_another_start_overtook_does_not_go_further_back() {
    for call in 2..7 {
        let killed = faulty(&[Build(Jar::MigratesAndCrashes)], SecondSubmit, call, Fault::Kill);
        holds(Setup::default(), vec![apply(&[]), killed, faulty(&[], Submit, 0, Fault::CtrlC)]);
    }
}
