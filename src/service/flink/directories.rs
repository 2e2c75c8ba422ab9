//! Finding a job's newest snapshot in its own directories, once Flink has forgotten the job.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::buckets::{Buckets, describe, is_bucket_url};
use crate::ledger::{Remains, Run, Snapshot, SnapshotKind};

/// A `_metadata` file starts with this, a format version of four bytes, and the snapshot's ID.
const METADATA_MAGIC: [u8; 4] = [0x49, 0x60, 0x67, 0x2d];

/// Reads the file systems that Flink writes to.
#[async_trait]
pub trait Directories: Send + Sync {
    /// The complete snapshots directly in `directory`, or why it cannot be read.
    async fn snapshots(&self, directory: &str) -> Result<Vec<Found>, String>;
}

#[derive(Clone, Debug)]
pub struct Found {
    /// Orders one job's checkpoints and savepoints.
    pub id: i64,
    pub snapshot: Snapshot,
}

pub async fn newest(directories: &dyn Directories, run: &Run) -> Remains {
    let mut found = Vec::new();
    for directory in run.places.checkpoints.iter().chain(&run.places.savepoints) {
        match directories.snapshots(directory).await {
            Ok(snapshots) => found.extend(snapshots),
            Err(why) => {
                return Remains::Unknown(format!("{directory}, where job {} kept its state, {why}", run.job_id));
            }
        }
    }
    found.into_iter().max_by_key(|found| found.id).map_or(Remains::Nothing, |newest| Remains::Snapshot(newest.snapshot))
}

/// Buckets, and the directories that this machine shares with the cluster.
pub struct Mounted(pub Buckets);

impl Mounted {
    fn open(&self, directory: &str) -> Result<(Arc<dyn ObjectStore>, Path), String> {
        if is_bucket_url(directory) {
            return self.0.open(directory).map_err(|error| format!("cannot be read: {error}"));
        }
        // Flink's paths are not escaped, whatever they look like.
        let path = std::path::Path::new(directory.strip_prefix("file:").ok_or("cannot be read by the provider")?);
        // The job's own directory may never have been made, but then the one above it shows that the disk is shared.
        let (above, name) = path.parent().zip(path.file_name()).ok_or("is not a job's own directory")?;
        let shared = LocalFileSystem::new_with_prefix(above).map_err(|_| "cannot be read from this machine")?;
        Ok((Arc::new(shared), Path::from(&*name.to_string_lossy())))
    }
}

#[async_trait]
impl Directories for Mounted {
    async fn snapshots(&self, directory: &str) -> Result<Vec<Found>, String> {
        let (objects, folder) = self.open(directory)?;
        let unreadable = |error| format!("cannot be read: {}", describe(&error));
        let mut found = Vec::new();
        for entry in objects.list_with_delimiter(Some(&folder)).await.map_err(unreadable)?.common_prefixes {
            let name = entry.filename().unwrap_or_default().to_owned();
            let kind = match name.split_once('-') {
                Some(("chk", _)) => SnapshotKind::Checkpoint,
                Some(("savepoint", _)) => SnapshotKind::Savepoint,
                _ => continue,
            };
            let metadata = entry.join("_metadata");
            let meta = match objects.head(&metadata).await {
                Ok(meta) => meta,
                Err(object_store::Error::NotFound { .. }) => continue,
                Err(error) => return Err(unreadable(error)),
            };
            let header = objects.get_range(&metadata, 0..16).await.map_err(unreadable)?;
            let id = header.strip_prefix(&METADATA_MAGIC).and_then(|rest| rest.get(4..12)?.try_into().ok());
            let id = id.map(i64::from_be_bytes).ok_or_else(|| format!("holds a damaged {name}"))?;
            let taken_at = Timestamp::from_second(meta.last_modified.timestamp()).ok();
            found.push(Found { id, snapshot: Snapshot { path: format!("{directory}/{name}"), kind, taken_at } });
        }
        Ok(found)
    }
}
