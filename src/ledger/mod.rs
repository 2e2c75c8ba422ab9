//! What is known about one application's jobs and state. Plain data and the rules that follow from it; no I/O.

mod deployment;
pub mod ids;
mod pods;
mod run;

pub use deployment::{BlueGreen, Deployment, Jar, JobSettings, Policy, SavepointFormat, SecretArgs, UpgradeMode};
use jiff::Timestamp;
pub use pods::{Download, Ingress, Pods, SecretKey, Size, Volume};
pub use run::{Ended, Ending, Lineage, Places, Remains, Run, Site, Snapshot, SnapshotKind, State, Trial};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How many savepoints of hand-overs are remembered, so that a record's size is bounded.
pub const REMEMBERED_SAVEPOINTS: usize = 100;

/// An application's jobs and state. Each act on a job is written here before it is done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ledger {
    /// The operation that may write. A later one takes it over, and the earlier fails at its next write.
    pub turn: Option<String>,
    /// The latest job. The application's newest state is whatever this job has or left.
    pub run: Option<Run>,
    /// The second job of a blue/green hand-over. Whoever finds one ends it.
    pub beside: Option<Run>,
    /// What an unfinished hand-over stopped, and would restart.
    pub fallback: Option<Fallback>,
    /// A deployment that was created suspended, and so has no job.
    pub parked: Option<Deployment>,
    /// The deployment that Terraform has let go of, leaving its job for a successor to take over.
    pub released: Option<String>,
    /// The `starting_savepoint` from which a job became healthy.
    pub applied_savepoint: Option<String>,
    /// The `take_over_job_id` whose job this application took over.
    pub taken_over: Option<String>,
    /// The savepoints that hand-overs made, oldest first.
    pub savepoints: Vec<Savepoint>,
    /// How many of `savepoints` to keep. All, if unset.
    pub keep_savepoints: Option<u32>,
    /// The savepoints that users asked for, which are never disposed of unasked.
    pub requested_savepoints: Vec<RequestedSavepoint>,
    /// The number in the latest job ID.
    pub last_job: u32,
    /// The number in the latest deployment ID.
    pub last_deployment: u32,
}

/// The way back from a hand-over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fallback {
    pub deployment: Deployment,
    /// What its job left when it was stopped, once that is known.
    pub state: Option<State>,
}

/// A savepoint that a hand-over made, and the jar that wrote it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Savepoint {
    pub path: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// Absent for a job that something else started.
    pub jar: Option<Jar>,
}

/// A savepoint of a running job that a user asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RequestedSavepoint {
    pub id: String,
    pub deployment_id: String,
    pub directory: Option<String>,
    pub format: SavepointFormat,
    pub path: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
}

impl Ledger {
    /// The application's newest state, or `None` while a job that may be running holds it.
    pub fn newest_state(&self) -> Option<State> {
        self.run.as_ref().map_or(Some(State::None), Run::state_left)
    }

    /// The latest job, unless it is known to have ended.
    pub fn live_run(&self) -> Option<&Run> {
        self.run.as_ref().filter(|run| run.ended.is_none())
    }

    /// The job of a deployment that nothing has superseded.
    pub fn run_of(&self, deployment_id: &str) -> Option<&Run> {
        self.run.as_ref().filter(|run| self.parked.is_none() && !run.adopted && run.deployment.id == deployment_id)
    }

    /// The deployment that nothing has superseded.
    pub fn current_deployment(&self) -> Option<&Deployment> {
        self.parked.as_ref().or(self.run.as_ref().filter(|run| !run.adopted).map(|run| &run.deployment))
    }

    pub fn is_current(&self, deployment_id: &str) -> bool {
        self.current_deployment().is_some_and(|current| current.id == deployment_id)
    }

    pub fn falls_back_to(&self, deployment_id: &str) -> bool {
        self.fallback.as_ref().is_some_and(|fallback| fallback.deployment.id == deployment_id)
    }

    /// False for a deployment that is newer than this ledger, which is then a stale copy.
    pub fn knows(&self, deployment_id: &str) -> bool {
        ids::deployment_number(deployment_id).is_some_and(|number| number <= self.last_deployment)
    }

