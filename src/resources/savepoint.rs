//! `flink_jar_application_savepoint`

use serde::{Deserialize, Serialize};
use tfplug::{Call, CreatePlan, Failure, Map, Model, Resource, Result, Timeouts, UpdatePlan, Value, async_trait};

use super::backend::{budget, refresh};
use super::place::Place;
use super::text::{Word, directory, folded, one_line, plain_id, trimmed};
use super::{Configured, warn};
use crate::handover::SavepointOrder;
use crate::ledger::{RequestedSavepoint, SavepointFormat};
use crate::service::ApplicationKey;

/// A savepoint of a running job, taken without stopping it. Its `path` can be another application's
/// `starting_savepoint`.
#[derive(Clone, Default, Model)]
pub struct SavepointModel {
    #[tf(flatten)]
    place: Place,
    /// The job's application.
    #[tf(required, forces_replacement, identity, validate(plain_id()))]
    application_id: Value<String>,
    /// The deployment whose job to take the savepoint of.
    #[tf(required, forces_replacement, validate(plain_id()))]
    deployment_id: Value<String>,
    /// Where to put it. By default, the deployment's savepoint directory.
    #[tf(optional, forces_replacement, validate(length(..=2048), one_line(), directory()))]
    directory: Value<String>,
    /// A `canonical` savepoint restores on any state backend. A `native` one is faster.
    #[tf(default = "canonical", forces_replacement, validate(SavepointFormat::validator()))]
    format: Value<String>,
    /// Values of your own, such as a date, that say when a new savepoint is due.
    #[tf(optional, forces_replacement)]
    triggers: Value<Map<String>>,
    /// Whether destroying or replacing this resource deletes the savepoint's files. They stay if an application still
    /// depends on them.
    #[tf(default = false)]
    dispose_on_destroy: Value<bool>,
    /// The savepoint's ID.
    #[tf(computed, stable, identity)]
    savepoint_id: Value<String>,
    /// Where the savepoint is.
    #[tf(computed, stable)]
    path: Value<String>,
    /// When it was taken.
    #[tf(computed, stable)]
    created_at: Value<String>,
    #[tf(block)]
    timeouts: Value<Timeouts>,
}

/// A savepoint's private data.
#[derive(Default, Serialize, Deserialize)]
pub struct Notes {
    /// It was imported, so its `triggers` are whatever the configuration first says.
    imported: bool,
}

impl SavepointModel {
    fn describing(mut self, key: &ApplicationKey, savepoint: RequestedSavepoint) -> Self {
        self.place.settle(key, Some(&savepoint.id));
        self.deployment_id = self.deployment_id.or(savepoint.deployment_id.into());
        self.directory = self.directory.or(savepoint.directory.into());
        self.format = self.format.or(savepoint.format.spell());
        self.dispose_on_destroy = self.dispose_on_destroy.or(false.into());
        self.savepoint_id = savepoint.id.into();
        self.path = savepoint.path.into();
        self.created_at = savepoint.created_at.to_string().into();
        self
    }

    fn own_id(&self) -> String {
        folded(&self.savepoint_id).unwrap_or_default()
    }
}

pub struct Savepoints;

#[async_trait]
impl Resource for Savepoints {
    const NAME: &'static str = "flink_jar_application_savepoint";
    type Data = Configured;
    type Model = SavepointModel;
    type Private = Notes;

    async fn plan_create(&self, cx: &mut Call<Self>, plan: &mut CreatePlan<SavepointModel>) -> Result<()> {
        cx.private.imported = false;
        cx.data.backend.as_ref().map(|backend| backend.check_supported(Self::NAME, &plan.config)).transpose()?;
        Ok(())
    }

    async fn plan_update(&self, cx: &mut Call<Self>, plan: &mut UpdatePlan<SavepointModel>) -> Result<()> {
        if cx.private.imported {
            plan.allow_in_place("triggers");
        }
        if SavepointFormat::parse(&plan.planned.format) == Word::parse(&plan.prior.format) {
            plan.allow_in_place("format");
        }
        Ok(())
    }

    async fn create(
        &self,
        cx: &mut Call<Self>,
        planned: SavepointModel,
    ) -> Result<SavepointModel, Failure<SavepointModel>> {
        let (backend, budget) = (cx.data.backend()?, budget(cx, planned.timeouts.create()));
        let order = SavepointOrder {
            key: planned.place.parent(backend, &planned.application_id).await?.key,
            deployment_id: folded(&planned.deployment_id).unwrap_or_default(),
            directory: trimmed(&planned.directory),
            format: Word::parse(&planned.format).unwrap_or(SavepointFormat::Canonical),
        };
        let savepoint = backend.handover.take_savepoint(&order, &budget).await?;
        Ok(planned.describing(&order.key, savepoint))
    }

    async fn read(&self, cx: &mut Call<Self>, state: SavepointModel) -> Result<Option<SavepointModel>> {
        cx.private.imported |= cx.follows_import();
        let state = &state;
        let read = refresh(cx, state, state.timeouts.read(), |backend| async move {
            let key = state.place.key(backend, &state.application_id)?;
            let Some(app) = backend.catalog().application(&key).await? else { return Ok(None) };
            let savepoint =
                app.ledger.requested_savepoints.into_iter().find(|savepoint| savepoint.id == state.own_id());
            Ok(savepoint.map(|savepoint| state.clone().describing(&app.key, savepoint)))
        });
        Ok(read.await?)
    }

    async fn update(
        &self,
        cx: &mut Call<Self>,
        _: SavepointModel,
        planned: SavepointModel,
    ) -> Result<SavepointModel, Failure<SavepointModel>> {
        cx.private.imported = false;
        Ok(planned)
    }

    async fn delete(&self, cx: &mut Call<Self>, state: SavepointModel) -> Result<()> {
        let (backend, budget) = (cx.data.backend()?, budget(cx, state.timeouts.delete()));
        let key = state.place.key(backend, &state.application_id)?;
        let deleted =
            backend.handover.delete_savepoint(&key, &state.own_id(), state.dispose_on_destroy.is_true(), &budget).await;
        warn(cx, backend.handover.excuse(deleted)?);
        Ok(())
    }

    async fn import(&self, _: &mut Call<Self>, id: &str) -> Result<SavepointModel> {
        let (place, [application_id, savepoint_id]) = Place::import(id, ["APPLICATION_ID", "SAVEPOINT_ID"])?;
        Ok(SavepointModel { place, application_id, savepoint_id, ..Default::default() })
    }
}
