//! The list of jobs, which is the one view of a job that Flink never caches.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use tokio::time::{Instant, timeout};

use super::Session;
use crate::clock::Pace;
use crate::ledger::{Ending, Run};
use crate::problem::Result;
use crate::service::flink::ending;
use crate::service::{Listed, Pulse, Sighting};

/// How long one listing serves the reads of a refresh.
const GLANCE_AGE: Duration = Duration::from_secs(30);
/// How long a job that Flink knows may be missing from the listing, before its status alone has to do.
const LISTING_LAG: Duration = Duration::from_secs(5);
/// Half of the time for which Flink waits for a JobMaster by default.
const PROMPT_LISTING: Duration = Duration::from_secs(5);
/// After this a caller asks for itself, so that a request that stalls or fails holds up no other.
const LONGEST_QUEUE: Duration = Duration::from_secs(3);
const MOST_LISTINGS: u32 = 3;

#[derive(Default)]
pub struct Memo(tokio::sync::Mutex<Option<Arc<Listing>>>);

struct Listing {
    began: Instant,
    took: Duration,
    jobs: BTreeMap<String, Job>,
}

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
    fn listed(&self) -> Listed {
        Listed { id: self.jid.clone(), name: self.name.clone(), live: ending(&self.state).is_none() }
    }
}

impl Session {
    /// A listing that began less than `age` before this call. Flink asks every JobMaster for one, so callers share it.
    async fn list(&self, age: Duration) -> Result<Arc<Listing>> {
        let asked = Instant::now();
        let Ok(mut latest) = timeout(LONGEST_QUEUE, self.listing.0.lock()).await else { return self.list_now().await };
        match latest.as_ref().filter(|listing| listing.began + age > asked) {
            Some(listing) => Ok(listing.clone()),
            None => Ok(latest.insert(self.list_now().await?).clone()),
        }
    }

    async fn list_now(&self) -> Result<Arc<Listing>> {
        #[derive(Deserialize)]
        struct Overview {
            jobs: Vec<Job>,
        }
        let began = Instant::now();
        let mut jobs = self.api.get::<Overview>(&["jobs", "overview"]).await?.jobs;
        // A live job wins over an ended one with the same ID.
        jobs.sort_by_key(|job| ending(&job.state).is_none());
        let jobs = jobs.into_iter().map(|job| (job.jid.clone(), job)).collect();
        Ok(Arc::new(Listing { began, took: began.elapsed(), jobs }))
    }

    /// Flink leaves a job out only after waiting for its JobMaster in vain, so a prompt listing is a whole one.
    pub(super) async fn list_in_full(&self) -> Result<Vec<Listed>> {
        let mut jobs = BTreeMap::new();
        for _ in 0..MOST_LISTINGS {
            let listing = self.list(Duration::ZERO).await?;
            if listing.took < PROMPT_LISTING {
                return Ok(listing.jobs.values().map(Job::listed).collect());
            }
            jobs.extend(listing.jobs.clone());
        }
        Ok(jobs.values().map(Job::listed).collect())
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
            if let Some(job) = self.list(Duration::ZERO).await?.jobs.get(job_id) {
                return Ok(Some(job.clone()));
            }
            let Some(state) = self.state_of(job_id).await? else { return Ok(None) };
            if ending(&state).is_some() || pace.elapsed() >= LISTING_LAG {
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
        let glanced = sighting(self.list(GLANCE_AGE).await?.jobs.get(job_id));
        match glanced {
            Sighting::Live(Pulse { running: true, .. }) => Ok(glanced),
            _ => Ok(sighting(self.find(job_id).await?.as_ref())),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicI64, Ordering};

    use object_store::memory::InMemory;
    use serde_json::json;

    use super::*;
    use crate::service::flink::Mounted;
    use crate::service::session::{Request, Response, Transport};
    use crate::store::Store;

    /// Takes its time over each listing, and gives the listing's number as the job's epoch.
    struct Slow(AtomicI64, Duration);

    #[async_trait::async_trait]
    impl Transport for Slow {
        fn address(&self) -> &str {
            "http://flink"
        }

        async fn send(&self, _: Request) -> Result<Response, String> {
            let number = self.0.fetch_add(1, Ordering::Relaxed) + 1;
            tokio::time::sleep(self.1).await;
            let job = json!({ "jid": "j", "name": "", "state": "RUNNING", "last-modification": number, "tasks": {} });
            Ok(Response { status: 200, body: json!({ "jobs": [job] }).to_string().into() })
        }
    }

    /// Which listing each of four callers at once gets, and which a later one.
    async fn listings_seen(each_takes: Duration) -> (Vec<i64>, i64) {
        let store = Arc::new(Store::on(Arc::new(InMemory::new()), String::new()));
        let session = Session::new(Arc::new(Slow(0.into(), each_takes)), store, Arc::new(Mounted(Default::default())));
        let seen = async || session.find("j").await.unwrap().unwrap().last_modification;
        (futures::future::join_all((0..4).map(|_| seen())).await, seen().await)
    }

    #[tokio::test(start_paused = true)]
    async fn callers_share_a_listing_but_never_one_that_began_before_they_asked() {
        assert_eq!(listings_seen(Duration::from_secs(1)).await, (vec![1, 2, 2, 2], 3));
    }

    #[tokio::test(start_paused = true)]
    async fn nobody_queues_behind_a_listing_that_stalls() {
        assert_eq!(listings_seen(Duration::from_secs(20)).await, (vec![1, 2, 3, 4], 5));
    }
}
