//! When a deployment is replaced, and what a plan says about the start that follows.

use serde::{Deserialize, Serialize};
use tfplug::{Call, CreatePlan, UpdatePlan, Value};

use super::{DeploymentModel, Deployments, adoption};
use crate::handover::{Drift, Lookup, Wish, messages};
use crate::problem::{Problem, Result};
use crate::resources::backend::budget;
use crate::resources::text::folded;
use crate::resources::{Backend, warn};

/// Every record of the application repeats its deployment's settings.
const MOST_SETTINGS_BYTES: usize = 16 << 20;

/// A deployment's private data.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    /// Set by the plan of a new deployment. In Terraform's default order, the old one's delete is given it.
    pub successor: Option<Successor>,
    /// The attributes that an import could not learn, and takes from the configuration.
    pub unreported: Vec<String>,
    /// The state came from Aiven's records, and no configuration has been applied to it yet.
    pub adopting: bool,
}

/// What a planned deployment says about where its job starts.
#[derive(Serialize, Deserialize)]
pub struct Successor {
    /// `None` while it is unknown.
    application_id: Option<String>,
    starting_savepoint: Option<String>,
    take_over_job_id: Option<String>,
    /// It is stateless, or names a start that is not known yet.
    starts_elsewhere: bool,
}

impl Successor {
    fn of(planned: &DeploymentModel) -> Self {
        let Wish { starting_savepoint, take_over_job_id } = planned.wish();
        let is_unknown = planned.starting_savepoint.is_unknown() || planned.take_over_job_id.is_unknown();
        let starts_elsewhere = is_unknown || !planned.policy().keeps_state();
        Self { application_id: folded(&planned.application_id), starting_savepoint, take_over_job_id, starts_elsewhere }
    }

    pub fn continues(&self, old: &DeploymentModel) -> bool {
        self.application_id == folded(&old.application_id)
    }

    /// Refuses a move to another application that would silently leave the state behind.
    pub fn check_move(&self, old: &DeploymentModel) -> Result<()> {
        let before = old.wish();
        let is_new = |now: &Option<String>, before: &Option<String>| now.is_some() && now != before;
        let is_meant = self.starts_elsewhere
            || is_new(&self.starting_savepoint, &before.starting_savepoint)
            || is_new(&self.take_over_job_id, &before.take_over_job_id);
        if self.continues(old) || is_meant || !old.policy().keeps_state() {
            return Ok(());
        }
        Err(messages::other_application(old.application_id.as_str().unwrap_or_default()))
    }
}

pub fn check_size(config: &DeploymentModel) -> Result<()> {
    let options = config.flink_configuration.entries().map(|(key, value)| key.len() + value.len());
    let sizes = [
        (config.program_args.items().map(String::len).sum(), "program_args"),
        (config.secret_args.items().map(String::len).sum(), "secret_args"),
        (options.sum::<usize>(), "flink_configuration"),
    ];
    match sizes.iter().max() {
        Some((_, largest)) if sizes.iter().map(|(size, _)| size).sum::<usize>() > MOST_SETTINGS_BYTES => {
            let detail = format!(
                "Arguments and options may take {} MiB in all. Pass a file's location instead.",
                MOST_SETTINGS_BYTES >> 20
            );
            Err(Problem::new(format!("`{largest}` is too large"), detail).at(largest))
        }
        _ => Ok(()),
    }
}

fn check(backend: &Backend, config: &DeploymentModel, planned: &DeploymentModel) -> Result<()> {
    backend.check_supported(<Deployments as tfplug::Resource>::NAME, config)?;
    config.place.planned_scope(backend)?;
    if !config.kubernetes.is_null() && !backend.rules().runs_pods() {
        let summary = format!("`kubernetes` is not supported on {}", backend.rules().name());
        let detail = "It describes a job's own pods. Remove it, or set `kubernetes` in the provider block.";
        return Err(Problem::new(summary, detail).at("kubernetes"));
    }
    backend.rules().check(&planned.job(), &planned.policy())
}

pub async fn create(
    cx: &mut Call<Deployments>,
    CreatePlan { config, planned }: &CreatePlan<DeploymentModel>,
) -> Result<()> {
    cx.private = Notes { successor: Some(Successor::of(planned)), ..Notes::default() };
    let Some(backend) = cx.data.backend.as_ref().filter(|backend| !backend.handover.is_forced()) else { return Ok(()) };
    check(backend, config, planned)?;
    if !config.application_id.is_known() || config.place.planned_scope(backend)?.is_none() {
        return Ok(());
    }
    let budget = budget(cx, config.timeouts.read());
    let app = budget.spend(config.place.parent(backend, &config.application_id)).await?;
    let start = [&planned.starting_savepoint, &planned.take_over_job_id, &planned.upgrade_mode];
    if planned.suspended.is_true() || start.into_iter().any(Value::is_unknown) {
        return Ok(());
    }
    backend.handover.check_start(&app, &planned.wish(), planned.policy().keeps_state())?;
    // This plan is made again after the old deployment's delete, when an error would leave its job without an owner.
    match budget.spend(backend.handover.forecast(app, &planned.wish(), planned.policy().keeps_state())).await {
        Ok(warning) => warn(cx, warning),
        Err(problem) => tracing::warn!(%problem, "cannot tell how the job will start"),
    }
    Ok(())
}

