//! Jars on web servers and in buckets, downloaded only when their revision is new.

use std::fs::File;
use std::time::Duration;

use futures::TryStreamExt;
use object_store::{ObjectMeta, ObjectStoreExt};
use reqwest::Method;
use url::Url;

use super::error::Fault;
use super::web::{self, Web};
use super::{Fingerprint, Inspection, digest_of_lines, spool};
use crate::buckets::{BucketUrl, Buckets, describe};

const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];

/// The one of `known` that describes `revision`.
fn recognise(known: &[&Fingerprint], revision: Option<&String>) -> Option<Inspection> {
    known.iter().find(|known| Some(&known.revision) == revision).map(|known| Inspection::from(*known))
}

/// Downloads `url` into `copy`, unless one of `known` still describes it. Then `copy` is left empty.
pub(super) async fn from_web(web: &Web, url: &Url, known: &[&Fingerprint], copy: &File) -> Result<Inspection, Fault> {
    if !known.is_empty() {
        match web.request(Method::HEAD, url).await {
            Ok(response) => {
                if let Some(unchanged) = recognise(known, web::revision(url, &response).as_ref()) {
                    return Ok(unchanged);
                }
            }
            // A signed URL is good for GET alone, and the GET will report any real fault.
            Err(_) => tracing::debug!("the server did not answer HEAD"),
        }
    }
    for pause in RETRY_PAUSES {
        match get(web, url, known, copy).await {
            Err(Fault::Interrupted(cause)) => tracing::debug!(cause, "trying the download again"),
            outcome => return outcome,
        }
        tokio::time::sleep(pause).await;
    }
    get(web, url, known, copy).await
}

async fn get(web: &Web, url: &Url, known: &[&Fingerprint], copy: &File) -> Result<Inspection, Fault> {
    let response = web.request(Method::GET, url).await?;
    let revision = web::revision(url, &response);
    if let Some(unchanged) = recognise(known, revision.as_ref()) {
        copy.set_len(0).map_err(Fault::WorkingCopy)?;
        return Ok(unchanged);
    }
    Fault::check_size(response.content_length().unwrap_or_default())?;
    Ok(spool::receive(response.bytes_stream().map_err(web::interrupted), copy).await?.at_revision(revision))
}

/// Like [`from_web`]. The bucket's client does its own retrying.
pub(super) async fn from_bucket(
    buckets: &Buckets,
    url: &BucketUrl,
    known: &[&Fingerprint],
    copy: &File,
) -> Result<Inspection, Fault> {
    let fault = |error| match error {
        object_store::Error::NotFound { .. } => Fault::Absent,
        object_store::Error::PermissionDenied { .. } | object_store::Error::Unauthenticated { .. } => {
            Fault::Denied(describe(&error))
        }
        _ => Fault::Download(describe(&error)),
    };
    let revision =
        |object: &ObjectMeta| Some(digest_of_lines([url.to_string(), object.e_tag.clone()?, object.size.to_string()]));
    let (bucket, path) = buckets.open(&url.to_string()).map_err(Fault::Bucket)?;
    if !known.is_empty()
        && let Some(unchanged) = recognise(known, revision(&bucket.head(&path).await.map_err(fault)?).as_ref())
    {
        return Ok(unchanged);
    }
    let object = bucket.get(&path).await.map_err(fault)?;
    Fault::check_size(object.meta.size)?;
    let revision = revision(&object.meta);
    Ok(spool::receive(object.into_stream().map_err(fault), copy).await?.at_revision(revision))
}
