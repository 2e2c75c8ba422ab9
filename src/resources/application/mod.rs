//! `flink_jar_application`

mod data_source;
mod facts;

pub use data_source::ApplicationData;
use tfplug::{
    Call, Context, CreatePlan, Failure, ListResource, Listed, Model, MoveSource, Query, Resource, Result, Timeouts,
    UpdatePlan, Value, async_trait,
};

use self::facts::Facts;
use super::backend::{budget, refresh};
use super::place::{Filter, Place};
use super::text::one_line;
use super::{Backend, Configured, moved, warn};
use crate::handover::Review;
use crate::ledger::REMEMBERED_SAVEPOINTS;
use crate::service::{Application, ApplicationKey};

/// A job's identity, and the owner of its state. Destroying it stops any job that it still has, and prints the path of
/// its final state.
#[derive(Clone, Default, Model)]
pub struct ApplicationModel {
    #[tf(flatten)]
    place: Place,
    /// The application's name, which is also the Flink job's unless the jar sets one.
    #[tf(required, validate(length(1..=128), one_line()))]
    name: Value<String>,
    /// How many savepoints to keep, of those that replacing a deployment takes. Older ones are deleted, unless the
    /// newest state, a job or a rollback depends on them. By default all are kept.
    #[tf(optional, validate(range(1..=REMEMBERED_SAVEPOINTS as i64)))]
    keep_savepoints: Value<i64>,
    /// The application's ID, for the `application_id` of its versions and deployments.
    #[tf(computed, stable, identity)]
    application_id: Value<String>,
    #[tf(flatten)]
    facts: Facts,
    #[tf(block)]
    timeouts: Value<Timeouts>,
}

impl ApplicationModel {
    fn key(&self, backend: &Backend) -> crate::problem::Result<ApplicationKey> {
        self.place.key(backend, &self.application_id)
    }

    async fn describing(mut self, backend: &Backend, review: &Review) -> Self {
        self.place.settle(&review.app.key, None);
        self.name = review.app.name.clone().into();
        self.keep_savepoints = review.app.ledger.keep_savepoints.map(i64::from).into();
        self.application_id = review.app.key.id.clone().into();
        self.facts = Facts::of(backend, review).await;
        self
    }

    fn keep(&self) -> Option<u32> {
        self.keep_savepoints.get().and_then(|keep| keep.try_into().ok())
    }
}

pub struct Applications;

