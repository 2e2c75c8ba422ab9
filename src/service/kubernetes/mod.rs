//! [`Jobs`] on the Flink Kubernetes Operator, through its custom resources alone.
//!
//! An application has one FlinkDeployment, and a second while a blue/green hand-over lasts. The operator never chooses
//! what to resume from: a job is suspended, the ledger records its state, and the next spec names that state.

mod api;
mod cancel;
mod connection;
mod diagnosis;
mod health;
mod names;
mod object;
mod objects;
mod remains;
mod snapshots;
mod spec;
mod start;
mod stop;
pub mod syntax;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
pub use connection::{Exec, Settings};
use parking_lot::Mutex;
pub use spec::check_download;
use tokio::time::Instant;

use self::api::Api;
use self::cancel::Exit;
use super::flink::Directories;
use super::flink::options::{SAVEPOINT_DIRECTORY, directory};
use super::{
    Application, Health, Jobs, Prepared, Rules, SavepointRequest, Scope, Service, Sighting, StopFailure, Submission,
    Survey,
};
use crate::ledger::{Deployment, Ended, Ending, JobSettings, Policy, Remains, Run, Site, Snapshot};
use crate::problem::Result;
use crate::store::Store;

pub struct Kubernetes {
    api: Api,
    store: Arc<Store>,
    directories: Arc<dyn Directories>,
    memory: Mutex<Memory>,
}

/// What this process has learnt and the cluster does not keep.
#[derive(Default)]
struct Memory {
    /// The UIDs of objects that something else made, and that a hand-over has been told to take over.
    adopted: HashSet<String>,
    /// Why each job did not become healthy. Ending a job erases that from its object.
    causes: HashMap<String, String>,
    /// The jobs whose objects were deleted before the operator had seen them in Flink.
    never_ran: HashSet<String>,
    /// How each job that was found safe to cancel has to end for that to be so.
    exits: HashMap<String, Exit>,
    /// When a FlinkDeployment was last seen to change.
    changed_at: Option<Instant>,
}

impl Kubernetes {
    /// The whole back end: this cluster, with the store as its catalog and journal.
    pub async fn service(settings: &Settings, store: Arc<Store>, directories: Arc<dyn Directories>) -> Result<Service> {
        let api = Api::new(settings.load().await?);
        let kubernetes = Arc::new(Self { api, store: store.clone(), directories, memory: Mutex::default() });
        Ok(Service { catalog: store.clone(), journal: store, jobs: kubernetes.clone(), rules: kubernetes })
    }

    /// An API server forgets nothing when it restarts, so one address is one incarnation.
    fn site(&self, app: &Application) -> Site {
        Site { address: self.address(app), incarnation: Some(self.address(app)) }
    }
}

impl Rules for Kubernetes {
    fn name(&self) -> &'static str {
        "Kubernetes"
    }

    fn check_scope(&self, scope: &Scope) -> Result<()> {
        api::check_namespace(&scope.project)
    }

    fn runs_pods(&self) -> bool {
        true
    }

    fn unsupported(&self, name: &str) -> Option<&'static str> {
        (name == "secret_args").then_some(
            "The operator copies a job's arguments into its status, its events and a ConfigMap. Give the job a Secret through \
             `kubernetes.secret_env` instead.",
        )
    }

    fn check(&self, job: &JobSettings, policy: &Policy) -> Result<()> {
        spec::check(job, policy)
    }
}

#[async_trait]
impl Jobs for Kubernetes {
    fn address(&self, app: &Application) -> String {
        format!("{}/namespaces/{}", self.api.address(), app.key.scope.project)
    }

    fn web_url(&self, app: &Application, run: &Run) -> Option<String> {
        let ingress = run.deployment.job.kubernetes.as_ref()?.ingress.as_ref()?;
        Some(spec::web_url(ingress, run.cluster.as_deref()?, &app.key.scope.project))
    }

