//! [`Jobs`] on a Flink session cluster, through its REST API.

mod answers;
mod api;
mod cluster;
mod connection;
mod health;
mod listing;
mod operations;
mod prepare;
mod remains;
mod slots;
mod start;
mod stop;
mod tls;
mod transport;
mod views;

use std::sync::Arc;

use async_trait::async_trait;
pub use connection::{Connection, Settings};
pub use transport::{Body, Request, Response, Transport};

use self::api::Api;
use super::flink::{Directories, directories, options};
use super::{
    Application, Health, Jobs, Prepared, Rules, SavepointRequest, Service, Sighting, StopFailure, Submission, Survey,
};
use crate::ledger::{Deployment, Ended, Ending, JobSettings, Policy, Remains, Run, Snapshot};
use crate::problem::Result;
use crate::store::Store;

pub struct Session {
    api: Api,
    store: Arc<Store>,
    directories: Arc<dyn Directories>,
    cluster: cluster::Memo,
    listing: listing::Memo,
}

impl Session {
    /// The whole back end: this cluster, with the store as its catalog and journal.
    pub fn into_service(self) -> Service {
        let (store, session) = (self.store.clone(), Arc::new(self));
        Service { catalog: store.clone(), journal: store, jobs: session.clone(), rules: session }
    }

    pub fn new(transport: Arc<dyn Transport>, store: Arc<Store>, directories: Arc<dyn Directories>) -> Self {
        Self { api: Api::new(transport), store, directories, cluster: Default::default(), listing: Default::default() }
    }
}

impl Rules for Session {
    fn name(&self) -> &'static str {
        "a session cluster"
    }

    fn check(&self, job: &JobSettings, policy: &Policy) -> Result<()> {
        options::check(job, policy)
    }
}

#[async_trait]
impl Jobs for Session {
    fn address(&self, _: &Application) -> String {
        self.api.address().to_owned()
    }

    fn web_url(&self, _: &Application, run: &Run) -> Option<String> {
        let section = if run.ended.is_some() { "completed" } else { "running" };
        Some(format!("{}/#/job/{section}/{}/overview", run.site.address, run.job_id))
    }

    async fn survey(&self, _: &Application) -> Result<Survey> {
        let (cluster, jobs) = futures::try_join!(self.inspect_cluster(), self.list_in_full())?;
        let site = self.site(&cluster);
        Ok(Survey { site, linger: cluster.linger(), jobs })
    }

    async fn observe(&self, _: &Application, run: &Run) -> Result<Sighting> {
        self.allow_for_expiry(run, listing::sighting(self.find(&run.job_id).await?.as_ref())).await
    }

    async fn glance(&self, _: &Application, run: &Run) -> Result<Sighting> {
        self.allow_for_expiry(run, self.glance_at(&run.job_id).await?).await
    }

    async fn prepare(&self, app: &Application, deployment: &Deployment) -> Result<Prepared> {
        self.stage(app, deployment).await
    }

    async fn check(
        &self,
        _: &Application,
        deployment: &Deployment,
        prepared: &Prepared,
        replacing: Option<&Run>,
        dry_run: bool,
    ) -> Result<()> {
        let planned = if dry_run { self.dry_run(deployment, prepared).await? } else { None };
        self.check_slots(planned.or(deployment.job.parallelism), prepared, replacing).await
    }

    async fn tidy(&self, app: &Application, prepared: Option<&Prepared>) -> Result<()> {
        self.delete_uploads(app, prepared).await
    }

    async fn start(&self, _: &Application, prepared: &Prepared, run: &mut Run) -> Result<Submission> {
        self.submit(prepared, run).await
    }

    async fn await_health(&self, _: &Application, run: &mut Run) -> Result<Health> {
        self.health(run).await
    }

    async fn failure(&self, _: &Application, run: &Run) -> Result<Option<String>> {
        self.latest_exception(&run.job_id).await
    }

    async fn stop_directory(&self, _: &Application, run: &Run, configured: Option<&str>) -> Result<Option<String>> {
        Ok(Some(format!("{}/{}", self.savepoint_root(configured).await?, run.job_id)))
    }

    async fn stop(
        &self,
        _: &Application,
        run: &Run,
        request: &SavepointRequest,
    ) -> Result<Result<Snapshot, StopFailure>> {
        self.stop_with_savepoint(run, request).await
    }

    async fn cancel_hazard(&self, _: &Application, run: &Run, refresh: bool) -> Result<Option<String>> {
        self.hazard(run, refresh).await
    }

    async fn cancel(&self, _: &Application, run: &Run) -> Result<Sighting> {
        self.cancel_job(&run.job_id).await
    }

    async fn remains(&self, _: &Application, run: &Run, how: Ending) -> Result<Ended> {
        self.what_is_left(run, how).await
    }

    async fn search(&self, _: &Application, run: &Run) -> Remains {
        directories::newest(&*self.directories, run).await
    }

    async fn savepoint(&self, _: &Application, run: &Run, request: &SavepointRequest) -> Result<Snapshot> {
        self.take_savepoint(run, request).await
    }

    async fn dispose(&self, _: &Application, path: &str) -> Result<()> {
        self.dispose_savepoint(path).await
    }
}