impl Applications {
    async fn check(cx: &Call<Self>, config: &ApplicationModel, prior: Option<&ApplicationModel>) -> Result<()> {
        let Some(backend) = &cx.data.backend else { return Ok(()) };
        backend.check_supported(Self::NAME, config)?;
        let renamed = prior.is_none_or(|prior| prior.name != config.name) && !backend.handover.is_forced();
        if let (Some(scope), Some(name), true) = (config.place.planned_scope(backend)?, config.name.as_str(), renamed) {
            let own = prior.map(|prior| prior.key(backend)).transpose()?;
            budget(cx, config.timeouts.read()).spend(backend.handover.check_name(&scope, name, own.as_ref())).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Resource for Applications {
    const NAME: &'static str = "flink_jar_application";
    type Data = Configured;
    type Model = ApplicationModel;
    type Private = ();

    async fn plan_create(&self, cx: &mut Call<Self>, plan: &mut CreatePlan<ApplicationModel>) -> Result<()> {
        Self::check(cx, &plan.config, None).await
    }

    async fn plan_update(&self, cx: &mut Call<Self>, plan: &mut UpdatePlan<ApplicationModel>) -> Result<()> {
        if (&plan.planned.name, plan.planned.keep_savepoints) == (&plan.prior.name, plan.prior.keep_savepoints) {
            plan.keep_computed();
        }
        Self::check(cx, &plan.config, Some(&plan.prior)).await
    }

    async fn create(
        &self,
        cx: &mut Call<Self>,
        planned: ApplicationModel,
    ) -> Result<ApplicationModel, Failure<ApplicationModel>> {
        let (backend, budget) = (cx.data.backend()?, budget(cx, planned.timeouts.create()));
        let (scope, keep) = (planned.place.scope(backend)?, planned.keep());
        let name = planned.name.get().unwrap_or_default();
        let app = budget.spend(backend.catalog().create_application(&scope, &name)).await?;
        let review = Review { app, pulse: None };
        let created = planned.clone().describing(backend, &review).await;
        if keep.is_some() {
            let kept = backend.handover.keep_savepoints(&review.app.key, keep, &budget).await;
            kept.map_err(|problem| tfplug::Diagnostic::from(problem).with_state(created.clone()))?;
        }
        Ok(ApplicationModel { keep_savepoints: planned.keep_savepoints, ..created })
    }

    async fn read(&self, cx: &mut Call<Self>, state: ApplicationModel) -> Result<Option<ApplicationModel>> {
        let (cx, state) = (&*cx, &state);
        let read = refresh(cx, state, state.timeouts.read(), |backend| async move {
            let Some(app) = backend.catalog().application(&state.key(backend)?).await? else { return Ok(None) };
            let review = backend.handover.review(app).await?;
            warn(cx, review.unowned_job());
            Ok(Some(state.clone().describing(backend, &review).await))
        });
        Ok(read.await?)
    }

    async fn update(
        &self,
        cx: &mut Call<Self>,
        prior: ApplicationModel,
        planned: ApplicationModel,
    ) -> Result<ApplicationModel, Failure<ApplicationModel>> {
        if !planned.facts.is_pending() {
            return Ok(planned);
        }
        let (backend, budget) = (cx.data.backend()?, budget(cx, planned.timeouts.update()));
        let key = prior.key(backend)?;
        if planned.keep_savepoints != prior.keep_savepoints {
            warn(cx, backend.handover.keep_savepoints(&key, planned.keep(), &budget).await?);
        }
        let name = planned.name.get().unwrap_or_default();
        let app = budget.spend(backend.catalog().rename_application(&key, &name)).await?;
        let review = budget.spend(backend.handover.review(app)).await?;
        Ok(planned.describing(backend, &review).await)
    }

    async fn delete(&self, cx: &mut Call<Self>, state: ApplicationModel) -> Result<()> {
        let (backend, budget) = (cx.data.backend()?, budget(cx, state.timeouts.delete()));
        warn(cx, backend.handover.delete_application(&state.key(backend)?, &budget).await?);
        Ok(())
    }

    async fn import(&self, _: &mut Call<Self>, id: &str) -> Result<ApplicationModel> {
        let (place, [application_id]) = Place::import(id, ["APPLICATION_ID"])?;
        Ok(ApplicationModel { place, application_id, ..Default::default() })
    }

    fn move_state(&self, _: &mut Context, source: &MoveSource) -> Result<Option<ApplicationModel>> {
        moved::from_aiven(source, Self::NAME, ["application_id"], &["name", "created_at", "created_by"])
    }
}

#[async_trait]
impl ListResource for Applications {
    type Filter = Filter;

    async fn list(&self, cx: &Context<Configured>, query: Query<Filter>) -> Result<Vec<Listed<ApplicationModel>>> {
        let backend = cx.data.backend()?;
        let mut listed = Vec::new();
        for app in query.filter.applications(backend).await?.into_iter().take(query.limit) {
            let review = review_if(query.include_state, backend, app).await?;
            let state = ApplicationModel::default().describing(backend, &review).await;
            listed.push(Listed { display_name: review.app.name, state });
        }
        Ok(listed)
    }
}

/// A list that wants identities alone has no need to ask the cluster.
pub(super) async fn review_if(wanted: bool, backend: &Backend, app: Application) -> Result<Review> {
    Ok(if wanted { backend.handover.review(app).await? } else { Review { app, pulse: None } })
}
