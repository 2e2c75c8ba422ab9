//! Whether a cluster of fixed size has room for a job.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;

use super::Session;
use crate::clock::Pace;
use crate::ledger::Run;
use crate::problem::{Problem, Result};
use crate::service::Prepared;

/// How long TaskManagers get to register with a JobManager that has just started.
const REGISTRATION_TIME: Duration = Duration::from_secs(60);
/// How long the slots of a job that has just ended take to come free.
const RELEASE_TIME: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Slots {
    pub slots_total: u32,
    pub slots_available: u32,
}

impl Session {
    pub(super) async fn check_slots(
        &self,
        needed: Option<u32>,
        prepared: &Prepared,
        replacing: Option<&Run>,
    ) -> Result<()> {
        let cluster = self.cluster().await?;
        if cluster.is_elastic() {
            return Ok(());
        }
        let mode = prepared.options.get("execution.runtime-mode").or(cluster.options.get("execution.runtime-mode"));
        let makes_do =
            cluster.has_adaptive_scheduler() || mode.is_some_and(|mode| !mode.trim().eq_ignore_ascii_case("streaming"));
        let needed = needed.filter(|_| !makes_do).unwrap_or(1);
        let pace = Pace::new(Duration::from_millis(100), Duration::from_secs(1));
        loop {
            let Slots { slots_total, slots_available } = self.api.get(&["overview"]).await?;
            let freed = match replacing {
                Some(old) if slots_available < needed => self.slots_of(old).await?,
                _ => 0,
            };
            let usable = (slots_available + freed).min(slots_total);
            if needed <= usable {
                return Ok(());
            } else if pace.elapsed() >= if slots_total == 0 { REGISTRATION_TIME } else { RELEASE_TIME } {
                let counting = if freed > 0 { ", counting those of the job that it replaces" } else { "" };
                let detail = format!(
                    "The job needs {needed}, and {usable} of the cluster's {slots_total} would be free{counting}. Add \
                     TaskManagers, or lower `parallelism`."
                );
                return Err(Problem::new("The cluster has too few slots", detail).at("parallelism"));
            }
            pace.pause().await;
        }
    }

    /// Each slot sharing group takes as many slots as its widest operator.
    async fn slots_of(&self, run: &Run) -> Result<u32> {
        let mut groups = HashMap::new();
        for vertex in self.details(&run.job_id).await?.into_iter().flat_map(|details| details.vertices) {
            let widest = groups.entry(vertex.slot_sharing_group_id).or_insert(0);
            *widest = u32::try_from(vertex.parallelism).unwrap_or(1).max(*widest);
        }
        Ok(groups.values().sum())
    }
}
