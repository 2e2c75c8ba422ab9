//! Applications, and telling one that is gone from one that cannot be seen.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::client::Path;
use super::failure::{Failure, back_off};
use super::history::History;
use super::memory::Within;
use super::wire::{self, Applications, ServiceAnswer};
use super::{Aiven, pace};
use crate::ledger::State;
use crate::problem::{Problem, Result};
use crate::service::{Application, ApplicationKey, Scope};

pub const MOST_CREATES: u32 = 4;
const PARALLEL_READS: usize = 4;
/// How long an application that looks empty may go on being refused for what it held.
const DELETION_LAG: Duration = Duration::from_secs(60);

impl Aiven {
    /// Reads something of an application. A 404 means that it is gone only if its service is running.
    pub(super) async fn fetch<T: DeserializeOwned>(
        &self,
        key: &ApplicationKey,
        path: &Path,
        doing: &str,
    ) -> Result<Option<T>> {
        match self.client.get(path).await {
            Ok(found) => Ok(Some(found)),
            Err(failure) if failure.is_missing() => self.check_running(&key.scope).await.map(|()| None),
            Err(failure) => Err(self.explain(&key.scope, &failure, doing).await),
        }
    }

    /// `None` if there is no such service.
    async fn service_state(&self, scope: &Scope) -> Result<Option<String>> {
        match self.client.get::<ServiceAnswer>(&Path::service(scope)).await {
            Ok(answer) => Ok(Some(answer.service.state)),
            Err(failure) if failure.is_missing() => Ok(None),
            Err(failure) => Err(failure.problem("read the service")),
        }
    }

    async fn check_running(&self, scope: &Scope) -> Result<()> {
        not_running(scope, self.service_state(scope).await?.as_deref()).map_or(Ok(()), Err)
    }

    /// Blames the service's state for a refusal, if that is the likely cause.
    pub(super) async fn explain(&self, scope: &Scope, failure: &Failure, doing: &str) -> Problem {
        if failure.is_refusal()
            && let Ok(state) = self.service_state(scope).await
            && let Some(problem) = not_running(scope, state.as_deref())
        {
            return problem.and(format!("{failure}."));
        }
        failure.problem(doing)
    }

    async fn list(&self, scope: &Scope, name: Option<&str>) -> Result<Vec<ApplicationKey>> {
        let listed = match self.client.get::<Applications>(&Path::applications(scope)).await {
            Ok(listed) => listed.applications,
            // The same apply may be about to create the service.
            Err(failure) if failure.is_missing() && self.service_state(scope).await?.is_none() => Vec::new(),
            Err(failure) => return Err(self.explain(scope, &failure, "list the applications").await),
        };
        let named = listed.into_iter().filter(|app| name.is_none_or(|name| app.name == name));
        Ok(named.map(|app| ApplicationKey { scope: scope.clone(), id: app.id }).collect())
    }

