//! A session cluster that behaves as Flink 1.20 and 2.3 were measured to. Time passes in it only when it is looked at.

mod job;
mod rest;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use bytes::Bytes;
use flink_provider::ledger;
use flink_provider::service::flink::Found;
use jiff::Timestamp;
pub use rest::Reply;

use self::job::{Job, Latest, Phase, Task};
use crate::history::{Event, Jar, Spoiler};
use crate::oracle::{Caller, Intent, JobNumber, Oracle, SnapshotNumber, State};

pub type Millis = u64;
/// What a triggered operation wrote, or the stack trace of its failure.
type Outcome = Result<State, &'static str>;

pub const SAVEPOINTS: &str = "file:///savepoints";
const HEARTBEAT_TIMEOUT: Millis = 50_000;
const FIRST_MINUTES: Millis = 600_000;
const BOOTING: Millis = 1_500;
const RESULTS_KEPT: Millis = 300_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SnapshotKind {
    Checkpoint,
    Savepoint,
    Stop,
}

#[derive(Debug)]
pub struct Snapshot {
    /// `None` for a checkpoint in the JobManager's memory.
    pub path: Option<String>,
    pub kind: SnapshotKind,
    id: i64,
    format: u32,
    taken_at: Timestamp,
    by: Caller,
    pub exists: bool,
}

/// A job on its way to the dispatcher.
#[derive(Clone, Debug)]
pub struct Submission {
    id: String,
    name: String,
    intent: usize,
    by: Caller,
    restore_from: String,
    allow_non_restored_state: bool,
    checkpoint_root: Option<String>,
    periodic: bool,
    retains: bool,
    restarts: bool,
}

#[derive(Default)]
pub struct Flink {
    pub epoch: Timestamp,
    pub now: Millis,
    /// The provider cannot read the directories that Flink writes to.
    pub private_disks: bool,
    pub oracle: Oracle,
    pub snapshots: Vec<Snapshot>,
    pub savepoint_time: Millis,
    pub spoiler: Option<Spoiler>,
    /// Counts the clusters that the endpoint has named.
    pub site: u32,
    /// The status and body with which something answers a path, which may begin with `*`.
    pub canned: Option<(&'static str, u16, &'static str)>,
    /// The paths that this history has taken, and the summaries of the messages that it has shown.
    pub reached: BTreeSet<String>,
    /// What happened, if anybody wants to know.
    pub trace: Option<Vec<String>>,
    /// If the store has been set back: the jobs that it has lost the records of, and its application.
    pub unrecorded: Option<(Range<JobNumber>, String)>,
    jobs: Vec<Job>,
    /// The intent and the run behind each job.
    attempts: Vec<(usize, u32)>,
    /// Counts JobManager processes.
    incarnation: u32,
    down_until: Millis,
    jars: Vec<String>,
    serial: u32,
    /// Each triggered operation's outcome and time of completion, once it has one.
    operations: HashMap<String, Option<(Outcome, Millis)>>,
    cache: HashMap<(JobNumber, &'static str), (Millis, Bytes)>,
}

/// A path as Flink prints it.
pub fn respell(path: &str) -> String {
    path.replace("file:///", "file:/")
}

impl Flink {
    pub fn log(&mut self, line: impl FnOnce() -> String) {
        if let (Some(trace), None) = (&mut self.trace, &self.oracle.verdict) {
            trace.push(format!("{:>9.3} {}", self.now as f64 / 1000.0, line()));
        }
    }

    pub fn reach(&mut self, path: &str) {
        if !self.reached.contains(path) {
            self.reached.insert(path.to_owned());
        }
    }

    pub fn advance(&mut self, to: Millis) {
        loop {
            let agendas = self.jobs.iter().enumerate().map(|(number, job)| (number, &job.agenda));
            let due =
                agendas.flat_map(|(job, agenda)| agenda.iter().enumerate().map(move |(at, (due, _))| (*due, job, at)));
            let Some((due, job, at)) = due.min().filter(|(due, ..)| *due <= to) else { break };
            self.now = due;
            let (_, task) = self.jobs[job].agenda.remove(at);
            self.perform(job, task);
        }
        self.now = to;
        if let Some((jobs, application)) = self.unrecorded.clone() {
            let is_namesake = |job: JobNumber| self.oracle.intents[self.attempts[job].0].application != application;
            let is_shown = |job: JobNumber| self.jobs[job].listed && (self.jobs[job].is_live() || !is_namesake(job));
            self.oracle.blind = !jobs.into_iter().all(is_shown);
        }
    }

    pub fn submissions(&self) -> usize {
        self.jobs.len()
    }

    /// The first job that has failed after a stop's savepoint from `since` on. It keeps a checkpoint that is older.
    pub fn failed_while_stopping(&self, since: SnapshotNumber) -> Option<JobNumber> {
        let is_late_stop =
            |savepoint: usize| savepoint >= since && self.snapshots[savepoint].kind == SnapshotKind::Stop;
        self.jobs.iter().position(|job| job.state() == "FAILED" && job.latest.savepoint.is_some_and(is_late_stop))
    }

