//! The stored form of an application.

use std::collections::BTreeSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::problem::{Problem, Result};
use crate::service::Application;

/// Raise this with any change that an earlier release would misread, and migrate the earlier formats in `parse`.
pub const FORMAT: u32 = 1;

/// One application at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    pub format: u32,
    /// Set in a tombstone, which is how a deleted application differs from one that the store never had.
    #[schemars(with = "Option<String>")]
    pub deleted_at: Option<Timestamp>,
    /// The number of the latest version, deleted or not.
    pub last_version: u32,
    pub application: Application,
}

/// The JSON Schema of a record.
pub fn record_schema() -> serde_json::Value {
    schemars::schema_for!(Record).into()
}

impl Record {
    /// `place` is the file, for messages.
    pub fn parse(content: &[u8], place: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        // The parser's own message may quote the record, which holds job arguments.
        let damaged = |error: serde_json::Error| {
            let detail = format!(
                "{place} cannot be read at line {}, column {}. No job was touched.\n\nRestore the file from a backup. Failing \
                 that, delete it: the record before it then counts, and the provider refuses whatever that is too old for.",
                error.line(),
                error.column()
            );
            Problem::new("A record in the store is damaged", detail)
        };
        match serde_json::from_slice::<Header>(content).map_err(damaged)?.format {
            newer if newer > FORMAT => Err(Problem::new(
                "The store was written by a newer provider",
                format!("{place} has format {newer}, and this release reads up to {FORMAT}. Upgrade the provider."),
            )),
            _ => serde_json::from_slice(content).map_err(damaged),
        }
    }

    pub fn into_application(self) -> Option<Application> {
        self.deleted_at.is_none().then_some(self.application)
    }

    /// The versions whose jars could still be started.
    pub fn jars(&self) -> BTreeSet<&str> {
        let versions = self.application.versions.iter().map(|version| version.id.as_str());
        let restartable = self.application.ledger.restartable().map(|deployment| deployment.jar.version_id.as_str());
        versions.chain(restartable).filter(|_| self.deleted_at.is_none()).collect()
    }

    /// The deployments whose secret arguments a rollback could still need.
    pub fn secrets(&self) -> BTreeSet<&str> {
        let restartable = self.application.ledger.restartable().filter(|_| self.deleted_at.is_none());
        restartable.filter(|deployment| !deployment.job.secret_args.is_empty()).map(|d| d.id.as_str()).collect()
    }
}
