use std::path::Path;

use anyhow::Result;

use super::{Backend, Configuration};
use crate::flink::{Cluster, Job, Rest, Version};

/// A session cluster, with the default store in the working directory.
pub struct Session {
    rest: Rest,
    version: Version,
}

impl Session {
    /// The cluster must outlive the stack.
    pub fn on(cluster: &Cluster) -> Self {
        Self { rest: cluster.rest().clone(), version: cluster.version() }
    }

    /// On [`Cluster::shared`].
    pub fn shared(version: Version) -> Result<Self> {
        Ok(Self::on(Cluster::shared(version)?))
    }
}

impl Backend for Session {
    fn configure(&self, configuration: &mut Configuration, files: &Path) {
        configuration.set_endpoint(self.rest.endpoint());
        configuration.deployment.set("savepoint_directory", format!("file://{}/savepoints", files.display()));
    }

    fn flink_version(&self) -> Version {
        self.version
    }

    fn live_jobs(&self) -> Result<Vec<Job>> {
        self.rest.live_jobs()
    }

    fn cancel(&self, job: &str) -> Result<()> {
        self.rest.cancel(job)
    }
}
