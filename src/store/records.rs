//! Compare-and-swap from create-if-absent: each change is the next numbered file, and the highest number counts.

use std::collections::BTreeMap;
use std::time::Duration;

use object_store::ObjectMeta;
use object_store::path::Path;
use tokio::time::Instant;

use super::{Record, Store, folder, jar_path, secrets_path};
use crate::ledger::SecretArgs;
use crate::problem::{Problem, Result};

/// A few older records stay, as a way back from a damaged one. Reading never has to list more.
const KEPT_RECORDS: u64 = 4;
const MOST_ATTEMPTS: u32 = 50;
/// A refresh reads an application once for each of its resources, and one look serves them all.
const A_MOMENT: Duration = Duration::from_secs(2);

/// A record, and when it was last known to be the newest.
#[derive(Clone)]
pub(super) struct Seen {
    pub record: Record,
    number: u64,
    /// Its entry in a listing. While that stays the same, the file need not be read again.
    file: Option<ObjectMeta>,
    at: Instant,
}

impl Store {
    /// The application's newest record, if the store has any.
    pub(super) async fn load(&self, id: &str) -> Result<Option<Seen>> {
        for _ in 0..MOST_ATTEMPTS {
            let at = Instant::now();
            let Some((number, file)) = self.records(id).await?.pop_last() else { return Ok(None) };
            let record = match self.recall(id).filter(|seen| seen.file.as_ref() == Some(&file)) {
                Some(seen) => seen.record,
                None => match self.files.get(&file.location).await? {
                    Some(content) => Record::parse(&content, &self.files.locate(&file.location))?,
                    // A busy writer has pruned it since the listing.
                    None => continue,
                },
            };
            return Ok(Some(self.remember(Seen { record, number, file: Some(file), at })));
        }
        Err(self.contended(id))
    }

    pub(super) async fn load_existing(&self, id: &str) -> Result<Seen> {
        self.load(id).await?.ok_or_else(|| {
            let detail = format!(
                "{} has no record of application {id}, not even of its deletion. Its job may still run, and was not \
                 touched.\n\nSet `store` to where the application was created, or restore the store. {}",
                self.files.label(),
                super::starting_over(true)
            );
            Problem::new("The store does not know this application", detail)
        })
    }

    /// The newest record as of a moment ago. Nothing is done to a job by it: that takes a [`Self::change`].
    pub(super) async fn recent(&self, id: &str) -> Result<Record> {
        match self.recall(id).filter(|seen| seen.at.elapsed() < A_MOMENT) {
            Some(seen) => Ok(seen.record),
            None => Ok(self.load_existing(id).await?.record),
        }
    }

    pub(super) async fn insert(&self, record: Record) -> Result<Record> {
        self.files.create(&record_path(&record.application.key.id, 1), encode(&record)?).await?;
        Ok(self.remember(Seen { record, number: 1, file: None, at: Instant::now() }).record)
    }

    /// Applies `change` to the newest record, unless that is a tombstone. It may be applied to its own result.
    pub(super) async fn change(&self, id: &str, change: &(dyn Fn(&mut Record) -> Result<()> + Sync)) -> Result<Record> {
        let mut remembered = self.recall(id);
        for _ in 0..MOST_ATTEMPTS {
            let is_fresh = remembered.is_none();
            let Seen { record: mut before, number, .. } = match remembered.take() {
                Some(remembered) => remembered,
                None => self.load_existing(id).await?,
            };
            self.read_secrets(&mut before).await?;
            let mut after = before.clone();
            let changed = if before.deleted_at.is_none() { change(&mut after) } else { Ok(()) };
            if changed.is_ok() && after != before {
                if self.append(number + 1, &before, &after).await? {
                    return Ok(after);
                }
            // Only a write can show that a remembered record is still the newest.
            } else if is_fresh {
                return changed.map(|()| after);
            }
        }
        Err(self.contended(id))
    }

