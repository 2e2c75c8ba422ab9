use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::Configuration;
use crate::flink::{Cluster, Job, Rest, Version};

/// Where a [`Stack`](super::Stack)'s jobs run. A test that uses only this runs on every back end.
pub trait Backend: Send + Sync {
    /// Adds what this back end needs: the provider's settings, `project` and `service_name`, and so on.
    /// `files` is a directory of this stack's own, for savepoints.
    fn configure(&self, configuration: &mut Configuration, files: &Path);

    /// The Flink to compile jars for.
    fn flink_version(&self) -> Version;

    /// Whether the back end takes this program argument.
    fn takes(&self, _argument: &str) -> bool {
        true
    }

    /// The jobs that have not ended, as Flink itself reports them. Other tests' jobs may be among them.
    fn live_jobs(&self) -> Result<Vec<Job>>;

    /// Cancels a job behind the provider's back.
    fn cancel(&self, job: &str) -> Result<()>;
}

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
        configuration.provider.set("session", json!({ "endpoint": self.rest.endpoint() }));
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
