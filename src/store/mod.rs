//! The catalog and journal of back ends that have none of their own, in a directory or a bucket.
//!
//! ```text
//! applications/<id>/records/<number>.json      the application; the highest number counts
//! applications/<id>/jars/<version id>.jar
//! applications/<id>/secrets/<deployment id>.json
//! applications/<id>/staging/                   in a directory, jars that are being checked
//! names/<hash of the name>/<id>                an empty file, to find applications by name
//! ```
//!
//! Nothing in a store names its own location, so copying it moves it.

mod catalog;
mod files;
mod record;
mod records;
mod sweep;
mod transfer;

use std::collections::HashMap;
use std::sync::Arc;

use object_store::ObjectStore;
use object_store::path::Path;
use parking_lot::Mutex;
pub use record::record_schema;
pub use transfer::JarStream;

use self::files::Files;
use self::record::Record;
use self::records::Seen;
use crate::buckets::Buckets;
use crate::problem::{Problem, Result};
use crate::service::ApplicationKey;

pub struct Store {
    files: Files,
    /// Who is recorded as having made a change.
    author: String,
    /// The newest record of each application that this process has read or written.
    seen: Mutex<HashMap<String, Seen>>,
}

impl Store {
    /// `location` is a directory or a bucket's URL. Nothing is read or created yet.
    pub fn open(location: &str, buckets: &Buckets, author: String) -> Result<Self> {
        Ok(Self { files: Files::open(location, buckets)?, author, seen: Mutex::default() })
    }

    /// A store at the root of `objects`.
    pub fn on(objects: Arc<dyn ObjectStore>, author: String) -> Self {
        Self { files: Files::on(objects), author, seen: Mutex::default() }
    }

    /// The jar's URL or path, for a cluster that fetches it by itself.
    pub async fn locate_jar(&self, key: &ApplicationKey, version_id: &str) -> Result<String> {
        self.read_jar(key, version_id).await.map(|_| self.files.locate(&jar_path(&key.id, version_id)))
    }

    pub async fn read_jar(&self, key: &ApplicationKey, version_id: &str) -> Result<JarStream> {
        self.files.stream(&jar_path(&key.id, version_id)).await?.ok_or_else(|| {
            Problem::new(
                "The jar is missing from the store",
                format!(
                    "{} does not exist. Restore it, or store the jar again with:\n\n  terraform apply -replace=<the version>",
                    self.files.locate(&jar_path(&key.id, version_id))
                ),
            )
        })
    }
}

/// The way back from records that are lost. `application` says whether the application's own record is among them.
pub fn starting_over(application: bool) -> String {
    let application = if application { " flink_jar_application.<its name>" } else { "" };
    format!(
        "If it is lost for good, run:\n\n  terraform state rm flink_jar_application_deployment.<its name> \
         flink_jar_application_version.<its name>{application}\n\nThen remove any `starting_savepoint` that is left from an \
         earlier start, and apply with the running job's ID in the deployment:\n\n  take_over_job_id = \"<the ID>\"\n\nIf no job \
         runs, set `starting_savepoint` to the newest savepoint or checkpoint instead."
    )
}

fn folder(application_id: &str, kind: &str) -> Path {
    Path::from_iter(["applications", application_id, kind])
}

fn jar_path(application_id: &str, version_id: &str) -> Path {
    folder(application_id, "jars").join(format!("{version_id}.jar"))
}

fn secrets_path(application_id: &str, deployment_id: &str) -> Path {
    folder(application_id, "secrets").join(format!("{deployment_id}.json"))
}
