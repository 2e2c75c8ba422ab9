//! Creating a deployment exactly once, although Aiven chooses its ID and an answer may be lost.

use std::time::Duration;

use serde_json::json;

use super::applications::MOST_CREATES;
use super::client::Path;
use super::history::History;
use super::memory::Within;
use super::wire::{NewRecord, Overview, Record};
use super::{Aiven, pace};
use crate::ledger::{Deployment, Run};
use crate::problem::{Problem, Result};
use crate::service::{Application, ApplicationKey, Submission};

/// How long a create that got no answer has to show in the history, before it is sent again.
const LISTING_LAG: Duration = Duration::from_secs(2);
/// The same, before another job is started in its place or taken to be the only one.
const LINGER: Duration = Duration::from_secs(10);

/// A start by this process that has not become healthy.
#[derive(Default)]
pub struct Attempt {
    /// The job ID that the hand-over chose, which Aiven has no use for.
    placeholder: String,
    version_id: String,
    starting_savepoint: Option<String>,
    /// The records that were there already.
    earlier: Vec<String>,
    outcome: Outcome,
    /// It was sent again after a failure that left the first in doubt.
    resent: bool,
}

#[derive(Default, PartialEq)]
enum Outcome {
    #[default]
    InDoubt,
    Refused,
    Created(String),
}

impl Attempt {
    fn made(&self, record: &Record) -> bool {
        match &self.outcome {
            Outcome::Created(id) => record.id == *id,
            Outcome::Refused => false,
            Outcome::InDoubt => {
                let same_start = match &self.starting_savepoint {
                    Some(path) => record.starts_from(path),
                    None => record.starting_savepoint.is_none(),
                };
                same_start && record.version_id == self.version_id && !self.earlier.contains(&record.id)
            }
        }
    }
}

/// Gives `run` the IDs that Aiven chose.
pub fn bind(run: &mut Run, record: &Record) {
    (run.job_id, run.seen) = (record.job().to_owned(), true);
    let deployment = &mut run.deployment;
    (deployment.id, deployment.created_at) = (record.id.clone(), record.created_at);
    deployment.created_by = record.created_by.clone().unwrap_or_default();
}

