//! Jars on this machine.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, SystemTime};

use tokio_util::sync::CancellationToken;

use super::error::{Fault, NotAJar};
use super::{Inspection, archive, spool};

/// The coarsest clock of any file system. A file this fresh could change again and keep its times.
const CLOCK_TICK: Duration = Duration::from_secs(2);

/// Differs whenever a file's content may have changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    size: u64,
    modified: SystemTime,
    /// Reproducible builds fix the modification time, but cannot fix the inode and its time of change.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl Stamp {
    fn of(metadata: &Metadata) -> Option<Self> {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        let modified = metadata.modified().ok()?;
        let age = modified.elapsed().unwrap_or_else(|ahead| ahead.duration());
        (age > CLOCK_TICK).then(|| Self {
            size: metadata.len(),
            modified,
            #[cfg(unix)]
            inode: (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        })
    }
}

pub(super) fn open(path: &Path) -> Result<File, Fault> {
    let fault = |error: io::Error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Fault::Absent,
        _ => Fault::Unreadable(error),
    };
    // Checked before opening, which would wait for ever on a pipe.
    let metadata = path.metadata().map_err(fault)?;
    if !metadata.is_file() {
        return Err(if metadata.is_dir() { NotAJar::Directory } else { NotAJar::Special }.into());
    }
    Fault::check_size(metadata.len())?;
    File::open(path).map_err(fault)
}

/// Reads the jar at `path`, unless it is still as it was when `earlier` was read.
pub(super) fn inspect(
    path: &Path,
    earlier: Option<(Stamp, Inspection)>,
    abandoned: &CancellationToken,
) -> Result<(Option<Stamp>, Inspection), Fault> {
    let file = open(path)?;
    let stamp = Stamp::of(&file.metadata().map_err(Fault::Unreadable)?);
    if let Some((_, inspection)) = earlier.filter(|(earlier, _)| Some(earlier) == stamp.as_ref()) {
        return Ok((stamp, inspection));
    }
    let main_class = archive::examine(&file)?;
    tracing::debug!(jar = %path.display(), "hashing");
    Ok((stamp, Inspection { main_class, ..spool::hash(&file, io::sink(), abandoned)? }))
}
