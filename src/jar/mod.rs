//! Finds, checks and stages the jars that users name.
//!
//! A plan calls [`Sources::inspect`] to learn a jar's checksum. An apply calls [`Sources::stage`] for a private copy
//! that is known to hold the planned bytes. Jars are streamed, and never held in memory.

mod archive;
mod bundle;
mod error;
mod headers;
mod local;
mod manifest;
mod remote;
mod source;
mod sources;
mod spool;
mod web;

use serde::{Deserialize, Serialize};

pub use bundle::StagedJar;
pub use error::{Input, JarError, NotAJar, StageError};
pub use headers::HeadersError;
pub use source::{Source, SourceError};
pub use sources::{Planned, Sources};

/// The size of the largest jar, with its libraries.
pub const MAX_JAR_BYTES: u64 = 8 << 30;
/// The most libraries that one job may have.
pub const MAX_LIBRARIES: usize = 500;

/// What reading a jar revealed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inspection {
    /// The SHA-256 of the file, in lower-case hex.
    pub checksum: String,
    pub size: u64,
    /// The class that Flink runs when it is given none.
    pub main_class: Option<String>,
    /// Present for a remote jar whose server tells one revision from another.
    pub fingerprint: Option<Fingerprint>,
}

/// Spares a later run the download of an unchanged remote jar. Holds no secret, and never matches another source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// A digest of the jar's address and of the server's name for this revision.
    revision: String,
    checksum: String,
    size: u64,
    main_class: Option<String>,
}

impl Inspection {
    fn at_revision(mut self, revision: Option<String>) -> Self {
        self.fingerprint = revision.map(|revision| Fingerprint {
            revision,
            checksum: self.checksum.clone(),
            size: self.size,
            main_class: self.main_class.clone(),
        });
        self
    }
}

impl From<&Fingerprint> for Inspection {
    fn from(known: &Fingerprint) -> Self {
        let Fingerprint { checksum, size, main_class, .. } = known.clone();
        Self { checksum, size, main_class, fingerprint: Some(known.clone()) }
    }
}

/// The SHA-256 of a list of texts, none of which holds a line break.
fn digest_of_lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    use sha2::Digest;
    let hash =
        lines.into_iter().fold(sha2::Sha256::new(), |hash, line| hash.chain_update(line.as_ref()).chain_update("\n"));
    hex::encode(hash.finalize())
}
