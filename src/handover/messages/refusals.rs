//! Things that the provider will not do, because they could lose state or start a second copy.

use super::{FORCE_DESTROY, directories, indented, leads, quoted};
use crate::ledger::ids::JobId;
use crate::ledger::{Ledger, Run, State};
use crate::problem::Problem;
use crate::service::{Application, Listed};

pub fn no_such_version(app: &Application, id: &str) -> Problem {
    let detail = format!(
        "Application {:?} has no version {id}. Use the `application_version_id` of one of its own versions.",
        app.name
    );
    Problem::new("The version does not exist", detail).at("version_id")
}

pub fn create_while_forced() -> Problem {
    Problem::new(
        "FLINK_FORCE_DESTROY is set",
        "It lets deletes give up state, so nothing is deployed while it is set. Run `unset FLINK_FORCE_DESTROY` and apply \
         again.",
    )
}

pub fn two_deployments(app: &Application) -> Problem {
    let detail = format!(
        "This apply has already deployed {:?}, and a second deployment would stop the first one's job. Give each \
         deployment a flink_jar_application of its own.",
        app.name
    );
    Problem::new("Two deployments share one application", detail).at("application_id")
}

pub fn superseded(deployment_id: &str) -> Problem {
    let detail = format!("Another deployment has taken the place of {deployment_id}. No job was touched. Plan again.");
    Problem::new("The deployment has been superseded", detail)
}

pub fn unknown_state(ledger: &Ledger, why: &str) -> Problem {
    let problem = Problem::new(
        "The job's newest state cannot be found",
        format!(
            "Nothing was started, because {why}.\n\n{}\n\nName the newest savepoint, or `chk-N` directory with a \
             `_metadata` file, in the deployment:\n\n  starting_savepoint = \"<its path>\"\n\nOr, to start empty, apply once \
             with:\n\n  upgrade_mode = \"stateless\"",
            leads(ledger)
        ),
    );
    let Some(applied) = &ledger.applied_savepoint else { return problem };
    let respelled = applied.strip_suffix("/_metadata").map_or_else(|| format!("{applied}/_metadata"), str::to_owned);
    problem.and(format!(
        "The last `starting_savepoint` has been applied, and counts only once. To go back to it after all, spell it \
         anew:\n\n  starting_savepoint = {}",
        quoted(&respelled)
    ))
}

pub fn savepoint_left_over(back_end: &str, ledger: &Ledger) -> Problem {
    let detail = format!(
        "A job has started from this savepoint already. {back_end} cannot remember that, so this replacement would go back \
         to it and lose the state since.\n\nRemove `starting_savepoint`, and the job goes on from its newest state."
    );
    let again = match ledger.newest_state() {
        Some(State::Unknown(_)) => {
            "That state is unknown now. To start from the same savepoint again, keep the line and \
                                    remove the deployment from Terraform's state with `terraform state rm`."
        }
        _ => "To go back on purpose, apply once without the line, and then set it again.",
    };
    Problem::new("`starting_savepoint` has been applied", detail).and(again).at("starting_savepoint")
}

pub fn started_elsewhere(ledger: &Ledger, run: &Run, address: &str) -> Problem {
    Problem::new(
        "The job was started on another cluster",
        format!(
            "Job {} was started at {}, and may still run there. The cluster at {address} does not know it, so nothing was \
             started.\n\nTo move the job, put the old address back and apply with `suspended = true`. Then change the address, \
             and apply with `suspended = false`.\n\nIf the old cluster is gone for good, run this, and then apply with \
             `starting_savepoint` set to the job's newest state:\n\n  {FORCE_DESTROY}\n\n{}",
            run.job_id,
            run.site.address,
            leads(ledger)
        ),
    )
}

pub fn still_checkpointing(run: &Run) -> Problem {
    Problem::new(
        "The lost job still runs",
        format!(
            "The cluster does not know job {}, but new checkpoints appear in:\n\n{}\n\nNothing was started. Find the cluster \
             that runs it and point the provider there, or stop the job there. Then apply again.",
            run.job_id,
            directories(run).unwrap_or_default()
        ),
    )
}

