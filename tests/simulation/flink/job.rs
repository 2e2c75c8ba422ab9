//! One job's life on the cluster.

use super::{Flink, Millis, Snapshot, SnapshotKind};
use crate::history::{Jar, Spoiler};
use crate::oracle::{Caller, JobNumber, SnapshotNumber, State};

const DEPLOYING: Millis = 200;
const CANCELLING: Millis = 50;
const CHECKPOINTING: Millis = 40;
const CRASH_AFTER: Millis = 300;
const CHECKPOINT_TIMEOUT: Millis = 600_000;
/// How long an ended job stays listed.
const ARCHIVED: Millis = 3_600_000;
pub const NOT_RUNNING: &str =
    "org.apache.flink.runtime.checkpoint.CheckpointException: Not all required tasks are currently running.";
const DECLINED: &str = "org.apache.flink.runtime.checkpoint.CheckpointException: Checkpoint was declined.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Deploying,
    /// Waits for slots.
    Starved,
    Running,
    Restarting,
    Cancelling,
    Ended(&'static str),
}

/// What a job will do at some time, unless its phase changes first.
#[derive(Debug)]
pub enum Task {
    Deploy,
    Run,
    Crash,
    EndOfInput,
    Cancelled(Caller),
    PeriodicCheckpoint,
    Checkpoint {
        trigger: String,
    },
    Savepoint {
        trigger: String,
        directory: String,
        by: Caller,
    },
    Stop {
        trigger: String,
        directory: String,
        by: Caller,
        spoiler: Option<Spoiler>,
    },
    Expire,
    /// The tasks notice that their JobManager is gone.
    TimeOut,
}

#[derive(Debug)]
pub struct Job {
    pub id: String,
    pub name: String,
    pub jar: Jar,
    pub origin: State,
    /// The earliest build that can read its state.
    pub format: u32,
    pub checkpoint_directory: Option<String>,
    pub interval: Option<Millis>,
    pub retains: bool,
    pub restarts: bool,
    pub phase: Phase,
    /// The present JobManager lists it.
    pub listed: bool,
    /// The present JobManager refuses its ID.
    pub remembered: bool,
    /// It got as far as restoring its state.
    pub initialised: bool,
    pub poisoned: bool,
    pub crashes: u32,
    pub exception: Option<&'static str>,
    pub submitted: Millis,
    pub modified: Millis,
    pub checkpoint: Option<SnapshotNumber>,
    /// What its statistics show.
    pub latest: Latest,
    pub next_snapshot_id: i64,
    pub agenda: Vec<(Millis, Task)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Latest {
    pub completed: State,
    pub savepoint: State,
    pub restored: State,
}

impl Job {
    pub fn is_live(&self) -> bool {
        !matches!(self.phase, Phase::Ended(_))
    }

    pub fn state(&self) -> &'static str {
        match self.phase {
            Phase::Deploying | Phase::Starved | Phase::Running => "RUNNING",
            Phase::Restarting => "RESTARTING",
            Phase::Cancelling => "CANCELLING",
            Phase::Ended(state) => state,
        }
    }

    fn is_stopping(&self) -> bool {
        self.agenda.iter().any(|(_, task)| matches!(task, Task::Stop { .. }))
    }
}

impl Flink {
    pub fn schedule(&mut self, job: JobNumber, after: Millis, task: Task) {
        self.jobs[job].agenda.push((self.now + after, task));
    }

    /// Fails whatever the job was about to do.
    pub fn enter(&mut self, job: JobNumber, phase: Phase) {
        (self.jobs[job].phase, self.jobs[job].modified) = (phase, self.now);
        if self.jobs[job].crashes < 3 || !self.jobs[job].is_live() {
            self.log(|| format!("job #{job} is {phase:?}"));
        }
        for (_, task) in std::mem::take(&mut self.jobs[job].agenda) {
            if let Task::Checkpoint { trigger } | Task::Savepoint { trigger, .. } | Task::Stop { trigger, .. } = task {
                let cause =
                    "org.apache.flink.runtime.checkpoint.CheckpointException: Checkpoint Coordinator is suspending.";
                self.complete(&trigger, Err(cause));
            }
        }
    }

