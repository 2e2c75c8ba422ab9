//! The list of jobs, which is the one view of a job that Flink never caches.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;
use tokio::time::Instant;

use super::Session;
use crate::clock::Pace;
use crate::ledger::{Ending, Run};
use crate::problem::Result;
use crate::service::flink::ending;
use crate::service::{Listed, Pulse, Sighting};

/// How long one listing serves the reads of a refresh.
const GLANCE_AGE: Duration = Duration::from_secs(5);
/// Half of the time for which Flink waits for a JobMaster by default.
const PROMPT_LISTING: Duration = Duration::from_secs(5);
const MOST_LISTINGS: u32 = 3;

#[derive(Default)]
pub struct Memo(tokio::sync::Mutex<Option<(Instant, HashMap<String, Job>)>>);

#[derive(Clone, Debug, Deserialize)]
pub struct Job {
    jid: String,
    name: String,
    pub state: String,
    #[serde(rename = "last-modification")]
    last_modification: i64,
    pub tasks: Tasks,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Tasks {
    pub total: u32,
    pub running: u32,
    pub finished: u32,
    pub scheduled: u32,
}

pub fn sighting(job: Option<&Job>) -> Sighting {
    let Some(job) = job else { return Sighting::Absent };
    let Tasks { total, running, finished, .. } = job.tasks;
    let all_run = job.state == "RUNNING" && running > 0 && running + finished == total;
    let pulse = || Sighting::Live(Pulse { status: job.state.clone(), running: all_run, epoch: job.last_modification });
    ending(&job.state).map_or_else(pulse, Sighting::Ended)
}

impl Job {
    pub fn listed(&self) -> Listed {
        Listed { id: self.jid.clone(), name: self.name.clone(), live: ending(&self.state).is_none() }
    }
}

impl Session {
    /// Live jobs come last, so that in a map one wins over an ended job with the same ID.
    pub(super) async fn list(&self) -> Result<Vec<Job>> {
        #[derive(Deserialize)]
        struct Overview {
            jobs: Vec<Job>,
        }
        let mut jobs = self.api.get::<Overview>(&["jobs", "overview"]).await?.jobs;
        jobs.sort_by_key(|job| ending(&job.state).is_none());
        Ok(jobs)
    }

    /// Flink leaves a job out only after waiting for its JobMaster in vain, so a prompt listing is a whole one.
    pub(super) async fn list_in_full(&self) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        for _ in 0..MOST_LISTINGS {
            let asked = Instant::now();
            let listed = self.list().await?;
            if asked.elapsed() < PROMPT_LISTING {
                return Ok(listed);
            }
            jobs.retain(|earlier: &Job| listed.iter().all(|job| job.jid != earlier.jid));
            jobs.extend(listed);
        }
        Ok(jobs)
    }

    pub(super) async fn state_of(&self, job_id: &str) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Status {
            status: String,
        }
        Ok(self.api.look::<Status>(&["jobs", job_id, "status"]).await?.map(|found| found.status))
    }

    /// The listing silently leaves out a job whose JobMaster is slow to answer, so absence takes a second witness.
    pub(super) async fn find(&self, job_id: &str) -> Result<Option<Job>> {
        let pace = Pace::brisk();
        loop {
            if let Some(job) = self.list().await?.into_iter().rfind(|job| job.jid == job_id) {
                return Ok(Some(job));
            }
            let Some(state) = self.state_of(job_id).await? else { return Ok(None) };
            if ending(&state).is_some() || pace.elapsed() >= GLANCE_AGE {
                let (jid, name) = (job_id.to_owned(), String::new());
                return Ok(Some(Job { jid, name, state, last_modification: 0, tasks: Tasks::default() }));
            }
            pace.pause().await;
        }
    }

    /// A JobManager forgets a job an hour after its end. Running a batch job again would repeat its output.
    pub(super) async fn allow_for_expiry(&self, run: &Run, sighting: Sighting) -> Result<Sighting> {
        let may_have_expired = run.batch && sighting == Sighting::Absent;
        let expired = may_have_expired && self.site(&*self.inspect_cluster().await?).is_same_process(&run.site);
        Ok(if expired { Sighting::Ended(Ending::Finished) } else { sighting })
    }

    /// Only good news is taken from a listing that may be a few seconds old.
    pub(super) async fn glance_at(&self, job_id: &str) -> Result<Sighting> {
        let mut memo = self.listing.0.lock().await;
        if memo.as_ref().is_none_or(|(taken, _)| taken.elapsed() > GLANCE_AGE) {
            let jobs = self.list().await?.into_iter().map(|job| (job.jid.clone(), job)).collect();
            *memo = Some((Instant::now(), jobs));
        }
        let glanced = sighting(memo.as_ref().and_then(|(_, jobs)| jobs.get(job_id)));
        drop(memo);
        match glanced {
            Sighting::Live(Pulse { running: true, .. }) => Ok(glanced),
            _ => Ok(sighting(self.find(job_id).await?.as_ref())),
        }
    }
}
