//! Managed resources.

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Context, CreatePlan, Diagnostic, Failure, Model, Result, UpdatePlan};

/// The context of a resource's handlers: the provider's data and the object's private data.
pub type Call<R> = Context<<R as Resource>::Data, <R as Resource>::Private>;

/// A resource type.
///
/// Handlers run concurrently, each in a task of its own that outlives a closed connection. One run of the CLI starts
/// several processes, so nothing in memory lasts from a plan to its apply.
#[async_trait]
pub trait Resource: Send + Sync + 'static {
    /// The full type name, such as `notes_note`.
    const NAME: &'static str;
    /// The schema version. Raise it when [`upgrade`](Self::upgrade) has work to do.
    const VERSION: i64 = 0;

    /// The provider's [`Data`](crate::Provider::Data).
    type Data: Send + Sync + 'static;
    /// The attributes.
    type Model: Model;
    /// Data that the CLI stores with the object and never shows; `()` for none.
    ///
    /// Absent or unreadable data is the default. Pulumi gives none to a delete.
    type Private: Serialize + DeserializeOwned + Default + Send + Sync + 'static;

    /// Checks what the declarations cannot, once they hold. Values may be unknown, and defaults are not applied.
    ///
    /// It runs before the provider is configured. Checks that need the provider's data belong in the plan.
    fn validate(&self, _cx: &Context, _config: &Self::Model) -> Result<()> {
        Ok(())
    }

    /// Refines the plan for a new object. It must have no side effects.
    async fn plan_create(&self, _cx: &mut Call<Self>, _plan: &mut CreatePlan<Self::Model>) -> Result<()> {
        Ok(())
    }

    /// Refines the plan for an existing object, also when nothing changed. It must have no side effects.
    async fn plan_update(&self, _cx: &mut Call<Self>, _plan: &mut UpdatePlan<Self::Model>) -> Result<()> {
        Ok(())
    }

    /// Warns of a destroy, refuses it, or leaves private data for [`delete`](Self::delete).
    ///
    /// It is not called for a replacement that deletes first, nor by Pulumi.
    async fn plan_destroy(&self, _cx: &mut Call<Self>, _prior: &Self::Model) -> Result<()> {
        Ok(())
    }

    /// Creates the object, and returns the plan with every unknown resolved.
    async fn create(&self, cx: &mut Call<Self>, planned: Self::Model) -> Result<Self::Model, Failure<Self::Model>>;

    /// Refreshes the state. `None` says that the object is known to be gone.
    async fn read(&self, cx: &mut Call<Self>, state: Self::Model) -> Result<Option<Self::Model>>;

    /// Changes the object in place, and returns the plan with every unknown resolved.
    ///
    /// A failure without a state keeps the prior one.
    async fn update(
        &self,
        cx: &mut Call<Self>,
        prior: Self::Model,
        planned: Self::Model,
    ) -> Result<Self::Model, Failure<Self::Model>>;

    /// Deletes the object. After an error it stays in the state.
    async fn delete(&self, cx: &mut Call<Self>, state: Self::Model) -> Result<()>;

    /// Turns an import ID into enough of a state for the [`read`](Self::read) that follows.
    async fn import(&self, _cx: &mut Call<Self>, _id: &str) -> Result<Self::Model> {
        Err(Diagnostic::error("Import is not supported", format!("`{}` cannot be imported by ID.", Self::NAME)))
    }

    /// Like [`import`](Self::import), from a model in which only the identity's attributes are set.
    async fn import_identity(&self, _cx: &mut Call<Self>, identity: Self::Model) -> Result<Self::Model> {
        Ok(identity)
    }

    /// Rewrites a state of an older schema version for the current one.
    ///
    /// Added and removed attributes need no work: the former become null and the latter are dropped.
    fn upgrade(&self, _cx: &Context, _version: i64, _state: &mut serde_json::Value) -> Result<()> {
        Ok(())
    }

    /// Converts the state of another type, for a `moved` block. `None` says that the type is not supported.
    ///
    /// The provider may not be configured yet. A [`read`](Self::read) follows.
    fn move_state(&self, _cx: &mut Context<(), Self::Private>, _source: &MoveSource) -> Result<Option<Self::Model>> {
        Ok(None)
    }
}

/// The object that a `moved` block starts from. Its provider is left out, as the CLIs name that differently.
pub struct MoveSource {
    /// Its resource type.
    pub type_name: String,
    /// Its schema version.
    pub version: i64,
    /// Its attributes; see [`Model::from_json`].
    pub state: serde_json::Value,
}
