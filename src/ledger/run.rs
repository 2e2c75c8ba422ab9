//! One Flink job, and the rule for what state it leaves.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Deployment;

/// A job that worked this long is no failed start, even if nobody saw it become healthy.
const LONGEST_FAILED_START: Duration = Duration::from_secs(3600);

/// One Flink job, from the moment before it is submitted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub job_id: String,
    pub deployment: Deployment,
    /// Something else started this job. `deployment` is the one that took it over.
    pub adopted: bool,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    pub site: Site,
    /// The name of the job's own cluster, where it has one.
    pub cluster: Option<String>,
    pub places: Places,
    /// How often it completes a checkpoint, once that is known.
    pub checkpoint_interval: Option<Duration>,
    /// It runs in batch mode, and so ends by itself.
    pub batch: bool,
    /// What it was started from.
    pub origin: Option<Snapshot>,
    /// Present until the job has been healthy.
    pub trial: Option<Trial>,
    /// The service has shown this job. Until then a submission may still be on its way.
    pub seen: bool,
    /// A stop with a savepoint has been asked for, and may be under way.
    pub stopping: bool,
    /// How many stops are known to have failed. The service tells a repeated stop from a new one by this number.
    pub failed_stops: u32,
    pub ended: Option<Ended>,
}

/// Where a job was submitted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Site {
    pub address: String,
    /// Changes whenever the service restarts, and so may have forgotten jobs.
    pub incarnation: Option<String>,
}

impl Site {
    /// Whether this is the very process that `other` was, under whatever address.
    pub fn is_same_process(&self, other: &Site) -> bool {
        self.incarnation.is_some() && self.incarnation == other.incarnation
    }
}

/// The directories to which one job, and no other, writes its state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Places {
    pub checkpoints: BTreeSet<String>,
    pub savepoints: BTreeSet<String>,
}

/// What decides the newest state if a job never becomes healthy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    /// The application's newest state before this job.
    pub baseline: State,
    pub lineage: Lineage,
    /// The `starting_savepoint` that counts as applied once this job is healthy.
    pub starting_savepoint: Option<String>,
    /// An earlier submission has the same job ID, and the job may be that one.
    pub contested: bool,
}

/// How a job's state relates to the baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Lineage {
    /// It carries on all of it.
    Whole,
    /// It started empty, from elsewhere, or with leave to drop state.
    Branch,
    /// One of two submissions won, and only one of them carried on.
    Unsure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ended {
    pub how: Ending,
    pub remains: Remains,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// Stopped with a savepoint.
    Stopped,
    /// Reached the end of its input.
    Finished,
    Cancelled,
    Failed,
    /// The service forgot it.
    Lost,
    /// The service turned the submission down, and no job came of it.
    Refused,
    /// No job has come of the submission so far, but one still may.
    NotStarted,
}

/// The snapshots that a job completed itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Remains {
    /// The latest of them.
    Snapshot(Snapshot),
    /// It completed none.
    Nothing,
    /// Why they cannot be found.
    Unknown(String),
}

/// An application's newest state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    None,
    Known(Snapshot),
    /// Why it cannot be found.
    Unknown(String),
}

