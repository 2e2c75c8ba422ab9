//! Reads each jar once per process, however many versions and plans ask for it.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use super::bundle::{self, Part};
use super::error::Fault;
use super::headers::SourceHeaders;
use super::local::{self, Stamp};
use super::web::Web;
use super::{Fingerprint, HeadersError, Input, Inspection, JarError, MAX_LIBRARIES, Source, StageError, StagedJar};
use super::{remote, spool};
use crate::buckets::Buckets;

/// An apply plans first, so downloads are kept for staging, up to this much temporary space.
const KEPT_DOWNLOADS_MIB: usize = 1024;
/// Each kept download is an open file. Counting it as at least this large bounds their number too.
const SMALLEST_DOWNLOAD_MIB: u32 = 16;
const PARALLEL_LIBRARIES: usize = 4;

/// A jar to stage.
#[derive(Clone, Debug)]
pub struct Planned {
    pub source: Source,
    /// The SHA-256 that it must have. `None` when the plan could not know it.
    pub checksum: Option<String>,
}

/// Reads jars. Clones share what they have learnt.
#[derive(Clone)]
pub struct Sources(Arc<Shared>);

struct Shared {
    buckets: Buckets,
    web: Web,
    /// Callers for one source queue at its lock, and so share one reading.
    readings: Mutex<HashMap<Source, Arc<tokio::sync::Mutex<Option<Reading>>>>>,
    download_space: Arc<Semaphore>,
    expected: Mutex<HashMap<Source, String>>,
}

struct Reading {
    inspection: Inspection,
    /// When the latest look at the source began.
    checked: Instant,
    stamp: Option<Stamp>,
    /// The file has no name, so it is gone even if the process is killed.
    download: Option<(File, OwnedSemaphorePermit)>,
}

impl Default for Sources {
    fn default() -> Self {
        Self::with(Buckets::default(), SourceHeaders::default())
    }
}

impl Sources {
    /// `source_headers` maps URL prefixes to header names and values. Makes no client and sends no request.
    pub fn new(
        buckets: Buckets,
        source_headers: BTreeMap<String, BTreeMap<String, String>>,
    ) -> Result<Self, HeadersError> {
        Ok(Self::with(buckets, SourceHeaders::new(source_headers)?))
    }

    fn with(buckets: Buckets, headers: SourceHeaders) -> Self {
        let download_space = Arc::new(Semaphore::new(KEPT_DOWNLOADS_MIB));
        let (readings, expected) = Default::default();
        Self(Arc::new(Shared { buckets, web: Web::new(headers), readings, download_space, expected }))
    }

    /// Notes the checksum that the plan which is being applied found at `source`.
    pub fn expect(&self, source: Source, checksum: &str) {
        self.0.expected.lock().insert(source, checksum.to_owned());
    }

    pub fn expected(&self, source: &Source) -> Option<String> {
        self.0.expected.lock().get(source).cloned()
    }

    /// Describes the jar at `source`. A remote jar that `known`, from an earlier run, still fits is not downloaded.
    pub async fn inspect(&self, source: &Source, known: Option<&Fingerprint>) -> Result<Inspection, JarError> {
        let asked = Instant::now();
        let mut reading = self.reading(source).await;
        if let Some(fresh) = reading.as_ref().filter(|reading| reading.checked > asked) {
            return Ok(fresh.inspection.clone());
        }
        let checked = Instant::now();
        let latest = match source {
            Source::File(path) => {
                let path = path.clone();
                let earlier = reading.as_ref().and_then(|old| Some((old.stamp.clone()?, old.inspection.clone())));
                let outcome = spool::blocking(move |abandoned| local::inspect(&path, earlier, abandoned)).await;
                outcome.map(|(stamp, inspection)| Reading { inspection, checked, stamp, download: None })
            }
            _ => self.inspect_remote(source, known, &mut reading, checked).await,
        };
        Ok(reading.insert(latest.map_err(|fault| fault.about(source))?).inspection.clone())
    }

    async fn inspect_remote(
        &self,
        source: &Source,
        known: Option<&Fingerprint>,
        reading: &mut Option<Reading>,
        checked: Instant,
    ) -> Result<Reading, Fault> {
        // Only another download could show a change here. One per process is enough, since staging verifies.
        if let Some(earlier) = reading.take_if(|earlier| earlier.inspection.fingerprint.is_none()) {
            return Ok(earlier);
        }
        let remembered = reading.as_ref().and_then(|earlier| earlier.inspection.fingerprint.as_ref());
        let known: Vec<_> = remembered.into_iter().chain(known).collect();
        let copy = tempfile::tempfile().map_err(Fault::WorkingCopy)?;
        let inspection = self.fetch(source, &known, &copy).await?;
        let download = match reading.take() {
            Some(earlier) if earlier.inspection.checksum == inspection.checksum => earlier.download,
            _ => self.keep(copy),
        };
        Ok(Reading { inspection, checked, stamp: None, download })
    }

