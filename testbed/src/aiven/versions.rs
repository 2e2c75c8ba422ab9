//! Versions, and the bucket that their jars are uploaded to.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::http::request::Parts;
use sha2::{Digest, Sha256};

use super::calls::Target;
use super::model::{Answer, File, Refusal, Version, World, new_id, now};
use super::{Shared, UPLOAD_SIGNATURE};

/// Long enough that a client which asks at once finds the upload unprocessed.
const VERIFICATION: Duration = Duration::from_millis(30);

/// The bucket is on the host that `request` came to.
pub fn create(world: &mut World, target: &Target, request: &Parts) -> Answer {
    let host = header(request, "host").ok_or_else(|| Refusal::new(400, "The request names no host"))?;
    let reading = world.reading.clone();
    let application = world.application_mut(target)?;
    application.versions_made += 1;
    let id = new_id();
    let url = format!("http://{host}/bucket/{}/{id}?X-Amz-Signature={UPLOAD_SIGNATURE}", application.id);
    let version = Version { id, number: application.versions_made, created_at: now(), file: File::Awaited { url } };
    let shown = version.show(&reading);
    application.versions.push(version);
    Ok(shown)
}

pub fn get(world: &World, target: &Target) -> Answer {
    let version = world.application(target)?.version(&target.item)?;
    if world.reading.conflict_while_verifying && matches!(version.file, File::Awaited { .. } | File::Verifying { .. }) {
        return Err(Refusal::new(409, "The file has not been processed yet"));
    }
    Ok(version.show(&world.reading))
}

pub fn delete(world: &mut World, target: &Target) -> Answer {
    let application = world.application(target)?;
    let shown = application.version(&target.item)?.show(&world.reading);
    let in_use = application.deployments.iter().any(|record| record.request["version_id"] == *target.item);
    if in_use && world.reading.records_hold_versions {
        return Err(Refusal::new(417, "The version has deployments"));
    }
    world.application_mut(target)?.versions.retain(|version| version.id != target.item);
    Ok(shown)
}

/// Like S3, it refuses a second kind of credential and a body of unknown length. Its refusals have no body.
pub fn upload(shared: &Arc<Shared>, target: &Target, request: &Parts, jar: &[u8]) -> Result<(), StatusCode> {
    let header = |name| header(request, name);
    let sha256 = hex::encode(Sha256::digest(jar));
    let reading = shared.world().reading.clone();
    let described =
        header("content-type") == Some("application/java-archive") && header("content-sha256") == Some(&sha256);
    if header("authorization").is_some() {
        return Err(StatusCode::BAD_REQUEST);
    }
    if header("content-length").is_none() {
        return Err(StatusCode::LENGTH_REQUIRED);
    }
    if !request.uri.query().is_some_and(|query| query.ends_with(UPLOAD_SIGNATURE))
        || (reading.signs_upload_headers && !described)
    {
        return Err(StatusCode::FORBIDDEN);
    }

    let path = shared.files.path().join(format!("{}.jar", new_id()));
    std::fs::write(&path, jar).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    let mut world = shared.world();
    let rejected =
        std::mem::take(&mut world.rejects_next_jar) || !jar.starts_with(b"PK") || jar.len() > reading.jar_size_limit;
    let verdict = if rejected { File::Rejected } else { File::Ready { path, sha256, size: jar.len() } };
    let file = file_mut(&mut world, &target.application, &target.item).ok_or(StatusCode::FORBIDDEN)?;
    if let File::Awaited { url } = file {
        *file = File::Verifying { url: url.clone() };
        let (shared, application, version) = (shared.clone(), target.application.clone(), target.item.clone());
        std::thread::spawn(move || {
            std::thread::sleep(VERIFICATION);
            if let Some(file) = file_mut(&mut shared.world(), &application, &version) {
                *file = verdict;
            }
        });
    }
    Ok(())
}

fn header<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    request.headers.get(name)?.to_str().ok()
}

fn file_mut<'a>(world: &'a mut World, application: &str, version: &str) -> Option<&'a mut File> {
    let application = world.applications.iter_mut().find(|it| it.id == application)?;
    application.versions.iter_mut().find(|it| it.id == version).map(|version| &mut version.file)
}
