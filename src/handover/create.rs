//! The hand-over itself: settle, prepare, stop, start, await health, and roll back if that fails.

use jiff::Timestamp;

use super::launch::Launch;
use super::retire::Retirement;
use super::settle::Purpose;
use super::turn::{Slot, Turn};
use super::wish::{Start, Wish};
use super::{Done, Handover, Report, messages};
use crate::clock::Budget;
use crate::ledger::{Deployment, Fallback, JobSettings, Policy, Run, State, ids};
use crate::problem::{Problem, Result};
use crate::service::{ApplicationKey, Prepared};

/// A deployment to create.
#[derive(Clone, Debug)]
pub struct Request {
    pub key: ApplicationKey,
    pub version_id: String,
    pub job: JobSettings,
    pub policy: Policy,
    pub wish: Wish,
    pub suspended: bool,
    pub created_by: String,
}

/// A create that failed.
#[derive(Debug)]
pub struct Failure {
    pub problem: Problem,
    /// A deployment that Terraform had let go of and whose job runs. Returned as state, it has an owner again.
    pub survivor: Option<Box<Report>>,
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self { problem, survivor: None }
    }
}

impl Handover {
    /// Makes `request` the application's deployment, taking over the state of whatever came before.
    pub async fn create(&self, request: &Request, budget: &Budget) -> Result<Done<Report>, Failure> {
        let turn = self.take_turn(&request.key, budget).await?;
        let mut turn = turn.ok_or_else(|| request.key.gone())?;
        let result = Box::pin(self.create_in(&mut turn, request)).await;
        let survivor = if result.is_err() { turn.reclaim_released().map(Box::new) } else { None };
        turn.finish(result).await.map_err(|problem| Failure { problem, survivor })
    }

    async fn create_in(&self, turn: &mut Turn<'_>, request: &Request) -> Result<Report> {
        if self.forced {
            return Err(messages::create_while_forced());
        }
        if turn.ledger.current_deployment().is_some_and(|current| self.deployed.lock().contains(&current.id)) {
            return Err(messages::two_deployments(&turn.app));
        }
        // Of two applications with one name, the second must see the job of the first.
        let name = format!("{} {}", turn.jobs.address(&turn.app), turn.app.name);
        let _name = turn.budget.wait(self.queue(name)).await?;

        turn.sweep().await;
        if let Err(problem) = turn.settle(Purpose::Start).await {
            return Err(if turn.lost { problem } else { messages::aftermath_of_settling(problem, &turn.ledger) });
        }
        let deployment = turn.describe(request)?;
        let start = request.wish.start(&turn.ledger, request.policy.keeps_state());
        // While a job runs that the ledger does not hold, undoing an earlier run's hand-over would start a second copy.
        let foreign = turn.check_ownership(request, &deployment, &start).await?;
        let takes_over = foreign.is_some();
        match turn.hand_over(request, deployment, start, foreign).await {
            Err(problem) if takes_over && turn.before_adoption.is_none() => return Err(problem),
            Err(problem) => {
                let problem = turn.recover(problem, request.policy.rollback).await;
                if turn.launched.is_some() {
                    turn.vacate(|_| true).await;
                }
                return Err(problem);
            }
            Ok(()) => {}
        }
        turn.vacate(|_| true).await;
        turn.prune_savepoints().await;
        let report = turn.report().ok_or_else(|| turn.app.taken_over())?;
        self.deployed.lock().insert(report.deployment.id.clone());
        Ok(report)
    }
}

impl Turn<'_> {
    async fn hand_over(
        &mut self,
        request: &Request,
        deployment: Deployment,
        start: Start,
        foreign: Option<Run>,
    ) -> Result<()> {
        let old = foreign.clone().or_else(|| self.live(Slot::Main));
        if old.is_none()
            && !request.suspended
            && let (Start::Newest, Some(State::Unknown(why))) = (&start, self.ledger.newest_state())
        {
            return Err(messages::unknown_state(&self.ledger, &why));
        }

        if request.suspended {
            self.forestall().await?;
            self.adopt(foreign).await?;
            // A job that kept state is stopped with it, even for a stateless successor.
            let governing = old.as_ref().filter(|_| !deployment.policy.keeps_state()).map(|old| &old.deployment);
            self.retire(&Retirement::for_good(&governing.unwrap_or(&deployment).policy)).await?;
            self.ledger.fallback = None;
            self.ledger.parked = Some(deployment);
            return self.claim(&request.wish).await;
        }

        let blue_green = deployment.policy.blue_green.filter(|_| self.steady && old.is_some());
        let prepared = self.prepare(&deployment).await?;
        let replacing = old.as_ref().filter(|_| blue_green.is_none());
        let dry_run = deployment.policy.preflight && old.is_some();
        self.budget.spend(self.jobs.check(&self.app, &deployment, &prepared, replacing, dry_run)).await?;
        let named = match &start {
            Start::Chosen(State::Known(named)) => Some(named),
            _ => None,
        };
        self.budget.spend(self.jobs.make_room(&self.app, &deployment, named)).await?;
        self.adopt(foreign).await?;

        let launch = Launch { deployment, start, starting_savepoint: request.wish.starting_savepoint.clone() };
        match blue_green {
            Some(timing) => self.blue_green(launch, &prepared, timing).await?,
            None => self.stop_and_start(&launch, &prepared).await?,
        }
        self.claim(&request.wish).await
    }

    async fn stop_and_start(&mut self, launch: &Launch, prepared: &Prepared) -> Result<()> {
        if let Some(old) = self.live(Slot::Main) {
            let restartable = launch.deployment.policy.rollback && !old.adopted;
            self.ledger.fallback = restartable.then(|| Fallback { deployment: old.deployment.clone(), state: None });
            self.retire(&Retirement::for_successor(&old, launch)).await?;
        }
        let run = self.launch(Slot::Main, launch, prepared).await?;
        self.establish(run);
        Ok(())
    }

    fn describe(&mut self, request: &Request) -> Result<Deployment> {
        let version = self.app.versions.iter().find(|version| version.id == request.version_id);
        let jar = version.ok_or_else(|| messages::no_such_version(&self.app, &request.version_id))?.jar();
        self.ledger.last_deployment = self.ledger.last_deployment.saturating_add(1);
        Ok(Deployment {
            id: ids::deployment_id(self.ledger.last_deployment),
            created_at: Timestamp::now(),
            created_by: request.created_by.clone(),
            jar,
            job: request.job.clone(),
            policy: request.policy.clone(),
            suspended: request.suspended,
        })
    }

    /// Records that the current deployment is about to reach Terraform's state.
    async fn claim(&mut self, wish: &Wish) -> Result<()> {
        wish.forget_removed(&mut self.ledger);
        self.ledger.released = None;
        let committed = self.commit().await;
        if committed.is_err() {
            self.ledger.released = self.ledger.current_deployment().map(|deployment| deployment.id.clone());
        }
        committed
    }

    fn reclaim_released(&mut self) -> Option<Report> {
        let run = self.ledger.run_of(self.ledger.released.as_deref()?)?;
        if run.ended.is_some() || self.lost {
            return None;
        }
        self.ledger.released = None;
        self.report()
    }
}
