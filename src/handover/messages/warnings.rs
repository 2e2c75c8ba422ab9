//! What a user should know although the work goes on.

use std::time::Duration;

use jiff::Timestamp;

use super::{directories, ending, indented, leads};
use crate::clock::spell;
use crate::ledger::{Ended, Ledger, Remains, Run, Snapshot, State};
use crate::problem::Problem;
use crate::service::Application;

pub fn will_start_from_named(ledger: &Ledger, named: &Snapshot) -> Problem {
    let rewinds = if ledger.has_state() {
        " It does not go on from the application's newest state, and output since that savepoint is written again."
    } else {
        ""
    };
    let detail = format!(
        "The job will start from:\n\n  {}\n\nThis happens once; later upgrades go on from the job's own state.{rewinds}",
        named.path
    );
    Problem::new("The job will start from a named savepoint", detail).at("starting_savepoint")
}

pub fn will_take_over(job_id: &str) -> Problem {
    let detail = format!(
        "Job {job_id} will be stopped with a savepoint if it runs, and this deployment will resume from its newest state. The \
         provider does not have that job's jar, so there can be no rollback: if the new job fails, nothing runs until an \
         apply succeeds.\n\nAs with `flink stop`, a job that takes no checkpoints ends if its savepoint fails. If it has no \
         checkpoint directory, Flink fails any savepoint of more than 5 MB."
    );
    Problem::new("A running job will be taken over", detail).at("take_over_job_id")
}

pub fn will_start_empty(ledger: &Ledger) -> Problem {
    let state = match ledger.newest_state() {
        Some(State::Known(newest)) => format!("That state stays in:\n\n  {}", newest.path),
        Some(_) => leads(ledger),
        None => "The running job will be stopped with a savepoint, which is kept.".to_owned(),
    };
    let detail = format!("The application has state, but `upgrade_mode` is \"stateless\". {state}");
    Problem::new("The job will start empty", detail).at("upgrade_mode")
}

pub fn will_refuse(ledger: &Ledger, why: &str) -> Problem {
    let detail = format!(
        "The apply will refuse to start a job, because {why}.\n\n{}\n\nSet `starting_savepoint` to the newest state, or \
         `upgrade_mode = \"stateless\"` to start empty.",
        leads(ledger)
    );
    Problem::new("The job's newest state cannot be found", detail)
}

pub fn will_start_from_checkpoint(run: &Run, newest: &Snapshot) -> Problem {
    let seconds = newest.taken_at.map(|at| (Timestamp::now().as_second() - at.as_second()).max(1).unsigned_abs());
    let age =
        seconds.map(|seconds| format!(", which is {} old", spell(Duration::from_secs(seconds)))).unwrap_or_default();
    let detail = format!(
        "Job {} {} without a savepoint. The new job will resume from the newest checkpoint{age}:\n\n  {}",
        run.job_id,
        ending(run.ending()),
        newest.path
    );
    Problem::new("The job will start from a checkpoint", detail)
}

pub fn will_trace_lost_job(run: &Run) -> Problem {
    let directories = directories(run).map(|places| format!(":\n\n{places}")).unwrap_or_else(|| ".".to_owned());
    let detail = format!(
        "The cluster no longer knows job {}, which was started at {}. If that is this cluster, the apply will wait until the \
         job's tasks must have ended, and resume from its newest checkpoint or savepoint. It will refuse unless it can read \
         one in the job's own directories{directories}",
        run.job_id, run.site.address
    );
    Problem::new("The job is lost", detail)
}

pub fn may_cancel(run: &Run) -> Problem {
    let detail = format!(
        "Not all tasks of job {} are running. If it does not recover in time to take a savepoint, it will be cancelled, and \
         the new job will resume from its newest retained checkpoint.",
        run.job_id
    );
    Problem::new("The job may start from a checkpoint", detail)
}

