//! `flink_jar_application_deployment`

mod adoption;
mod data_source;
mod kubernetes;
mod model;
mod plan;

pub use data_source::DeploymentData;
use tfplug::{
    Call, Context, CreatePlan, Diagnostic, Failure, ListResource, Listed, MoveSource, Query, Resource, Result,
    UpdatePlan, Value, async_trait,
};

use self::model::{DeploymentModel, Facts};
use self::plan::Notes;
use super::application::review_if;
use super::backend::{budget, refresh};
use super::place::{Filter, Place};
use super::text::folded;
use super::{Backend, Configured, warn};
use crate::handover::{Amendment, Deletion, Lookup, Report, Request};
use crate::problem::Problem;

pub struct Deployments;

#[async_trait]
impl Resource for Deployments {
    const NAME: &'static str = "flink_jar_application_deployment";
    type Data = Configured;
    type Model = DeploymentModel;
    type Private = Notes;

    fn validate(&self, _: &Context, config: &DeploymentModel) -> Result<()> {
        Ok(plan::check_size(config)?)
    }

    async fn plan_create(&self, cx: &mut Call<Self>, plan: &mut CreatePlan<DeploymentModel>) -> Result<()> {
        Ok(plan::create(cx, plan).await?)
    }

    async fn plan_update(&self, cx: &mut Call<Self>, plan: &mut UpdatePlan<DeploymentModel>) -> Result<()> {
        Ok(plan::update(cx, plan).await?)
    }

    async fn plan_destroy(&self, cx: &mut Call<Self>, _: &DeploymentModel) -> Result<()> {
        cx.private.successor = None;
        Ok(())
    }

    async fn create(
        &self,
        cx: &mut Call<Self>,
        planned: DeploymentModel,
    ) -> Result<DeploymentModel, Failure<DeploymentModel>> {
        cx.private = Notes::default();
        let (backend, budget) = (cx.data.backend()?, budget(cx, planned.timeouts.create()));
        let request = Request {
            key: planned.place.key(backend, &planned.application_id)?,
            version_id: folded(&planned.version_id).unwrap_or_default(),
            job: planned.job(),
            policy: planned.policy(),
            wish: planned.wish(),
            suspended: planned.suspended.is_true(),
            created_by: backend.author.clone(),
        };
        match backend.handover.create(&request, &budget).await {
            Ok(done) => {
                warn(cx, done.warnings);
                Ok(planned.describing(done.value))
            }
            Err(failure) => {
                let survivor = failure.survivor.map(|report| {
                    // Its delete tells a new start from one that has been applied by these.
                    let applied = report.applied.clone();
                    let survivor = DeploymentModel::recalled(*report);
                    let (starting_savepoint, take_over_job_id) =
                        (applied.starting_savepoint.into(), applied.take_over_job_id.into());
                    Box::new(DeploymentModel {
                        starting_savepoint,
                        take_over_job_id,
                        timeouts: planned.timeouts,
                        ..survivor
                    })
                });
                Err(Failure { diagnostic: failure.problem.into(), state: survivor })
            }
        }
    }

    async fn read(&self, cx: &mut Call<Self>, state: DeploymentModel) -> Result<Option<DeploymentModel>> {
        if cx.follows_import() {
            let backend = cx.data.backend()?;
            let report = current(backend, &state.place, &state.application_id, &state.deployment_id).await?;
            let has_secrets = !report.deployment.job.secret_args.is_empty();
            cx.private.unreported = has_secrets.then(|| "secret_args".to_owned()).into_iter().collect();
            let recalled = DeploymentModel::recalled(report);
            let is_exact = backend.rules().keeps_notes();
            return Ok(Some(if is_exact { recalled } else { adoption::imported(recalled, &mut cx.private) }));
        }
        let state = &state;
        state.secret_args();
        let read = refresh(cx, state, state.timeouts.read(), |backend| async move {
            let (key, id) = (state.place.key(backend, &state.application_id)?, state.own_id());
            state.remind(backend)?;
            let lookup = backend.handover.look_up(&key, &id).await?;
            backend.keep_lookup(&id, &lookup);
            Ok(match lookup {
                Lookup::Gone => None,
                Lookup::Current(report) => Some(state.clone().describing(*report)),
                Lookup::Superseded => {
                    let facts = Facts { status: "FINISHED".into(), error_msg: Value::Null, ..state.facts.clone() };
                    Some(DeploymentModel { facts, ..state.clone() })
                }
            })
        });
        Ok(read.await?)
    }

