//! Ending a job so that its state survives.

use std::time::Duration;

use tokio::time::Instant;

use super::launch::Launch;
use super::messages::{self, Checkpoints};
use super::turn::{Slot, Turn};
use super::wish::Start;
use crate::clock::Pace;
use crate::ledger::{Ended, Ending, Policy, Remains, Run, SavepointFormat, UpgradeMode};
use crate::problem::{Problem, Result};
use crate::service::{SavepointRequest, Sighting, StopFailure, StopFailureKind};

/// A restart that takes longer than this is not brief.
const BRIEF_RESTART: Duration = Duration::from_secs(20);
/// A job whose tasks all run this long has got over its trouble.
const STEADY: Duration = Duration::from_secs(5);
/// This many restarts, or stops that a restart got in the way of, make a crash loop.
const CRASH_LOOP: u32 = 3;

/// How to end a job.
pub(super) struct Retirement {
    mode: UpgradeMode,
    directory: Option<String>,
    format: SavepointFormat,
    /// The successor starts from elsewhere, so the job may be cancelled even if that loses its state.
    expendable: bool,
}

impl Retirement {
    /// For a destroy or a suspension. The canonical format restores on any state backend and on later Flink versions.
    pub fn for_good(policy: &Policy) -> Self {
        Self {
            mode: policy.upgrade_mode,
            directory: policy.savepoint_directory.clone(),
            format: policy.savepoint_format.unwrap_or(SavepointFormat::Canonical),
            expendable: false,
        }
    }

    /// A job that kept state is stopped with it even for a stateless successor, so that it can come back.
    pub fn for_successor(old: &Run, successor: &Launch) -> Self {
        let (before, after) = (&old.deployment.policy, &successor.deployment.policy);
        // A native savepoint restores only on the state backend that wrote it, which for an adopted job is not known.
        let same_backend =
            !old.adopted && old.deployment.job.state_backend() == successor.deployment.job.state_backend();
        let format = if same_backend { SavepointFormat::Native } else { SavepointFormat::Canonical };
        Self {
            mode: if after.keeps_state() { after.upgrade_mode } else { before.upgrade_mode },
            directory: after.savepoint_directory.clone().or_else(|| before.savepoint_directory.clone()),
            format: after.savepoint_format.unwrap_or(format),
            expendable: successor.start != Start::Newest,
        }
    }

    pub fn savepoint_request(&self) -> Option<SavepointRequest> {
        let request = SavepointRequest { directory: self.directory.clone(), format: self.format };
        (self.mode != UpgradeMode::Stateless).then_some(request)
    }
}

/// What a job did after a stop failed.
enum Course {
    Steady,
    /// It has not crashed again, but its tasks are not back either.
    Slow,
    Looping,
    Over(Sighting),
}

