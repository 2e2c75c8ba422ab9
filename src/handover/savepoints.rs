//! Savepoints on demand, and disposing of savepoints that nothing needs.

use jiff::Timestamp;
use uuid::Uuid;

use super::turn::Turn;
use super::{Handover, messages};
use crate::clock::Budget;
use crate::ledger::{Ledger, RequestedSavepoint, SavepointFormat, State};
use crate::problem::{Problem, Result};
use crate::service::{Application, ApplicationKey, SavepointRequest};

/// A savepoint to take of a running job.
#[derive(Clone, Debug)]
pub struct SavepointOrder {
    pub key: ApplicationKey,
    pub deployment_id: String,
    pub directory: Option<String>,
    pub format: SavepointFormat,
}

impl Handover {
    /// This takes no turn, which would interrupt a hand-over in another process. At worst the savepoint fails.
    pub async fn take_savepoint(&self, order: &SavepointOrder, budget: &Budget) -> Result<RequestedSavepoint> {
        let _queue = budget.wait(self.queue(order.key.id.clone())).await?;
        let app = self.service.catalog.application(&order.key).await?;
        let app = app.ok_or_else(|| order.key.gone())?;
        let run = app.ledger.run_of(&order.deployment_id).filter(|run| run.ended.is_none());
        let run = run.ok_or_else(|| messages::nothing_to_save(&app.ledger, &order.deployment_id))?;
        let directory = order.directory.clone().or_else(|| run.deployment.policy.savepoint_directory.clone());
        let request = SavepointRequest { directory, format: order.format };
        let snapshot = budget.spend(self.service.jobs.savepoint(&app, run, &request)).await?;

        let savepoint = RequestedSavepoint {
            id: Uuid::new_v4().to_string(),
            deployment_id: order.deployment_id.clone(),
            directory: order.directory.clone(),
            format: order.format,
            path: snapshot.path.clone(),
            created_at: snapshot.taken_at.unwrap_or_else(Timestamp::now),
        };
        let record = |ledger: &mut Ledger| {
            ledger.requested_savepoints.retain(|known| known.id != savepoint.id);
            ledger.requested_savepoints.push(savepoint.clone());
            Ok(())
        };
        let recorded = self.service.journal.update(&order.key, &record).await;
        recorded.map_err(|problem| problem.and(format!("The job is undisturbed, and wrote {snapshot}.")))?;
        Ok(savepoint)
    }

    /// Forgets a savepoint that was asked for and, with `dispose`, deletes its files. Returns warnings.
    pub async fn delete_savepoint(
        &self,
        key: &ApplicationKey,
        id: &str,
        dispose: bool,
        budget: &Budget,
    ) -> Result<Vec<Problem>> {
        let _queue = budget.wait(self.queue(key.id.clone())).await?;
        let Some(app) = self.service.catalog.application(key).await? else { return Ok(Vec::new()) };
        let mut warnings = Vec::new();
        if let Some(savepoint) = app.ledger.requested_savepoints.iter().find(|known| dispose && known.id == id) {
            match self.dependant(&app, savepoint).await? {
                Some(user) => warnings.push(messages::savepoint_in_use(&user, &savepoint.path)),
                None => budget.spend(self.service.jobs.dispose(&app, &savepoint.path)).await?,
            }
        }
        let forget = |ledger: &mut Ledger| {
            ledger.requested_savepoints.retain(|known| known.id != id);
            Ok(())
        };
        self.service.journal.update(key, &forget).await?;
        Ok(warnings)
    }

    /// An application whose state rests on a savepoint of `app`'s, or may.
    async fn dependant(&self, app: &Application, savepoint: &RequestedSavepoint) -> Result<Option<Application>> {
        let review = self.review(app.clone()).await?;
        // Nothing shows that such a job saved anything later.
        if review.is_lost() || matches!(review.app.ledger.newest_state(), Some(State::Unknown(_))) {
            return Ok(Some(review.app));
        }
        let everyone = self.service.catalog.applications(&app.key.scope, None).await?;
        Ok([review.app].into_iter().chain(everyone).find(|other| other.ledger.cannot_lose(&savepoint.path)))
    }

    /// Sets how many of the hand-overs' savepoints to keep, and disposes of the rest. Returns warnings.
    pub async fn keep_savepoints(
        &self,
        key: &ApplicationKey,
        keep: Option<u32>,
        budget: &Budget,
    ) -> Result<Vec<Problem>> {
        let set = |ledger: &mut Ledger| {
            ledger.keep_savepoints = keep;
            Ok(())
        };
        let app = self.service.journal.update(key, &set).await?;
        // A turn that is under way prunes when it ends.
        if app.is_none_or(|app| app.ledger.surplus_savepoints().is_empty() || app.ledger.turn.is_some()) {
            return Ok(Vec::new());
        }
        let Some(mut turn) = self.take_turn(key, budget).await? else { return Ok(Vec::new()) };
        turn.prune_savepoints().await;
        Ok(turn.finish(Ok(())).await?.warnings)
    }
}

impl Turn<'_> {
    /// A savepoint that cannot be disposed of now stays on the list, for the next hand-over to try again.
    pub async fn prune_savepoints(&mut self) {
        for path in self.ledger.surplus_savepoints() {
            if let Err(problem) = self.budget.spend(self.jobs.dispose(&self.app, &path)).await {
                return self.warnings.push(messages::not_pruned(&path, &problem));
            }
            self.ledger.savepoints.retain(|savepoint| savepoint.path != path);
        }
    }
}
