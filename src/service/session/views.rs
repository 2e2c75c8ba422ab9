//! A job's details, exceptions and checkpoints. Flink caches these views, so they may be seconds old.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use super::Session;
use crate::ledger::{Snapshot, SnapshotKind};
use crate::problem::Result;
use crate::service::flink::causes;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Details {
    pub state: String,
    job_type: Option<String>,
    pub end_time: i64,
    pub now: i64,
    pub vertices: Vec<Vertex>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vertex {
    pub parallelism: i64,
    pub slot_sharing_group_id: Option<String>,
}

#[derive(Deserialize)]
pub struct Checkpointing {
    interval: i64,
    externalization: Externalization,
    state_backend: Option<String>,
}

#[derive(Deserialize)]
struct Externalization {
    enabled: bool,
    delete_on_cancellation: bool,
}

/// A job's latest snapshots. All three share one sequence of IDs.
#[derive(Deserialize)]
pub struct Latest {
    pub completed: Option<Entry>,
    savepoint: Option<Entry>,
    restored: Option<Entry>,
}

#[derive(Deserialize)]
pub struct Entry {
    id: i64,
    external_path: Option<String>,
    #[serde(default)]
    discarded: bool,
    #[serde(default)]
    is_savepoint: bool,
    checkpoint_type: Option<String>,
    trigger_timestamp: Option<i64>,
}

impl Details {
    pub fn is_batch(&self) -> bool {
        self.job_type.as_deref() == Some("BATCH")
    }
}

impl Checkpointing {
    pub fn has_canonical_format(&self) -> bool {
        !self.state_backend.as_deref().is_some_and(|backend| backend.starts_with("ForSt"))
    }

    pub fn is_retained(&self) -> bool {
        self.externalization.enabled && !self.externalization.delete_on_cancellation
    }

    pub fn is_periodic(&self) -> bool {
        self.interval().is_some()
    }

    pub fn interval(&self) -> Option<Duration> {
        (self.interval > 0 && self.interval < i64::MAX).then(|| Duration::from_millis(self.interval.unsigned_abs()))
    }
}

impl Entry {
    /// `None` for a checkpoint that only ever lived in the JobManager's memory.
    pub fn path(&self) -> Option<&str> {
        self.external_path.as_deref().filter(|path| !path.is_empty() && !path.starts_with('<'))
    }

    pub fn snapshot(&self) -> Option<Snapshot> {
        Some(Snapshot {
            path: self.path().filter(|_| !self.discarded)?.to_owned(),
            kind: if self.is_savepoint { SnapshotKind::Savepoint } else { SnapshotKind::Checkpoint },
            taken_at: self.trigger_timestamp.and_then(|at| Timestamp::from_millisecond(at).ok()),
        })
    }
}

impl Latest {
    /// Of equals the last counts, and only `completed` knows whether a checkpoint has been discarded.
    pub fn newest(&self) -> Option<&Entry> {
        [&self.restored, &self.savepoint, &self.completed].into_iter().flatten().max_by_key(|entry| entry.id)
    }

    pub fn stop_savepoint(&self) -> Option<Snapshot> {
        self.newest().filter(|entry| entry.checkpoint_type.as_deref() == Some("SYNC_SAVEPOINT"))?.snapshot()
    }
}

impl Session {
    pub(super) async fn details(&self, job_id: &str) -> Result<Option<Details>> {
        self.api.look(&["jobs", job_id]).await
    }

    pub(super) async fn checkpointing(&self, job_id: &str) -> Result<Option<Checkpointing>> {
        self.api.look(&["jobs", job_id, "checkpoints", "config"]).await
    }

    pub(super) async fn statistics(&self, job_id: &str) -> Result<Option<Latest>> {
        #[derive(Deserialize)]
        struct Statistics {
            latest: Latest,
        }
        Ok(self.api.look::<Statistics>(&["jobs", job_id, "checkpoints"]).await?.map(|found| found.latest))
    }

    pub(super) async fn latest_exception(&self, job_id: &str) -> Result<Option<String>> {
        let exceptions = self.api.look::<serde_json::Value>(&["jobs", job_id, "exceptions"]).await?.unwrap_or_default();
        Ok(exceptions["exceptionHistory"]["entries"][0]["stacktrace"].as_str().map(causes::root_cause))
    }
}