    pub(super) async fn load_all(&self, scope: &Scope, name: Option<&str>) -> Result<Vec<Application>> {
        let keys = futures::stream::iter(self.list(scope, name).await?);
        let loads = keys.map(|key| async move { self.load(&key, Within::ONE_PLAN).await }).buffered(PARALLEL_READS);
        Ok(loads.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    pub(super) async fn add_application(&self, scope: &Scope, name: &str) -> Result<Application> {
        let (path, body) = (Path::applications(scope), json!({ "name": name }));
        let (mut creates, mut in_doubt) = (0, false);
        loop {
            let failure = match self.client.create::<wire::Application>(&path, Some(&body)).await {
                Ok(created) => return Ok(self.meet(scope, created)),
                Err(failure) => failure,
            };
            // A service that was just created takes a while to be known everywhere.
            let may_pass = failure.in_doubt || failure.is_missing();
            in_doubt |= failure.in_doubt;
            if may_pass {
                sleep(back_off(creates)).await;
            }
            if in_doubt && let Some(created) = self.unclaimed(scope, name).await? {
                return Ok(created);
            }
            creates += 1;
            if !may_pass || creates == MOST_CREATES {
                return Err(self.explain(scope, &failure, "create the application").await);
            }
        }
    }

    fn meet(&self, scope: &Scope, created: wire::Application) -> Application {
        let key = ApplicationKey { scope: scope.clone(), id: created.id.clone() };
        self.memory.of(&key, |known| {
            known.details = Some((Instant::now(), created.clone()));
            known.history = Some((Instant::now(), History::default()));
        });
        self.assemble(&key, created, &History::default())
    }

    /// An empty application of this name that was not there when the plan looked for namesakes.
    async fn unclaimed(&self, scope: &Scope, name: &str) -> Result<Option<Application>> {
        for key in self.list(scope, Some(name)).await? {
            if !self.memory.has_met(&key)
                && let Some(app) = self.load(&key, Within::NOW).await?
                && app.versions.is_empty()
                && app.ledger.run.is_none()
            {
                return Ok(Some(app));
            }
        }
        Ok(None)
    }

    pub(super) async fn rename(&self, key: &ApplicationKey, name: &str) -> Result<Application> {
        match self.client.put::<wire::Application>(&Path::application(key), &json!({ "name": name })).await {
            Ok(renamed) => self.memory.of(key, |known| known.details = Some((Instant::now(), renamed))),
            Err(failure) => return Err(self.explain(&key.scope, &failure, "rename the application").await),
        }
        self.load(key, Within::ONE_PLAN).await?.ok_or_else(|| key.gone())
    }

    /// Removes the history, the versions and the application, in the only order that Aiven is sure to accept.
    pub(super) async fn remove_application(&self, app: &Application) -> Result<Vec<Problem>> {
        let key = &app.key;
        let history = self.history(key, Within::A_MOMENT).await?;
        if let Some(live) = history.live().next() {
            let detail = format!("Another run has started job {} in it. Plan again.", live.job());
            return Err(Problem::new("The application was not deleted", detail));
        }
        // Oldest first, so that a run that is interrupted leaves the newest state the newest.
        let ended: Vec<_> = history.kept().collect();
        self.remove_records(key, &ended).await?;
        if !history.all().is_empty() {
            self.await_history(key, |history| history.all().is_empty()).await?;
        }
        for version in &app.versions {
            self.remove_version(key, &version.id).await?;
        }
        let pace = pace();
        while let Err(failure) = self.client.delete(&Path::application(key)).await {
            if failure.is_missing() {
                self.check_running(&key.scope).await?;
                break;
            } else if failure.status != Some(417) || pace.elapsed() >= DELETION_LAG {
                return Err(self.explain(&key.scope, &failure, "delete the application").await);
            }
            pace.pause().await;
        }
        self.memory.of(key, std::mem::take);

        let newest = history.ledger(&[], &self.site(&key.scope)).newest_state().and_then(State::into_snapshot);
        let warning = newest.map(|newest| {
            let detail = format!(
                "Application {:?} is gone, and Aiven may have deleted its savepoints with it. The last one was:\n\n  {}",
                app.name, newest.path
            );
            Problem::new("The job's final state may be gone", detail)
        });
        Ok(warning.into_iter().collect())
    }
}

fn not_running(scope: &Scope, state: Option<&str>) -> Option<Problem> {
    let Scope { project, service_name } = scope;
    let forget = "If it is gone for good, forget its objects with `terraform state rm`, or destroy them with \
                  FLINK_FORCE_DESTROY=1.";
    Some(match state {
        Some("RUNNING") => return None,
        Some("POWEROFF") => Problem::new(
            "The Aiven service is powered off",
            format!("Service {project}/{service_name} cannot show its applications. Power it on, and try again."),
        )
        .and(forget),
        Some(state) => Problem::new(
            "The Aiven service is not running",
            format!("Service {project}/{service_name} is {state}. Try again once it is RUNNING."),
        ),
        None => Problem::new(
            "The Aiven service does not exist",
            format!("Project {project:?} has no service {service_name:?}. Check `project` and `service_name`."),
        )
        .and(forget),
    })
}
