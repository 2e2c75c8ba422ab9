use std::path::Path;

use anyhow::Result;

use super::Configuration;
use crate::flink::{Job, Version};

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
