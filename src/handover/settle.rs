//! Bringing the ledger up to date with the service, and finishing what an interrupted run left.

use std::time::Duration;

use super::messages;
use super::turn::{Slot, Turn};
use crate::clock;
use crate::ledger::{Ended, Ending, Remains, Run};
use crate::problem::Result;
use crate::service::{Health, Sighting};

/// Waiting for a checkpoint that is rarer than this would hold up every recovery from a restart of the cluster.
const LONGEST_AWAITED_INTERVAL: Duration = Duration::from_secs(120);
/// Empty directories show that a job this new saved nothing. An older one may have been stopped into other directories.
const NEW_FOR: Duration = Duration::from_secs(10 * 60);

/// What the operation is going to do, which decides how sure it must be about a forgotten job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Start a job: a forgotten one must be proved dead, and its state found.
    Start,
    /// End a job: a forgotten one stays on record, for the next start to deal with.
    End,
}

impl Turn<'_> {
    /// Afterwards at most one job is live, and that job has been healthy.
    pub async fn settle(&mut self, purpose: Purpose) -> Result<()> {
        if self.refresh(Slot::Beside, purpose).await?.is_some() {
            self.abandon(Slot::Beside).await?;
        }
        self.ledger.beside.take_if(|run| run.ended.is_some() && !run.may_still_start());

        if let Some(run) = self.ledger.run.clone().filter(|run| run.ended.is_some() && run.seen)
            && self.budget.spend(self.jobs.has_resumed(&self.app, &run)).await?
        {
            self.amend(Slot::Main, |run| (run.ended, run.stopping) = (None, false));
        }
        let Some((mut run, running)) = self.refresh(Slot::Main, purpose).await? else { return Ok(()) };
        self.saw_live_job = true;
        self.steady = running && !run.stopping;
        let Some(trial) = run.trial.clone() else { return Ok(()) };
        let healthy = running
            && !trial.contested
            && self.budget.spend(self.jobs.await_health(&self.app, &mut run)).await? == Health::Healthy;
        if !healthy {
            return self.abandon(Slot::Main).await;
        }
        // No Terraform state has heard of this deployment, unless the job is a rollback.
        if self.ledger.fallback.as_ref().is_none_or(|fallback| fallback.deployment.id != run.deployment.id) {
            self.ledger.released = Some(run.deployment.id.clone());
        }
        self.establish(run);
        Ok(())
    }

    /// Looks at the job in `slot` and records its end. If it is live, returns it and whether all its tasks run.
    pub async fn refresh(&mut self, slot: Slot, purpose: Purpose) -> Result<Option<(Run, bool)>> {
        // A job that was given up for lost is looked for once more, since the service may know it after all.
        let unsettled = |run: &Run| !run.seen || matches!(run.ending(), None | Some(Ending::Lost));
        let Some(mut run) = self.slot(slot).clone().filter(unsettled) else { return Ok(None) };
        let mut sighting = self.budget.spend(self.jobs.observe(&self.app, &run)).await?;
        if sighting == Sighting::Absent {
            if matches!(run.ending(), Some(Ending::Refused | Ending::Lost)) || (purpose == Purpose::End && run.seen) {
                return Ok(None);
            }
            sighting = self.trace(slot, &run, purpose).await?;
        }
        if sighting == Sighting::Absent {
            return Ok(None);
        }
        (run.seen, run.ended) = (true, None);
        if let Sighting::Live(pulse) = sighting {
            run.site.address = self.jobs.address(&self.app);
            *self.slot(slot) = Some(run.clone());
            return Ok(Some((run, pulse.running)));
        }
        *self.slot(slot) = Some(run);
        self.conclude(slot, sighting).await?;
        Ok(None)
    }

    /// Records what became of a job that has been seen to end or to vanish.
    pub async fn conclude(&mut self, slot: Slot, sighting: Sighting) -> Result<()> {
        let Some(run) = self.live(slot) else { return Ok(()) };
        let sighting = match sighting {
            Sighting::Absent => self.trace(slot, &run, Purpose::Start).await?,
            seen => seen,
        };
        match sighting {
            Sighting::Absent => {}
            Sighting::Live(_) => return Err(messages::came_back(&run)),
            Sighting::Ended(how) => {
                let ended = self.budget.spend(self.jobs.remains(&self.app, &run, how)).await?;
                self.end(slot, ended);
            }
        }
        Ok(())
    }

    /// Finds out what became of a job that the service does not know, and records it unless the job turns up again.
    async fn trace(&mut self, slot: Slot, run: &Run, purpose: Purpose) -> Result<Sighting> {
        let survey = self.budget.spend(self.jobs.survey(&self.app)).await?;
        let same_process = survey.site.is_same_process(&run.site);
        let search = || self.budget.wait(self.jobs.search(&self.app, run));
        let before = search().await?;
        if same_process && !run.seen && !matches!(before, Remains::Snapshot(_)) {
            self.end(slot, Ended { how: Ending::NotStarted, remains: Remains::Nothing });
            return Ok(Sighting::Absent);
        }
        if purpose == Purpose::End {
            self.amend(slot, |run| run.ended = None);
            return Ok(Sighting::Absent);
        }
        if !same_process && survey.site.address != run.site.address {
            return Err(messages::started_elsewhere(&self.ledger, run, &survey.site.address));
        }

        // The address may lead to another cluster by now, and then only the job's next checkpoint shows that it runs.
        let interval = run.checkpoint_interval.filter(|interval| *interval <= LONGEST_AWAITED_INTERVAL);
        let next_checkpoint = interval.filter(|_| !same_process && matches!(before, Remains::Snapshot(_)));
        let wait = next_checkpoint.map_or(survey.linger, |interval| survey.linger.max(interval + interval / 4));
        tracing::info!(job = run.job_id, ?wait, "waiting for the tasks of a lost job to end");
        self.budget.sleep(wait).await?;
        let sighting = self.budget.spend(self.jobs.observe(&self.app, run)).await?;
        if sighting != Sighting::Absent {
            return Ok(sighting);
        }
        let remains = search().await?;
        if matches!(before, Remains::Snapshot(_) | Remains::Nothing) && remains != before {
            return Err(messages::still_checkpointing(run));
        }
        let is_new = run.trial.is_some() && clock::now() < run.started_at + NEW_FOR;
        let (how, remains) = match remains {
            Remains::Nothing if !is_new => (Ending::Lost, Remains::Unknown(messages::nothing_in_directories(run))),
            // The submission may have reached the process that serves now, and so keeps its ID.
            Remains::Nothing if !run.seen && survey.site.incarnation.is_some() => {
                self.amend(slot, |run| run.site = survey.site);
                (Ending::NotStarted, Remains::Nothing)
            }
            found => (Ending::Lost, found),
        };
        self.end(slot, Ended { how, remains });
        Ok(Sighting::Absent)
    }

    /// Ends the job in `slot` without a savepoint, and finds what it left.
    pub async fn abandon(&mut self, slot: Slot) -> Result<()> {
        let Some(run) = self.live(slot) else { return Ok(()) };
        self.commit().await?;
        let sighting = self.budget.spend(self.jobs.cancel(&self.app, &run)).await?;
        if let (Slot::Beside, Sighting::Ended(how)) = (slot, &sighting) {
            self.end(slot, Ended { how: *how, remains: Remains::Nothing });
            return Ok(());
        }
        self.conclude(slot, sighting).await
    }

    /// Makes `run`, which has been healthy, the application's job.
    pub fn establish(&mut self, mut run: Run) {
        if let Some(trial) = run.trial.take() {
            self.ledger.applied_savepoint = trial.starting_savepoint;
        }
        self.ledger.run = Some(run);
        self.ledger.fallback = None;
        self.ledger.parked = None;
    }
}
