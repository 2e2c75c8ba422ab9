//! Telling an application's own job from the others on the service, and taking one of those over.

use super::settle::Purpose;
use super::turn::{Slot, Turn};
use super::wish::Start;
use super::{Request, messages};
use crate::ledger::ids::JobId;
use crate::ledger::{Deployment, Remains, Run, State};
use crate::problem::Result;
use crate::service::{Application, ApplicationKey, Listed, Scope, Service, Sighting, Survey};

/// An application other than `own` that has `name`, and state or an unfinished start, on the same service.
pub(super) async fn name_holder(
    service: &Service,
    scope: &Scope,
    name: &str,
    own: Option<&ApplicationKey>,
) -> Result<Option<Application>> {
    let mut holders = Vec::new();
    for app in service.catalog.applications(scope, Some(name)).await? {
        if own.is_none_or(|own| own.id != app.key.id) && app.ledger.has_state() && runs_in(service, scope, &app).await {
            holders.push(app);
        }
    }
    Ok(holders.into_iter().max_by_key(|app| (app.ledger.newest_state() != Some(State::None), app.created_at)))
}

/// Whether `app`'s jobs were started on the service that `scope` means here, under whatever address.
async fn runs_in(service: &Service, scope: &Scope, app: &Application) -> bool {
    let asked = Application { key: ApplicationKey { scope: scope.clone(), ..app.key.clone() }, ..app.clone() };
    if app.ledger.runs().any(|run| run.site.address == service.jobs.address(&asked)) {
        return true;
    }
    // A cluster that does not answer may be a new one that is yet to be made.
    let Ok(Survey { site, jobs, .. }) = service.jobs.survey(&asked).await else { return false };
    app.ledger.runs().any(|run| site.is_same_process(&run.site) || jobs.iter().any(|job| job.id == run.job_id))
}

