//! What a job has saved, and whether that would survive a cancel.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::Session;
use super::views::{Details, Entry, Latest};
use crate::ledger::{Ended, Ending, Remains, Run};
use crate::problem::Result;
use crate::service::flink::{directories, ending};

/// A job that is cancelled for being stuck must not be waited for without end.
const LAST_CHECKPOINT_TIME: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(500);

impl Session {
    pub(super) async fn hazard(&self, run: &Run, refresh: bool) -> Result<Option<String>> {
        let hazard = |why: &str| Ok(Some(why.to_owned()));
        let Some(checkpointing) = self.checkpointing(&run.job_id).await? else {
            let is_batch = self.details(&run.job_id).await?.is_some_and(|details| details.is_batch());
            return if is_batch { Ok(None) } else { hazard("Flink does not say whether its checkpoints are retained") };
        };
        if !checkpointing.is_retained() {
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
        let ended = details.filter(|details| ending(&details.state).is_some());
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
