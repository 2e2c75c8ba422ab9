//! Changes to a deployment that start no job.

use super::settle::Purpose;
use super::turn::Turn;
use super::{Done, Handover, Report, Wish, messages};
use crate::clock::Budget;
use crate::ledger::{Ledger, Policy};
use crate::problem::Result;
use crate::service::ApplicationKey;

/// A deployment's new in-place settings.
#[derive(Clone, Debug)]
pub struct Amendment {
    pub key: ApplicationKey,
    pub deployment_id: String,
    pub policy: Policy,
    pub wish: Wish,
}

impl Amendment {
    fn apply(&self, ledger: &mut Ledger) {
        ledger.set_policy(&self.deployment_id, &self.policy);
        if ledger.is_current(&self.deployment_id) {
            self.wish.forget_removed(ledger);
        }
    }
}

impl Handover {
    /// Records the settings without touching the job.
    pub async fn amend(&self, amendment: &Amendment) -> Result<()> {
        let change = |ledger: &mut Ledger| {
            amendment.apply(ledger);
            Ok(())
        };
        let app = self.service.journal.update(&amendment.key, &change).await?;
        app.map(drop).ok_or_else(|| amendment.key.gone())
    }

    /// Records the settings, and stops the job with its state.
    pub async fn suspend(&self, amendment: &Amendment, budget: &Budget) -> Result<Done<Report>> {
        let turn = self.take_turn(&amendment.key, budget).await?;
        let mut turn = turn.ok_or_else(|| amendment.key.gone())?;
        let result = turn.suspend(amendment).await;
        turn.finish(result).await
    }
}

impl Turn<'_> {
    async fn suspend(&mut self, amendment: &Amendment) -> Result<Report> {
        let id = &amendment.deployment_id;
        if !self.ledger.is_current(id) {
            return Err(messages::superseded(id));
        }
        amendment.apply(&mut self.ledger);
        self.stop_for_good(Purpose::Start).await?;
        self.ledger.fallback = None;
        self.ledger.released = None;
        for deployment in self.ledger.deployments_mut().filter(|deployment| deployment.id == *id) {
            deployment.suspended = true;
        }
        self.commit().await?;
        self.prune_savepoints().await;
        self.report().ok_or_else(|| messages::superseded(id))
    }
}
