//! What a job has saved, from the views of it that Flink caches.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout};

use super::{Session, causes, directories, listing};
use crate::ledger::{Ended, Ending, Remains, Run, Snapshot, SnapshotKind};
use crate::problem::Result;

/// A job that is cancelled for being stuck must not be waited for without end.
const LAST_CHECKPOINT_TIME: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Details {
    state: String,
    job_type: Option<String>,
    end_time: i64,
    now: i64,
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

    fn snapshot(&self) -> Option<Snapshot> {
        Some(Snapshot {
            path: self.path().filter(|_| !self.discarded)?.to_owned(),
            kind: if self.is_savepoint { SnapshotKind::Savepoint } else { SnapshotKind::Checkpoint },
            taken_at: self.trigger_timestamp.and_then(|at| Timestamp::from_millisecond(at).ok()),
        })
    }
}

impl Latest {
    /// Of equals the last counts, and only `completed` knows whether a checkpoint has been discarded.
    fn newest(&self) -> Option<&Entry> {
        [&self.restored, &self.savepoint, &self.completed].into_iter().flatten().max_by_key(|entry| entry.id)
    }

    fn stop_savepoint(&self) -> Option<Snapshot> {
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

    pub(super) async fn hazard(&self, run: &Run, refresh: bool) -> Result<Option<String>> {
        let hazard = |why: &str| Ok(Some(why.to_owned()));
        let Some(Checkpointing { externalization, .. }) = self.checkpointing(&run.job_id).await? else {
            let is_batch = self.details(&run.job_id).await?.is_some_and(|details| details.is_batch());
            return if is_batch { Ok(None) } else { hazard("Flink does not say whether its checkpoints are retained") };
        };
        if !externalization.enabled || externalization.delete_on_cancellation {
            return hazard("its checkpoints are not retained on cancellation");
        }
        if refresh && let Ok(outcome) = timeout(LAST_CHECKPOINT_TIME, self.checkpoint(&run.job_id)).await {
            outcome?.ok();
        }
        let latest = self.statistics(&run.job_id).await?;
        match latest.as_ref().and_then(Latest::newest) {
            Some(newest) if newest.path().is_none() => {
                hazard("its checkpoints are kept in the JobManager's memory only")
            }
            None if run.adopted => hazard("it has not completed a checkpoint"),
            None if run.trial.is_none() && !matches!(self.search_instead(run, false).await, Remains::Snapshot(_)) => {
                hazard("Flink does not report its newest checkpoint, and the provider finds none in its directories")
            }
            _ => Ok(None),
        }
    }

    pub(super) async fn what_is_left(&self, run: &Run, how: Ending) -> Result<Ended> {
        let seen_ended = Instant::now();
        let details = self.details(&run.job_id).await?;
        let is_batch = run.batch || details.as_ref().is_some_and(Details::is_batch);
        let ended = details.filter(|details| listing::ending(&details.state).is_some());
        let never_ran = ended.as_ref().is_some_and(|details| details.vertices.is_empty());
        let age =
            ended.filter(|details| details.end_time > 0).map_or(0, |details| (details.now - details.end_time).max(0));

        // Statistics that were cached before the job ended may lack its last snapshot.
        let stale_for = self.cluster().await?.cache_time().saturating_sub(Duration::from_millis(age.unsigned_abs()));
        let latest = loop {
            let wait = stale_for.saturating_sub(seen_ended.elapsed());
            let latest = if never_ran { None } else { self.statistics(&run.job_id).await? };
            match latest.as_ref().and_then(Latest::stop_savepoint) {
                Some(savepoint) if how == Ending::Finished => {
                    return Ok(Ended { how: Ending::Stopped, remains: Remains::Snapshot(savepoint) });
                }
                _ if wait.is_zero() || never_ran || is_batch => break latest,
                _ if how == Ending::Finished => sleep(wait.min(LOOK_EVERY)).await,
                _ => sleep(wait).await,
            }
        };

        let job = &run.job_id;
        let (how, remains) = match (latest, how) {
            _ if is_batch => (how, Remains::Nothing),
            (Some(_), Ending::Finished) if !run.stopping => (how, Remains::Nothing),
            (_, Ending::Finished) => (Ending::Stopped, self.search_instead(run, false).await),
            (None, _) => (how, self.search_instead(run, never_ran).await),
            (Some(latest), _) => match latest.newest().map(Entry::snapshot) {
                // The adaptive scheduler reports no snapshots of a job that waits for slots, however many it has.
                None => (how, self.search_instead(run, true).await),
                Some(Some(newest)) if run.origin.as_ref().is_some_and(|origin| origin.is_at(&newest.path)) => {
                    (how, Remains::Nothing)
                }
                Some(Some(newest)) => (how, Remains::Snapshot(newest)),
                Some(None) => (how, Remains::Unknown(format!("the last checkpoint of job {job} was not retained"))),
            },
        };
        Ok(Ended { how, remains })
    }

    /// Flink has no figures for a job that failed while it was being set up, be that its first time or after a failover.
    async fn search_instead(&self, run: &Run, may_have_none: bool) -> Remains {
        match directories::newest(&*self.directories, run).await {
            found @ Remains::Snapshot(_) => found,
            _ if may_have_none && run.trial.is_some() => Remains::Nothing,
            _ => Remains::Unknown(format!("Flink does not say what job {} saved last", run.job_id)),
        }
    }
}