    pub fn perform(&mut self, job: JobNumber, task: Task) {
        let jar = self.jobs[job].jar;
        match task {
            Task::Deploy if jar == Jar::TooWide => self.enter(job, Phase::Starved),
            Task::Deploy => {
                self.enter(job, Phase::Deploying);
                self.schedule(job, DEPLOYING, if jar == Jar::CrashesOnOpen { Task::Crash } else { Task::Run });
            }
            Task::Run => {
                self.enter(job, Phase::Running);
                if let Some(interval) = self.jobs[job].interval {
                    self.schedule(job, interval, Task::PeriodicCheckpoint);
                }
                if self.jobs[job].poisoned {
                    self.schedule(job, CRASH_AFTER, Task::Crash);
                } else if let Jar::Bounded(seconds) = jar {
                    self.schedule(job, Millis::from(seconds) * 900, Task::EndOfInput);
                }
            }
            Task::Crash => self.crash(
                job,
                "java.lang.IllegalStateException: poison record\n\tat com.example.Orders.map(Orders.java:57)",
            ),
            Task::EndOfInput => {
                self.end(job, "FINISHED", Caller::default());
                self.oracle.consumed_its_input(job);
            }
            Task::Cancelled(by) => self.end(job, "CANCELED", by),
            Task::PeriodicCheckpoint => {
                if jar != Jar::CannotCheckpoint && !self.jobs[job].is_stopping() {
                    self.checkpoint(job);
                }
                self.schedule(job, self.jobs[job].interval.unwrap(), Task::PeriodicCheckpoint);
            }
            Task::Checkpoint { trigger } | Task::Savepoint { trigger, .. } if jar == Jar::CannotCheckpoint => {
                self.complete(&trigger, Err(DECLINED));
            }
            Task::Checkpoint { trigger } => {
                let snapshot = self.checkpoint(job);
                self.complete(&trigger, Ok(Some(snapshot)));
            }
            Task::Savepoint { trigger, directory, by } => {
                let snapshot = self.snapshot(job, SnapshotKind::Savepoint, Some(directory), by);
                self.oracle.forked(job, snapshot, by);
                self.complete(&trigger, Ok(Some(snapshot)));
            }
            Task::Stop { trigger, directory, by, spoiler } => self.finish_stop(job, &trigger, directory, by, spoiler),
            Task::Expire => self.jobs[job].listed = false,
            Task::TimeOut => {
                self.enter(job, Phase::Ended("FAILED"));
                self.oracle.ended(job);
            }
        }
    }

    pub fn crash(&mut self, job: JobNumber, exception: &'static str) {
        self.jobs[job].exception = Some(exception);
        if !self.jobs[job].restarts {
            return self.end(job, "FAILED", Caller::default());
        }
        self.enter(job, Phase::Restarting);
        let backoff = (1000.0 * 1.5_f64.powi(self.jobs[job].crashes as i32)).min(60_000.0);
        self.jobs[job].crashes += 1;
        self.schedule(job, backoff as Millis, Task::Deploy);
    }

    pub fn cancel(&mut self, job: JobNumber, by: Caller) {
        if self.jobs[job].phase != Phase::Cancelling {
            self.enter(job, Phase::Cancelling);
            self.schedule(job, CANCELLING, Task::Cancelled(by));
        }
    }

    pub fn end(&mut self, job: JobNumber, state: &'static str, by: Caller) {
        self.enter(job, Phase::Ended(state));
        self.schedule(job, ARCHIVED, Task::Expire);
        self.oracle.ended(job);
        if let Some(last) = self.jobs[job].checkpoint.filter(|_| state == "FINISHED" || !self.jobs[job].retains) {
            self.snapshots[last].exists = false;
            if state != "FINISHED" {
                self.oracle.discarded(job, by);
            }
        }
    }

