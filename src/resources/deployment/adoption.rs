//! Taking on a deployment that was imported or moved from Aiven, whose records say less than a configuration does.

use std::collections::BTreeSet;

use tfplug::{Call, MoveSource, Resource, UpdatePlan, Value};

use super::plan::Notes;
use super::{DeploymentModel, Deployments};
use crate::problem::Problem;
use crate::resources::{moved, warn};

/// The settings that Aiven lacks stay null, so the first apply is an update. That ends the adoption.
pub fn moved(source: &MoveSource, notes: &mut Notes) -> tfplug::Result<Option<DeploymentModel>> {
    let kept = [
        "version_id",
        "entry_class",
        "parallelism",
        "program_args",
        "restart_enabled",
        "starting_savepoint",
        "job_id",
        "status",
        "created_at",
        "created_by",
    ];
    let moved: Option<DeploymentModel> =
        moved::from_aiven(source, Deployments::NAME, ["application_id", "deployment_id"], &kept)?;
    notes.adopting = true;
    Ok(moved.map(|moved| DeploymentModel { restart_enabled: moved.restart_enabled.or(true.into()), ..moved }))
}

/// Likewise for an import.
pub fn imported(recalled: DeploymentModel, notes: &mut Notes) -> DeploymentModel {
    notes.adopting = true;
    notes.unreported.extend(["restart_enabled", "starting_savepoint"].map(str::to_owned));
    DeploymentModel { healthy_after: Value::Null, ..recalled }
}

/// Lets the job run on where the configuration is one that it could have been started from.
pub fn plan(cx: &Call<Deployments>, plan: &mut UpdatePlan<DeploymentModel>) {
    // Aiven reports values that it chose itself.
    if plan.planned.entry_class.is_null() {
        plan.allow_in_place("entry_class");
    }
    if plan.planned.parallelism.is_null() {
        plan.allow_in_place("parallelism");
    }
    // Aiven's provider holds the arguments as a set, without their order or repeats.
    let as_set = |model: &DeploymentModel| model.program_args.items().cloned().collect::<BTreeSet<_>>();
    if !plan.planned.program_args.has_unknown() && as_set(&plan.planned) == as_set(&plan.prior) {
        plan.allow_in_place("program_args");
        if plan.planned.job().program_args != plan.prior.job().program_args {
            let detail = "Aiven's provider sends `program_args` in an order of its own, and without repeats. The job is \
                          left running with those. Its next replacement gets them exactly as they are written.";
            warn(cx, [Problem::new("The job may have its arguments in another order", detail).at("program_args")]);
        }
    }
}