pub fn may_refuse(run: &Run) -> Problem {
    let detail = format!(
        "Job {} is not running, and only a running job can take a savepoint. If it does not recover in time, the apply will \
         leave it as it is and fail.",
        run.job_id
    );
    Problem::new("The job may not be able to hand over its state", detail)
}

pub fn cancelled_without_state(run: &Run, hazard: &str) -> Problem {
    let detail = format!("Job {} could not take a savepoint and was cancelled, although {hazard}.", run.job_id);
    Problem::new("The previous job's state was not kept", detail)
}

pub fn job_without_owner(app: &Application, run: &Run) -> Problem {
    let detail = format!(
        "Job {} of application {:?} runs, but an interrupted or failed apply left it without a deployment. The next \
         deployment of this application takes it over with its state, and destroying the application stops it.",
        run.job_id, app.name
    );
    Problem::new("A job runs without a deployment", detail)
}

pub fn may_still_start(run: &Run) -> Problem {
    let detail = format!(
        "Job {} was submitted but has not appeared, and its submission could not be withdrawn. If the cluster lists it \
         later, apply again or cancel it.",
        run.job_id
    );
    Problem::new("A job may still start", detail)
}

pub fn lost_at_delete(run: &Run) -> Problem {
    let directories = directories(run).map(|places| format!(" Its state is in:\n\n{places}")).unwrap_or_default();
    let detail = format!(
        "The cluster no longer knows job {}, which was started at {}, so it could not be stopped. Check that it does not run \
         there.{directories}",
        run.job_id, run.site.address
    );
    Problem::new("The job is lost", detail)
}

pub fn final_state(app: &Application, ledger: &Ledger) -> Option<Problem> {
    let name = &app.name;
    Some(match ledger.newest_state() {
        Some(State::None) => return None,
        Some(State::Known(newest)) => Problem::new(
            "The job's final state was kept",
            format!(
                "Application {name:?} is gone. To resume its job, set `starting_savepoint` to:\n\n  {}",
                newest.path
            ),
        ),
        _ => {
            Problem::new("The job's final state is unknown", format!("Application {name:?} is gone. {}", leads(ledger)))
        }
    })
}

/// `ended` is `None` for a job that could not be reached.
pub fn forced_end(run: &Run, ended: Option<&Ended>) -> Problem {
    let (job, address) = (&run.job_id, &run.site.address);
    let detail = match ended.map(|ended| &ended.remains) {
        Some(Remains::Snapshot(left)) => {
            format!("Job {job} was ended without a savepoint. It left:\n\n  {}", left.path)
        }
        Some(_) => format!("Job {job} was ended without a savepoint."),
        None => {
            let state = directories(run).map(|places| format!(" Its state is in:\n\n{places}")).unwrap_or_default();
            format!("Job {job} could not be reached and was forgotten. It may still run at {address}.{state}")
        }
    };
    Problem::new("FLINK_FORCE_DESTROY is set", detail)
}

pub fn forgotten(problem: &Problem) -> Problem {
    let detail = format!(
        "The object was forgotten, and its job may still run, despite this:\n\n{}",
        indented(&problem.to_string())
    );
    Problem::new("FLINK_FORCE_DESTROY is set", detail)
}

pub fn savepoint_in_use(user: &Application, path: &str) -> Problem {
    let detail =
        format!("Application {:?} still depends on it. Delete it yourself once it does not:\n\n  {path}", user.name);
    Problem::new("The savepoint was not disposed of", detail).at("dispose_on_destroy")
}

pub fn not_pruned(path: &str, problem: &Problem) -> Problem {
    let detail = format!("The next hand-over tries again to dispose of {path}.\n\n{}", indented(&problem.to_string()));
    Problem::new("An old savepoint was not disposed of", detail)
}

pub fn not_vacated(problem: &Problem) -> Problem {
    let detail = format!("Its job has ended and its state is on record, but it may still take resources.\n\n{problem}");
    Problem::new("An idle cluster was not removed", detail)
}
