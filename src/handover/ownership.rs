//! Telling an application's own job from the others on the service, and taking one of those over.

use super::settle::Purpose;
use super::turn::{Slot, Turn};
use super::wish::Start;
use super::{Request, messages};
use crate::ledger::ids::JobId;
use crate::ledger::{Deployment, Remains, Run};
use crate::problem::Result;
use crate::service::{Listed, Sighting};

impl Turn<'_> {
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
        let named = request.wish.new_take_over(&self.ledger).filter(|id| !is_recorded(id));
        // Nothing rests on the ledger's idea of the newest state if its job still runs, or the user names another.
        let may_be_stale = self.saw_live_job || named.is_some() || *start != Start::Newest;

        let mut last_job = self.ledger.last_job;
        for job in survey.jobs.iter().filter(|job| !is_recorded(&job.id)) {
            let in_the_way = job.live && named != Some(job.id.as_str());
            match JobId::parse(&job.id) {
                Some(id) if id.belongs_to(&self.app.key.id) => {
                    if in_the_way || (id.number > self.ledger.last_job && !may_be_stale) {
                        return Err(messages::unrecorded_job(&self.app, &survey.jobs));
                    }
                    last_job = last_job.max(id.number);
                }
                Some(id) if in_the_way && id.is_named(&self.app.name) => {
                    return Err(messages::namesake(&self.app, job));
                }
                None if in_the_way && job.name == self.app.name => return Err(messages::namesake(&self.app, job)),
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

    /// Refuses to forget an application while one of its jobs runs that the ledger does not know.
    pub async fn check_nothing_unrecorded(&mut self) -> Result<()> {
        if self.ledger.last_job == 0 {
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
        self.before_adoption = Some(Box::new(self.ledger.clone()));
        self.ledger.last_job = self.ledger.last_job.max(self.taken_numbers);
        self.ledger.taken_over = Some(foreign.job_id.clone());
        self.ledger.fallback = None;
        if let Some(pending) = self.ledger.run.replace(foreign).filter(Run::may_still_start) {
            self.ledger.beside = Some(pending);
        }
        self.saw_live_job = self.refresh(Slot::Main, Purpose::Start).await?.is_some();
        Ok(())
    }

    /// Gives back a job that was adopted in this turn and then left running.
    pub fn disown(&mut self) {
        let untouched = self.ledger.live_run().is_some_and(|run| run.adopted && !run.stopping);
        if let Some(before) = self.before_adoption.take().filter(|_| untouched) {
            self.ledger.run = before.run;
            self.ledger.taken_over = before.taken_over;
            self.ledger.fallback = before.fallback;
            self.ledger
                .beside
                .take_if(|beside| self.ledger.run.as_ref().is_some_and(|run| run.job_id == beside.job_id));
        }
    }
}