impl Aiven {
    /// A run's record. Until a run is bound to its own, it has an ID that is made up or, in a rollback, another's.
    pub(super) fn find<'a>(&self, key: &ApplicationKey, history: &'a History, run: &Run) -> Option<&'a Record> {
        self.memory.of(key, |known| match known.attempts.iter().rfind(|attempt| attempt.placeholder == run.job_id) {
            Some(attempt) => history.kept().find(|record| attempt.made(record)),
            None => history.get(&run.deployment.id).filter(|_| run.seen),
        })
    }

    /// How long a create of this turn's that went missing may still take to show.
    pub(super) fn linger(&self, key: &ApplicationKey) -> Duration {
        let may_land = |attempt: &Attempt| attempt.resent || attempt.outcome == Outcome::InDoubt;
        if self.memory.of(key, |known| known.attempts.iter().any(may_land)) { LINGER } else { Duration::ZERO }
    }

    pub(super) async fn check_start(
        &self,
        app: &Application,
        deployment: &Deployment,
        replacing: Option<&Run>,
    ) -> Result<()> {
        let Some(old) = replacing else { return Ok(()) };
        let history = self.history(&app.key, Within::ONE_PLAN).await?;
        if let Some(other) = history.live().find(|record| record.id != old.deployment.id) {
            let detail = format!("Deployment {} is {} too. Apply again to end it.", other.id, other.status);
            return Err(Problem::new("The application has more than one job", detail));
        }
        let [needed, freed] = [deployment, &old.deployment].map(|it| it.job.parallelism.unwrap_or(1));
        let path = Path::service(&app.key.scope).join(["flink", "overview"]);
        if needed > freed
            && let Ok(Overview { slots_available }) = self.client.get(&path).await
            && needed - freed > slots_available
        {
            let detail = format!(
                "The job needs {needed} slots, and the service has {} with the old job's. Lower `parallelism`, or give the \
                 service more nodes or a higher `number_of_task_slots`.",
                slots_available + freed
            );
            return Err(Problem::new("The service has too few slots", detail).at("parallelism"));
        }
        Ok(())
    }

    /// The history, unless something else has run a job since `app` was read.
    async fn undisturbed_history(&self, app: &Application) -> Result<History> {
        let history = self.history(&app.key, Within::A_MOMENT).await?;
        let is_later = |record: &Record| app.ledger.run.as_ref().is_none_or(|run| record.created_at > run.started_at);
        if history.kept().any(|record| record.is_live() || (record.savepoint().is_some() && is_later(record))) {
            return Err(self.give_way(app));
        }
        Ok(history)
    }

    pub(super) async fn submit(&self, app: &Application, run: &mut Run) -> Result<Submission> {
        let (key, history) = (&app.key, self.undisturbed_history(app).await?);
        let (job, starting_savepoint) = (&run.deployment.job, run.origin.as_ref().map(|origin| origin.path.clone()));
        let body = json!(NewRecord {
            version_id: &run.deployment.jar.version_id,
            entry_class: job.entry_class.as_deref(),
            parallelism: job.parallelism,
            program_args: &job.program_args,
            restart_enabled: job.restart_enabled,
            starting_savepoint: starting_savepoint.as_deref(),
        });
        let attempt = Attempt {
            placeholder: run.job_id.clone(),
            version_id: run.deployment.jar.version_id.clone(),
            starting_savepoint,
            earlier: history.all().iter().map(|record| record.id.clone()).collect(),
            outcome: Outcome::InDoubt,
            resent: false,
        };
        self.memory.of(key, |known| known.attempts.push(attempt));
        let conclude =
            |outcome| self.memory.of(key, |known| known.attempts.last_mut().map(|last| last.outcome = outcome));

        let (path, mut creates, mut in_doubt) = (Path::application(key).join(["deployment"]), 0, false);
        let record = loop {
            self.memory.outdate_history(key);
            let failure = match self.client.create::<Record>(&path, Some(&body)).await {
                Ok(record) => break record,
                Err(failure) => failure,
            };
            in_doubt |= failure.in_doubt;
            if !in_doubt {
                conclude(Outcome::Refused);
            } else if let Some(record) = self.await_listing(key, run).await? {
                break record;
            }
            creates += 1;
            if !failure.in_doubt {
                self.undisturbed_history(app).await?;
                return Ok(Submission::Rejected(failure.to_string()));
            } else if creates == MOST_CREATES {
                return Ok(Submission::Unanswered(failure.to_string()));
            }
            self.memory.of(key, |known| known.attempts.last_mut().map(|last| last.resent = true));
        };
        conclude(Outcome::Created(record.id.clone()));
        bind(run, &record);
        Ok(Submission::Accepted)
    }

    pub(super) async fn await_listing(&self, key: &ApplicationKey, run: &Run) -> Result<Option<Record>> {
        let pace = pace();
        loop {
            let record = self.find(key, &self.history(key, Within::NOW).await?, run).cloned();
            if record.is_some() || pace.elapsed() >= LISTING_LAG {
                return Ok(record);
            }
            pace.pause().await;
        }
    }

    /// The record has been healthy, so it is the application's to keep.
    pub(super) fn approve(&self, key: &ApplicationKey, record: &Record) {
        self.memory.of(key, |known| known.attempts.retain(|attempt| !attempt.made(record)));
    }

    /// A second copy is treated as a failed start.
    pub(super) fn condemn(&self, key: &ApplicationKey, copy: &Record) {
        let attempt = Attempt { outcome: Outcome::Created(copy.id.clone()), ..Attempt::default() };
        self.memory.of(key, |known| known.attempts.push(attempt));
    }

    /// Left in the history, a failed start would hide the savepoint before it from the next apply.
    pub(super) async fn remove_failed_starts(&self, key: &ApplicationKey) -> Result<()> {
        let attempts = self.memory.of(key, |known| std::mem::take(&mut known.attempts));
        if attempts.iter().all(|attempt| attempt.outcome == Outcome::Refused) {
            return Ok(());
        }
        let history = self.history(key, Within::A_MOMENT).await?;
        let has_failed = |record: &&Record| matches!(record.status.as_str(), "FAILED" | "CANCELED");
        let failed = history.kept().filter(has_failed).filter(|record| attempts.iter().any(|it| it.made(record)));
        let failed: Vec<_> = failed.collect();
        self.remove_records(key, &failed).await
    }
}
