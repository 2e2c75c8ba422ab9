//! Moves jars into and out of a store, without holding them in memory.

use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{Error, GetResult, GetResultPayload, ObjectStore, ObjectStoreExt, WriteMultipart};
use tokio_util::io::ReaderStream;

/// S3's smallest part. Those in flight are all the memory that an upload of any size needs.
const PART_SIZE: usize = 5 << 20;
const PARTS_IN_FLIGHT: usize = 2;

/// A jar on its way out of the store.
pub struct JarStream {
    pub size: u64,
    pub bytes: BoxStream<'static, std::io::Result<Bytes>>,
}

impl From<GetResult> for JarStream {
    fn from(found: GetResult) -> Self {
        let bytes = match found.payload {
            GetResultPayload::File(file, _) => read(file.into()).boxed(),
            GetResultPayload::Stream(stream) => stream.map_err(std::io::Error::other).boxed(),
        };
        Self { size: found.meta.size, bytes }
    }
}

/// Makes `file`, which is in `folder` of a local store, durable under the name `path` too.
pub async fn link(
    objects: &Arc<dyn ObjectStore>,
    path: &Path,
    file: &std::path::Path,
    folder: &Path,
) -> object_store::Result<()> {
    let opened = tokio::fs::File::options().append(true).open(file).await.map_err(unreadable)?;
    opened.sync_all().await.map_err(unreadable)?;
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    objects.copy_if_not_exists(&folder.clone().join(&*name), path).await
}

/// Uploads `file` at once if it is small, or else in parts.
pub async fn send(objects: &Arc<dyn ObjectStore>, path: &Path, file: &std::path::Path) -> object_store::Result<()> {
    let file = tokio::fs::File::open(file).await.map_err(unreadable)?;
    if file.metadata().await.map_err(unreadable)?.len() <= (PARTS_IN_FLIGHT * PART_SIZE) as u64 {
        let chunks: Vec<_> = read(file).try_collect().await.map_err(unreadable)?;
        return objects.put(path, chunks.into_iter().collect()).await.map(drop);
    }
    let mut parts = WriteMultipart::new_with_chunk_size(objects.put_multipart(path).await?, PART_SIZE);
    let mut chunks = read(file);
    let sent = async {
        while let Some(chunk) = chunks.try_next().await.map_err(unreadable)? {
            parts.put(chunk);
            parts.wait_for_capacity(PARTS_IN_FLIGHT).await?;
        }
        Ok(())
    };
    match sent.await {
        Ok(()) => parts.finish().await.map(drop),
        Err(error) => {
            parts.abort().await.ok();
            Err(error)
        }
    }
}

/// The library's own stream reads a file 8 KiB at a time, each on another thread.
fn read(file: tokio::fs::File) -> ReaderStream<tokio::fs::File> {
    ReaderStream::with_capacity(file, 1 << 19)
}

fn unreadable(error: std::io::Error) -> Error {
    Error::Generic { store: "upload", source: error.into() }
}