    fn complete(&mut self, trigger: &str, outcome: Outcome) {
        if let Some(operation) = self.operations.get_mut(trigger) {
            *operation = Some((outcome, self.now));
        }
    }

    fn operation(&self, trigger: &str) -> Option<Option<Outcome>> {
        match self.operations.get(trigger)? {
            Some((outcome, at)) => (self.now < at + RESULTS_KEPT).then_some(Some(*outcome)),
            None => Some(None),
        }
    }

    pub fn listed(&self, id: &str) -> Option<JobNumber> {
        self.jobs.iter().rposition(|job| job.listed && job.id == id)
    }

    fn live(&self) -> impl DoubleEndedIterator<Item = JobNumber> + '_ {
        (0..self.jobs.len()).filter(|job| self.jobs[*job].listed && self.jobs[*job].is_live())
    }

    pub fn cancel_by_hand(&mut self, id: &str) {
        if let Some(job) = self.listed(id).filter(|job| self.jobs[*job].is_live()) {
            self.cancel(job, Caller::default());
        }
    }

    /// What the web UI shows as running.
    pub fn newest_live_id(&self) -> Option<String> {
        self.live().next_back().map(|job| self.jobs[job].id.clone())
    }

    fn find_snapshot(&self, path: &str) -> Option<SnapshotNumber> {
        let path = respell(path.trim_end_matches("/_metadata"));
        self.snapshots.iter().rposition(|snapshot| snapshot.exists && snapshot.path.as_ref() == Some(&path))
    }

    pub fn snapshots_in(&self, directory: &str) -> Vec<Found> {
        let prefix = respell(directory) + "/";
        let found = self.snapshots.iter().filter(|snapshot| snapshot.exists).filter_map(|snapshot| {
            let name = snapshot.path.as_ref()?.strip_prefix(&prefix).filter(|name| !name.contains('/'))?;
            let kind = match snapshot.kind {
                SnapshotKind::Checkpoint => ledger::SnapshotKind::Checkpoint,
                _ => ledger::SnapshotKind::Savepoint,
            };
            let (path, taken_at) = (format!("{directory}/{name}"), Some(snapshot.taken_at));
            Some(Found { id: snapshot.id, snapshot: ledger::Snapshot { path, kind, taken_at } })
        });
        found.collect()
    }

    fn submit(&mut self, submission: &Submission) -> Result<(), String> {
        let Submission { id, restore_from, .. } = submission;
        if self.jobs.iter().any(|job| job.remembered && job.id == *id) {
            let is_rival =
                self.jobs.iter().zip(&self.attempts).any(|(job, (_, run))| job.id == *id && *run != submission.by.run);
            self.reach(if is_rival { "two runs submit one job ID" } else { "a run submits a job ID twice" });
            return Err(
                "org.apache.flink.runtime.client.DuplicateJobSubmissionException: Job has already been submitted."
                    .into(),
            );
        }
        let Intent { jar, build, .. } = self.oracle.intents[submission.intent];
        let origin = self.find_snapshot(restore_from);
        let restored = origin.map(|origin| &self.snapshots[origin]);
        let failure = match restored {
            None if restore_from.is_empty() => None,
            None => Some(format!("java.io.FileNotFoundException: Cannot find checkpoint or savepoint file/directory '{restore_from}'")),
            Some(_) if jar == Jar::LacksAnOperator && !submission.allow_non_restored_state => Some(
                "java.lang.IllegalStateException: Cannot map checkpoint/savepoint state for operator 7df19f87 to the new program".into(),
            ),
            Some(snapshot) if snapshot.format > build => {
                Some("org.apache.flink.util.StateMigrationException: The new state serializer cannot be incompatible.".into())
            }
            Some(_) => None,
        };
        let root = if jar == Jar::OwnCheckpointDirectory {
            Some("file:///own")
        } else {
            submission.checkpoint_root.as_deref()
        };
        let crashes_soon = matches!(jar, Jar::CrashesSoon | Jar::MigratesAndCrashes);
        let interval = match jar {
            _ if crashes_soon => Some(200),
            Jar::Eager => Some(2_000),
            _ => submission.periodic.then_some(60_000),
        };
        let number = self.jobs.len();
        self.jobs.push(Job {
            id: id.clone(),
            name: submission.name.clone(),
            jar,
            origin,
            format: if jar == Jar::MigratesAndCrashes { build } else { restored.map_or(0, |snapshot| snapshot.format) },
            checkpoint_directory: root.map(|root| format!("{root}/{id}")),
            interval,
            retains: submission.retains && jar != Jar::DropsCheckpoints,
            restarts: submission.restarts && interval.is_some(),
            phase: Phase::Deploying,
            listed: true,
            remembered: true,
            initialised: failure.is_none(),
            poisoned: crashes_soon,
            crashes: 0,
            exception: None,
            submitted: self.now,
            modified: self.now,
            checkpoint: None,
            latest: Latest { restored: origin, ..Latest::default() },
            next_snapshot_id: restored.map_or(1, |snapshot| snapshot.id + 1),
            agenda: Vec::new(),
        });
        self.attempts.push((submission.intent, submission.by.run));
        self.log(|| format!("job #{number} is {id}: {jar:?} of intent {}, from {origin:?}", submission.intent));
        if let Some(failure) = failure {
            self.end(number, "FAILED", Caller::default());
            return Err(failure);
        }
        if self.attempts.iter().any(|(intent, _)| *intent > submission.intent) {
            self.reach("a rollback or a late start");
        }
        if !self.oracle.running().is_empty() {
            self.reach("a blue/green overlap");
        }
        self.oracle.started(number, origin, &respell(restore_from), &self.attempts);
        self.perform(number, Task::Deploy);
        Ok(())
    }

