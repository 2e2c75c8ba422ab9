//! Turns the `provider` block and the environment into a back end.

mod aiven;
mod choice;
mod kubernetes;
mod session;
mod settings;

use std::sync::Arc;

use tfplug::{Context, Provider, Registry, async_trait};

use self::choice::Kind;
use self::settings::Settings;
use crate::buckets::Buckets;
use crate::handover::Handover;
use crate::jar::Sources;
use crate::problem::{Problem, Result};
use crate::resources::{self, Backend, Configured};
use crate::secrets;
use crate::service::Service;
use crate::store::Store;

pub struct Flink;

#[async_trait]
impl Provider for Flink {
    type Config = Settings;
    type Data = Configured;

    fn register(&self, registry: &mut Registry<Self>) {
        resources::register(registry);
    }

    async fn configure(&self, _: &Context, settings: Settings, _cli_version: &str) -> tfplug::Result<Configured> {
        // A value that is unknown must not fall back to the environment, which may name another cluster.
        if settings.store_options.has_unknown() || settings.source_headers.has_unknown() {
            return Ok(Configured::default());
        }
        let buckets = Buckets::new(owned(settings.store_options.entries()))
            .map_err(|error| Problem::new("Invalid store_options", format!("{error}.")).at("store_options"))?;
        let headers = settings.source_headers.entries().map(|(prefix, headers)| {
            let known = headers.iter().filter_map(|(name, value)| Some((name, value.known()?)));
            (prefix.clone(), owned(known))
        });
        let sources = Sources::new(buckets.clone(), headers.collect())
            .map_err(|error| Problem::new("Invalid source_headers", format!("{error}.")).at("source_headers"))?;
        let forced = is_on("FLINK_FORCE_DESTROY");
        let backend =
            service(&settings, &buckets).await?.map(|service| Backend::new(Handover::new(service, forced), author()));
        Ok(Configured { backend, sources: Some(sources) })
    }

    fn redact(text: &str) -> String {
        secrets::scrub_unmistakable(text)
    }
}

/// `None` while a setting that decides it is unknown.
async fn service(settings: &Settings, buckets: &Buckets) -> Result<Option<Service>> {
    let Some(kind) = choice::choose(settings)?.filter(|_| !settings.store.is_unknown()) else { return Ok(None) };
    match kind {
        Kind::Session => {
            session::service(&settings.session.get().unwrap_or_default(), store(settings, buckets)?, buckets)
        }
        Kind::Aiven => aiven::service(&settings.aiven.get().unwrap_or_default()),
        Kind::Kubernetes => {
            kubernetes::service(&settings.kubernetes.get().unwrap_or_default(), store(settings, buckets)?, buckets)
                .await
        }
    }
    .map(Some)
}

fn store(settings: &Settings, buckets: &Buckets) -> Result<Arc<Store>> {
    let location = match settings.store.get().or_else(|| variable("FLINK_STORE")) {
        Some(location) => location,
        None if is_on("CI") || variable("TF_IN_AUTOMATION").is_some() => {
            let detail = "The store records where each job's state is. Its default, `.flink` in the working directory, would \
                          vanish with this runner, so there is none when CI or TF_IN_AUTOMATION is set. Set FLINK_STORE, or \
                          name a bucket or a lasting directory in the provider block:\n\n  store = \"s3://my-bucket/flink\"";
            return Err(Problem::new("No store is configured", detail).at("store"));
        }
        None => ".flink".to_owned(),
    };
    Store::open(&location, buckets, author()).map(Arc::new)
}

fn author() -> String {
    whoami::username()
}

/// A setting, unless it is blank. A variable that defaults to "" is how many configurations leave one out.
fn filled(setting: &tfplug::Value<String>) -> Option<String> {
    setting.get().filter(|text| !text.trim().is_empty())
}

/// An environment variable, unless it is blank.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| !["0", "false", "no", "off"].contains(&value.trim().to_lowercase().as_str()))
}

fn owned<'a>(entries: impl Iterator<Item = (&'a String, &'a String)>) -> std::collections::BTreeMap<String, String> {
    entries.map(|(key, value)| (key.clone(), value.clone())).collect()
}
