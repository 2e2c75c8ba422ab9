//! Tells a jar from other files, and finds its manifest.
//!
//! This reads with `rawzip`, which streams the list of entries. `zip` holds it, and a fat jar's takes 100 MB.

use std::fs::File;
use std::io::{self, Read};

use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, ErrorKind, FileReader, ReaderAt, ZipArchive, ZipArchiveEntryWayfinder};

use super::error::{Fault, NotAJar};
use super::manifest;

const ENTRY_SIGNATURE: &[u8] = b"PK\x03\x04";
/// The record that ends a zip file has 22 bytes and a comment of up to 65,535. Like Java, look no further for it.
const MAX_END_RECORD_BYTES: u64 = 22 + 65_535;
/// Where that record says how far from the archive's start its list of entries is.
const DIRECTORY_OFFSET_AT: u64 = 16;
/// Room for an entry's name, extra fields and comment, of up to 65,535 bytes each.
const BUFFER_BYTES: usize = 256 << 10;
/// Java's own limit.
const MAX_MANIFEST_BYTES: u64 = 16_000_000;

type Archive = ZipArchive<FileReader>;

/// Checks that `file` is a whole jar, and returns its main class.
pub(super) fn examine(file: &File) -> Result<Option<String>, Fault> {
    let size = file.metadata().map_err(Fault::Unreadable)?.len();
    let reader = FileReader::from(file.try_clone().map_err(Fault::Unreadable)?);
    let (mut head, mut buffer) = (vec![0; size.min(1024) as usize], vec![0; BUFFER_BYTES]);
    reader.read_exact_at(&mut head, 0).map_err(Fault::Unreadable)?;

    let located = ZipArchive::with_max_search_space(MAX_END_RECORD_BYTES).locate_in_reader(reader, &mut buffer, size);
    let archive = located.map_err(|(_, error)| match (error.kind(), resemblance(&head)) {
        (ErrorKind::MissingEndOfCentralDirectory, other) => other.into(),
        (_, NotAJar::Truncated | NotAJar::Unknown) => damaged(error),
        (_, other) => other.into(),
    })?;
    if head.starts_with(ENTRY_SIGNATURE) && has_prefix(&archive)? {
        // The end that was found is that of a jar nested in this one.
        return Err(NotAJar::Truncated.into());
    }
    match find_manifest(&archive, &mut buffer)? {
        Some((method, entry)) => Ok(manifest::main_class(&read_manifest(&archive, method, entry)?)),
        None => Ok(None),
    }
}

fn has_prefix(archive: &Archive) -> Result<bool, Fault> {
    let mut stated = [0; 4];
    let read = archive.get_ref().read_exact_at(&mut stated, archive.eocd_offset() + DIRECTORY_OFFSET_AT);
    read.map(|()| u64::from(u32::from_le_bytes(stated)) < archive.directory_offset().min(u32::MAX.into()))
        .map_err(Fault::Unreadable)
}

/// Of several, the last counts. Without one, the archive must still hold something that Flink could load.
fn find_manifest(
    archive: &Archive,
    buffer: &mut [u8],
) -> Result<Option<(CompressionMethod, ZipArchiveEntryWayfinder)>, Fault> {
    let (mut manifest, mut first_jar, mut has_code, mut is_empty) = (None, None, false, true);
    let mut entries = archive.entries(buffer);
    while let Some(entry) = entries.next_entry().map_err(damaged)? {
        let path = entry.file_path();
        let (name, is_jar) = (path.as_bytes(), path.as_bytes().ends_with(b".jar"));
        if name.eq_ignore_ascii_case(b"META-INF/MANIFEST.MF") {
            manifest = Some((entry.compression_method(), entry.wayfinder()));
        } else if is_jar && first_jar.is_none() {
            first_jar = Some(String::from_utf8_lossy(name).into_owned());
        }
        has_code |= name.ends_with(b".class") || (is_jar && name.starts_with(b"lib/"));
        is_empty = false;
    }
    match first_jar {
        _ if is_empty => Err(NotAJar::Empty.into()),
        // CI systems hand out build results zipped.
        Some(name) if manifest.is_none() && !has_code => Err(NotAJar::Wrapped(name).into()),
        _ => Ok(manifest),
    }
}

fn read_manifest(archive: &Archive, method: CompressionMethod, at: ZipArchiveEntryWayfinder) -> Result<Vec<u8>, Fault> {
    let entry = archive.get_entry(at).map_err(damaged)?;
    let content: Box<dyn Read> = match method {
        CompressionMethod::STORE => Box::new(entry.reader()),
        CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(entry.reader())),
        other => return Err(NotAJar::Damaged(format!("Java cannot unpack {other}")).into()),
    };
    let mut text = Vec::new();
    entry.verifying_reader(content).take(MAX_MANIFEST_BYTES + 1).read_to_end(&mut text).map_err(failed_read)?;
    if text.len() as u64 > MAX_MANIFEST_BYTES {
        return Err(NotAJar::HugeManifest(MAX_MANIFEST_BYTES / 1_000_000).into());
    }
    Ok(text)
}

fn damaged(error: rawzip::Error) -> Fault {
    match error.into_kind() {
        ErrorKind::IO(error) => failed_read(error),
        other => NotAJar::Damaged(other.to_string()).into(),
    }
}

/// Only the operating system's errors are the disk's fault, and not its refusal of an offset that the archive gave.
pub(super) fn failed_read(error: io::Error) -> Fault {
    if error.raw_os_error().is_some() && error.kind() != io::ErrorKind::InvalidInput {
        Fault::Unreadable(error)
    } else {
        NotAJar::Damaged(error.to_string()).into()
    }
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
