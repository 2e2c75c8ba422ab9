//! A real Flink session cluster on loopback.

mod cluster;
mod rest;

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
    pub fn home(self) -> anyhow::Result<std::path::PathBuf> {
        crate::tools::flink_home(self.number())
    }
}
