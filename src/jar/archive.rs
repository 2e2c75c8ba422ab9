//! Tells a jar from other files, and finds its manifest.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use zip::ZipArchive;
use zip::result::ZipError;

use super::error::{Fault, NotAJar};
use super::manifest;

const ENTRY_SIGNATURE: &[u8] = b"PK\x03\x04";
const END_SIGNATURE: &[u8] = b"PK\x05\x06";
/// The record that ends a zip file has 22 bytes and a comment of up to 65,535.
const MAX_END_RECORD_BYTES: u64 = 22 + 65_535;
/// Java's own limit.
const MAX_MANIFEST_BYTES: u64 = 16_000_000;

/// Checks that `file` is a whole jar, and returns its main class.
pub(super) fn examine(mut file: impl Read + Seek) -> Result<Option<String>, Fault> {
    let size = file.seek(SeekFrom::End(0)).map_err(Fault::Unreadable)?;
    let head = read_at(&mut file, 0, 1024)?;
    // Like Java, look only at the tail. The zip library would search on, through gigabytes if need be.
    let tail = read_at(&mut file, size.saturating_sub(MAX_END_RECORD_BYTES), MAX_END_RECORD_BYTES)?;
    if !tail.windows(END_SIGNATURE.len()).any(|window| window == END_SIGNATURE) {
        return Err(resemblance(&head).into());
    }
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(|error| match resemblance(&head) {
        NotAJar::Truncated | NotAJar::Unknown => damaged(error),
        other => other.into(),
    })?;
    if head.starts_with(ENTRY_SIGNATURE) && archive.offset() > 0 {
        // The end that was found is that of a jar nested in this one.
        return Err(NotAJar::Truncated.into());
    }
    if archive.is_empty() {
        return Err(NotAJar::Empty.into());
    }
    let manifests =
        archive.file_names_raw().enumerate().filter(|(_, name)| name.eq_ignore_ascii_case(b"META-INF/MANIFEST.MF"));
    let Some((index, _)) = manifests.last() else {
        return wrapped_jar(&archive).map_or(Ok(None), |name| Err(NotAJar::Wrapped(name).into()));
    };
    let mut text = Vec::new();
    let entry = archive.by_index(index).map_err(damaged)?;
    entry.take(MAX_MANIFEST_BYTES + 1).read_to_end(&mut text).map_err(|error| damaged(error.into()))?;
    if text.len() as u64 > MAX_MANIFEST_BYTES {
        return Err(NotAJar::HugeManifest(MAX_MANIFEST_BYTES / 1_000_000).into());
    }
    Ok(manifest::main_class(&text))
}

fn read_at(file: &mut (impl Read + Seek), offset: u64, limit: u64) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset))
        .and_then(|_| file.take(limit).read_to_end(&mut bytes))
        .map_err(Fault::Unreadable)?;
    Ok(bytes)
}

fn damaged(error: ZipError) -> Fault {
    match error {
        ZipError::Io(error) if error.raw_os_error().is_some() && error.kind() != io::ErrorKind::InvalidInput => {
            Fault::Unreadable(error)
        }
        ZipError::Io(error) => NotAJar::Damaged(error.to_string()).into(),
        other => NotAJar::Damaged(other.to_string()).into(),
    }
}

/// CI systems hand out build results zipped: a jar inside, and nothing that Flink would load.
fn wrapped_jar(archive: &ZipArchive<impl Read + Seek>) -> Option<String> {
    let is_jar = |name: &[u8]| name.ends_with(b".jar");
    if archive.file_names_raw().any(|name| name.ends_with(b".class") || name.starts_with(b"lib/") && is_jar(name)) {
        return None;
    }
    archive.file_names_raw().find(|name| is_jar(name)).map(|name| String::from_utf8_lossy(name).into_owned())
}

/// What a file that is no zip archive looks like, going by its first bytes.
fn resemblance(head: &[u8]) -> NotAJar {
    let text = String::from_utf8_lossy(head).to_ascii_lowercase();
    let text = text.trim_start_matches('\u{feff}').trim_start();
    match head {
        [] => NotAJar::Empty,
        [0x1f, 0x8b, ..] => NotAJar::Gzip,
        [0xca, 0xfe, 0xba, 0xbe, ..] => NotAJar::Class,
        _ if head.starts_with(ENTRY_SIGNATURE) => NotAJar::Truncated,
        _ if text.starts_with("version https://git-lfs") => NotAJar::LfsPointer,
        _ if text.starts_with('<')
            && ["<!doctype html", "<html", "<head", "<body"].iter().any(|tag| text.contains(tag)) =>
        {
            NotAJar::Html
        }
        _ if text.starts_with('<') => NotAJar::Xml,
        _ => NotAJar::Unknown,
    }
}