    /// Says whether `after` is now the newest record.
    async fn append(&self, number: u64, before: &Record, after: &Record) -> Result<bool> {
        let id = &after.application.key.id;
        // A write that fails, or is interrupted, may have been made all the same.
        self.seen.lock().remove(id);
        let (had, has) = (before.secrets(), after.secrets());
        for deployment in after.application.ledger.restartable() {
            let is_new = has.contains(&*deployment.id) && !had.contains(&*deployment.id);
            if let Some(values) = deployment.job.secret_args.expose().filter(|_| is_new) {
                self.files.create(&secrets_path(id, &deployment.id), encode(&values)?).await?;
            }
        }
        if !self.files.create(&record_path(id, number), encode(after)?).await? {
            return Ok(false);
        }
        // A writer that is far behind succeeds too, in the place of a pruned record.
        let at = Instant::now();
        let files = self.records(id).await?;
        if files.keys().any(|other| *other > number) {
            return Ok(false);
        }
        self.remember(Seen { record: after.clone(), number, file: files.get(&number).cloned(), at });
        // Old records go in batches, which keeps deletes out of most writes.
        let kept = if after.deleted_at.is_some() { 1 } else { KEPT_RECORDS };
        let is_due = files.len() as u64 >= 2 * kept && after.application.ledger.live_run().is_none_or(|run| run.seen);
        let records = files.keys().filter(|old| is_due && **old + kept <= number).map(|old| record_path(id, *old));
        let jars = before.jars().difference(&after.jars()).map(|version| jar_path(id, version)).collect::<Vec<_>>();
        let secrets = had.difference(&has).map(|deployment| secrets_path(id, deployment));
        self.files.discard(records.chain(jars).chain(secrets).collect::<Vec<_>>()).await;
        Ok(true)
    }

    /// Fills in the secret arguments that a rollback could need, which a record only counts.
    async fn read_secrets(&self, record: &mut Record) -> Result<()> {
        let id = record.application.key.id.clone();
        let needed: Vec<_> = record.secrets().into_iter().map(str::to_owned).collect();
        for deployment in record.application.ledger.deployments_mut() {
            // Without them the job can still be stopped and replaced. Only a rollback fails, and says why.
            if needed.contains(&deployment.id)
                && deployment.job.secret_args.expose().is_none()
                && let Some(content) = self.files.get(&secrets_path(&id, &deployment.id)).await?
                && let Ok(values) = serde_json::from_slice(&content)
            {
                deployment.job.secret_args = SecretArgs::new(values);
            }
        }
        Ok(())
    }

    fn recall(&self, id: &str) -> Option<Seen> {
        self.seen.lock().get(id).cloned()
    }

    /// A slow read must not take the place of what a later write left.
    fn remember(&self, seen: Seen) -> Seen {
        let (id, mut known) = (&seen.record.application.key.id, self.seen.lock());
        if known.get(id).is_none_or(|other| other.number <= seen.number || other.at < seen.at) {
            known.insert(id.clone(), seen.clone());
        }
        seen
    }

    /// The files of an application's records, by number.
    async fn records(&self, id: &str) -> Result<BTreeMap<u64, ObjectMeta>> {
        let numbered = |file: ObjectMeta| Some((file.location.filename()?.strip_suffix(".json")?.parse().ok()?, file));
        Ok(self.files.files_in(&folder(id, "records")).await?.into_iter().filter_map(numbered).collect())
    }

    fn contended(&self, id: &str) -> Problem {
        let place = self.files.locate(&folder(id, "records"));
        Problem::new(
            "The store is too busy",
            format!("Other runs keep changing {place}. Try again when they have ended."),
        )
    }
}

fn record_path(id: &str, number: u64) -> Path {
    folder(id, "records").join(format!("{number:010}.json"))
}

fn encode(value: &impl serde::Serialize) -> Result<bytes::Bytes> {
    let encoded = serde_json::to_vec_pretty(value);
    encoded.map(Into::into).map_err(|error| Problem::new("A record cannot be written", format!("{error}.")))
}