impl State {
    pub fn into_snapshot(self) -> Option<Snapshot> {
        match self {
            State::Known(snapshot) => Some(snapshot),
            State::None | State::Unknown(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Snapshot {
    pub path: String,
    pub kind: SnapshotKind,
    #[schemars(with = "Option<String>")]
    pub taken_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SnapshotKind {
    Savepoint,
    Checkpoint,
}

impl Snapshot {
    /// A savepoint that has just been written.
    pub fn fresh_savepoint(path: String) -> Self {
        Self { path, kind: SnapshotKind::Savepoint, taken_at: Some(Timestamp::now()) }
    }

    /// Whether `path` names this snapshot. Flink respells schemes and slashes, but the last two directories are unique.
    pub fn is_at(&self, path: &str) -> bool {
        segments(&self.path).take(2).eq(segments(path).take(2))
    }
}

/// The directories in `path`, innermost first.
fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.rsplit('/').filter(|part| !part.is_empty() && *part != "_metadata")
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            SnapshotKind::Savepoint => write!(f, "the savepoint {}", self.path),
            SnapshotKind::Checkpoint => write!(f, "the checkpoint {}", self.path),
        }
    }
}

impl Run {
    /// A job that was healthy, or is taken to have been, and of which nothing more is known.
    pub fn established(job_id: String, deployment: Deployment, site: Site) -> Self {
        Self {
            job_id,
            deployment,
            adopted: false,
            started_at: Timestamp::now(),
            site,
            cluster: None,
            places: Places::default(),
            checkpoint_interval: None,
            batch: false,
            origin: None,
            trial: None,
            seen: true,
            stopping: false,
            failed_stops: 0,
            ended: None,
        }
    }

    /// Learns the job's directory from one of its checkpoints, since its code may have chosen another.
    pub fn note_checkpoint(&mut self, path: &str) {
        if let Some((directory, _)) = path.rsplit_once("/chk-")
            && directory.ends_with(&self.job_id)
        {
            self.places.checkpoints = [directory.to_owned()].into();
        }
    }

    pub fn end(&mut self, ended: Ended) {
        self.seen |= !matches!(ended.how, Ending::Refused | Ending::NotStarted);
        self.ended = Some(ended);
    }

    pub fn ending(&self) -> Option<Ending> {
        self.ended.as_ref().map(|ended| ended.how)
    }

    /// Whether `savepoint` comes from the provider's own stop. Somebody else's may have got there first.
    pub fn was_asked_for(&self, savepoint: &Snapshot) -> bool {
        let is_in = |directory: &String| segments(&savepoint.path).nth(1) == segments(directory).next();
        self.stopping && (self.places.savepoints.is_empty() || self.places.savepoints.iter().any(is_in))
    }

    /// Whether a submission that nobody waits for any more could yet start this job.
    pub fn may_still_start(&self) -> bool {
        self.ending() == Some(Ending::NotStarted)
    }

    /// The application's newest state once this job has ended.
    pub fn state_left(&self) -> Option<State> {
        let Ended { how, remains } = self.ended.as_ref()?;
        Some(match (&self.trial, remains) {
            (_, Remains::Nothing | Remains::Snapshot(_)) if *how == Ending::Finished => State::None,
            (Some(trial), _) => self.state_after_trial(trial, remains),
            (None, Remains::Snapshot(snapshot)) => State::Known(snapshot.clone()),
            (None, _) if !self.deployment.policy.keeps_state() && !self.adopted => State::None,
            (None, Remains::Nothing) if self.adopted => {
                State::Unknown(format!("job {} ended without a savepoint or a checkpoint", self.job_id))
            }
            (None, Remains::Nothing) => self.origin.clone().map_or(State::None, State::Known),
            (None, Remains::Unknown(why)) => State::Unknown(why.clone()),
        })
    }

    /// A job that never became healthy may still have committed output, so its snapshots count if they hold everything.
    fn state_after_trial(&self, trial: &Trial, remains: &Remains) -> State {
        let undecided = |snapshot: &Snapshot| {
            State::Unknown(format!(
                "job {} was never seen healthy and may not have carried on the state before it, yet it wrote {snapshot}",
                self.job_id
            ))
        };
        match (trial.lineage, remains) {
            (_, Remains::Nothing) => trial.baseline.clone(),
            (Lineage::Whole, Remains::Snapshot(snapshot)) => State::Known(snapshot.clone()),
            (Lineage::Unsure, Remains::Snapshot(snapshot)) => undecided(snapshot),
            (Lineage::Branch, Remains::Snapshot(snapshot)) if self.worked_long_before(snapshot) => undecided(snapshot),
            (Lineage::Branch, Remains::Snapshot(_)) => trial.baseline.clone(),
            (Lineage::Branch, Remains::Unknown(_)) if !self.deployment.policy.keeps_state() => trial.baseline.clone(),
            (_, Remains::Unknown(why)) => State::Unknown(why.clone()),
        }
    }

    fn worked_long_before(&self, snapshot: &Snapshot) -> bool {
        let limit = LONGEST_FAILED_START.saturating_add(self.deployment.policy.healthy_after);
        snapshot.taken_at.is_some_and(|at| (at.as_second() - self.started_at.as_second()) as f64 > limit.as_secs_f64())
    }
}
