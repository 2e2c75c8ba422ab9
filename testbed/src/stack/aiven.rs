use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::{Backend, Configuration};
use crate::aiven::{PROJECT, Reading, RealFlink, SERVICE, StandIn, TOKEN};
use crate::flink::{Cluster, Job, Version};

/// A stand-in for Aiven.
pub struct Aiven(pub Arc<StandIn>);

impl Aiven {
    /// The newest Flink that Aiven offers.
    pub const FLINK: Version = Version::V1_20;

    /// One of its own, with the harsh reading, on [`Cluster::shared`].
    pub fn on_real_flink() -> Result<Self> {
        let flink = RealFlink::new(Cluster::shared(Self::FLINK)?.rest());
        Ok(Self(Arc::new(StandIn::start(Arc::new(flink), Reading::default())?)))
    }
}

impl Backend for Aiven {
    fn configure(&self, configuration: &mut Configuration, _: &Path) {
        configuration.provider.set("aiven", json!({ "url": self.0.url(), "api_token": TOKEN }));
        for resource in configuration.resources() {
            resource.set("project", PROJECT).set("service_name", SERVICE);
        }
    }

    fn flink_version(&self) -> Version {
        Self::FLINK
    }

    fn live_jobs(&self) -> Result<Vec<Job>> {
        self.0.engine().live_jobs()
    }

    fn cancel(&self, job: &str) -> Result<()> {
        self.0.engine().cancel(job)
    }
}
