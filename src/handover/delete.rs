//! Deleting deployments and applications.

use std::time::Duration;

use super::retire::Retirement;
use super::settle::Purpose;
use super::turn::{Slot, Turn};
use super::{Handover, messages};
use crate::clock::Budget;
use crate::ledger::{Ended, Ending, Ledger, Policy, Remains};
use crate::problem::{Problem, Result};
use crate::service::{ApplicationKey, Sighting};

/// How long a forced delete tries to reach a job before it forgets it.
const FORCED_PATIENCE: Duration = Duration::from_secs(30);

/// A deployment to delete.
#[derive(Clone, Debug)]
pub struct Deletion {
    pub key: ApplicationKey,
    pub deployment_id: String,
    pub policy: Policy,
    /// A create for the same application follows, and will take the running job over.
    pub replaced: bool,
}

impl Handover {
    /// Ends the deployment's own job, and no other. Returns warnings.
    pub async fn delete(&self, deletion: &Deletion, budget: &Budget) -> Result<Vec<Problem>> {
        let result = if deletion.replaced { self.release(deletion).await } else { self.end(deletion, budget).await };
        self.excuse(result)
    }

    async fn release(&self, deletion: &Deletion) -> Result<Vec<Problem>> {
        let id = &deletion.deployment_id;
        let release = |ledger: &mut Ledger| {
            if ledger.run_of(id).is_some() || ledger.falls_back_to(id) {
                ledger.released = Some(id.clone());
                ledger.set_policy(id, &deletion.policy);
            }
            Ok(())
        };
        self.service.journal.update(&deletion.key, &release).await?;
        Ok(Vec::new())
    }

    async fn end(&self, deletion: &Deletion, budget: &Budget) -> Result<Vec<Problem>> {
        let Deletion { key, deployment_id: id, policy, .. } = deletion;
        // A superseded deployment has no business interrupting whoever has the turn.
        let Some(app) = self.service.catalog.application(key).await? else { return Ok(Vec::new()) };
        if !app.ledger.knows(id) {
            return Err(messages::unknown_deployment(&app, id));
        } else if !app.ledger.is_current(id) && !app.ledger.falls_back_to(id) {
            return Ok(Vec::new());
        }

        let Some(mut turn) = self.take_turn(key, budget).await? else { return Ok(Vec::new()) };
        turn.ledger.set_policy(id, policy);
        let result = if turn.ledger.is_current(id) {
            turn.end_jobs(self.forced).await
        } else {
            if turn.ledger.falls_back_to(id) {
                turn.ledger.fallback = None;
                turn.warnings.extend(turn.ledger.live_run().map(|run| messages::job_without_owner(&turn.app, run)));
            }
            turn.commit().await
        };
        Ok(turn.finish(result).await?.warnings)
    }

    /// Ends any job that the application still has, and removes it. Returns warnings, one of which names its state.
    pub async fn delete_application(&self, key: &ApplicationKey, budget: &Budget) -> Result<Vec<Problem>> {
        let result = async {
            let Some(mut turn) = self.take_turn(key, budget).await? else { return Ok(Vec::new()) };
            let result = async {
                turn.end_jobs(self.forced).await?;
                if !self.forced {
                    turn.check_nothing_unrecorded().await?;
                }
                let mut warnings = turn.budget.spend(self.service.catalog.delete_application(&turn.app)).await?;
                if warnings.is_empty() {
                    warnings.extend(messages::final_state(&turn.app, &turn.ledger));
                }
                turn.warnings.append(&mut warnings);
                turn.lost = true;
                Ok(())
            }
            .await;
            Ok(turn.finish(result).await?.warnings)
        };
        self.excuse(result.await)
    }

    /// Under `FLINK_FORCE_DESTROY`, what cannot be deleted is forgotten.
    pub fn excuse(&self, result: Result<Vec<Problem>>) -> Result<Vec<Problem>> {
        match result {
            Err(problem) if self.forced => Ok(vec![messages::forgotten(&problem)]),
            result => result,
        }
    }
}

impl Turn<'_> {
    /// Leaves the application without a job and without a current deployment's claim on one.
    async fn end_jobs(&mut self, forced: bool) -> Result<()> {
        if forced {
            self.cancel_or_forget().await;
        } else {
            self.stop_for_good(Purpose::End).await?;
        }
        self.ledger.parked = None;
        self.ledger.fallback = None;
        self.ledger.released = None;
        self.commit().await?;
        self.vacate(|run| run.ended.is_none()).await;
        Ok(())
    }

    pub async fn stop_for_good(&mut self, purpose: Purpose) -> Result<()> {
        self.sweep().await;
        self.settle(purpose).await?;
        self.forestall().await?;
        let Some(run) = self.live(Slot::Main) else { return Ok(()) };
        if !self.saw_live_job {
            self.warnings.push(messages::lost_at_delete(&run));
            return Ok(());
        }
        let retired = self.retire(&Retirement::for_good(&run.deployment.policy)).await;
        retired.map_err(|problem| messages::aftermath_of_delete(problem, &self.ledger))
    }

    async fn cancel_or_forget(&mut self) {
        self.budget = self.budget.at_most(FORCED_PATIENCE, messages::no_answer_in(FORCED_PATIENCE));
        for slot in [Slot::Beside, Slot::Main] {
            let Some(run) = self.live(slot) else { continue };
            let cancelled = self.budget.spend(async {
                match self.jobs.cancel(&self.app, &run).await? {
                    Sighting::Ended(how) => self.jobs.remains(&self.app, &run, how).await.map(Some),
                    _ => Ok(None),
                }
            });
            let ended = cancelled.await.ok().flatten();
            self.warnings.push(messages::forced_end(&run, ended.as_ref()));
            let forgotten = Ended { how: Ending::Lost, remains: Remains::Unknown(messages::forced_to_forget(&run)) };
            // A submission that may still be on its way stays on record, so that the next start collides with it.
            if let Some(ended) = ended.or(run.seen.then_some(forgotten)) {
                self.end(slot, ended);
            }
        }
    }
}
