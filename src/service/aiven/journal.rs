//! The ledger as this process has written it, laid over the one that the history gives.

use std::collections::HashMap;

use async_trait::async_trait;

use super::history::{self, History};
use super::memory::Within;
use super::{Aiven, erased, wire};
use crate::ledger::{Deployment, Ended, Ending, Ledger, Run, Site};
use crate::problem::{Problem, Result};
use crate::service::{Application, ApplicationKey, Change, Journal, Reminder, Version};

/// What the history cannot hold.
#[derive(Default)]
pub struct Notes {
    /// The application as the latest turn has written it, until that turn is given back.
    held: Option<Application>,
    released: Option<String>,
    /// The deployments in Terraform's state, by ID.
    owned: HashMap<String, Reminder>,
}

impl Notes {
    fn complete(&self, ledger: &mut Ledger, history: &History, versions: &[Version], site: &Site) {
        ledger.released = self.released.clone();
        for deployment in ledger.deployments_mut() {
            if let Some(Reminder { deployment: owned, .. }) = self.owned.get(&deployment.id) {
                deployment.job.restart_enabled = owned.job.restart_enabled;
                deployment.policy = owned.policy.clone();
                deployment.suspended = owned.suspended;
            }
        }
        if !self.owned.is_empty() {
            let mut started = self.owned.values().filter(|owned| owned.job_id.is_some());
            ledger.applied_savepoint = started.find_map(|owned| owned.starting_savepoint.clone());
        }
        // A live job has superseded any deployment that the history lacks.
        let is_idle = history.live().next().is_none();
        for owned in self.owned.values().filter(|owned| is_idle && history.get(&owned.deployment.id).is_none()) {
            let jar = history::jar(&owned.deployment.jar.version_id, versions);
            let deployment = Deployment { jar, ..owned.deployment.clone() };
            match &owned.job_id {
                None if deployment.suspended => ledger.parked = Some(deployment),
                // Someone cleared the history, so what is left of it is not the newest state.
                Some(job_id) if history.kept().all(|record| record.created_at < deployment.created_at) => {
                    let ended = Some(Ended { how: Ending::Lost, remains: erased() });
                    ledger.run = Some(Run { ended, ..Run::established(job_id.clone(), deployment, site.clone()) });
                }
                _ => {}
            }
        }
    }

    fn absorb(&mut self, app: &Application) {
        self.released = app.ledger.released.clone();
        self.held = app.ledger.turn.is_some().then(|| app.clone());
    }

    /// Applies `change` within the turn that is under way. A new turn must begin from the history instead.
    fn continue_turn(&mut self, change: Change<'_>) -> Result<Option<Application>> {
        let Some(mut app) = self.held.clone() else { return Ok(None) };
        let turn = app.ledger.turn.clone();
        change(&mut app.ledger)?;
        if app.ledger.turn.is_some() && app.ledger.turn != turn {
            return Ok(None);
        }
        self.absorb(&app);
        Ok(Some(app))
    }
}

impl Aiven {
    pub(super) async fn load(&self, key: &ApplicationKey, within: Within) -> Result<Option<Application>> {
        let Some(details) = self.details(key, within).await? else { return Ok(None) };
        Ok(Some(self.assemble(key, details, &self.settled_history(key, within).await?)))
    }

    /// Ends the turn, whose next commit then fails. Another run shows only by what it does to the history.
    pub(super) fn give_way(&self, app: &Application) -> Problem {
        self.memory.of(&app.key, |known| known.notes.held = None);
        app.taken_over()
    }

    pub(super) fn assemble(&self, key: &ApplicationKey, details: wire::Application, history: &History) -> Application {
        let mut versions: Vec<_> = details.versions().map(Version::from).collect();
        versions.sort_by_key(|version| version.number);
        let site = self.site(&key.scope);
        let mut ledger = history.ledger(&versions, &site);
        self.memory.of(key, |known| known.notes.complete(&mut ledger, history, &versions, &site));
        let (created_at, created_by) = (details.created_at.unwrap_or_default(), details.created_by.unwrap_or_default());
        Application {
            key: key.clone(),
            name: details.name,
            created_at,
            updated_at: details.updated_at.unwrap_or(created_at),
            updated_by: details.updated_by.unwrap_or_else(|| created_by.clone()),
            created_by,
            versions,
            ledger,
        }
    }
}

#[async_trait]
impl Journal for Aiven {
    async fn update(&self, key: &ApplicationKey, change: Change<'_>) -> Result<Option<Application>> {
        if let Some(app) = self.memory.of(key, |known| known.notes.continue_turn(change))? {
            return Ok(Some(app));
        }
        // Any other change is only noted, but a turn acts on what it finds.
        let mut trial = Ledger::default();
        let begins_turn = change(&mut trial).is_err() || trial.turn.is_some();
        let within = if begins_turn { Within::A_MOMENT } else { Within::ONE_PLAN };
        let Some(mut app) = self.load(key, within).await? else { return Ok(None) };
        change(&mut app.ledger)?;
        self.memory.of(key, |known| known.notes.absorb(&app));
        Ok(Some(app))
    }

    fn remind(&self, key: &ApplicationKey, reminder: Reminder) {
        self.memory.of(key, |known| known.notes.owned.insert(reminder.deployment.id.clone(), reminder));
    }
}