    fn keep(&self, download: File) -> Option<(File, OwnedSemaphorePermit)> {
        let size = download.metadata().ok().map(|metadata| metadata.len()).filter(|size| *size > 0)?;
        let mib = u32::try_from(size.div_ceil(1 << 20)).ok()?.max(SMALLEST_DOWNLOAD_MIB);
        Some((download, self.0.download_space.clone().try_acquire_many_owned(mib).ok()?))
    }

    /// Makes a private copy in `directory` of the job's jar with `libraries` nested in it, from exactly the planned bytes.
    pub async fn stage(&self, job: &Planned, libraries: &[Planned], directory: &Path) -> Result<StagedJar, StageError> {
        if libraries.len() > MAX_LIBRARIES {
            return Err(StageError { input: Input::Library(MAX_LIBRARIES), error: JarError::TooManyLibraries });
        }
        let job_part = self.part(job, Input::Source, directory).await?;
        let parts: Vec<_> = libraries
            .iter()
            .enumerate()
            .map(|(index, library)| self.part(library, Input::Library(index), directory))
            .collect();
        let parts = futures::stream::iter(parts).buffered(PARALLEL_LIBRARIES).try_collect().await?;
        let directory = directory.to_owned();
        spool::blocking(move |abandoned| bundle::pack(job_part, parts, &directory, abandoned))
            .await
            .map_err(|fault| StageError { input: Input::Source, error: fault.about(&job.source) })
    }

    async fn part(&self, planned: &Planned, input: Input, directory: &Path) -> Result<Part, StageError> {
        let Planned { source, checksum } = planned;
        let expected = checksum.as_deref().map(|written| written.trim().to_ascii_lowercase());
        let error = match (self.copy(source, expected.as_deref(), directory).await, expected) {
            (Ok(part), Some(expected)) if part.inspection.checksum != expected => {
                JarError::Changed { jar: source.to_string(), expected, found: part.inspection.checksum }
            }
            (Ok(part), _) => return Ok(part),
            (Err(fault), _) => fault.about(source),
        };
        Err(StageError { input, error })
    }

    async fn copy(&self, source: &Source, expected: Option<&str>, directory: &Path) -> Result<Part, Fault> {
        let (copy, path) = bundle::working_copy(directory)?;
        let inspection = if let Source::File(original) = source {
            let original = original.clone();
            spool::blocking(move |abandoned| spool::copy(&local::open(&original)?, &copy, abandoned)).await?
        } else {
            let reading = self.reading(source).await;
            let kept = OwnedMutexGuard::try_map(reading, |reading| {
                reading.as_mut().filter(|kept| kept.download.is_some() && Some(&*kept.inspection.checksum) == expected)
            });
            match kept.ok() {
                // The lock goes along, because readers of one open file share its position.
                Some(kept) => spool::blocking(move |abandoned| kept.copy_download(&copy, abandoned)).await?,
                None => self.fetch(source, &[], &copy).await?,
            }
        };
        Ok(Part { path, inspection })
    }

    async fn fetch(&self, source: &Source, known: &[&Fingerprint], copy: &File) -> Result<Inspection, Fault> {
        tracing::debug!(jar = %source, "asking for a remote jar");
        match source {
            Source::Web(url) => remote::from_web(&self.0.web, url, known, copy).await,
            Source::Bucket(url) => remote::from_bucket(&self.0.buckets, url, known, copy).await,
            Source::File(_) | Source::Image(_) => Err(Fault::InImage),
        }
    }

    async fn reading(&self, source: &Source) -> OwnedMutexGuard<Option<Reading>> {
        let slot = self.0.readings.lock().entry(source.clone()).or_default().clone();
        slot.lock_owned().await
    }
}

impl Reading {
    fn copy_download(&self, copy: &File, abandoned: &tokio_util::sync::CancellationToken) -> Result<Inspection, Fault> {
        let (download, _) = self.download.as_ref().ok_or(Fault::Absent)?;
        Ok(Inspection { fingerprint: self.inspection.fingerprint.clone(), ..spool::copy(download, copy, abandoned)? })
    }
}
