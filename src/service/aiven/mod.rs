//! Aiven for Apache Flink, through its jar application API.
//!
//! Aiven has no place for notes, so an application's history of deployments is its ledger. [`history`] reads the one
//! from the other, and what a hand-over writes to it lasts as long as this process.
//!
//! Much of the API's behaviour is undocumented, and this code takes the harsh reading of it: deleting a record deletes
//! its savepoint, nothing stops a second live deployment, and only a deployment's status tells why a call was refused.

mod applications;
mod client;
mod failure;
mod health;
mod history;
mod journal;
mod memory;
mod prune;
mod rules;
mod start;
mod stop;
mod versions;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
pub use client::Client;

use self::memory::{Memory, Within};
use super::{
    Application, ApplicationKey, Catalog, Health, Jobs, NewVersion, Prepared, SavepointRequest, Scope, Service,
    Sighting, StopFailure, Submission, Survey, Version,
};
use crate::clock::Pace;
use crate::ledger::{Deployment, Ended, Ending, Remains, Run, Site, Snapshot};
use crate::problem::{Problem, Result};

pub struct Aiven {
    client: Client,
    memory: Memory,
}

impl Aiven {
    pub fn service(client: Client) -> Service {
        let aiven = Arc::new(Self { client, memory: Memory::default() });
        Service { catalog: aiven.clone(), journal: aiven.clone(), jobs: aiven.clone(), rules: aiven }
    }

    /// Nothing tells whether a request that got no answer is still on its way, so there is no incarnation.
    fn site(&self, scope: &Scope) -> Site {
        Site {
            address: format!("{}/{}/{}", self.client.address(), scope.project, scope.service_name),
            incarnation: None,
        }
    }
}

/// For every wait on Aiven, whose API is shared and limits its callers.
fn pace() -> Pace {
    Pace::new(Duration::from_millis(60), Duration::from_secs(2))
}

#[async_trait]
impl Catalog for Aiven {
    async fn create_application(&self, scope: &Scope, name: &str) -> Result<Application> {
        self.add_application(scope, name).await
    }

    async fn application(&self, key: &ApplicationKey) -> Result<Option<Application>> {
        self.load(key, Within::ONE_PLAN).await
    }

    async fn applications(&self, scope: &Scope, name: Option<&str>) -> Result<Vec<Application>> {
        self.load_all(scope, name).await
    }

    async fn rename_application(&self, key: &ApplicationKey, name: &str) -> Result<Application> {
        self.rename(key, name).await
    }

    async fn delete_application(&self, app: &Application) -> Result<Vec<Problem>> {
        self.remove_application(app).await
    }

    async fn create_version(&self, key: &ApplicationKey, jar: &NewVersion) -> Result<Version> {
        self.add_version(key, jar).await
    }

    async fn version(&self, key: &ApplicationKey, id: &str, _: Option<u32>) -> Result<Option<Version>> {
        let details = self.details(key, Within::ONE_PLAN).await?;
        Ok(details.and_then(|details| details.versions().find(|version| version.id == id).map(Version::from)))
    }

    async fn delete_version(&self, key: &ApplicationKey, id: &str) -> Result<()> {
        self.remove_unused_version(key, id).await
    }
}

#[async_trait]
impl Jobs for Aiven {
    fn address(&self, app: &Application) -> String {
        self.site(&app.key.scope).address
    }

    fn web_url(&self, _: &Application, _: &Run) -> Option<String> {
        None
    }

    fn reports_checkpoints(&self) -> bool {
        false
    }

    /// Every job on the service belongs to an application, so none can be another's copy.
    async fn survey(&self, app: &Application) -> Result<Survey> {
        Ok(Survey { site: self.site(&app.key.scope), linger: self.linger(&app.key), jobs: Vec::new() })
    }

    async fn observe(&self, app: &Application, run: &Run) -> Result<Sighting> {
        Ok(history::sighting(self.record(app, run, Within::A_MOMENT).await?.as_ref()))
    }

    async fn glance(&self, app: &Application, run: &Run) -> Result<Sighting> {
        Ok(history::sighting(self.record(app, run, Within::ONE_PLAN).await?.as_ref()))
    }

    async fn prepare(&self, app: &Application, deployment: &Deployment) -> Result<Prepared> {
        versions::check_ready(app, &deployment.jar.version_id)?;
        Ok(Prepared { site: self.site(&app.key.scope), ..Prepared::default() })
    }

    async fn check(
        &self,
        app: &Application,
        deployment: &Deployment,
        _: &Prepared,
        replacing: Option<&Run>,
        _dry_run: bool,
    ) -> Result<()> {
        self.check_start(app, deployment, replacing).await
    }

    async fn make_room(&self, app: &Application, deployment: &Deployment, named: Option<&Snapshot>) -> Result<()> {
        self.prune(&app.key, &deployment.jar.version_id, named).await
    }

    async fn tidy(&self, app: &Application, _: Option<&Prepared>) -> Result<()> {
        self.remove_failed_starts(&app.key).await
    }

    async fn start(&self, app: &Application, _: &Prepared, run: &mut Run) -> Result<Submission> {
        self.submit(app, run).await
    }

    async fn await_health(&self, app: &Application, run: &mut Run) -> Result<Health> {
        self.health(app, run).await
    }

    async fn failure(&self, app: &Application, run: &Run) -> Result<Option<String>> {
        Ok(self.record(app, run, Within::ONE_PLAN).await?.and_then(|record| record.cause()))
    }

    async fn stop_directory(&self, _: &Application, _: &Run, _: Option<&str>) -> Result<Option<String>> {
        Ok(None)
    }

    async fn stop(&self, app: &Application, run: &Run, _: &SavepointRequest) -> Result<Result<Snapshot, StopFailure>> {
        self.stop_with_savepoint(app, run).await
    }

    async fn cancel_hazard(&self, _: &Application, run: &Run, _: bool) -> Result<Option<String>> {
        let origin = run.origin.as_ref().map(|origin| format!(" (it started from {origin})")).unwrap_or_default();
        Ok(Some(format!("Aiven gives no access to its checkpoints{origin}")))
    }

    async fn cancel(&self, app: &Application, run: &Run) -> Result<Sighting> {
        self.cancel_job(app, run).await
    }

    async fn remains(&self, app: &Application, run: &Run, how: Ending) -> Result<Ended> {
        let history = self.settled_history(&app.key, Within::A_MOMENT).await?;
        Ok(match self.find(&app.key, &history, run) {
            Some(record) if run.trial.is_some() && record.never_ran() => Ended { how, remains: Remains::Nothing },
            record => {
                record.and_then(|record| history.end_of(record)).unwrap_or_else(|| Ended { how, remains: erased() })
            }
        })
    }

    async fn search(&self, _: &Application, run: &Run) -> Remains {
        if run.seen { erased() } else { Remains::Nothing }
    }

    async fn savepoint(&self, _: &Application, _: &Run, _: &SavepointRequest) -> Result<Snapshot> {
        Err(rules::refusal("flink_jar_application_savepoint"))
    }

    async fn dispose(&self, _: &Application, _: &str) -> Result<()> {
        Err(rules::refusal("keep_savepoints"))
    }
}

fn erased() -> Remains {
    Remains::Unknown("the latest deployment was deleted from Aiven's history".to_owned())
}
