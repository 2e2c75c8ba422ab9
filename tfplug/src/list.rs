//! List resources, which `terraform query` asks.

use async_trait::async_trait;

use crate::{Context, Model, Resource, Result};

/// A resource type whose objects can be searched for. Its model must have an identity.
#[async_trait]
pub trait ListResource: Resource {
    /// The attributes of the `config` block inside a `list` block; `()` for none.
    type Filter: Model;

    /// Finds objects. Those beyond the query's limit are dropped.
    async fn list(&self, cx: &Context<Self::Data>, query: Query<Self::Filter>) -> Result<Vec<Listed<Self::Model>>>;
}

/// What a `list` block asks for.
pub struct Query<F> {
    /// Its `config` block, with defaults.
    pub filter: F,
    /// The most results that are wanted.
    pub limit: usize,
    /// Whether whole states are wanted. If not, the identity's attributes are enough.
    pub include_state: bool,
}

/// One object that a list found.
pub struct Listed<M> {
    /// What the CLI calls it.
    pub display_name: String,
    /// Its state.
    pub state: M,
}
