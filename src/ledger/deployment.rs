//! What a user asked to run, in enough detail to run it again.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Pods;

/// One run of a version, as configured. A rollback gives it a second job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Deployment {
    pub id: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    pub created_by: String,
    pub jar: Jar,
    pub job: JobSettings,
    pub policy: Policy,
    pub suspended: bool,
}

/// The version that a deployment runs. It is copied here because the version may be deleted first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Jar {
    pub version_id: String,
    pub version: u32,
    pub source_checksum: Option<String>,
    /// The `local://` URL of a jar that is in the job's image, and not in the store.
    pub in_image: Option<String>,
}

/// The settings that a job is started with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobSettings {
    pub entry_class: Option<String>,
    pub parallelism: Option<u32>,
    pub program_args: Vec<String>,
    pub secret_args: SecretArgs,
    pub restart_enabled: bool,
    pub flink_configuration: BTreeMap<String, String>,
    pub kubernetes: Option<Box<Pods>>,
}

impl JobSettings {
    /// The state backend, if the options choose one.
    pub fn state_backend(&self) -> Option<String> {
        let is_backend = |key: &str| ["state.backend.type", "state.backend"].contains(&key.trim());
        let chosen = self.flink_configuration.iter().rfind(|(key, _)| is_backend(key));
        chosen.map(|(_, backend)| backend.trim().to_lowercase())
    }
}

/// The settings that govern starting and stopping, and can change without touching the job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Policy {
    pub upgrade_mode: UpgradeMode,
    pub savepoint_directory: Option<String>,
    pub savepoint_format: Option<SavepointFormat>,
    pub allow_non_restored_state: bool,
    pub healthy_after: Duration,
    pub preflight: bool,
    pub rollback: bool,
    pub blue_green: Option<BlueGreen>,
}

impl Policy {
    pub fn keeps_state(&self) -> bool {
        self.upgrade_mode != UpgradeMode::Stateless
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            upgrade_mode: UpgradeMode::Savepoint,
            savepoint_directory: None,
            savepoint_format: None,
            allow_non_restored_state: false,
            healthy_after: Duration::from_secs(5),
            preflight: true,
            rollback: true,
            blue_green: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UpgradeMode {
    Savepoint,
    LastState,
    Stateless,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SavepointFormat {
    Native,
    Canonical,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct BlueGreen {
    pub deletion_delay: Duration,
    pub abort_grace_period: Duration,
}

/// Sensitive arguments. A record holds only their number: the values are stored apart, so that they can be erased.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretArgs {
    count: usize,
    #[serde(skip)]
    values: Vec<String>,
}

impl SecretArgs {
    pub fn new(values: Vec<String>) -> Self {
        values.iter().for_each(|value| crate::secrets::remember(value));
        Self { count: values.len(), values }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The values, unless they have been erased.
    pub fn expose(&self) -> Option<&[String]> {
        (self.values.len() == self.count).then_some(&self.values)
    }
}

impl fmt::Debug for SecretArgs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SecretArgs({})", self.count)
    }
}
