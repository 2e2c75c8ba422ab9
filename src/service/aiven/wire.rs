//! The API's objects. Fields and statuses that are not named here are tolerated.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};

use crate::secrets;
use crate::service::{FileInfo, Version};

const LONGEST_CAUSE: usize = 2000;

#[derive(Clone, Deserialize)]
pub struct Application {
    pub id: String,
    pub name: String,
    pub created_at: Option<Timestamp>,
    pub created_by: Option<String>,
    pub updated_at: Option<Timestamp>,
    pub updated_by: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub application_versions: Vec<JarVersion>,
}

impl Application {
    pub fn versions(&self) -> impl Iterator<Item = &JarVersion> {
        self.application_versions.iter()
    }
}

#[derive(Deserialize)]
pub struct Applications {
    #[serde(deserialize_with = "or_default")]
    pub applications: Vec<Application>,
}

#[derive(Clone, Deserialize)]
pub struct JarVersion {
    pub id: String,
    pub version: u32,
    pub created_at: Timestamp,
    pub created_by: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub file_info: File,
}

#[derive(Clone, Default, Deserialize)]
pub struct File {
    pub file_status: Option<String>,
    /// A pre-signed URL, and so a credential.
    #[serde(default, deserialize_with = "text")]
    pub url: Option<String>,
    #[serde(default, deserialize_with = "text")]
    pub file_sha256: Option<String>,
    pub file_size: Option<u64>,
    /// Text in the API's description, and a number in Aiven's client.
    #[serde(default)]
    pub verify_error_code: serde_json::Value,
    #[serde(default, deserialize_with = "text")]
    pub verify_error_message: Option<String>,
}

/// Aiven does not say which jar a file was made from, and its own checksum may differ from that of the upload.
impl From<&JarVersion> for Version {
    fn from(version: &JarVersion) -> Self {
        let (file, code) = (&version.file_info, &version.file_info.verify_error_code);
        Self {
            id: version.id.clone(),
            number: version.version,
            created_at: version.created_at,
            created_by: version.created_by.clone().unwrap_or_default(),
            source_checksum: None,
            library_checksums: None,
            main_class: None,
            in_image: None,
            file: FileInfo {
                sha256: file.file_sha256.clone(),
                size: file.file_size,
                status: file.file_status.clone(),
                verify_error_code: code.as_i64().or_else(|| code.as_str()?.parse().ok()),
                verify_error_message: file.verify_error_message.clone(),
            },
        }
    }
}

/// One deployment in an application's history.
#[derive(Clone, Debug, Deserialize)]
pub struct Record {
    pub id: String,
    pub version_id: String,
    pub status: String,
    pub created_at: Timestamp,
    pub created_by: Option<String>,
    pub parallelism: Option<u32>,
    #[serde(default, deserialize_with = "or_default")]
    pub program_args: Vec<String>,
    #[serde(default, deserialize_with = "text")]
    pub entry_class: Option<String>,
    #[serde(default, deserialize_with = "text")]
    pub job_id: Option<String>,
    #[serde(default, deserialize_with = "text")]
    pub starting_savepoint: Option<String>,
    #[serde(default, deserialize_with = "text")]
    last_savepoint: Option<String>,
    #[serde(default, deserialize_with = "text")]
    error_msg: Option<String>,
}

/// An answer without the list is an error: read as an empty history, it would start a job without its state.
#[derive(Deserialize)]
pub struct Records {
    #[serde(deserialize_with = "or_default")]
    pub deployments: Vec<Record>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// On its way up, or in a status that says nothing.
    Passing,
    Running,
    Troubled,
    Stopping,
    Ended,
    Deleting,
}

impl Record {
    pub fn phase(&self) -> Phase {
        match self.status.as_str() {
            "RUNNING" => Phase::Running,
            "RESTARTING" | "FAILING" | "SUSPENDED" => Phase::Troubled,
            "SAVING_AND_STOP_REQUESTED" | "SAVING_AND_STOP" => Phase::Stopping,
            "FINISHED" | "CANCELED" | "FAILED" => Phase::Ended,
            "DELETE_REQUESTED" | "DELETING" => Phase::Deleting,
            _ => Phase::Passing,
        }
    }

    pub fn is_live(&self) -> bool {
        !matches!(self.phase(), Phase::Ended | Phase::Deleting)
    }

    pub fn can_be_cancelled(&self) -> bool {
        matches!(self.status.as_str(), "CREATED" | "RUNNING" | "RESTARTING" | "SUSPENDED")
    }

    /// It failed before Flink had a job for it.
    pub fn never_ran(&self) -> bool {
        self.status == "FAILED" && self.job_id.is_none()
    }

    /// The savepoint that it was stopped with. `last_savepoint` may also repeat the start, or name a checkpoint.
    pub fn savepoint(&self) -> Option<&str> {
        let path = self.last_savepoint.as_deref().filter(|_| self.status == "FINISHED")?;
        let is_checkpoint = directory_name(path).starts_with("chk-");
        (!is_checkpoint && !self.starts_from(path)).then_some(path)
    }

    pub fn starts_from(&self, path: &str) -> bool {
        self.starting_savepoint.as_deref().is_some_and(|start| super::history::snapshot(start).is_at(path))
    }

    /// It has finished, and its savepoint, if it has one, does not show yet.
    pub fn may_gain_savepoint(&self) -> bool {
        self.status == "FINISHED" && self.savepoint().is_none()
    }

    /// What to call its job, which has no ID of its own at first.
    pub fn job(&self) -> &str {
        self.job_id.as_deref().unwrap_or(&self.id)
    }

    /// `error_msg` without the frames of a stack trace.
    pub fn cause(&self) -> Option<String> {
        let text = secrets::scrub(self.error_msg.as_deref()?);
        let is_frame = |line: &&str| ["at ", "... "].iter().any(|start| line.starts_with(start));
        let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !is_frame(line)).collect();
        // The root cause comes last.
        let text = lines.join("\n");
        Some(text.chars().skip(text.chars().count().saturating_sub(LONGEST_CAUSE)).collect())
    }
}

fn directory_name(path: &str) -> &str {
    path.rsplit('/').find(|part| !part.is_empty() && *part != "_metadata").unwrap_or_default()
}

#[derive(Serialize)]
pub struct NewRecord<'a> {
    pub version_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry_class: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parallelism: Option<u32>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub program_args: &'a [String],
    pub restart_enabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starting_savepoint: Option<&'a str>,
}

#[derive(Deserialize)]
pub struct Overview {
    #[serde(rename = "slots-available")]
    pub slots_available: u32,
}

/// The rest of this answer holds the service's credentials.
#[derive(Deserialize)]
pub struct ServiceAnswer {
    pub service: ServiceState,
}

#[derive(Deserialize)]
pub struct ServiceState {
    pub state: String,
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Null and `""` both mean that there is none.
fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.filter(|text| !text.trim().is_empty()))
}
