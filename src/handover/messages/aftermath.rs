//! What runs after a failure, and where the state is.

use super::{FORCE_DESTROY, indented, leads};
use crate::ledger::{Ledger, Run, State};
use crate::problem::Problem;

pub enum Rollback {
    /// The old job was never stopped, or there is none to bring back.
    Needless,
    Done(Repeats),
    Failed(Problem),
}

/// What a rollback makes the sinks see again.
#[derive(Clone, Copy)]
pub enum Repeats {
    /// No job came between the stop and the rollback.
    Nothing,
    /// What the failed job wrote after its last checkpoint.
    Uncommitted,
    Everything,
}

pub fn aftermath(problem: Problem, ledger: &Ledger, rollback: &Rollback) -> Problem {
    let problem = match (rollback, &ledger.run) {
        (Rollback::Done(repeats), Some(run)) => return with_next_step(problem.and(rolled_back(run, *repeats))),
        (Rollback::Failed(also), _) if *also != problem => {
            problem.and(format!("Undoing the hand-over failed too:\n\n{}", indented(&also.to_string())))
        }
        _ => problem,
    };
    let problem = match ledger.beside.as_ref().filter(|beside| beside.ended.is_none()) {
        Some(beside) => {
            problem.and(format!("Job {} may still run as a second copy. Apply again to end it.", beside.job_id))
        }
        None => problem,
    };
    match standing(ledger) {
        Some(_) if problem.detail.contains(&leads(ledger)) => problem,
        Some(standing) => with_next_step(problem.and(standing)),
        None => with_next_step(problem),
    }
}

/// For a failure to settle what an earlier run left. A job that is simply live may not have been looked at yet.
pub fn aftermath_of_settling(problem: Problem, ledger: &Ledger) -> Problem {
    let is_unfinished = ledger.runs().any(|run| run.ended.is_none() && (run.trial.is_some() || run.stopping));
    if problem.mentions("nothing was started") {
        problem
    } else if is_unfinished {
        aftermath(problem, ledger, &Rollback::Needless)
    } else {
        problem.and("No new job was started.")
    }
}

fn with_next_step(problem: Problem) -> Problem {
    if problem.mentions("apply again") { problem } else { problem.and("Once the cause is gone, apply again.") }
}

pub fn aftermath_of_delete(problem: Problem, ledger: &Ledger) -> Problem {
    let problem = standing(ledger).into_iter().fold(problem, Problem::and);
    problem.and(format!("To end the job at the cost of its newest state, run:\n\n  {FORCE_DESTROY}"))
}

fn rolled_back(run: &Run, repeats: Repeats) -> String {
    let origin = run
        .origin
        .as_ref()
        .map_or(" It keeps no state.".to_owned(), |origin| format!(" It resumed from:\n\n  {}", origin.path));
    let output = match repeats {
        Repeats::Nothing => "No other job ran in between.",
        Repeats::Uncommitted => {
            "No committed output is repeated, but a sink without transactions may see the failed job's records again."
        }
        Repeats::Everything => "Output that the failed job wrote may be written again.",
    };
    format!(
        "The previous deployment (version {}) was restarted, and runs as job {}.{origin}\n\n{output}",
        run.deployment.jar.version, run.job_id
    )
}

fn standing(ledger: &Ledger) -> Option<String> {
    let run = ledger.run.as_ref()?;
    let job = &run.job_id;
    Some(match ledger.newest_state() {
        None if run.stopping => format!(
            "Job {job} was asked to stop with a savepoint, and may have done so: then nothing runs now. Apply again to \
             finish the stop and go on from that savepoint."
        ),
        None if run.trial.is_some() => {
            let before = run.trial.as_ref().and_then(|trial| trial.baseline.clone().into_snapshot());
            let before = before.map(|before| format!(" The state before it is safe in:\n\n  {}", before.path));
            format!(
                "Job {job} may be running, but was not seen healthy. Apply again: that keeps it if it is, and ends it if \
                 not.{}",
                before.unwrap_or_default()
            )
        }
        None => format!("Job {job} was left running, with its state."),
        Some(State::None) => "No job runs now for this application, which has no state to lose.".to_owned(),
        Some(State::Known(newest)) => {
            format!("No job runs now. The next apply resumes from the newest state:\n\n  {}", newest.path)
        }
        Some(State::Unknown(why)) => format!(
            "No job runs now, and the newest state is unknown: {why}. Set `starting_savepoint` to go on.\n\n{}",
            leads(ledger)
        ),
    })
}
