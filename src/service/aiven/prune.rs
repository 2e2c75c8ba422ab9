//! Keeps the history short. Aiven refuses a deployment once it holds ten, and by then the old job would have stopped.

use super::client::Path;
use super::history::History;
use super::memory::Within;
use super::wire::{Phase, Record};
use super::{Aiven, pace};
use crate::ledger::Snapshot;
use crate::problem::Result;
use crate::service::ApplicationKey;

/// This leaves room for the new deployment and for a rollback.
const MOST_BEFORE_A_START: usize = 8;

impl Aiven {
    /// Deletes the oldest records, and the versions that only they refer to.
    pub(super) async fn prune(&self, key: &ApplicationKey, next_version: &str, named: Option<&Snapshot>) -> Result<()> {
        let history = self.history(key, Within::ONE_PLAN).await?;
        let surplus = surplus(&history, named);
        self.remove_records(key, &surplus).await?;
        let history = self.await_history(key, |history| history.all().len() <= MOST_BEFORE_A_START).await?;
        let mut unused: Vec<_> = surplus.iter().map(|record| record.version_id.as_str()).collect();
        unused.retain(|id| *id != next_version && history.kept().all(|record| record.version_id != *id));
        unused.dedup();
        for id in unused {
            if let Err(problem) = self.remove_version(key, id).await {
                tracing::warn!(%problem, "an old version stays until its application is deleted");
            }
        }
        Ok(())
    }

    /// Deletes the ended copies that began after `live`. Once it has ended too, they would pass for the latest.
    pub(super) async fn remove_strays(&self, key: &ApplicationKey, live: &Record) -> Result<()> {
        let history = self.history(key, Within::ONE_PLAN).await?;
        let later = history.kept().skip_while(|record| record.id != live.id);
        let strays: Vec<_> = later.filter(|record| !record.is_live()).collect();
        self.remove_records(key, &strays).await
    }

    /// Asks for the deletions, which Aiven then makes in its own time.
    pub(super) async fn remove_records(&self, key: &ApplicationKey, records: &[&Record]) -> Result<()> {
        for record in records {
            self.memory.outdate_history(key);
            if let Err(failure) = self.client.delete(&Path::application(key).join(["deployment", &record.id])).await
                && (!failure.is_refusal() || self.history(key, Within::NOW).await?.get(&record.id).is_some())
            {
                return Err(failure.problem("delete an old deployment"));
            }
        }
        Ok(())
    }

    /// Waits until the history is as wanted, or no deletion is under way that could make it so.
    pub(super) async fn await_history(
        &self,
        key: &ApplicationKey,
        is_wanted: impl Fn(&History) -> bool,
    ) -> Result<History> {
        let (mut history, pace) = (self.history(key, Within::ONE_PLAN).await?, pace());
        while !is_wanted(&history) && history.all().iter().any(|record| record.phase() == Phase::Deleting) {
            pace.pause().await;
            history = self.history(key, Within::NOW).await?;
        }
        Ok(history)
    }
}

/// The oldest records, but none that the newest state, the running job or a named start rests on.
fn surplus<'a>(history: &'a History, named: Option<&Snapshot>) -> Vec<&'a Record> {
    let last_job = history.kept().rfind(|record| !record.never_ran());
    let is_needed = |record: &Record| {
        let holds_a_start = record.savepoint().is_some_and(|path| {
            named.is_some_and(|named| named.is_at(path)) || history.live().any(|live| live.starts_from(path))
        });
        record.is_live() || holds_a_start || last_job.is_some_and(|last| last.id == record.id)
    };
    let excess = history.kept().count().saturating_sub(MOST_BEFORE_A_START);
    history.kept().filter(|record| !is_needed(record)).take(excess).collect()
}

#[cfg(test)]
mod tests {
    use super::super::history::snapshot;
    use super::super::history::tests::history;
    use super::*;

    fn pruned(lines: &[&str], named: Option<&str>) -> Vec<String> {
        surplus(&history(lines), named.map(snapshot).as_ref()).iter().map(|record| record.id.clone()).collect()
    }

    #[test]
    fn the_oldest_records_go_unless_state_rests_on_them() {
        let mut lines = vec!["FINISHED j - s/a", "FINISHED j - s/b"];
        lines.extend(["FINISHED j - s/c"; 7]);
        assert_eq!(pruned(&lines[..8], None), [""; 0]);
        assert_eq!(pruned(&lines, None), ["r0"]);
        assert_eq!(pruned(&lines, Some("s/a/")), ["r1"]);
        lines.push("RUNNING j s/b -");
        assert_eq!(pruned(&lines, None), ["r0", "r2"]);

        let mut lines = vec!["FINISHED j - s/a"];
        lines.extend(["FAILED - s/a -"; 9]);
        assert_eq!(pruned(&lines, None), ["r1", "r2"]);
    }
}
