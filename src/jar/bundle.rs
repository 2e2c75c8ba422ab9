//! Nests libraries in a job's jar. Flink puts every `lib/*.jar` entry on the class path, in order, after the jar itself.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Seek};
use std::path::Path;

use tempfile::{NamedTempFile, TempPath};
use tokio_util::sync::CancellationToken;
use zip::result::ZipResult;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, System, ZipArchive, ZipWriter};

use super::error::Fault;
use super::{Inspection, archive, spool};

/// A jar ready to be deployed, in a temporary file of our own that is deleted when this is dropped.
#[derive(Debug)]
pub struct StagedJar {
    path: TempPath,
    /// The SHA-256 of the staged file. Without libraries it is that of `source`.
    pub checksum: String,
    /// The size of the staged file.
    pub size: u64,
    /// The job's own jar, which has the main class.
    pub source: Inspection,
    pub libraries: Vec<Inspection>,
}

impl StagedJar {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// A private copy of one jar.
pub(super) struct Part {
    pub(super) path: TempPath,
    pub(super) inspection: Inspection,
}

/// The same content gives the same bytes, whatever the files' names and times and whatever the machine.
pub(super) fn pack(
    job: Part,
    libraries: Vec<Part>,
    directory: &Path,
    abandoned: &CancellationToken,
) -> Result<StagedJar, Fault> {
    let (path, whole) = if libraries.is_empty() {
        (job.path, job.inspection.clone())
    } else {
        Fault::check_size(libraries.iter().chain([&job]).map(|part| part.inspection.size).sum())?;
        let (file, path) = working_copy(directory)?;
        let archive = ZipArchive::new(BufReader::new(File::open(&job.path).map_err(Fault::WorkingCopy)?));
        nest(archive.map_err(|error| archive::failed_read(error.into()))?, &libraries, &file)
            .map_err(|error| Fault::WorkingCopy(error.into()))?;
        (path, spool::hash(&file, io::sink(), abandoned)?)
    };
    let libraries = libraries.into_iter().map(|library| library.inspection).collect();
    Ok(StagedJar { path, checksum: whole.checksum, size: whole.size, source: job.inspection, libraries })
}

pub(super) fn working_copy(directory: &Path) -> Result<(File, TempPath), Fault> {
    NamedTempFile::with_suffix_in(".jar", directory).map(NamedTempFile::into_parts).map_err(Fault::WorkingCopy)
}

fn nest(job: ZipArchive<BufReader<File>>, libraries: &[Part], output: &File) -> ZipResult<()> {
    let names: Vec<_> = libraries.iter().enumerate().map(|(index, library)| free_name(&job, index, library)).collect();
    let mut writer = ZipWriter::new(BufWriter::with_capacity(256 << 10, output));
    writer.merge_archive(job)?;
    for (name, library) in names.into_iter().zip(libraries) {
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .last_modified_time(DateTime::default())
            .system(System::Unix)
            .large_file(library.inspection.size >= u64::from(u32::MAX));
        writer.start_file(name, options)?;
        io::copy(&mut File::open(&library.path)?, &mut writer)?;
    }
    Ok(io::Write::flush(&mut writer.finish()?)?)
}

/// Named by content, because the same library at another path is the same version.
fn free_name(job: &ZipArchive<impl io::Read + Seek>, index: usize, library: &Part) -> String {
    let mut stem = format!("lib/{index}-{:.16}", library.inspection.checksum);
    while job.index_for_name(&format!("{stem}.jar")).is_some() {
        stem.push('_');
    }
    format!("{stem}.jar")
}