impl Turn<'_> {
    /// Whether the application has neither a job nor state.
    pub fn is_blank(&self) -> bool {
        !self.saw_live_job && self.ledger.newest_state() == Some(State::None)
    }

    /// Two first applies at once make two applications of one name, whose job IDs do not collide. Each records its start
    /// and then looks for the other's, so at least one of them sees it.
    pub async fn check_no_twin(&mut self) -> Result<()> {
        self.commit().await?;
        let Application { key, name, .. } = &self.app;
        let twin = self.budget.spend(name_holder(self.service, &key.scope, name, Some(key))).await?;
        twin.map_or(Ok(()), |twin| Err(messages::twin_application(&twin)))
    }

    /// Refuses if the service shows a job that could be this application's, and that the ledger does not account for.
    /// Returns the job to take over, if one is named.
    pub async fn check_ownership(
        &mut self,
        request: &Request,
        deployment: &Deployment,
        start: &Start,
    ) -> Result<Option<Run>> {
        let survey = self.budget.spend(self.jobs.survey(&self.app)).await?;
        self.distrust_if_behind(&survey.jobs);
        let is_recorded = |id: &str| self.ledger.runs().any(|run| run.job_id == id);
        // The state of an earlier job of this application has been carried on since.
        let is_superseded = |id: &str| {
            JobId::parse(id).is_some_and(|id| id.belongs_to(&self.app.key.id) && id.number <= self.ledger.last_job)
                && !survey.jobs.iter().any(|job| job.live && job.id == id)
        };
        let named = request.wish.new_take_over(&self.ledger).filter(|id| !is_recorded(id) && !is_superseded(id));
        let kept = self.ledger.live_run().map(|own| own.job_id.as_str()).or(named);
        let kept = kept.filter(|id| survey.jobs.iter().any(|job| job.live && job.id == *id));
        // Nothing rests on the ledger's idea of the newest state if its job still runs, or the user names another.
        let may_be_stale = self.saw_live_job || named.is_some() || *start != Start::Newest;

        let mut last_job = self.ledger.last_job;
        for job in survey.jobs.iter().filter(|job| !is_recorded(&job.id)) {
            let in_the_way = job.live && named != Some(job.id.as_str());
            match JobId::parse(&job.id) {
                Some(id) if id.belongs_to(&self.app.key.id) => {
                    if let Some(kept) = kept.filter(|_| in_the_way) {
                        return Err(messages::second_copy(job, kept));
                    } else if in_the_way || (id.number > self.ledger.last_job && !may_be_stale) {
                        return Err(messages::unrecorded_job(&self.app, &survey.jobs));
                    }
                    last_job = last_job.max(id.number);
                }
                Some(id) if in_the_way && id.is_named(&self.app.name) => {
                    return Err(messages::namesake(&self.app, job, kept));
                }
                None if in_the_way && job.name == self.app.name => {
                    return Err(messages::namesake(&self.app, job, kept));
                }
                _ => {}
            }
        }
        self.taken_numbers = last_job;
        let Some(named) = named else {
            if let Some(own) = &request.wish.take_over_job_id {
                self.ledger.taken_over = Some(own.clone());
            }
            return Ok(None);
        };

        if let Some(own) = self.ledger.live_run() {
            return Err(messages::take_over_beside_own_job(own, named));
        }
        let foreign = Run { adopted: true, ..Run::established(named.to_owned(), deployment.clone(), survey.site) };
        match self.budget.spend(self.jobs.observe(&self.app, &foreign)).await? {
            Sighting::Absent => return Err(messages::no_job_to_take_over(named, &survey.jobs)),
            Sighting::Live(pulse) => self.steady = pulse.running,
            Sighting::Ended(_) => {}
        }
        Ok(Some(foreign))
    }

    /// Refuses to forget an application while one of its jobs may yet start, or runs without the ledger knowing.
    pub async fn check_nothing_unrecorded(&mut self) -> Result<()> {
        if let Some(pending) = self.ledger.runs().find(|run| run.may_still_start()) {
            return Err(messages::start_pending(pending));
        } else if self.ledger.last_job == 0 {
            return Ok(());
        }
        let jobs = self.budget.spend(self.jobs.survey(&self.app)).await?.jobs;
        self.distrust_if_behind(&jobs);
        let is_ours = |id: &str| JobId::parse(id).is_some_and(|id| id.belongs_to(&self.app.key.id));
        if jobs.iter().any(|job| job.live && is_ours(&job.id)) {
            return Err(messages::unrecorded_job(&self.app, &jobs));
        }
        Ok(())
    }

    /// Records that a later job has run than the ledger's last, because the service will forget it.
    fn distrust_if_behind(&mut self, jobs: &[Listed]) {
        let mut ids = jobs.iter().filter_map(|job| JobId::parse(&job.id));
        if ids.any(|id| id.belongs_to(&self.app.key.id) && id.number > self.ledger.last_job)
            && let Some(Run { ended: Some(ended), .. }) = &mut self.ledger.run
        {
            ended.remains = Remains::Unknown(messages::records_behind());
            self.ledger.fallback = None;
        }
    }

    /// Makes a job that something else started the application's own.
    pub async fn adopt(&mut self, foreign: Option<Run>) -> Result<()> {
        let Some(foreign) = foreign else { return Ok(()) };
        self.forestall().await?;
        let (before, is_first) = (self.ledger.clone(), self.is_blank());
        self.ledger.last_job = self.ledger.last_job.max(self.taken_numbers);
        self.ledger.taken_over = Some(foreign.job_id.clone());
        self.ledger.fallback = None;
        if let Some(pending) = self.ledger.run.replace(foreign).filter(Run::may_still_start) {
            self.ledger.beside = Some(pending);
        }
        if is_first && let Err(problem) = self.check_no_twin().await {
            self.ledger = before;
            return Err(problem);
        }
        self.before_adoption = Some(Box::new(before));
        self.saw_live_job = self.refresh(Slot::Main, Purpose::Start).await?.is_some();
        Ok(())
    }

    /// Gives back a job that was adopted in this turn and then left running.
    pub fn disown(&mut self) {
        let untouched = self.ledger.live_run().is_some_and(|run| run.adopted && !run.stopping);
        if let Some(before) = self.before_adoption.take().filter(|_| untouched) {
            self.ledger.run = before.run;
            self.ledger.last_job = before.last_job;
            self.ledger.taken_over = before.taken_over;
            self.ledger.fallback = before.fallback;
            self.ledger
                .beside
                .take_if(|beside| self.ledger.run.as_ref().is_some_and(|run| run.job_id == beside.job_id));
        }
    }
}