    async fn survey(&self, app: &Application) -> Result<Survey> {
        self.await_no_strays(app).await?;
        let jobs = self.neighbours(app).await?.iter().filter_map(|object| object.listed(&app.name)).collect();
        Ok(Survey { site: self.site(app), linger: Duration::ZERO, jobs })
    }

    async fn observe(&self, app: &Application, run: &Run) -> Result<Sighting> {
        Ok(self.find(app, run).await?.map_or(Sighting::Absent, |object| object.sighting()))
    }

    async fn is_edited(&self, app: &Application, run: &Run) -> Result<bool> {
        Ok(self.find(app, run).await?.is_some_and(|object| object.is_edited()))
    }

    async fn has_resumed(&self, app: &Application, run: &Run) -> Result<bool> {
        let Some(object) = self.find(app, run).await? else { return Ok(false) };
        Ok(self.has_moved_on(&object, run).await)
    }

    async fn prepare(&self, app: &Application, deployment: &Deployment) -> Result<Prepared> {
        self.stage(app, deployment).await
    }

    async fn check(
        &self,
        app: &Application,
        deployment: &Deployment,
        prepared: &Prepared,
        replacing: Option<&Run>,
        _: bool,
    ) -> Result<()> {
        self.rehearse(app, deployment, prepared, replacing).await
    }

    async fn tidy(&self, _: &Application, _: Option<&Prepared>) -> Result<()> {
        Ok(())
    }

    async fn vacate(&self, app: &Application, is_spent: &(dyn for<'a> Fn(&'a str) -> bool + Sync)) -> Result<()> {
        self.remove_spent(app, is_spent).await
    }

    async fn start(&self, app: &Application, prepared: &Prepared, run: &mut Run) -> Result<Submission> {
        self.submit(app, prepared, run).await
    }

    async fn await_health(&self, app: &Application, run: &mut Run) -> Result<Health> {
        self.health(app, run).await
    }

    async fn failure(&self, app: &Application, run: &Run) -> Result<Option<String>> {
        let noted = self.memory.lock().causes.get(&run.job_id).cloned();
        match self.find(app, run).await? {
            Some(object) if noted.is_none() => self.cause(app, &object).await,
            _ => Ok(noted),
        }
    }

    async fn stop_directory(&self, app: &Application, run: &Run, configured: Option<&str>) -> Result<Option<String>> {
        if let Some(root) = configured {
            return Ok(Some(format!("{}/{}", directory(root), run.job_id)));
        }
        let object = self.find(app, run).await?;
        // Another's directory may be shared, and so must never be searched. The operator knows it without being told.
        let own = object.filter(|_| !run.adopted).map(|object| object.options());
        Ok(own.and_then(|options| SAVEPOINT_DIRECTORY.find(&options).map(directory)))
    }

    async fn stop(
        &self,
        app: &Application,
        run: &Run,
        request: &SavepointRequest,
    ) -> Result<Result<Snapshot, StopFailure>> {
        self.stop_with_savepoint(app, run, request).await
    }

    async fn cancel_hazard(&self, app: &Application, run: &Run, refresh: bool) -> Result<Option<String>> {
        self.hazard(app, run, refresh).await
    }

    async fn cancel(&self, app: &Application, run: &Run) -> Result<Sighting> {
        self.cancel_job(app, run).await
    }

    async fn remains(&self, app: &Application, run: &Run, how: Ending) -> Result<Ended> {
        self.what_is_left(app, run, how).await
    }

    async fn search(&self, _: &Application, run: &Run) -> Remains {
        self.search_directories(run, None).await
    }

    async fn savepoint(&self, app: &Application, run: &Run, request: &SavepointRequest) -> Result<Snapshot> {
        self.take_savepoint(app, run, request).await
    }

    async fn dispose(&self, app: &Application, path: &str) -> Result<()> {
        self.dispose_savepoint(app, path).await
    }
}
