//! Hashes jars and copies them to temporary files, in one pass and off the async threads.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::error::Fault;
use super::{Inspection, archive};

const CHUNK_BYTES: usize = 256 << 10;

/// Runs `work` on a blocking thread. Its token is cancelled when the caller stops waiting, so that an interrupted
/// apply does not go on reading gigabytes.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> Result<T, Fault> + Send + 'static,
) -> Result<T, Fault> {
    let abandoned = CancellationToken::new();
    let _guard = abandoned.clone().drop_guard();
    tokio::task::spawn_blocking(move || work(&abandoned)).await.map_err(|error| Fault::Unreadable(error.into()))?
}

/// Passes chunks on to `copy` while hashing and counting them.
struct Tally<W> {
    copy: W,
    hash: Sha256,
    size: u64,
}

impl<W: Write> Tally<W> {
    fn new(copy: W) -> Self {
        Self { copy, hash: Sha256::new(), size: 0 }
    }

    fn add(&mut self, chunk: &[u8]) -> Result<(), Fault> {
        self.size += chunk.len() as u64;
        Fault::check_size(self.size)?;
        self.hash.update(chunk);
        self.copy.write_all(chunk).map_err(Fault::WorkingCopy)
    }

    fn finish(self) -> Inspection {
        Inspection { checksum: hex::encode(self.hash.finalize()), size: self.size, main_class: None, fingerprint: None }
    }
}

/// Writes all of `file` to `copy`, and returns its checksum and size.
pub(super) fn hash(mut file: &File, copy: impl Write, abandoned: &CancellationToken) -> Result<Inspection, Fault> {
    file.rewind().map_err(Fault::Unreadable)?;
    let mut tally = Tally::new(copy);
    let mut chunk = vec![0; CHUNK_BYTES];
    while !abandoned.is_cancelled() {
        match file.read(&mut chunk) {
            Ok(0) => return Ok(tally.finish()),
            Ok(length) => tally.add(&chunk[..length])?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(Fault::Unreadable(error)),
        }
    }
    Err(Fault::Unreadable(io::ErrorKind::Interrupted.into()))
}

/// Copies `original` to the empty file `copy`. The result describes the copy, whatever happens to the original.
pub(super) fn copy(original: &File, copy: &File, abandoned: &CancellationToken) -> Result<Inspection, Fault> {
    let hashed = hash(original, copy, abandoned)?;
    Ok(Inspection { main_class: archive::examine(copy)?, ..hashed })
}

/// Replaces the content of `copy` with `body`.
pub(super) async fn receive(body: impl Stream<Item = Result<Bytes, Fault>>, copy: &File) -> Result<Inspection, Fault> {
    let mut copy = copy.try_clone().map_err(Fault::WorkingCopy)?;
    let (sender, mut receiver) = tokio::sync::mpsc::channel::<Bytes>(4);
    let write = blocking(move |_| {
        copy.set_len(0).and_then(|()| copy.rewind()).map_err(Fault::WorkingCopy)?;
        let mut tally = Tally::new(&copy);
        while let Some(chunk) = receiver.blocking_recv() {
            tally.add(&chunk)?;
        }
        Ok((tally.finish(), copy))
    });
    let read = async move {
        let mut body = std::pin::pin!(body);
        while let Some(chunk) = body.try_next().await? {
            if sender.send(chunk).await.is_err() {
                break;
            }
        }
        Ok::<_, Fault>(())
    };
    // Both run to their end, so that no write of a failed attempt can land in the next one.
    let (written, read) = tokio::join!(write, read);
    read?;
    let (hashed, copy) = written?;
    Ok(Inspection { main_class: blocking(move |_| archive::examine(&copy)).await?, ..hashed })
}
