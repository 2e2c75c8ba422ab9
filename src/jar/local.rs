//! Jars on this machine.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio_util::sync::CancellationToken;

use super::error::{Fault, NotAJar};
use super::{Inspection, archive, spool};

/// Within one tick of its file system's clock, a file can change again and keep its times.
const FINE_TICK: Duration = Duration::from_millis(20);
/// The longest tick of any file system that counts whole seconds.
const COARSE_TICK: Duration = Duration::from_secs(2);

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
        let has_fraction = modified.duration_since(UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() > 0);
        (age > if has_fraction { FINE_TICK } else { COARSE_TICK }).then(|| Self {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jar_that_was_just_built_is_recognised_unless_its_clock_counts_whole_seconds() -> io::Result<()> {
        let (file, now) = (tempfile::tempfile()?, SystemTime::now());
        let is_stamped = |modified| file.set_modified(modified).and(file.metadata()).map(|it| Stamp::of(&it).is_some());
        assert!(is_stamped(now - Duration::from_millis(100))?);
        assert!(!is_stamped(UNIX_EPOCH + Duration::from_secs(now.duration_since(UNIX_EPOCH).unwrap().as_secs() + 1))?);
        Ok(())
    }
}