    fn checkpoint(&mut self, job: JobNumber) -> SnapshotNumber {
        let directory = self.jobs[job].checkpoint_directory.clone();
        let snapshot = self.snapshot(job, SnapshotKind::Checkpoint, directory, Caller::default());
        if let Some(subsumed) = self.jobs[job].checkpoint.replace(snapshot) {
            self.snapshots[subsumed].exists = false;
        }
        self.oracle.committed(job, snapshot);
        snapshot
    }

    fn snapshot(&mut self, number: JobNumber, kind: SnapshotKind, directory: Option<String>, by: Caller) -> usize {
        let (job, snapshot) = (&mut self.jobs[number], self.snapshots.len());
        let id = job.next_snapshot_id;
        job.next_snapshot_id += 1;
        let (latest, name) = match kind {
            SnapshotKind::Checkpoint => (&mut job.latest.completed, format!("chk-{id}")),
            _ => (&mut job.latest.savepoint, format!("savepoint-{}-{snapshot:012x}", &job.id[..6])),
        };
        *latest = Some(snapshot);
        let taken_at = self.epoch + std::time::Duration::from_millis(self.now);
        let path = directory.map(|directory| format!("{}/{name}", super::respell(&directory)));
        self.snapshots.push(Snapshot { path, kind, id, format: job.format, taken_at, by, exists: true });
        if kind != SnapshotKind::Checkpoint || self.jobs[number].checkpoint.is_none() {
            self.log(|| format!("job #{number} completes {kind:?} {snapshot}"));
        }
        snapshot
    }

    /// Begins a checkpoint, a savepoint or a stop, or says why not.
    pub fn begin(&mut self, job: JobNumber, mut task: Task) -> Result<(), &'static str> {
        if self.jobs[job].phase != Phase::Running {
            return Err(NOT_RUNNING);
        }
        let mut takes = if matches!(task, Task::Checkpoint { .. }) { CHECKPOINTING } else { self.savepoint_time };
        if self.jobs[job].is_stopping() {
            if matches!(task, Task::Stop { .. }) {
                self.crash(job, "org.apache.flink.util.FlinkException: Two stops were under way at once.");
            }
            return Err(DECLINED);
        }
        if let Task::Stop { spoiler, by, .. } = &mut task {
            *spoiler = self.spoiler.take_if(|_| by.run != 0);
            match spoiler {
                Some(Spoiler::Unwritable) => {
                    return Err(
                        "org.apache.flink.runtime.checkpoint.CheckpointException: An Exception occurred while \
                                triggering the checkpoint. IO-problem detected.\nCaused by: java.io.IOException: Failed to \
                                create savepoint directory",
                    );
                }
                Some(Spoiler::Expires) => takes = CHECKPOINT_TIMEOUT - 60_000,
                _ => {}
            }
        }
        self.schedule(job, takes, task);
        Ok(())
    }

    fn finish_stop(&mut self, job: JobNumber, trigger: &str, directory: String, by: Caller, spoiler: Option<Spoiler>) {
        if spoiler == Some(Spoiler::Expires) {
            let expired =
                "org.apache.flink.runtime.checkpoint.CheckpointException: Checkpoint expired before completing.";
            self.complete(trigger, Err(expired));
            return self.crash(job, expired);
        } else if spoiler == Some(Spoiler::SnapshotThrows) || self.jobs[job].jar == Jar::CannotCheckpoint {
            self.complete(trigger, Err(DECLINED));
            return self
                .crash(job, "java.io.IOException: cannot flush\n\tat com.example.Sink.snapshotState(Sink.java:88)");
        }
        let snapshot = self.snapshot(job, SnapshotKind::Stop, Some(directory), by);
        self.oracle.committed(job, snapshot);
        if spoiler == Some(Spoiler::CommitThrows) {
            let cause = "org.apache.flink.runtime.scheduler.stopwithsavepoint.StopWithSavepointStoppingException: A \
                         savepoint has been created, but the job failed during stopping.";
            self.complete(trigger, Err(cause));
            self.jobs[job].exception = Some(cause);
            self.end(job, "FAILED", Caller::default());
        } else {
            self.complete(trigger, Ok(Some(snapshot)));
            self.end(job, "FINISHED", Caller::default());
        }
    }
}
