//! The health rule: all tasks run, `healthy_after` passes without a restart, and then a checkpoint completes.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Session;
use super::listing::{self, Job};
use super::slots::Slots;
use crate::clock::Pace;
use crate::ledger::Run;
use crate::problem::Result;
use crate::service::{Health, Sighting};

/// Tasks that wait this long for slots on a full cluster of fixed size will not get them.
const STARVATION: Duration = Duration::from_secs(10);
/// How long a checkpoint may be declined because tasks are starting or finishing.
const UNREADY_FOR_CHECKPOINT: Duration = Duration::from_secs(10);

/// Goes on with a value, or breaks with the verdict.
type Step<T> = Result<ControlFlow<Health, T>>;

impl Session {
    pub(super) async fn health(&self, run: &mut Run) -> Result<Health> {
        let verdict = self.judge(run).await?;
        if verdict == Health::Healthy && run.checkpoint_interval.is_none() {
            run.batch = self.details(&run.job_id).await?.is_some_and(|details| details.is_batch());
        }
        Ok(verdict)
    }

    async fn judge(&self, run: &mut Run) -> Result<Health> {
        let mut epoch = match self.await_tasks(run).await? {
            Continue(epoch) => epoch,
            Break(verdict) => return Ok(verdict),
        };
        let (pace, trial) =
            (Pace::new(Duration::from_millis(100), Duration::from_secs(1)), run.deployment.policy.healthy_after);
        while pace.elapsed() < trial {
            pace.pause_at_most(trial.saturating_sub(pace.elapsed())).await;
            if let Break(verdict) = self.confirm(run, &mut epoch).await? {
                return Ok(verdict);
            }
        }
        if run.deployment.policy.keeps_state() { self.await_checkpoint(run, epoch).await } else { Ok(Health::Healthy) }
    }

    /// Waits until all tasks run, and returns the job's epoch then.
    async fn await_tasks(&self, run: &mut Run) -> Step<i64> {
        let pace = Pace::new(Duration::from_millis(10), Duration::from_millis(500));
        let mut fed_at = Instant::now();
        loop {
            let job = self.find(&run.job_id).await?;
            run.seen |= job.is_some();
            let (job, pulse) = match (listing::sighting(job.as_ref()), job) {
                (Sighting::Live(pulse), Some(job)) => (job, pulse),
                (over, _) => return Ok(Break(Health::Over(over))),
            };
            if pulse.running {
                return Ok(Continue(pulse.epoch));
            } else if is_in_trouble(&job) {
                return Ok(Break(restarted()));
            }
            if fed_at.elapsed() >= STARVATION {
                fed_at = Instant::now();
                if let Some(verdict) = self.diagnose_wait(run, &job).await? {
                    return Ok(Break(verdict));
                }
            }
            pace.pause().await;
        }
    }

    /// Why some tasks still do not run, if waiting will not change it.
    async fn diagnose_wait(&self, run: &Run, job: &Job) -> Result<Option<Health>> {
        if self.latest_exception(&run.job_id).await?.is_some() {
            return Ok(Some(restarted()));
        } else if self.details(&run.job_id).await?.is_some_and(|details| details.is_batch()) {
            // A batch job runs a stage at a time, and takes no checkpoints.
            return Ok((job.tasks.running > 0).then_some(Health::Healthy));
        } else if job.tasks.scheduled == 0 || self.cluster().await?.is_elastic() {
            return Ok(None);
        }
        let slots: Slots = self.api.get(&["overview"]).await?;
        let starving = format!(
            "waits for slots, and all {} of the cluster's are taken. Add TaskManagers, or lower `parallelism`",
            slots.slots_total
        );
        Ok((slots.slots_total > 0 && slots.slots_available == 0).then_some(Health::Unhealthy(starving)))
    }

    /// Checks that the job has not restarted since `epoch`.
    async fn confirm(&self, run: &Run, epoch: &mut i64) -> Step<()> {
        let job = self.find(&run.job_id).await?;
        let pulse = match listing::sighting(job.as_ref()) {
            Sighting::Live(pulse) => pulse,
            over => return Ok(Break(Health::Over(over))),
        };
        if job.as_ref().is_some_and(is_in_trouble) {
            return Ok(Break(restarted()));
        } else if std::mem::replace(epoch, pulse.epoch) == pulse.epoch {
            return Ok(Continue(()));
        }
        // A task that finishes, or a rescaling, moves the epoch too. Only a restart leaves an exception.
        let mut exception = self.latest_exception(&run.job_id).await?;
        if exception.is_none() {
            sleep(self.cluster().await?.cache_time()).await;
            exception = self.latest_exception(&run.job_id).await?;
        }
        Ok(if exception.is_some() { Break(restarted()) } else { Continue(()) })
    }

    async fn await_checkpoint(&self, run: &mut Run, mut epoch: i64) -> Result<Health> {
        let pace = Pace::new(Duration::from_millis(100), Duration::from_secs(1));
        loop {
            let outcome = self.checkpoint(&run.job_id).await?;
            if let Break(verdict) = self.confirm(run, &mut epoch).await? {
                return Ok(verdict);
            }
            let Err(failure) = outcome else { break };
            if failure.is_not_streaming() {
                return Ok(Health::Healthy);
            } else if !failure.is_premature() || pace.elapsed() >= UNREADY_FOR_CHECKPOINT {
                // The restart or the end that a failed checkpoint goes with may not show yet.
                sleep(Duration::from_millis(500)).await;
                let verdict = self.confirm(run, &mut epoch).await?.break_value();
                return Ok(verdict.unwrap_or_else(|| {
                    Health::Unhealthy(format!("could not take a checkpoint ({})", failure.cause()))
                }));
            }
            pace.pause().await;
        }
        // The job's code may have chosen another interval.
        let (statistics, checkpointing) =
            futures::try_join!(self.statistics(&run.job_id), self.checkpointing(&run.job_id))?;
        run.checkpoint_interval = checkpointing.and_then(|checkpointing| checkpointing.interval());
        if let Some(path) = statistics.as_ref().and_then(|statistics| statistics.completed.as_ref()?.path()) {
            run.note_checkpoint(path);
        }
        Ok(Health::Healthy)
    }
}

fn is_in_trouble(job: &Job) -> bool {
    matches!(job.state.as_str(), "RESTARTING" | "FAILING")
}

fn restarted() -> Health {
    Health::Unhealthy("crashed after it started".to_owned())
}