pub async fn update(cx: &mut Call<Deployments>, plan: &mut UpdatePlan<DeploymentModel>) -> Result<()> {
    cx.private.successor = None;
    let backend = cx.data.backend.as_ref();
    let is_forced = backend.is_some_and(|backend| backend.handover.is_forced());
    if !is_forced {
        Successor::of(&plan.planned).check_move(&plan.prior)?;
        // The service has taken the running job's arguments, and new ones are checked by the replacement's own plan.
        let settings = DeploymentModel { program_args: Value::Null, ..plan.planned.clone() };
        backend.map(|backend| check(backend, &plan.config, &settings)).transpose()?;
    }

    cx.private.unreported.iter().for_each(|attribute| plan.allow_in_place(attribute.as_str()));
    allow_respellings(plan);
    if cx.private.adopting {
        adoption::plan(cx, plan);
    }
    let mut remembered = plan.prior.clone();
    if cx.private.unreported.iter().any(|unreported| unreported == "starting_savepoint") {
        remembered.starting_savepoint = plan.planned.starting_savepoint.clone();
    }
    backend.map(|backend| remembered.remind(backend)).transpose()?;
    if plan.prior.suspended.is_true() {
        plan.require_replace("suspended");
    }
    if plan.planned.suspended == plan.prior.suspended || plan.planned.suspended == false.into() {
        plan.keep_computed();
    }

    let just_read = backend.and_then(|backend| backend.take_lookup(&plan.prior.own_id()));
    let was_read = just_read.is_some();
    let lookup = match backend.filter(|_| !is_forced && !plan.replaces()) {
        Some(_) if was_read => just_read,
        Some(backend) => look_up(cx, backend, &plan.prior).await,
        None => None,
    };
    let (drifted, applied) = match lookup {
        None => (false, Wish::default()),
        Some(Lookup::Gone | Lookup::Superseded) => (true, Wish::default()),
        Some(Lookup::Current(report)) => {
            let is_meant = report.drift == Some(Drift::Down) && plan.planned.suspended.is_true();
            (report.drift.is_some() && !is_meant, report.applied)
        }
    };
    // An apply plans each update again, without a read, and may not turn it into a replacement.
    if drifted && (was_read || !plan.changes()) {
        plan.force_replace("status");
    }

    let (before, now) = (plan.prior.wish(), plan.planned.wish());
    let once = [
        (
            "starting_savepoint",
            plan.planned.starting_savepoint.is_unknown(),
            now.starting_savepoint,
            [before.starting_savepoint, applied.starting_savepoint],
        ),
        (
            "take_over_job_id",
            plan.planned.take_over_job_id.is_unknown(),
            now.take_over_job_id,
            [before.take_over_job_id, applied.take_over_job_id],
        ),
    ];
    for (attribute, is_unknown, value, earlier) in once {
        let is_adopted = cx.private.unreported.iter().any(|unreported| unreported == attribute);
        if !is_adopted && (is_unknown || (value.is_some() && !earlier.contains(&value))) {
            plan.require_replace(attribute);
        }
    }
    Ok(())
}

/// `null` for `[]`, or spaces around a class name, give the same job.
fn allow_respellings(plan: &mut UpdatePlan<DeploymentModel>) {
    let (new, old, before, now) = (&plan.planned, &plan.prior, plan.prior.job(), plan.planned.job());
    let same = [
        ("application_id", folded(&new.application_id) == folded(&old.application_id)),
        ("version_id", folded(&new.version_id) == folded(&old.version_id)),
        ("entry_class", !new.entry_class.is_unknown() && now.entry_class == before.entry_class),
        ("program_args", !new.program_args.has_unknown() && now.program_args == before.program_args),
        ("kubernetes", !new.kubernetes.has_unknown() && now.kubernetes == before.kubernetes),
        ("secret_args", !new.secret_args.has_unknown() && now.secret_args == before.secret_args),
        (
            "flink_configuration",
            !new.flink_configuration.has_unknown() && now.flink_configuration == before.flink_configuration,
        ),
    ];
    for (attribute, _) in same.into_iter().filter(|(_, is_same)| *is_same) {
        plan.allow_in_place(attribute);
    }
}

/// Pulumi plans without reading first, and so does `-refresh=false`. What cannot be seen plans no change.
async fn look_up(cx: &Call<Deployments>, backend: &Backend, prior: &DeploymentModel) -> Option<Lookup> {
    let id = prior.own_id();
    let key = prior.place.key(backend, &prior.application_id).ok()?;
    let lookup = budget(cx, prior.timeouts.read()).spend(backend.handover.look_up(&key, &id)).await;
    let unchecked = |problem: Problem| warn(cx, [problem.and("The plan assumes that the job is as it was last seen.")]);
    lookup.map_err(unchecked).ok()
}
