//! The exclusive right to act on one application's jobs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use uuid::Uuid;

use super::{Done, Handover, messages};
use crate::clock::Budget;
use crate::ledger::ids::JobId;
use crate::ledger::{Deployment, Ended, Ledger, Run};
use crate::problem::{Problem, Result};
use crate::service::{Application, ApplicationKey, Jobs, Prepared, Service};

const TIDYING_TIME: Duration = Duration::from_secs(15);

/// One operation's hold on an application.
///
/// Within a process operations wait for each other. Across processes the later one takes over, so a killed run leaves
/// no lock to clear. That is safe because every act follows a [`Turn::commit`], which fails once the turn is lost.
pub(super) struct Turn<'a> {
    pub jobs: &'a dyn Jobs,
    pub service: &'a Service,
    /// The application as the turn found it.
    pub app: Application,
    /// The ledger as it will next be committed.
    pub ledger: Ledger,
    pub budget: Budget,
    pub warnings: Vec<Problem>,
    /// What to remove from the service at the end.
    prepared: Vec<Prepared>,
    /// This turn has seen the application's job live, so no other job can have come after it.
    pub saw_live_job: bool,
    /// When the turn began, all of that job's tasks ran and nothing was stopping it.
    pub steady: bool,
    /// The highest number among the application's job IDs that the service lists.
    pub taken_numbers: u32,
    /// The latest job that this turn submitted.
    pub launched: Option<String>,
    pub before_adoption: Option<Box<Ledger>>,
    /// Another operation has taken over.
    pub lost: bool,
    token: String,
    /// An earlier operation did not clean up after itself.
    untidy: bool,
    _queue: OwnedMutexGuard<()>,
}

/// Which of a ledger's two jobs is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slot {
    Main,
    Beside,
}

impl Handover {
    /// Takes the application's turn, unless the application is gone.
    pub(super) async fn take_turn(&self, key: &ApplicationKey, budget: &Budget) -> Result<Option<Turn<'_>>> {
        let queue = budget.wait(self.queue(key.id.clone())).await?;
        let token = Uuid::new_v4().to_string();
        let untidy = AtomicBool::new(false);
        let claim = |ledger: &mut Ledger| {
            let earlier = ledger.turn.replace(token.clone());
            untidy.fetch_or(earlier.is_some(), Ordering::Relaxed);
            Ok(())
        };
        let app = self.service.journal.update(key, &claim).await?;
        Ok(app.map(|app| Turn {
            jobs: &*self.service.jobs,
            service: &self.service,
            ledger: app.ledger.clone(),
            app,
            budget: budget.clone(),
            warnings: Vec::new(),
            prepared: Vec::new(),
            saw_live_job: false,
            steady: false,
            taken_numbers: 0,
            launched: None,
            before_adoption: None,
            lost: false,
            token,
            untidy: untidy.into_inner(),
            _queue: queue,
        }))
    }
}