    async fn update(
        &self,
        cx: &mut Call<Self>,
        prior: DeploymentModel,
        mut planned: DeploymentModel,
    ) -> Result<DeploymentModel, Failure<DeploymentModel>> {
        let (backend, budget) = (cx.data.backend()?, budget(cx, planned.timeouts.update()));
        let key = prior.place.key(backend, &prior.application_id)?;
        planned.secret_args();
        let amendment =
            Amendment { key, deployment_id: prior.own_id(), policy: planned.policy(), wish: planned.wish() };
        let facts = if planned.suspended.is_true() && !prior.suspended.is_true() {
            let done = backend.handover.suspend(&amendment, &budget).await?;
            warn(cx, done.warnings);
            done.value.into()
        } else {
            budget.spend(backend.handover.amend(&amendment)).await?;
            prior.facts
        };
        planned.facts.status.resolve(facts.status);
        planned.facts.error_msg.resolve(facts.error_msg);
        planned.facts.last_savepoint.resolve(facts.last_savepoint);
        planned.facts.web_url.resolve(facts.web_url);
        cx.private = Notes::default();
        Ok(planned)
    }

    async fn delete(&self, cx: &mut Call<Self>, state: DeploymentModel) -> Result<()> {
        let successor = cx.private.successor.take();
        let (backend, budget) = (cx.data.backend()?, budget(cx, state.timeouts.delete()));
        state.secret_args();
        // A plan never sees a tainted object beside its successor, so the refusal falls to this delete.
        if let Some(successor) = successor.as_ref().filter(|_| !backend.handover.is_forced()) {
            successor.check_move(&state)?;
        }
        state.remind(backend)?;
        let deletion = Deletion {
            key: state.place.key(backend, &state.application_id)?,
            deployment_id: state.own_id(),
            policy: state.policy(),
            replaced: successor.is_some_and(|successor| successor.continues(&state)),
        };
        warn(cx, backend.handover.delete(&deletion, &budget).await?);
        Ok(())
    }

    async fn import(&self, _: &mut Call<Self>, id: &str) -> Result<DeploymentModel> {
        let (place, [application_id, deployment_id]) = Place::import(id, ["APPLICATION_ID", "DEPLOYMENT_ID"])?;
        Ok(DeploymentModel { place, application_id, deployment_id, ..Default::default() })
    }

    fn move_state(&self, cx: &mut Context<(), Notes>, source: &MoveSource) -> Result<Option<DeploymentModel>> {
        adoption::moved(source, &mut cx.private)
    }
}

/// An application's current deployment, which must be `deployment_id` if that is set.
async fn current(
    backend: &Backend,
    place: &Place,
    application_id: &Value<String>,
    deployment_id: &Value<String>,
) -> Result<Report> {
    let review = backend.handover.review(place.parent(backend, application_id).await?).await?;
    let name = &review.app.name;
    let detail = match (backend.handover.report(&review).await, folded(deployment_id)) {
        (None, _) => format!("Application {name:?} has not been deployed."),
        (Some(report), Some(id)) if report.deployment.id != id => {
            format!(
                "The current deployment of application {name:?} is {}, not {id}. Use that one.",
                report.deployment.id
            )
        }
        (Some(report), _) => return Ok(report),
    };
    Err(Diagnostic::from(Problem::new("There is no such deployment", detail)))
}

#[async_trait]
impl ListResource for Deployments {
    type Filter = Filter;

    async fn list(&self, cx: &Context<Configured>, query: Query<Filter>) -> Result<Vec<Listed<DeploymentModel>>> {
        let backend = cx.data.backend()?;
        let mut listed = Vec::new();
        let mut applications = query.filter.applications(backend).await?;
        applications.retain(|app| app.ledger.current_deployment().is_some());
        for app in applications.into_iter().take(query.limit) {
            let review = review_if(query.include_state, backend, app).await?;
            let state = backend.handover.report(&review).await.map(DeploymentModel::recalled);
            listed.extend(state.map(|state| Listed { display_name: review.app.name, state }));
        }
        Ok(listed)
    }
}
