//! Reads a ledger out of an application's deployments. No I/O.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::wire::{Phase, Record};
use crate::ledger::{
    Deployment, Ended, Ending, Jar, JobSettings, Ledger, Policy, Remains, Run, Savepoint, Site, Snapshot, SnapshotKind,
};
use crate::service::{Pulse, Sighting, Version};

/// An application's deployments, oldest first.
#[derive(Clone, Debug, Default)]
pub struct History {
    records: Vec<Record>,
    /// A late savepoint has had its time to show.
    pub is_settled: bool,
}

impl History {
    pub fn new(mut records: Vec<Record>) -> Self {
        records.sort_by(|a, b| (a.created_at, &a.id).cmp(&(b.created_at, &b.id)));
        Self { records, is_settled: false }
    }

    /// Every record, those that are being deleted too. They may still count towards Aiven's limit.
    pub fn all(&self) -> &[Record] {
        &self.records
    }

    pub fn kept(&self) -> impl DoubleEndedIterator<Item = &Record> {
        self.records.iter().filter(|record| record.phase() != Phase::Deleting)
    }

    pub fn live(&self) -> impl DoubleEndedIterator<Item = &Record> {
        self.records.iter().filter(|record| record.is_live())
    }

    pub fn get(&self, id: &str) -> Option<&Record> {
        self.kept().find(|record| record.id == id)
    }

    /// The deployment that has, or left, the newest state. Of two live ones, the later is the copy.
    pub fn latest(&self) -> Option<&Record> {
        self.live().next().or_else(|| self.kept().next_back())
    }

    /// The last deployment before `record` that had a job.
    fn before(&self, record: &Record) -> Option<&Record> {
        self.kept().take_while(|earlier| earlier.id != record.id).filter(|earlier| !earlier.never_ran()).last()
    }

    /// How a deployment ended, and what it left.
    pub fn end_of(&self, record: &Record) -> Option<Ended> {
        let Sighting::Ended(how) = sighting(Some(record)) else { return None };
        let remains = match record.savepoint() {
            Some(path) => Remains::Snapshot(snapshot(path)),
            // It leaves the state as it found it.
            None if record.never_ran() => {
                self.before(record).and_then(|earlier| self.end_of(earlier)).map_or(Remains::Nothing, |end| end.remains)
            }
            // Even a job that finished may have been stopped, with a savepoint that Aiven has not reported.
            None => Remains::Unknown(format!(
                "job {} is {} without a savepoint, and Aiven gives no access to checkpoints",
                record.job(),
                record.status
            )),
        };
        Some(Ended { how, remains })
    }

    /// The `starting_savepoint` of the job whose state is at hand. Starting there again would lose that state.
    pub fn applied_start(&self) -> Option<&str> {
        let record = self.latest().filter(|record| record.is_live() || record.savepoint().is_some())?;
        record.starting_savepoint.as_deref()
    }

    pub fn ledger(&self, versions: &[Version], site: &Site) -> Ledger {
        let run = |record: &Record| Run {
            started_at: record.created_at,
            origin: record.starting_savepoint.as_deref().map(snapshot),
            stopping: record.phase() == Phase::Stopping,
            ended: self.end_of(record),
            ..Run::established(record.job().to_owned(), deployment(record, versions), site.clone())
        };
        // Aiven does not say when a savepoint was taken. The next deployment began just after it, at best.
        let next_starts = self.kept().skip(1).map(|next| Some(next.created_at)).chain([None]);
        let savepoints = self.kept().zip(next_starts).filter_map(|(record, next_start)| {
            Some(Savepoint {
                path: record.savepoint()?.to_owned(),
                created_at: next_start.unwrap_or(record.created_at),
                jar: Some(jar(&record.version_id, versions)),
            })
        });
        Ledger {
            run: self.latest().map(run),
            beside: self.live().skip(1).last().map(run),
            applied_savepoint: self.applied_start().map(|path| path.trim_end_matches('/').to_owned()),
            savepoints: savepoints.collect(),
            // The history is never a stale copy, so a deployment that it lacks has been superseded.
            last_deployment: u32::MAX,
            ..Ledger::default()
        }
    }
}

pub fn snapshot(path: &str) -> Snapshot {
    Snapshot { path: path.to_owned(), kind: SnapshotKind::Savepoint, taken_at: None }
}

