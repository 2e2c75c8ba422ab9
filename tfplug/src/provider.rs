//! The provider itself, and what it offers.

use std::collections::BTreeMap;

use async_trait::async_trait;

use crate::server::handlers::{DataSourceHandler, ListHandler, ResourceHandler};
use crate::{Context, DataSource, ListResource, Model, Resource, Result};

/// A provider: its settings, and the types that it serves.
#[async_trait]
pub trait Provider: Sized + Send + Sync + 'static {
    /// The attributes of the `provider` block.
    type Config: Model;
    /// What handlers share once the provider is configured, such as a client.
    type Data: Send + Sync + 'static;

    /// Names the resources, data sources and lists. It runs at every launch, so it does no I/O.
    fn register(&self, registry: &mut Registry<Self>);

    /// Checks what the declarations cannot. Values may be unknown, and defaults are not applied.
    fn validate(&self, _cx: &Context, _config: &Self::Config) -> Result<()> {
        Ok(())
    }

    /// Makes the shared data from the configuration, with its defaults.
    ///
    /// During a plan, values may be unknown. Reads and plans follow even so, and the apply configures again.
    async fn configure(&self, cx: &Context, config: Self::Config, cli_version: &str) -> Result<Self::Data>;

    /// Filters the text of every diagnostic and log line, panics included. Remove secrets here, and do not log.
    fn redact(text: &str) -> String {
        text.to_owned()
    }

    /// The `tracing` targets to log besides `tfplug`: by default, the crate that defines this type.
    ///
    /// Other targets are dropped, since libraries log requests and their headers.
    fn log_targets() -> Vec<&'static str> {
        std::any::type_name::<Self>().split("::").take(1).collect()
    }
}

/// The types that a provider serves.
pub struct Registry<P: Provider> {
    pub(crate) resources: BTreeMap<&'static str, Box<dyn ResourceHandler<P::Data>>>,
    pub(crate) data_sources: BTreeMap<&'static str, Box<dyn DataSourceHandler<P::Data>>>,
    pub(crate) lists: BTreeMap<&'static str, Box<dyn ListHandler<P::Data>>>,
}

impl<P: Provider> Registry<P> {
    pub(crate) fn of(provider: &P) -> Self {
        let mut registry = Self { resources: BTreeMap::new(), data_sources: BTreeMap::new(), lists: BTreeMap::new() };
        provider.register(&mut registry);
        registry
    }

    /// Adds a resource type.
    pub fn resource<R: Resource<Data = P::Data>>(&mut self, resource: R) -> &mut Self {
        self.resources.insert(R::NAME, Box::new(resource));
        self
    }

    /// Adds a data source.
    pub fn data_source<S: DataSource<Data = P::Data>>(&mut self, data_source: S) -> &mut Self {
        self.data_sources.insert(S::NAME, Box::new(data_source));
        self
    }

    /// Adds the list of a resource type, which is added separately.
    pub fn list<L: ListResource<Data = P::Data>>(&mut self, list: L) -> &mut Self {
        self.lists.insert(L::NAME, Box::new(list));
        self
    }
}