pub fn cancel_would_lose_state(run: &Run, hazard: &str, restarting: bool, cause: Option<String>) -> Problem {
    let job = &run.job_id;
    let problem = if restarting {
        let cause = cause.map(|cause| format!(" It fails with:\n\n{}", indented(&cause))).unwrap_or_default();
        let detail = format!(
            "Job {job} keeps restarting, so it cannot take a savepoint. Cancelling it would lose its state, because \
             {hazard}.{cause}\n\nIf you can fix the cause from outside, do so and apply again."
        );
        Problem::new("The job can be neither stopped nor cancelled", detail)
    } else {
        let detail = format!(
            "\"last_state\" cancels job {job}, which would lose its state, because {hazard}. Use \
             `upgrade_mode = \"savepoint\"`."
        );
        Problem::new("The job cannot be cancelled safely", detail).at("upgrade_mode")
    };
    problem.and(
        "To give that state up, name a savepoint or a copy of a checkpoint in `starting_savepoint`, or start empty with \
         `upgrade_mode = \"stateless\"`.",
    )
}

/// `kept` is a live job that the application owns or is to take over.
pub fn second_copy(job: &Listed, kept: &str) -> Problem {
    let detail = format!(
        "Job {} ({:?}) runs beside job {kept}, which is the one that this deployment would resume from. No job was \
         started or stopped.\n\nIf it is a second copy, end it and apply again:\n\n  flink cancel {}\n\nIf it is another \
         job altogether, give this application another name.",
        job.id, job.name, job.id
    );
    Problem::new("Two jobs of this name are running", detail)
}

pub fn namesake(app: &Application, job: &Listed, kept: Option<&str>) -> Problem {
    if let Some(kept) = kept {
        return second_copy(job, kept);
    }
    Problem::new(
        "A job of this name is already running",
        format!(
            "The cluster runs job {} ({:?}), which application {:?} does not own. Nothing was started.\n\nIf Terraform's state \
             was lost, import the application that owns it. To stop it and resume from its state, add this to the \
             deployment:\n\n  take_over_job_id = {}\n\nIf it is another job altogether, give this application another name.",
            job.id,
            job.name,
            app.name,
            quoted(&job.id)
        ),
    )
}

pub fn unrecorded_job(app: &Application, jobs: &[Listed]) -> Problem {
    let ours = jobs.iter().filter_map(|job| {
        let id = JobId::parse(&job.id).filter(|id| id.belongs_to(&app.key.id))?;
        Some((job.live, id.number, job.id.as_str()))
    });
    let (live, _, job) = ours.max().unwrap_or_default();
    let way_on = if live {
        format!("take the job over with its state:\n\n  take_over_job_id = {}", quoted(job))
    } else {
        "set `starting_savepoint` to the newest savepoint or checkpoint that the application's jobs left.".to_owned()
    };
    Problem::new(
        "The store is out of date",
        format!(
            "The cluster {} job {job} of application {:?}, which the store has no record of. The store may be an old copy. No \
             job was started or stopped.\n\nPoint `store` at the current one. If that is lost, {way_on}",
            if live { "runs" } else { "has run" },
            app.name
        ),
    )
}

pub fn unknown_deployment(app: &Application, id: &str) -> Problem {
    Problem::new(
        "The store is out of date",
        format!(
            "The store has no record of deployment {id} of application {:?}. It may be an old copy. No job was touched.\n\n\
             Point `store` at the current one. {}",
            app.name,
            crate::store::starting_over(false)
        ),
    )
}

pub fn start_pending(run: &Run) -> Problem {
    let detail = format!(
        "Job {} was submitted and has not appeared, but its main() may still be running. Without the application, nothing \
         would stop it. Destroy again in a few minutes. To stop waiting for it, run:\n\n  {FORCE_DESTROY}",
        run.job_id
    );
    Problem::new("A job of this application may still start", detail)
}