    pub fn start_foreign_job(&mut self, name: &str, retains: bool) {
        self.oracle.intents.push(Intent::default());
        let submission = Submission {
            id: "f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff".to_owned(),
            name: name.to_owned(),
            intent: self.oracle.intents.len() - 1,
            by: Caller::default(),
            restore_from: String::new(),
            allow_non_restored_state: false,
            checkpoint_root: Some("file:///foreign".to_owned()),
            periodic: true,
            retains,
            restarts: true,
        };
        self.submit(&submission).unwrap();
        self.oracle.deployed(submission.intent, true);
    }

    pub fn happen(&mut self, event: Event) {
        self.log(|| format!("{event:?} happens"));
        let (by, trigger, directory) = (Caller::default(), String::new(), "file:///by-hand".to_owned());
        let job = self.live().next_back().filter(|job| self.jobs[*job].phase != Phase::Cancelling);
        match (event, job) {
            (Event::Spoil(spoiler), _) => self.spoiler = Some(spoiler),
            (Event::Restart, _) => {
                for job in self.live().collect::<Vec<_>>() {
                    self.jobs[job].listed = false;
                    self.jobs[job].agenda = vec![(self.now + HEARTBEAT_TIMEOUT, Task::TimeOut)];
                }
                self.replace_job_manager(|_| false);
            }
            (Event::Failover, _) => {
                self.replace_job_manager(Job::is_live);
                for number in self.live().collect::<Vec<_>>() {
                    self.enter(number, Phase::Deploying);
                    self.schedule(number, BOOTING, Task::Deploy);
                    let job = &mut self.jobs[number];
                    job.latest = Latest { restored: job.checkpoint.or(job.origin), ..Latest::default() };
                    job.exception = None;
                }
            }
            (_, None) => {}
            (Event::Cancel, Some(job)) => self.cancel(job, by),
            (Event::Stop, Some(job)) => drop(self.begin(job, Task::Stop { trigger, directory, by, spoiler: None })),
            (Event::Savepoint, Some(job)) => drop(self.begin(job, Task::Savepoint { trigger, directory, by })),
            (Event::Fail, Some(job)) => self.end(job, "FAILED", by),
            (Event::Crash | Event::CrashLoop, Some(job)) => {
                self.jobs[job].poisoned |= event == Event::CrashLoop;
                self.perform(job, Task::Crash);
            }
        }
    }

    fn replace_job_manager(&mut self, recovers: impl Fn(&Job) -> bool) {
        for (number, job) in self.jobs.iter_mut().enumerate() {
            job.listed &= recovers(job);
            let saved_elsewhere =
                job.state() == "FINISHED" || job.jar == Jar::OwnCheckpointDirectory || self.private_disks;
            if !job.listed && job.initialised && saved_elsewhere && self.now < job.submitted + FIRST_MINUTES {
                self.oracle.vanished(number);
            }
            job.remembered = job.listed;
        }
        self.oracle.hidden = (0..self.jobs.len()).filter(|job| !self.jobs[*job].listed).collect();
        self.incarnation += 1;
        self.down_until = self.now + BOOTING;
        self.jars.clear();
        self.operations.clear();
        self.cache.clear();
    }

    pub fn change_site(&mut self) {
        self.site += 1;
        self.reroute();
    }

    /// From now on requests reach an empty cluster. The jobs of this one run on.
    pub fn reroute(&mut self) {
        self.replace_job_manager(|_| false);
    }

    pub fn shut_down_other_sites(&mut self) {
        for job in 0..self.jobs.len() {
            if self.jobs[job].is_live() && !self.jobs[job].listed {
                self.perform(job, Task::TimeOut);
            }
        }
    }

    fn dispose(&mut self, path: &str) -> Outcome {
        let snapshot = self.find_snapshot(path).ok_or("java.io.FileNotFoundException: Cannot find the savepoint")?;
        self.log(|| format!("savepoint {snapshot} is disposed of"));
        self.reach(&format!("a disposal of a {:?}", self.snapshots[snapshot].kind));
        if self.snapshots[snapshot].by.run == 0 {
            self.oracle.object(format!("snapshot {snapshot} was disposed of, though the provider had not made it"));
        }
        self.oracle.disposed(snapshot, |other| self.snapshots[other].exists);
        self.snapshots[snapshot].exists = false;
        Ok(None)
    }
}
