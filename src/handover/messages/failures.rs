//! Acts that were tried and went wrong.

use std::time::Duration;

use super::{directories, indented};
use crate::clock::spell;
use crate::ledger::Run;
use crate::problem::Problem;
use crate::service::{Application, SavepointRequest, StopFailure, StopFailureKind};

pub fn came_back(run: &Run) -> Problem {
    Problem::new(
        "The job came back",
        format!(
            "The cluster had forgotten job {} and now runs it again, as after a failover. Apply again.",
            run.job_id
        ),
    )
}

/// Whether a job that takes no savepoint could hand over a checkpoint instead.
pub enum Checkpoints {
    /// The service gives no access to them.
    Hidden,
    Usable,
    /// Why a cancel would lose them.
    AtRisk(String),
}

pub fn savepoint_failed(
    run: &Run,
    request: &SavepointRequest,
    failure: &StopFailure,
    cause: Option<String>,
    checkpoints: Checkpoints,
) -> Problem {
    let target = request.directory.as_ref().map(|directory| format!(" into {directory}")).unwrap_or_default();
    let causes: Vec<_> =
        [failure.cause.clone()].into_iter().chain(cause.filter(|cause| *cause != failure.cause)).collect();
    let problem = Problem::new(
        "The running job could not take a savepoint",
        format!("Stopping job {} with a savepoint{target} failed:\n\n{}", run.job_id, indented(&causes.join("\n"))),
    );
    match (failure.kind, checkpoints) {
        (StopFailureKind::Undisturbed, _) => problem
            .and(
                "Set `savepoint_directory` to a directory that the JobManager and every TaskManager can write to, and \
                 apply again.",
            )
            .at("savepoint_directory"),
        (_, Checkpoints::Hidden) => problem.and("Fix the cause and apply again."),
        (_, Checkpoints::AtRisk(hazard)) => problem.and(format!(
            "Fix the cause and apply again. A checkpoint cannot take the savepoint's place, because {hazard}. To give the \
             job's state up, first run:\n\n  flink cancel {}",
            run.job_id
        )),
        (_, Checkpoints::Usable) => problem.and(
            "Fix the cause and apply again. If this job cannot take savepoints, resume from its newest checkpoint \
             instead:\n\n  upgrade_mode = \"last_state\"",
        ),
    }
}

pub fn start_rejected(run: &Run, cause: &str) -> Problem {
    let from = run.origin.as_ref().map(|origin| format!(" from {origin}")).unwrap_or_default();
    let version = run.deployment.jar.version;
    let problem = Problem::new(
        "The job did not start",
        format!("Starting version {version}{from} failed:\n\n{}", indented(cause)),
    );
    if cause.contains("Cannot map checkpoint/savepoint state") {
        problem.and(
            "The state has an operator that this jar lacks. Give the operator its old `uid`, or drop its state \
             with:\n\n  allow_non_restored_state = true",
        )
    } else if cause.contains("Cannot find checkpoint or savepoint") || cause.contains("Cannot find meta data file") {
        if is_named(run) {
            let advice = "The cluster finds no savepoint there. Correct or remove `starting_savepoint`. A running job \
                          deletes each checkpoint when it completes the next.";
            problem.and(advice).at("starting_savepoint")
        } else {
            problem.and(
                "The cluster cannot find the application's newest state. Put it back, or name another savepoint or a \
                 copy:\n\n  starting_savepoint = \"<its path>\"",
            )
        }
    } else {
        problem
    }
}

fn is_named(run: &Run) -> bool {
    let named = run.trial.as_ref().and_then(|trial| trial.starting_savepoint.as_ref());
    run.origin.as_ref().is_some_and(|origin| Some(&origin.path) == named)
}

pub fn submitted_twice() -> String {
    "The job's ID was submitted twice. A jar's main() must call execute() exactly once.".to_owned()
}

pub fn start_unanswered(run: &Run, instead: &str) -> Problem {
    Problem::new(
        "The cluster did not answer the start",
        format!("Job {} was submitted, but this came instead of Flink's answer:\n\n{}", run.job_id, indented(instead)),
    )
}

pub fn job_ids_taken(app: &Application) -> Problem {
    Problem::new(
        "The cluster turned down every job ID",
        format!("It has already seen each ID that was tried for {:?}. Apply again to try the next ones.", app.name),
    )
}

pub fn unhealthy(run: &Run, symptom: &str, cause: Option<String>) -> Problem {
    let (version, job) = (run.deployment.jar.version, &run.job_id);
    let cause = cause.map_or(".".to_owned(), |cause| format!(":\n\n{}", indented(&cause)));
    let problem =
        Problem::new("The job did not become healthy", format!("Job {job} of version {version} {symptom}{cause}"));
    if cause.contains("Unexpected state handle type") {
        problem.and(
            "The state was written by another state backend. To change backends, stop the old job with:\n\n  \
             savepoint_format = \"canonical\"",
        )
    } else {
        problem
    }
}

pub fn no_savepoint_for_green(problem: Problem) -> Problem {
    problem.and(
        "The new job needs a savepoint to start beside the old one. If that job can take none, remove `blue_green`.",
    )
}

pub fn green_too_slow(limit: Duration) -> Problem {
    let detail =
        format!("It was not healthy within `abort_grace_period` ({}). Raise that if it needs longer.", spell(limit));
    Problem::new("The job did not become healthy", detail).at("blue_green")
}

pub fn no_answer_in(limit: Duration) -> Problem {
    Problem::new("The cluster did not answer", format!("It had {}.", spell(limit)))
}

/// Reasons for unknown state, which the ledger keeps.
pub fn nothing_in_directories(run: &Run) -> String {
    let looked =
        if directories(run).is_some() { "its directories hold no snapshot" } else { "it has no known directory" };
    format!("the cluster has forgotten job {}, and {looked}", run.job_id)
}

pub fn records_behind() -> String {
    "the cluster has run a later job of this application than the store knows of".to_owned()
}

pub fn forced_to_forget(run: &Run) -> String {
    format!("job {} was forgotten by FLINK_FORCE_DESTROY", run.job_id)
}
