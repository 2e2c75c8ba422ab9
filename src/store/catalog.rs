//! The store as a [`Catalog`] and a [`Journal`].

use std::path::PathBuf;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use object_store::path::Path;
use uuid::Uuid;

use super::record::FORMAT;
use super::{Record, Store, folder, jar_path};
use crate::ledger::{Ledger, ids};
use crate::problem::{Problem, Result};
use crate::service::{Application, ApplicationKey, Catalog, Change, FileInfo, Journal, NewVersion, Scope, Version};

const PARALLEL_READS: usize = 16;

fn name_folder(name: &str) -> Path {
    Path::from_iter(["names", &ids::digest(name, 32)])
}

fn ready() -> FileInfo {
    FileInfo { status: Some("READY".to_owned()), ..FileInfo::default() }
}

impl Store {
    fn blank_version(&self, id: String) -> Version {
        Version {
            id,
            number: 0,
            created_at: Timestamp::now(),
            created_by: self.author.clone(),
            source_checksum: None,
            library_checksums: Some(Vec::new()),
            main_class: None,
            file: ready(),
            in_image: None,
        }
    }

    /// Records the version under the next number.
    async fn add_version(&self, key: &ApplicationKey, new: Version) -> Result<Version> {
        let add = |record: &mut Record| {
            if record.application.versions.iter().all(|version| version.id != new.id) {
                record.last_version += 1;
                record.application.versions.push(Version { number: record.last_version, ..new.clone() });
            }
            Ok(())
        };
        let versions = self.change(&key.id, &add).await?.application.versions;
        versions.into_iter().find(|version| version.id == new.id).ok_or_else(|| key.gone())
    }
}

#[async_trait]
impl Catalog for Store {
    async fn create_application(&self, scope: &Scope, name: &str) -> Result<Application> {
        let (id, now) = (Uuid::new_v4().to_string(), Timestamp::now());
        self.files.create(&name_folder(name).join(&*id), Bytes::new()).await?;
        let application = Application {
            key: ApplicationKey { scope: scope.clone(), id },
            name: name.to_owned(),
            created_at: now,
            created_by: self.author.clone(),
            updated_at: now,
            updated_by: self.author.clone(),
            versions: Vec::new(),
            ledger: Ledger::default(),
        };
        Ok(self.insert(Record { format: FORMAT, deleted_at: None, last_version: 0, application }).await?.application)
    }

    async fn application(&self, key: &ApplicationKey) -> Result<Option<Application>> {
        Ok(self.recent(&key.id).await?.into_application())
    }

    async fn applications(&self, _: &Scope, name: Option<&str>) -> Result<Vec<Application>> {
        let entries = match name {
            Some(name) => {
                self.files.files_in(&name_folder(name)).await?.into_iter().map(|file| file.location).collect()
            }
            None => self.files.folders_in(&Path::from("applications")).await?,
        };
        let ids: Vec<String> = entries.iter().filter_map(|entry| entry.filename().map(str::to_owned)).collect();
        let loads = futures::stream::iter(ids).map(|id| async move { self.load(&id).await }).buffered(PARALLEL_READS);
        let records: Vec<_> = loads.try_collect().await?;
        let applications = records.into_iter().flatten().filter_map(|seen| seen.record.into_application());
        Ok(applications.filter(|application| name.is_none_or(|name| application.name == name)).collect())
    }

    async fn rename_application(&self, key: &ApplicationKey, name: &str) -> Result<Application> {
        let before = self.load_existing(&key.id).await?.record.into_application().ok_or_else(|| key.gone())?;
        if before.name == name {
            return Ok(before);
        }
        self.files.create(&name_folder(name).join(&*key.id), Bytes::new()).await?;
        let now = Timestamp::now();
        let rename = |Record { application, .. }: &mut Record| {
            (application.name, application.updated_at, application.updated_by) =
                (name.to_owned(), now, self.author.clone());
            Ok(())
        };
        let renamed = self.change(&key.id, &rename).await?.into_application().ok_or_else(|| key.gone())?;
        self.files.discard(vec![name_folder(&before.name).join(&*key.id)]).await;
        Ok(renamed)
    }

    async fn delete_application(&self, app: &Application) -> Result<Vec<Problem>> {
        let bury = |record: &mut Record| {
            if record.application.ledger.turn != app.ledger.turn {
                let detail = "Another run began to work on it, and may have started a job. Plan again.";
                return Err(Problem::new("The application was not deleted", detail));
            }
            record.deleted_at = Some(Timestamp::now());
            record.application.versions.clear();
            Ok(())
        };
        let tombstone = self.change(&app.key.id, &bury).await?;
        futures::join!(self.sweep(&tombstone), self.files.discard(vec![name_folder(&app.name).join(&*app.key.id)]));
        Ok(Vec::new())
    }

    async fn staging_directory(&self, key: &ApplicationKey) -> Result<PathBuf> {
        Ok(self.files.local_folder(&folder(&key.id, "staging")).await?.unwrap_or_else(std::env::temp_dir))
    }

    async fn create_version(&self, key: &ApplicationKey, jar: &NewVersion) -> Result<Version> {
        let id = Uuid::new_v4().to_string();
        self.files.upload(&jar_path(&key.id, &id), &jar.path, &folder(&key.id, "staging")).await?;
        let version = Version {
            source_checksum: Some(jar.source_checksum.clone()),
            library_checksums: Some(jar.library_checksums.clone()),
            main_class: jar.main_class.clone(),
            file: FileInfo { sha256: Some(jar.sha256.clone()), size: Some(jar.size), ..ready() },
            ..self.blank_version(id)
        };
        self.add_version(key, version).await
    }

    async fn create_image_version(&self, key: &ApplicationKey, url: &str, checksum: Option<&str>) -> Result<Version> {
        let version = Version {
            source_checksum: checksum.map(str::to_owned),
            in_image: Some(url.to_owned()),
            ..self.blank_version(Uuid::new_v4().to_string())
        };
        self.add_version(key, version).await
    }

    async fn version(&self, key: &ApplicationKey, id: &str, number: Option<u32>) -> Result<Option<Version>> {
        let record = self.recent(&key.id).await?;
        if record.deleted_at.is_none() && number.is_some_and(|number| number > record.last_version) {
            let detail = format!(
                "{} has no record of version {id} of application {:?}. It may be an old copy. No job was touched.\n\nPoint \
                 `store` at the current one. {}",
                self.files.label(),
                record.application.name,
                super::starting_over(false)
            );
            return Err(Problem::new("The store is out of date", detail));
        }
        Ok(record.application.versions.into_iter().find(|version| version.id == id))
    }

    async fn delete_version(&self, key: &ApplicationKey, id: &str) -> Result<()> {
        let remove = |record: &mut Record| {
            record.application.versions.retain(|version| version.id != id);
            Ok(())
        };
        self.sweep(&self.change(&key.id, &remove).await?).await;
        Ok(())
    }
}

#[async_trait]
impl Journal for Store {
    async fn update(&self, key: &ApplicationKey, change: Change<'_>) -> Result<Option<Application>> {
        Ok(self.change(&key.id, &|record| change(&mut record.application.ledger)).await?.into_application())
    }
}