    pub fn set_policy(&mut self, deployment_id: &str, policy: &Policy) {
        for deployment in self.deployments_mut().filter(|deployment| deployment.id == deployment_id) {
            deployment.policy = policy.clone();
        }
    }

    /// Whether forgetting this application would lose state, or leave a job without an owner.
    pub fn has_state(&self) -> bool {
        self.newest_state() != Some(State::None) || self.runs().any(Run::may_still_start)
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.run.iter().chain(&self.beside)
    }

    /// The deployments that could be submitted again, and whose jars and secrets must therefore be kept.
    pub fn restartable(&self) -> impl Iterator<Item = &Deployment> {
        let runs = self.runs().filter(|run| run.ended.is_none() || run.may_still_start());
        runs.map(|run| &run.deployment).chain(self.fallback.iter().map(|fallback| &fallback.deployment))
    }

    pub fn deployments_mut(&mut self) -> impl Iterator<Item = &mut Deployment> {
        let runs = self.run.iter_mut().chain(&mut self.beside).map(|run| &mut run.deployment);
        runs.chain(self.fallback.iter_mut().map(|fallback| &mut fallback.deployment)).chain(&mut self.parked)
    }

    /// Whether the newest state, a rollback, or a job without a checkpoint of its own rests on the snapshot at `path`.
    pub fn cannot_lose(&self, path: &str) -> bool {
        let trials = self.runs().filter(|run| run.ended.is_none()).filter_map(|run| run.trial.as_ref());
        let baselines = trials.map(|trial| trial.baseline.clone());
        let fallback = self.fallback.as_ref().and_then(|fallback| fallback.state.clone());
        let states = baselines.chain(fallback).chain(self.newest_state()).filter_map(State::into_snapshot);
        let live = self.runs().filter(|run| run.ended.is_none() || run.may_still_start());
        let without_checkpoint = live.filter(|run| run.trial.is_some() || !run.deployment.policy.keeps_state());
        states.chain(without_checkpoint.filter_map(|run| run.origin.clone())).any(|snapshot| snapshot.is_at(path))
    }

    /// The hand-overs' savepoints beyond `keep_savepoints` that nothing rests on, oldest first.
    pub fn surplus_savepoints(&self) -> Vec<String> {
        let keep = self.keep_savepoints.map_or(usize::MAX, |keep| keep as usize);
        let older = self.savepoints.iter().take(self.savepoints.len().saturating_sub(keep));
        let origin = self.live_run().and_then(|run| run.origin.as_ref());
        let needed = |path: &str| self.cannot_lose(path) || origin.is_some_and(|origin| origin.is_at(path));
        older.map(|savepoint| savepoint.path.clone()).filter(|path| !needed(path)).collect()
    }

    pub fn remember_savepoint(&mut self, snapshot: &Snapshot, written_by: &Run) {
        if self.savepoints.iter().any(|known| known.path == snapshot.path) {
            return;
        }
        self.savepoints.push(Savepoint {
            path: snapshot.path.clone(),
            created_at: snapshot.taken_at.unwrap_or_else(Timestamp::now),
            jar: (!written_by.adopted).then(|| written_by.deployment.jar.clone()),
        });
        self.savepoints.drain(..self.savepoints.len().saturating_sub(REMEMBERED_SAVEPOINTS));
    }

    /// Records how the latest job ended.
    pub fn end_run(&mut self, ended: Ended) {
        let Some(mut run) = self.run.take() else { return };
        if let Remains::Snapshot(snapshot) = &ended.remains
            && snapshot.kind == SnapshotKind::Savepoint
            && run.was_asked_for(snapshot)
        {
            self.remember_savepoint(snapshot, &run);
        }
        run.end(ended);
        if run.ending() == Some(Ending::Finished) {
            // Restarting a job that has consumed its input would repeat all of its output.
            self.fallback = None;
        }
        if let Some(fallback) = self.fallback.as_mut().filter(|fallback| fallback.state.is_none()) {
            fallback.state = run.state_left();
        }
        self.run = Some(run);
    }
}
