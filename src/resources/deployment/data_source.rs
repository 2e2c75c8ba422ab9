//! The `flink_jar_application_deployment` data source.

use tfplug::{Context, DataSource, List, Model, Result, Value, async_trait};

use super::{DeploymentModel, Facts, current};
use crate::resources::Configured;
use crate::resources::place::Place;
use crate::resources::text::plain_id;

/// An application's current deployment, and how its job stands.
#[derive(Clone, Default, Model)]
pub struct Sought {
    /// The ID to import the deployment by.
    #[tf(computed)]
    id: Value<String>,
    /// The application's project. Required on Aiven.
    #[tf(optional, computed)]
    project: Value<String>,
    /// The application's service. Required on Aiven.
    #[tf(optional, computed)]
    service_name: Value<String>,
    /// The application.
    #[tf(required, validate(plain_id()))]
    application_id: Value<String>,
    /// The deployment's ID. If it is set, the read fails unless that deployment is the current one.
    #[tf(optional, computed, validate(plain_id()))]
    deployment_id: Value<String>,
    /// The version that it runs.
    #[tf(computed)]
    version_id: Value<String>,
    /// The entry class that it was given.
    #[tf(computed)]
    entry_class: Value<String>,
    /// The parallelism that it was given.
    #[tf(computed)]
    parallelism: Value<i64>,
    /// Its arguments.
    #[tf(computed, sensitive)]
    program_args: Value<List<String>>,
    /// Whether it is suspended.
    #[tf(computed)]
    suspended: Value<bool>,
    #[tf(flatten)]
    facts: Facts,
}

pub struct DeploymentData;

#[async_trait]
impl DataSource for DeploymentData {
    const NAME: &'static str = "flink_jar_application_deployment";
    type Data = Configured;
    type Model = Sought;

    async fn read(&self, cx: &Context<Configured>, config: Sought) -> Result<Sought> {
        let place = Place::new(&config.project, &config.service_name);
        let report = current(cx.data.backend()?, &place, &config.application_id, &config.deployment_id).await?;
        let found = DeploymentModel::recalled(report);
        Ok(Sought {
            id: found.place.id,
            project: config.project.or(found.place.project),
            service_name: config.service_name.or(found.place.service_name),
            application_id: config.application_id,
            deployment_id: config.deployment_id.or(found.deployment_id),
            version_id: found.version_id,
            entry_class: found.entry_class,
            parallelism: found.parallelism,
            program_args: found.program_args,
            suspended: found.suspended,
            facts: found.facts,
        })
    }
}
