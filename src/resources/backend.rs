//! What the configured provider gives its resources.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tfplug::schema::{Dynamic, Fields};
use tfplug::{Context, Model};

use crate::clock::Budget;
use crate::handover::{Handover, Lookup};
use crate::jar::Sources;
use crate::problem::{Problem, Result};
use crate::service::{Application, ApplicationKey, Catalog, Rules};

/// During a plan, each part is absent if a provider setting that it needs is still unknown.
#[derive(Default)]
pub struct Configured {
    pub backend: Option<Backend>,
    pub sources: Option<Sources>,
}

pub struct Backend {
    pub handover: Handover,
    pub author: String,
    /// What each deployment's read found, for the plan that follows it.
    lookups: Mutex<HashMap<String, Lookup>>,
}

impl Configured {
    pub(super) fn backend(&self) -> Result<&Backend> {
        self.backend.as_ref().ok_or_else(not_yet_known)
    }

    pub(super) fn sources(&self) -> Result<&Sources> {
        self.sources.as_ref().ok_or_else(not_yet_known)
    }
}

fn not_yet_known() -> Problem {
    Problem::new(
        "The provider's settings are not known yet",
        "The provider block depends on values that are known only after an apply. Apply those resources first, with -target.",
    )
}

impl Backend {
    pub fn new(handover: Handover, author: String) -> Self {
        Self { handover, author, lookups: Mutex::default() }
    }

    pub(super) fn catalog(&self) -> &dyn Catalog {
        &*self.handover.service().catalog
    }

    pub(super) fn rules(&self) -> &dyn Rules {
        &*self.handover.service().rules
    }

    pub(super) async fn application(&self, key: &ApplicationKey) -> Result<Application> {
        self.catalog().application(key).await?.ok_or_else(|| key.gone())
    }

    /// Refuses a resource type, or an attribute that the user wrote, which this back end cannot honour.
    pub(super) fn check_supported(&self, type_name: &'static str, config: &impl Model) -> Result<()> {
        fn written<M: Model>(config: &M) -> impl Iterator<Item = &'static str> {
            let mut fields = Fields::default();
            config.write_fields(&mut fields);
            let names = M::attributes().iter().map(|attribute| attribute.name());
            names.filter(move |name| fields.get(*name).is_some_and(asks_for_something))
        }
        for name in written(config).chain([type_name]) {
            if let Some(why) = self.rules().unsupported(name) {
                let problem = Problem::new(format!("`{name}` is not supported on {}", self.rules().name()), why);
                return Err(if name == type_name { problem } else { problem.at(name) });
            }
        }
        Ok(())
    }

    pub(super) fn keep_lookup(&self, deployment_id: &str, lookup: &Lookup) {
        self.lookups.lock().insert(deployment_id.to_owned(), lookup.clone());
    }

    pub(super) fn take_lookup(&self, deployment_id: &str) -> Option<Lookup> {
        self.lookups.lock().remove(deployment_id)
    }
}

/// A module passes `false`, `[]` or `{}` for a feature that its caller does not use.
fn asks_for_something(value: &Dynamic) -> bool {
    match value {
        Dynamic::Null | Dynamic::Bool(false) => false,
        Dynamic::List(items) => !items.is_empty(),
        Dynamic::Map(entries) => !entries.is_empty(),
        _ => true,
    }
}

pub(super) fn budget<P>(cx: &Context<Configured, P>, timeout: Duration) -> Budget {
    Budget::new(timeout, cx.stop.clone())
}

/// Runs a read. The state stands while the provider's settings are unknown, and when a forced destroy cannot look.
pub(super) async fn refresh<'a, P, M: Clone, F: Future<Output = Result<Option<M>>>>(
    cx: &'a Context<Configured, P>,
    state: &M,
    timeout: Duration,
    read: impl FnOnce(&'a Backend) -> F,
) -> Result<Option<M>> {
    if cx.data.backend.is_none() && !cx.follows_import() {
        return Ok(Some(state.clone()));
    }
    let backend = cx.data.backend()?;
    match budget(cx, timeout).spend(read(backend)).await {
        Err(_) if backend.handover.is_forced() && !cx.follows_import() => Ok(Some(state.clone())),
        result => result,
    }
}