pub fn sighting(record: Option<&Record>) -> Sighting {
    let Some(record) = record else { return Sighting::Absent };
    match record.status.as_str() {
        "FINISHED" if record.savepoint().is_some() => Sighting::Ended(Ending::Stopped),
        "FINISHED" => Sighting::Ended(Ending::Finished),
        "CANCELED" => Sighting::Ended(Ending::Cancelled),
        "FAILED" => Sighting::Ended(Ending::Failed),
        status => {
            // A new error is the only trace of a restart between two looks.
            let mut error = DefaultHasher::new();
            record.cause().hash(&mut error);
            let running = record.phase() == Phase::Running;
            Sighting::Live(Pulse { status: status.to_owned(), running, epoch: error.finish().cast_signed() })
        }
    }
}

pub fn jar(version_id: &str, versions: &[Version]) -> Jar {
    let deleted = || Jar { version_id: version_id.to_owned(), version: 0, source_checksum: None, in_image: None };
    versions.iter().find(|version| version.id == version_id).map_or_else(deleted, Version::jar)
}

fn deployment(record: &Record, versions: &[Version]) -> Deployment {
    Deployment {
        id: record.id.clone(),
        created_at: record.created_at,
        created_by: record.created_by.clone().unwrap_or_default(),
        jar: jar(&record.version_id, versions),
        job: JobSettings {
            entry_class: record.entry_class.clone(),
            parallelism: record.parallelism,
            program_args: record.program_args.clone(),
            restart_enabled: true,
            ..JobSettings::default()
        },
        policy: Policy { preflight: false, ..Policy::default() },
        suspended: false,
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;
    use crate::ledger::State;

    /// Each line is a record's status, job ID, starting savepoint and last savepoint, with `-` for none. The records
    /// are `r0`, `r1` and so on, of versions `v0`, `v1` and so on, and are listed newest first.
    pub fn history(lines: &[&str]) -> History {
        let record = |(index, line): (usize, &&str)| {
            let fields: Vec<_> = line.split(' ').map(|field| field.trim_matches('-')).collect();
            let record = json!({
                "id": format!("r{index}"), "version_id": format!("v{index}"),
                "created_at": format!("2026-02-08T07:37:{index:02}.165996Z"),
                "status": fields[0], "job_id": fields[1], "starting_savepoint": fields[2], "last_savepoint": fields[3],
            });
            serde_json::from_value(record).unwrap()
        };
        History::new(lines.iter().enumerate().rev().map(record).collect())
    }

    fn newest(lines: &[&str]) -> String {
        match history(lines).ledger(&[], &Site::default()).newest_state() {
            None => "live".to_owned(),
            Some(State::None) => "none".to_owned(),
            Some(State::Known(snapshot)) => snapshot.path,
            Some(State::Unknown(_)) => "unknown".to_owned(),
        }
    }

    #[test]
    fn only_the_latest_jobs_own_savepoint_is_known_state() {
        let stopped = "FINISHED j0 - s/a";
        for (then, expected) in [
            ("FINISHED j1 s/a s/b", "s/b"),
            ("FAILED - s/a -", "s/a"),
            ("FAILED - - -", "s/a"),
            ("DELETING j1 s/a -", "s/a"),
            ("A_NEW_STATUS j1 s/a -", "live"),
            ("SUSPENDED j1 s/a -", "live"),
            ("FINISHED j1 s/a -", "unknown"),
            ("FINISHED j1 s/a s/a/", "unknown"),
            ("FINISHED j1 s/a s/j1/chk-7", "unknown"),
            ("CANCELED j1 s/a s/b", "unknown"),
            ("CANCELED - s/a -", "unknown"),
            ("FAILED j1 s/a s/a", "unknown"),
        ] {
            assert_eq!(newest(&[stopped, then]), expected, "{then}");
        }
        assert_eq!(newest(&[]), "none");
        assert_eq!(newest(&["FAILED - - -"]), "none");
        assert_eq!(newest(&[stopped, "CANCELED j1 s/a -", "FAILED - s/a -"]), "unknown");
    }

    #[test]
    fn the_later_of_two_live_deployments_is_the_copy() {
        let ledger = history(&["RUNNING j0 - -", "CANCELED j1 - -", "RUNNING j2 - -"]).ledger(&[], &Site::default());
        assert_eq!(ledger.runs().map(|run| &run.job_id).collect::<Vec<_>>(), ["j0", "j2"]);
    }

    #[test]
    fn a_start_counts_as_applied_while_its_jobs_state_is_at_hand() {
        assert_eq!(history(&["FINISHED j0 - s/a", "FINISHED j1 s/a s/b"]).applied_start(), Some("s/a"));
        assert_eq!(history(&["FINISHED j0 - s/a", "RUNNING j1 s/x -"]).applied_start(), Some("s/x"));
        assert_eq!(history(&["FINISHED j0 - s/a", "FAILED j1 s/x -"]).applied_start(), None);
    }
}
