//! Versions, and the upload of their jars to a pre-signed URL.

use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use tokio::time::sleep;
use tokio_util::io::ReaderStream;
use url::Url;

use super::applications::MOST_CREATES;
use super::client::{self, Path};
use super::failure::{Answer, Failure, Repeat, back_off, persist};
use super::memory::Within;
use super::wire::JarVersion;
use super::{Aiven, pace};
use crate::problem::{Problem, Result};
use crate::service::{Application, ApplicationKey, NewVersion, Version};
use crate::{http, secrets};

const CHUNK_BYTES: usize = 256 << 10;

impl Aiven {
    pub(super) async fn add_version(&self, key: &ApplicationKey, jar: &NewVersion) -> Result<Version> {
        let opened = self.open_version(key).await?;
        let filled = async {
            upload(opened.file_info.url.as_deref().unwrap_or_default(), jar).await?;
            self.await_verdict(key, &opened.id).await
        };
        match filled.await {
            Ok(ready) => {
                self.memory.set_version(key, &ready.id, Some(ready.clone()));
                Ok(Version {
                    source_checksum: Some(jar.source_checksum.clone()),
                    library_checksums: Some(jar.library_checksums.clone()),
                    main_class: jar.main_class.clone(),
                    ..Version::from(&ready)
                })
            }
            Err(problem) => Err(match self.remove_version(key, &opened.id).await {
                Ok(()) => problem,
                Err(_) => {
                    problem.and(format!("Version {} stays empty until its application is deleted.", opened.version))
                }
            }),
        }
    }

    /// A version that waits for its jar.
    async fn open_version(&self, key: &ApplicationKey) -> Result<JarVersion> {
        let _adding = self.memory.of(key, |known| known.adding_version.clone()).lock_owned().await;
        let before = self.details(key, Within::ONE_PLAN).await?;
        let is_new =
            |version: &JarVersion| before.iter().flat_map(|app| app.versions()).all(|old| old.id != version.id);
        let mut creates = 0;
        let opened = loop {
            let failure = match self.client.create(&Path::application(key).join(["version"]), None).await {
                Ok(opened) => break opened,
                Err(failure) => failure,
            };
            if failure.in_doubt {
                sleep(back_off(creates)).await;
                let mut now =
                    self.details(key, Within::NOW).await?.into_iter().flat_map(|app| app.application_versions);
                if let Some(opened) = now.find(|version| is_new(version) && version.file_info.url.is_some()) {
                    break opened;
                }
            }
            creates += 1;
            if !failure.in_doubt || creates == MOST_CREATES {
                return Err(self.explain(&key.scope, &failure, "create the version").await);
            }
        };
        self.memory.set_version(key, &opened.id, Some(opened.clone()));
        Ok(opened)
    }

    async fn await_verdict(&self, key: &ApplicationKey, id: &str) -> Result<JarVersion> {
        let (path, pace) = (Path::application(key).join(["version", id]), pace());
        loop {
            pace.pause().await;
            match self.client.get::<JarVersion>(&path).await {
                Ok(version) => match version.file_info.file_status.as_deref() {
                    Some("READY") => return Ok(version),
                    Some("FAILED") => return Err(rejected(&Version::from(&version)).at("source")),
                    _ => {}
                },
                // The upload has not been processed yet, unless the service went down meanwhile.
                Err(failure) if failure.status == Some(409) && !failure.message.contains("not_powered") => {}
                Err(failure) => return Err(self.explain(&key.scope, &failure, "read the version").await),
            }
        }
    }

    /// A version stays while a record refers to it, for a rollback and for that record's savepoint.
    pub(super) async fn remove_unused_version(&self, key: &ApplicationKey, id: &str) -> Result<()> {
        for within in [Within::ONE_PLAN, Within::A_MOMENT] {
            let Some(history) = self.history_if_any(key, within).await? else { return Ok(()) };
            if history.kept().any(|record| record.version_id == id) {
                return Ok(());
            }
        }
        self.remove_version(key, id).await
    }

    /// Deletes a version once the records of it that are being deleted are gone.
    pub(super) async fn remove_version(&self, key: &ApplicationKey, id: &str) -> Result<()> {
        self.await_history(key, |history| {
            history.all().iter().all(|record| record.version_id != id || history.get(&record.id).is_some())
        })
        .await?;
        match self.client.delete(&Path::application(key).join(["version", id])).await {
            Err(failure) if !failure.is_missing() => {
                Err(self.explain(&key.scope, &failure, "delete the version").await)
            }
            _ => {
                self.memory.set_version(key, id, None);
                Ok(())
            }
        }
    }
}

pub fn check_ready(app: &Application, id: &str) -> Result<()> {
    let Some(version) = app.versions.iter().find(|version| version.id == id) else { return Ok(()) };
    match version.file.status.as_deref() {
        Some("FAILED") => Err(rejected(version).at("version_id")),
        Some("INITIAL") => {
            let detail = format!("Version {} has no jar yet. Replace the version, to upload it again.", version.number);
            Err(Problem::new("The version is not ready", detail).at("version_id"))
        }
        _ => Ok(()),
    }
}

fn rejected(version: &Version) -> Problem {
    let reason = version.file.verify_error_message.as_deref().unwrap_or("it gave no reason").trim_end_matches('.');
    let code = version.file.verify_error_code.map(|code| format!(" (code {code})")).unwrap_or_default();
    Problem::new("Aiven rejected the jar", format!("Its check of version {} failed: {reason}{code}.", version.number))
        .and("Check that the jar is whole, and within the size that Aiven allows for your service.")
}

/// This has a client of its own, which does not know the token.
async fn upload(presigned: &str, jar: &NewVersion) -> Result<()> {
    let failed = |detail: String| Problem::new("Cannot upload the jar to Aiven", detail).at("source");
    secrets::remember(presigned);
    let url = Url::parse(presigned).ok().filter(client::is_private);
    let url = url.ok_or_else(|| failed("Aiven gave no https:// address to upload it to. Try again.".to_owned()))?;
    let bucket = http::client_builder_for(&url).build().map_err(|error| failed(http::describe(error)))?;
    let uploaded = persist(Repeat::Freely, || async {
        match tokio::fs::File::open(&jar.path).await {
            Ok(file) => put(&bucket, url.clone(), file, jar).await.map(Ok),
            Err(error) => Ok(Err(failed(format!("Its staged copy cannot be read: {error}.")))),
        }
    });
    uploaded.await.map_err(|failure| {
        let host = url.host_str().unwrap_or_default();
        failed(format!(
            "{failure}.\n\nCheck that {host} can be reached, and that the jar is within Aiven's size limit."
        ))
    })?
}

async fn put(bucket: &reqwest::Client, url: Url, file: tokio::fs::File, jar: &NewVersion) -> Answer<()> {
    let request = bucket
        .put(url)
        .header(CONTENT_TYPE, "application/java-archive")
        .header("Content-SHA256", &jar.sha256)
        .header(CONTENT_LENGTH, jar.size)
        .body(reqwest::Body::wrap_stream(ReaderStream::with_capacity(file, CHUNK_BYTES)));
    let response = request.send().await.map_err(Failure::unanswered)?;
    let (status, headers) = (response.status(), response.headers().clone());
    if status.is_success() {
        return Ok(());
    }
    // The rest of an S3 error may repeat the signature.
    let body = response.text().await.unwrap_or_default();
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map(|(code, _)| code);
    Err(Failure::answered(status.as_u16(), &headers, code.or(status.canonical_reason()).unwrap_or("?").to_owned()))
}
