//! A real Flink session cluster on loopback.

mod cluster;
mod rest;

use std::path::{Path, PathBuf};

pub(crate) use cluster::java;
pub use cluster::{Cluster, ClusterBuilder};
pub use rest::{Job, Rest};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// The oldest that the provider supports.
    V1_20,
    V2,
}

impl Version {
    pub const fn number(self) -> &'static str {
        match self {
            Self::V1_20 => "1.20.5",
            Self::V2 => "2.3.0",
        }
    }

    /// The distribution's directory, installed on first use.
    pub fn home(self) -> anyhow::Result<PathBuf> {
        crate::tools::flink_home(self.number())
    }
}

/// The path in one of Flink's `file:` URLs.
pub fn local_path(url: &str) -> &Path {
    Path::new(url.trim_start_matches("file:"))
}

/// Whether a `file:` URL names a whole savepoint or checkpoint.
pub fn is_snapshot(url: &str) -> bool {
    local_path(url).join("_metadata").is_file()
}
