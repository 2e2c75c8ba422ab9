//! Why a jar cannot be used. Each message gives the cause and the remedy, and none holds a secret.

use std::{fmt, io};

use super::{MAX_JAR_BYTES, MAX_LIBRARIES, Source};
use crate::buckets::BucketError;

/// `jar` is the source as it is safe to show: without credentials and without a query string.
#[derive(Debug, thiserror::Error)]
pub enum JarError {
    /// Nothing is there, which may be fine: the jar can be built later in the same apply.
    #[error("{jar} does not exist. Build or publish the jar first, or correct its location")]
    Absent { jar: String },
    #[error("{jar} is not a jar: {reason}")]
    NotAJar { jar: String, reason: NotAJar },
    #[error(
        "{jar} is larger than the limit of {} GiB. Leave Flink's own libraries and any data files out of it",
        MAX_JAR_BYTES >> 30
    )]
    TooLarge { jar: String },
    #[error(
        "{jar} has the SHA-256 {found}, but {expected} was planned, so it was not used. If the jar is meant to have \
         changed, plan again, after updating `source_checksum` if you set it"
    )]
    Changed { jar: String, expected: String, found: String },
    #[error("cannot read {jar}: {cause}. Check the path and its permissions")]
    Unreadable { jar: String, cause: io::Error },
    #[error("access to {jar} was refused: {cause}. Check the credentials in the provider's `{setting}`")]
    Denied { jar: String, cause: String, setting: &'static str },
    #[error("cannot download {jar}: {cause}. {}", download_advice(cause))]
    Download { jar: String, cause: String },
    #[error("{jar} is inside a container image and cannot be read from here. Use a path or a URL instead")]
    InImage { jar: String },
    #[error("there are more than {MAX_LIBRARIES} libraries. Merge some of them into one jar")]
    TooManyLibraries,
    #[error(
        "cannot make a working copy of the jar: {0}. Free some space in a local `store`, and in {directory} or wherever you \
         point TMPDIR",
        directory = std::env::temp_dir().display()
    )]
    WorkingCopy(io::Error),
    #[error(transparent)]
    Bucket(#[from] BucketError),
}

fn download_advice(cause: &str) -> &'static str {
    if cause.contains("certificate") {
        "For a private authority, add its certificate to the system's, or name a PEM file in SSL_CERT_FILE"
    } else {
        "Check the address, and that this machine can reach it"
    }
}

/// What a file looks like instead.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotAJar {
    #[error("it is empty. Check that the build or download that makes it has finished")]
    Empty,
    #[error("it is a directory. Name the jar file inside it")]
    Directory,
    #[error("it is a pipe, a socket or a device. Name a regular file")]
    Special,
    #[error(
        "it is an HTML page, perhaps a login or error page. Use the direct download address, with credentials if it needs them"
    )]
    Html,
    #[error("it is an XML document, perhaps a POM or a server's error. Name the jar that the build produces")]
    Xml,
    #[error("it is a Git LFS pointer. Run `git lfs pull` to fetch the jar itself")]
    LfsPointer,
    #[error("it is compressed with gzip. Unpack it and name the jar")]
    Gzip,
    #[error("it is a single Java class. Package it as a jar")]
    Class,
    #[error("it is a zip file that holds {0:?}. Unpack it and name the jar")]
    Wrapped(String),
    #[error("it starts like one but its end is missing. Build or download it again")]
    Truncated,
    #[error("it is a damaged zip archive ({0}). Build or download it again")]
    Damaged(String),
    #[error("its manifest is larger than the {0} MB that Java reads. Check how the build writes it")]
    HugeManifest(u64),
    #[error("it is not a zip archive. Name the jar that the build produces")]
    Unknown,
}

/// A [`JarError`] before it is known which jar it is about.
#[derive(Debug)]
pub(super) enum Fault {
    Absent,
    NotAJar(NotAJar),
    TooLarge,
    Unreadable(io::Error),
    Denied(String),
    Download(String),
    /// A failed download that may work when tried again.
    Interrupted(String),
    InImage,
    WorkingCopy(io::Error),
    Bucket(BucketError),
}

impl Fault {
    pub(super) fn about(self, source: &Source) -> JarError {
        let jar = source.to_string();
        match self {
            Self::Absent => JarError::Absent { jar },
            Self::NotAJar(reason) => JarError::NotAJar { jar, reason },
            Self::TooLarge => JarError::TooLarge { jar },
            Self::Unreadable(cause) => JarError::Unreadable { jar, cause },
            Self::Denied(cause) => {
                let setting = if matches!(source, Source::Web(_)) { "source_headers" } else { "store_options" };
                JarError::Denied { jar, cause, setting }
            }
            Self::Download(cause) | Self::Interrupted(cause) => JarError::Download { jar, cause },
            Self::InImage => JarError::InImage { jar },
            Self::WorkingCopy(cause) => JarError::WorkingCopy(cause),
            Self::Bucket(error) => error.into(),
        }
    }

    pub(super) fn check_size(size: u64) -> Result<(), Self> {
        if size > MAX_JAR_BYTES { Err(Self::TooLarge) } else { Ok(()) }
    }
}

impl From<NotAJar> for Fault {
    fn from(reason: NotAJar) -> Self {
        Self::NotAJar(reason)
    }
}

/// One of the jars that make up a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Source,
    /// An index into `libraries`.
    Library(usize),
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Source => f.write_str("source"),
            Self::Library(index) => write!(f, "libraries[{index}]"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{input}: {error}")]
pub struct StageError {
    pub input: Input,
    pub error: JarError,
}