pub fn take_over_beside_own_job(own: &Run, named: &str) -> Problem {
    let detail = format!(
        "It runs job {}, so taking over job {named} would discard the state of one of them. Remove `take_over_job_id`, or \
         first apply with `suspended = true`.",
        own.job_id
    );
    Problem::new("The application already has a job", detail).at("take_over_job_id")
}

pub fn no_job_to_take_over(named: &str, jobs: &[Listed]) -> Problem {
    let live: Vec<_> =
        jobs.iter().filter(|job| job.live).take(20).map(|job| format!("{} {:?}", job.id, job.name)).collect();
    let running = if live.is_empty() {
        "It runs none.".to_owned()
    } else {
        format!("It runs:\n\n{}", indented(&live.join("\n")))
    };
    let detail = format!(
        "The cluster does not know job {named}. {running}\n\nCorrect the ID or, if the job has ended, name its savepoint in \
         `starting_savepoint` instead."
    );
    Problem::new("There is no such job to take over", detail).at("take_over_job_id")
}

pub fn other_application(from: &str) -> Problem {
    let detail = format!(
        "State belongs to an application, and this deployment would leave application {from} for another one. Its job \
         would stop, and the new one would start empty.\n\nIf the application was renamed in the configuration, add a `moved` \
         block for it. If it is being replaced, undo the change that replaces it. Otherwise say where the job starts, with \
         one of:\n\n  starting_savepoint = \"<a savepoint's path>\"\n  take_over_job_id   = \"<a running job's ID>\"\n  \
         upgrade_mode       = \"stateless\""
    );
    Problem::new("The job would start without its state", detail).at("application_id")
}

/// Blocks that import `holder`, its deployment and that deployment's version.
fn import_blocks(holder: &Application) -> String {
    let id = holder.key.to_string();
    let mut label: String = holder.name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if !label.starts_with(|c: char| c.is_ascii_alphabetic()) {
        label.insert(0, '_');
    }
    let block = |kind: &str, id: &str| format!("import {{\n  to = {kind}.{label}\n  id = {}\n}}", quoted(id));
    let current = holder.ledger.current_deployment();
    let deployed =
        holder.versions.iter().find(|version| current.is_some_and(|current| current.jar.version_id == version.id));
    let mut blocks = vec![block("flink_jar_application", &id)];
    blocks.extend(deployed.map(|version| block("flink_jar_application_version", &format!("{id}/{}", version.id))));
    blocks.extend(current.map(|current| block("flink_jar_application_deployment", &format!("{id}/{}", current.id))));
    indented(&blocks.join("\n"))
}

pub fn twin_application(twin: &Application) -> Problem {
    let detail = format!(
        "Another application named {:?} has state or is starting a job, as happens when two first applies run at once. \
         Nothing was started.\n\nIf that application is the one to keep, remove this one and its version from Terraform's \
         state with `terraform state rm`, and add these blocks, with each `to` set to your resource's address:\n\n{}\n\nIf \
         you mean another job, choose another name.",
        twin.name,
        import_blocks(twin)
    );
    Problem::new("Two applications have one name", detail)
}

pub fn name_has_state(holder: &Application) -> Problem {
    let detail = format!(
        "An application named {:?} exists and has state, which a new one would start without.\n\nIf you renamed a resource, a \
         module or a `for_each` key, add a `moved` block. If Terraform's state was lost, add these blocks, with each `to` set \
         to your resource's address:\n\n{}\n\nIf you mean another job, choose another name.",
        holder.name,
        import_blocks(holder)
    );
    Problem::new("An application of this name already has state", detail).at("name")
}

pub fn nothing_to_save(ledger: &Ledger, deployment_id: &str) -> Problem {
    let problem = Problem::new(
        "The deployment has no running job",
        format!(
            "A savepoint can only be taken of a running job, and deployment {deployment_id} has none. Deploy or resume it first."
        ),
    );
    match ledger.newest_state() {
        Some(State::Known(newest)) => problem.and(format!("The application's newest state is:\n\n  {}", newest.path)),
        _ => problem,
    }
    .at("deployment_id")
}
