//! After a failed hand-over: ends the new job, brings the old one back, and says how things stand.

use super::launch::Launch;
use super::messages::{self, Repeats, Rollback};
use super::settle::Purpose;
use super::turn::{Slot, Turn};
use super::wish::Start;
use crate::ledger::{Ended, Ending, Fallback, Lineage, Remains, Run, State};
use crate::problem::{Problem, Result};

impl Turn<'_> {
    /// Undoes what can be undone, in time of its own, and adds to `problem` what runs now and where the state is.
    pub async fn recover(&mut self, problem: Problem, rollback: bool) -> Problem {
        // A later run that has swept away this one's upload, or stopped its job, is the real cause.
        if !self.lost {
            self.commit().await.ok();
        }
        if self.lost {
            return self.app.taken_over();
        }
        self.take_grace();
        let outcome = self.restore(rollback).await.unwrap_or_else(Rollback::Failed);
        let problem = messages::aftermath(problem, &self.ledger, &outcome);
        self.disown();
        problem
    }

    async fn restore(&mut self, rollback: bool) -> Result<Rollback> {
        if self.live(Slot::Beside).is_some() {
            self.clear(Slot::Beside).await?;
        }
        self.ledger.beside.take_if(|run| run.ended.is_some() && !run.may_still_start());
        match self.live(Slot::Main) {
            Some(run) if run.trial.is_some() => self.clear(Slot::Main).await?,
            Some(run) if run.stopping || self.ledger.fallback.is_some() => {
                self.refresh(Slot::Main, Purpose::Start).await?;
            }
            _ => {}
        }
        if let Some(stopping) = self.ledger.live_run().map(|run| run.stopping) {
            self.ledger.fallback.take_if(|_| !stopping);
            return Ok(Rollback::Needless);
        }

        let mut repeats = self.write_off_failed_start();
        let fallback = self.ledger.fallback.clone().filter(|_| rollback);
        let (Some(Fallback { deployment, state: Some(stopped_with) }), Some(newest @ (State::None | State::Known(_)))) =
            (fallback, self.ledger.newest_state())
        else {
            self.forestall().await?;
            return Ok(Rollback::Needless);
        };
        let prepared = self.prepare(&deployment).await?;
        let starting_savepoint = self.ledger.applied_savepoint.clone();
        let start = if deployment.policy.keeps_state() { Start::Newest } else { Start::Chosen(State::None) };
        let mut launch = Launch { deployment, start, starting_savepoint };
        let mut launched = self.launch(Slot::Main, &launch, &prepared).await;

        // The old jar may be unable to read what the failed job wrote.
        let has_alternative = newest != stopped_with && matches!(stopped_with, State::Known(_));
        if launched.is_err() && has_alternative && self.ledger.run.as_ref().is_some_and(failed_by_itself) {
            launch.start = Start::Chosen(stopped_with);
            repeats = Repeats::Everything;
            launched = self.launch(Slot::Main, &launch, &prepared).await;
        }
        match launched {
            Ok(run) => {
                // A service that chooses IDs has given the deployment a new one.
                if self.ledger.released.as_ref() == Some(&launch.deployment.id) {
                    self.ledger.released = Some(run.deployment.id.clone());
                }
                self.establish(run);
                self.commit().await?;
                Ok(Rollback::Done(repeats))
            }
            Err(problem) => {
                if !self.lost {
                    self.take_grace();
                    self.clear(Slot::Main).await?;
                    self.write_off_failed_start();
                    self.forestall().await?;
                }
                Err(problem)
            }
        }
    }

    /// Lets the earlier state stand where a failed job's own checkpoints cannot, and says what going on would repeat.
    fn write_off_failed_start(&mut self) -> Repeats {
        let Some(Run { trial: Some(trial), ended: Some(Ended { how, remains }), job_id, .. }) = &mut self.ledger.run
        else {
            return Repeats::Nothing;
        };
        let ours = self.launched.as_ref() == Some(job_id) && !trial.contested;
        match remains {
            Remains::Nothing if *how == Ending::Refused => Repeats::Nothing,
            Remains::Nothing => Repeats::Uncommitted,
            Remains::Snapshot(_) if trial.lineage == Lineage::Whole => Repeats::Uncommitted,
            Remains::Unknown(_) if ours && matches!(how, Ending::Cancelled | Ending::Failed) => {
                *remains = Remains::Nothing;
                Repeats::Everything
            }
            Remains::Snapshot(_) | Remains::Unknown(_) => Repeats::Everything,
        }
    }
}

/// A job that may have come from another submission says nothing about what the old jar can restore.
fn failed_by_itself(run: &Run) -> bool {
    let may_be_another = run.trial.as_ref().is_some_and(|trial| trial.lineage == Lineage::Unsure);
    !may_be_another && matches!(run.ending(), Some(Ending::Failed | Ending::Cancelled | Ending::Refused))
}