impl Turn<'_> {
    /// Ends the application's job, if it is live, and records what it left. An error leaves it running or stopping.
    pub async fn retire(&mut self, how: &Retirement) -> Result<()> {
        let Some(run) = self.live(Slot::Main) else { return Ok(()) };
        self.budget.check()?;
        let budget = self.take_grace();
        let result = self.end_with_state(&run, how).await;
        self.budget = budget;
        result
    }

    async fn end_with_state(&mut self, run: &Run, how: &Retirement) -> Result<()> {
        if run.batch {
            // It takes no snapshots, so it has no state to hand over.
            return self.abandon(Slot::Main).await;
        }
        // A cancel would race with a stop that an interrupted run began.
        let stopping = how.mode == UpgradeMode::Savepoint || run.stopping;
        if stopping {
            self.stop(how).await?;
        }
        let Some(run) = self.live(Slot::Main) else { return Ok(()) };
        if how.mode != UpgradeMode::Stateless
            && let Some(hazard) = self.budget.spend(self.jobs.cancel_hazard(&self.app, &run, !stopping)).await?
        {
            let needed = !how.expendable && (run.deployment.policy.keeps_state() || !stopping);
            if needed {
                let cause = self.cause_of_failure(&run).await;
                return Err(messages::cancel_would_lose_state(&run, &hazard, stopping, cause.filter(|_| stopping)));
            }
            self.warnings.push(messages::cancelled_without_state(&run, &hazard));
        }
        self.abandon(Slot::Main).await
    }

    /// Stops the job with a savepoint. If it is still live afterwards, it cannot take one because it keeps restarting.
    async fn stop(&mut self, how: &Retirement) -> Result<()> {
        let mut was_healthy = self.steady;
        for _ in 0..=CRASH_LOOP {
            let Some(mut run) = self.live(Slot::Main) else { break };
            let joining = run.stopping;
            let directory = self.jobs.stop_directory(&self.app, &run, how.directory.as_deref());
            let directory = self.budget.spend(directory).await?;
            run.stopping = true;
            run.places.savepoints.extend(directory.clone());
            self.ledger.run = Some(run.clone());
            self.commit().await?;

            let request = SavepointRequest { directory, format: how.format };
            let failure = match self.budget.spend(self.jobs.stop(&self.app, &run, &request)).await? {
                Ok(savepoint) => {
                    self.ledger.end_run(Ended { how: Ending::Stopped, remains: Remains::Snapshot(savepoint) });
                    break;
                }
                Err(failure) => failure,
            };
            tracing::info!(job = run.job_id, cause = failure.cause, "the stop failed");
            self.amend(Slot::Main, |run| run.failed_stops += 1);
            let steady_after = if failure.kind == StopFailureKind::Disturbed { STEADY } else { Duration::ZERO };
            let course = self.watch(&run, steady_after).await?;
            if let Course::Over(sighting) = course {
                return self.conclude(Slot::Main, sighting).await;
            }
            self.amend(Slot::Main, |run| run.stopping = false);
            // A joined stop may have failed long ago, for a reason that is gone.
            let tried = !joining && failure.kind != StopFailureKind::NotRunning;
            // A crash loop with long pauses looks slow too, but it was down before the stop.
            let lives_on = matches!(course, Course::Steady) || (was_healthy && matches!(course, Course::Slow));
            was_healthy &= failure.kind != StopFailureKind::NotRunning;
            match course {
                _ if tried && lives_on => return Err(self.explain_failed_stop(&run, &request, &failure).await),
                Course::Steady => {}
                _ => break,
            }
        }
        Ok(())
    }

    async fn explain_failed_stop(&self, run: &Run, request: &SavepointRequest, failure: &StopFailure) -> Problem {
        let cause = match failure.kind {
            StopFailureKind::Disturbed => self.cause_of_failure(run).await,
            _ => None,
        };
        let checkpoints = if self.jobs.reports_checkpoints() {
            let hazard = self.budget.spend(self.jobs.cancel_hazard(&self.app, run, false)).await;
            hazard.ok().flatten().map_or(Checkpoints::Usable, Checkpoints::AtRisk)
        } else {
            Checkpoints::Hidden
        };
        messages::savepoint_failed(run, request, failure, cause, checkpoints)
    }

    async fn watch(&self, run: &Run, steady_after: Duration) -> Result<Course> {
        let pace = Pace::brisk();
        let mut up_since: Option<(Instant, i64)> = None;
        let (mut restarts, mut restarting) = (0, false);
        loop {
            let pulse = match self.budget.spend(self.jobs.observe(&self.app, run)).await? {
                Sighting::Live(pulse) => pulse,
                over => return Ok(Course::Over(over)),
            };
            let was_restarting = std::mem::replace(&mut restarting, pulse.status == "RESTARTING");
            let went_down = up_since.take_if(|(_, epoch)| !pulse.running || *epoch != pulse.epoch).is_some();
            restarts += u32::from(went_down || (restarting && !was_restarting));
            if pulse.running && up_since.get_or_insert((Instant::now(), pulse.epoch)).0.elapsed() >= steady_after {
                return Ok(Course::Steady);
            }
            let overdue = pace.elapsed() >= BRIEF_RESTART && !pulse.running;
            if restarts >= CRASH_LOOP || (overdue && restarts > 1) {
                return Ok(Course::Looping);
            } else if overdue {
                return Ok(Course::Slow);
            }
            pace.pause().await;
        }
    }
}
