//! Compare-and-swap from create-if-absent: each change is the next numbered file, and the highest number counts.

use std::collections::BTreeMap;

use object_store::ObjectMeta;
use object_store::path::Path;

use super::{Record, Store, folder, jar_path, secrets_path};
use crate::ledger::SecretArgs;
use crate::problem::{Problem, Result};

/// A few older records stay, as a way back from a damaged one. Reading never has to list more.
const KEPT_RECORDS: u64 = 4;
const MOST_ATTEMPTS: u32 = 50;

impl Store {
    /// The application's newest record, if the store has any.
    pub(super) async fn load(&self, id: &str) -> Result<Option<(u64, Record)>> {
        for _ in 0..MOST_ATTEMPTS {
            let Some((number, file)) = self.records(id).await?.pop_last() else { return Ok(None) };
            if let Some((_, record)) = self.parsed.lock().get(id).filter(|(parsed, _)| *parsed == file) {
                return Ok(Some((number, record.clone())));
            }
            // A busy writer may have pruned it since the listing.
            let Some(content) = self.files.get(&file.location).await? else { continue };
            let record = Record::parse(&content, &self.files.locate(&file.location))?;
            self.parsed.lock().insert(id.to_owned(), (file, record.clone()));
            return Ok(Some((number, record)));
        }
        Err(self.contended(id))
    }

    pub(super) async fn load_existing(&self, id: &str) -> Result<(u64, Record)> {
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

    pub(super) async fn insert(&self, record: Record) -> Result<Record> {
        let id = record.application.key.id.clone();
        self.files.create(&record_path(&id, 1), encode(&record)?).await?;
        self.newest.lock().insert(id, (1, record.clone()));
        Ok(record)
    }

    /// Applies `change` to the newest record, unless that is a tombstone. It may be applied to its own result.
    pub(super) async fn change(&self, id: &str, change: &(dyn Fn(&mut Record) -> Result<()> + Sync)) -> Result<Record> {
        let mut remembered = self.newest.lock().remove(id);
        for _ in 0..MOST_ATTEMPTS {
            let is_fresh = remembered.is_none();
            let (number, before) = match remembered.take() {
                Some(remembered) => remembered,
                None => self.load_with_secrets(id).await?,
            };
            let mut after = before.clone();
            let changed = if before.deleted_at.is_none() { change(&mut after) } else { Ok(()) };
            // Only a write can show that a remembered record is still the newest.
            if changed.is_err() || after == before {
                if !is_fresh {
                    continue;
                }
                self.newest.lock().insert(id.to_owned(), (number, before));
                return changed.map(|()| after);
            }
            if self.append(number + 1, &before, &after).await? {
                self.newest.lock().insert(id.to_owned(), (number + 1, after.clone()));
                return Ok(after);
            }
        }
        Err(self.contended(id))
    }

    /// Says whether `after` is now the newest record.
    async fn append(&self, number: u64, before: &Record, after: &Record) -> Result<bool> {
        let id = &after.application.key.id;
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
        let numbers: Vec<u64> = self.records(id).await?.into_keys().collect();
        if numbers.iter().any(|other| *other > number) {
            return Ok(false);
        }
        // Old records go in batches, which keeps deletes out of most writes.
        let kept = if after.deleted_at.is_some() { 1 } else { KEPT_RECORDS };
        let is_due = numbers.len() as u64 >= 2 * kept && after.application.ledger.live_run().is_none_or(|run| run.seen);
        let records = numbers.iter().filter(|old| is_due && **old + kept <= number).map(|old| record_path(id, *old));
        let jars = before.jars().difference(&after.jars()).map(|version| jar_path(id, version)).collect::<Vec<_>>();
        let secrets = had.difference(&has).map(|deployment| secrets_path(id, deployment));
        self.files.discard(records.chain(jars).chain(secrets).collect::<Vec<_>>()).await;
        Ok(true)
    }

    async fn load_with_secrets(&self, id: &str) -> Result<(u64, Record)> {
        let (number, mut record) = self.load_existing(id).await?;
        for needed in record.secrets().into_iter().map(str::to_owned).collect::<Vec<_>>() {
            let content = self.files.get(&secrets_path(id, &needed)).await?;
            // Without them the job can still be stopped and replaced. Only a rollback fails, and says why.
            let Some(values) = content.and_then(|content| serde_json::from_slice::<Vec<String>>(&content).ok()) else {
                continue;
            };
            for deployment in record.application.ledger.deployments_mut().filter(|deployment| deployment.id == needed) {
                deployment.job.secret_args = SecretArgs::new(values.clone());
            }
        }
        Ok((number, record))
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
