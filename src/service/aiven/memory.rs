//! What this process remembers of each application, and the two reads that everything else is built on.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::client::Path;
use super::history::History;
use super::journal::Notes;
use super::start::Attempt;
use super::wire::{self, Record, Records};
use super::{Aiven, pace};
use crate::ledger::Run;
use crate::problem::Result;
use crate::service::{Application, ApplicationKey};

/// How long a job that is found finished has for its savepoint to show.
const SAVEPOINT_LAG: Duration = Duration::from_millis(200);

/// How old an answer may be.
#[derive(Clone, Copy)]
pub struct Within(Duration);

impl Within {
    pub const NOW: Self = Self(Duration::ZERO);
    /// For the steps of one act, which look one after the other.
    pub const A_MOMENT: Self = Self(Duration::from_millis(250));
    /// For reports. An application, its version and its deployment are read from the same two answers.
    pub const ONE_PLAN: Self = Self(Duration::from_secs(30));

    fn admits<T: Clone>(self, kept: &Option<(Instant, T)>) -> Option<T> {
        kept.as_ref().filter(|(at, _)| at.elapsed() < self.0).map(|(_, answer)| answer.clone())
    }
}

#[derive(Default)]
pub struct Memory(Mutex<HashMap<ApplicationKey, Known>>);

#[derive(Default)]
pub struct Known {
    pub details: Option<(Instant, wire::Application)>,
    pub history: Option<(Instant, History)>,
    pub notes: Notes,
    pub attempts: Vec<Attempt>,
    /// Held while a version is added, so that one whose answer was lost can be told from the others.
    pub adding_version: Arc<tokio::sync::Mutex<()>>,
}

impl Memory {
    pub fn of<T>(&self, key: &ApplicationKey, visit: impl FnOnce(&mut Known) -> T) -> T {
        visit(self.0.lock().entry(key.clone()).or_default())
    }

    pub fn has_met(&self, key: &ApplicationKey) -> bool {
        self.0.lock().contains_key(key)
    }

    /// Call it before any request that changes a deployment.
    pub fn outdate_history(&self, key: &ApplicationKey) {
        self.of(key, |known| known.history = None);
    }

    /// Keeps the application's details in step with a version that was added, changed or (with `None`) removed.
    pub fn set_version(&self, key: &ApplicationKey, id: &str, version: Option<wire::JarVersion>) {
        self.of(key, |known| {
            if let Some((_, details)) = &mut known.details {
                details.application_versions.retain(|other| other.id != id);
                details.application_versions.extend(version);
            }
        });
    }
}

impl Aiven {
    /// The application and its versions, unless it is known to be gone.
    pub(super) async fn details(&self, key: &ApplicationKey, within: Within) -> Result<Option<wire::Application>> {
        if let Some(details) = self.memory.of(key, |known| within.admits(&known.details)) {
            return Ok(Some(details));
        }
        let details: Option<wire::Application> =
            self.fetch(key, &Path::application(key), "read the application").await?;
        self.memory.of(key, |known| known.details = details.clone().map(|details| (Instant::now(), details)));
        Ok(details)
    }

    /// The application's deployments, unless it is known to be gone.
    pub(super) async fn history_if_any(&self, key: &ApplicationKey, within: Within) -> Result<Option<History>> {
        if let Some(history) = self.memory.of(key, |known| within.admits(&known.history)) {
            return Ok(Some(history));
        }
        let path = Path::application(key).join(["deployment"]);
        let records: Option<Records> = self.fetch(key, &path, "list the application's deployments").await?;
        let history = records.map(|records| History::new(records.deployments));
        self.memory.of(key, |known| known.history = history.clone().map(|history| (Instant::now(), history)));
        Ok(history)
    }

    pub(super) async fn history(&self, key: &ApplicationKey, within: Within) -> Result<History> {
        self.history_if_any(key, within).await?.ok_or_else(|| key.gone())
    }

    /// The history, read again if its latest job has finished and the savepoint may be about to show.
    pub(super) async fn settled_history(&self, key: &ApplicationKey, within: Within) -> Result<History> {
        let is_settled = |known: &mut Known| within.admits(&known.history).is_some_and(|kept| kept.is_settled);
        if self.memory.of(key, is_settled) {
            return self.history(key, within).await;
        }
        let (mut history, pace) = (self.history(key, within).await?, pace());
        while history.latest().is_some_and(Record::may_gain_savepoint) && pace.elapsed() < SAVEPOINT_LAG {
            pace.pause().await;
            history = self.history(key, Within::NOW).await?;
        }
        self.memory.of(key, |known| known.history.iter_mut().for_each(|(_, kept)| kept.is_settled = true));
        Ok(history)
    }

    pub(super) async fn record(&self, app: &Application, run: &Run, within: Within) -> Result<Option<Record>> {
        Ok(self.find(&app.key, &self.history(&app.key, within).await?, run).cloned())
    }
}