impl Turn<'_> {
    pub fn slot(&mut self, slot: Slot) -> &mut Option<Run> {
        match slot {
            Slot::Main => &mut self.ledger.run,
            Slot::Beside => &mut self.ledger.beside,
        }
    }

    /// A copy of the job in `slot`, unless it is known to have ended.
    pub fn live(&mut self, slot: Slot) -> Option<Run> {
        self.slot(slot).clone().filter(|run| run.ended.is_none())
    }

    pub fn amend(&mut self, slot: Slot, change: impl FnOnce(&mut Run)) {
        self.slot(slot).as_mut().map(change);
    }

    pub fn end(&mut self, slot: Slot, ended: Ended) {
        match slot {
            Slot::Main => self.ledger.end_run(ended),
            Slot::Beside => self.amend(slot, |run| run.end(ended)),
        }
    }

    /// Makes the ledger durable, and proves that the turn is still ours.
    pub async fn commit(&mut self) -> Result<()> {
        let write = |stored: &mut Ledger| {
            if stored.turn.as_ref() == Some(&self.token) {
                // These two change without a turn.
                let Ledger { keep_savepoints, requested_savepoints, .. } = std::mem::take(stored);
                *stored = Ledger { keep_savepoints, requested_savepoints, ..self.ledger.clone() };
            }
            Ok(())
        };
        let stored = self.service.journal.update(&self.app.key, &write).await?;
        self.lost = stored.is_none_or(|app| app.ledger.turn != self.ledger.turn);
        if self.lost { Err(self.app.taken_over()) } else { Ok(()) }
    }

    /// For a message, which must get out even if the service does not say.
    pub async fn cause_of_failure(&self, run: &Run) -> Option<String> {
        self.budget.spend(self.jobs.failure(&self.app, run)).await.ok().flatten()
    }

    /// Gives what follows time of its own, which Ctrl-C does not end, and returns the budget that it replaces.
    pub fn take_grace(&mut self) -> Budget {
        let grace = self.budget.grace();
        std::mem::replace(&mut self.budget, grace)
    }

    pub async fn prepare(&mut self, deployment: &Deployment) -> Result<Prepared> {
        // A preparation that fails halfway may leave something behind.
        let untidy = std::mem::replace(&mut self.untidy, true);
        let prepared = self.budget.spend(self.jobs.prepare(&self.app, deployment)).await?;
        self.untidy = untidy;
        self.prepared.push(prepared.clone());
        // A service that has restarted meanwhile no longer refuses the ID of a pending submission, whose tasks may run.
        for slot in [Slot::Beside, Slot::Main] {
            let is_unfenced = |run: &Run| run.may_still_start() && run.site.incarnation != prepared.site.incarnation;
            if self.slot(slot).as_ref().is_some_and(is_unfenced) {
                Box::pin(self.clear(slot)).await?;
            }
        }
        Ok(prepared)
    }

    /// Removes whatever earlier operations left on the service. Their late submissions then have no jar to run.
    pub async fn sweep(&mut self) {
        if self.untidy {
            self.untidy = self.budget.spend(self.jobs.tidy(&self.app, None)).await.is_err();
        }
    }

    /// Frees what the service still holds for jobs that have ended, except for those that `is_kept`.
    pub async fn vacate(&mut self, is_kept: fn(&Run) -> bool) {
        if self.lost || self.ledger.run.is_none() {
            return;
        }
        let ledger = &self.ledger;
        // A job with a higher number belongs to a turn that has taken over from this one.
        let is_spent = |job_id: &str| {
            let is_later = |id: JobId| id.belongs_to(&self.app.key.id) && id.number > ledger.last_job;
            !JobId::parse(job_id).is_some_and(is_later)
                && !ledger.runs().any(|run| run.job_id == job_id && is_kept(run))
        };
        let vacated = self.budget.spend(self.jobs.vacate(&self.app, &is_spent)).await;
        self.warnings.extend(vacated.err().map(|problem| messages::not_vacated(&problem)));
    }

    /// Cleans up, records the ledger and gives the turn back.
    pub async fn finish<T>(mut self, result: Result<T>) -> Result<Done<T>> {
        let grace = self.budget.grace().at_most(TIDYING_TIME, Problem::new("Tidying timed out", ""));
        for prepared in std::mem::take(&mut self.prepared) {
            self.untidy |= grace.spend(self.jobs.tidy(&self.app, Some(&prepared))).await.is_err();
        }
        // A turn that is not given back tells the next one to sweep.
        if !self.untidy {
            self.ledger.turn = None;
        }
        // All that matters was committed when it happened, so a failure here costs the next turn only a second look.
        if !self.lost
            && let Err(problem) = self.commit().await
        {
            tracing::warn!(%problem, "could not close the application's record");
        }
        match result {
            Ok(value) => Ok(Done { value, warnings: self.warnings }),
            // What went wrong on the way matters all the more after a failure.
            Err(problem) => Err(self.warnings.iter().fold(problem, |problem, warning| problem.and(&warning.detail))),
        }
    }
}
