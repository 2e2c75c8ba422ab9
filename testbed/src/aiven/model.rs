//! What the stand-in remembers, and how the API shows it.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::calls::Target;
use super::runner::{Runner, StopFailure};
use super::{Leftover, Reading, SERVICE};

const USER: &str = "deployer@example.com";

pub struct World {
    pub reading: Reading,
    pub services: BTreeSet<String>,
    pub powered: bool,
    pub applications: Vec<Application>,
    pub next_stop_failure: Option<StopFailure>,
    pub rejects_next_jar: bool,
    refusals: Cell<usize>,
}

pub struct Application {
    pub id: String,
    pub service: String,
    pub name: String,
    pub created_at: String,
    pub updated_at: String,
    pub versions_made: u32,
    pub versions: Vec<Version>,
    pub deployments: Vec<Deployment>,
}

pub struct Version {
    pub id: String,
    pub number: u32,
    pub created_at: String,
    pub file: File,
}

pub enum File {
    Awaited { url: String },
    Verifying { url: String },
    Ready { path: PathBuf, sha256: String, size: usize },
    Rejected,
}

pub struct Deployment {
    pub id: String,
    pub created_at: String,
    /// The body that created it.
    pub request: Value,
    pub status: &'static str,
    pub job_id: Option<String>,
    pub error: Option<String>,
    pub savepoint: Option<String>,
    /// Whether a client has been told `FINISHED`.
    pub finish_reported: bool,
    pub runner: Runner,
}

pub struct Refusal {
    pub status: u16,
    pub code: Option<&'static str>,
    pub message: String,
}

pub type Answer = Result<Value, Refusal>;

impl Refusal {
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, code: None, message: message.into() }
    }

    pub fn coded(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }
}

impl World {
    pub fn new(reading: Reading) -> Self {
        Self {
            reading,
            services: BTreeSet::from([SERVICE.to_owned()]),
            powered: true,
            applications: Vec::new(),
            next_stop_failure: None,
            rejects_next_jar: false,
            refusals: Cell::new(0),
        }
    }

    /// A refusal whose status Aiven does not document.
    pub fn refuse(&self, message: impl Into<String>) -> Refusal {
        let statuses = self.reading.refusal_statuses;
        Refusal::new(statuses[self.refusals.replace(self.refusals.get() + 1) % statuses.len()], message)
    }

    pub fn application(&self, target: &Target) -> Result<&Application, Refusal> {
        self.applications.iter().find(|it| it.is(target)).ok_or_else(|| Refusal::new(404, "Application not found"))
    }

    pub fn application_mut(&mut self, target: &Target) -> Result<&mut Application, Refusal> {
        self.applications.iter_mut().find(|it| it.is(target)).ok_or_else(|| Refusal::new(404, "Application not found"))
    }

    pub fn deployment_mut(&mut self, id: &str) -> Option<&mut Deployment> {
        self.applications.iter_mut().flat_map(|it| &mut it.deployments).find(|it| it.id == id)
    }
}

impl Application {
    fn is(&self, target: &Target) -> bool {
        self.id == target.application && self.service == target.service
    }

    pub fn version(&self, id: &str) -> Result<&Version, Refusal> {
        self.versions.iter().find(|it| it.id == id).ok_or_else(|| Refusal::new(404, "Application version not found"))
    }

    pub fn is_live(&self) -> bool {
        self.deployments.iter().any(Deployment::is_live)
    }

    pub fn summary(&self) -> Value {
        json!({
            "id": self.id, "name": self.name,
            "created_at": self.created_at, "created_by": USER, "updated_at": self.updated_at, "updated_by": USER,
        })
    }

    pub fn show(&self, reading: &Reading) -> Value {
        let mut shown = self.summary();
        shown["application_versions"] = list(self.versions.iter().map(|it| it.show(reading)), reading);
        let current = self.deployments.iter().rfind(|it| it.is_live() || reading.current_may_have_ended);
        shown["current_deployment"] = current.map(|it| it.show(reading)).into();
        shown
    }
}

impl Version {
    pub fn show(&self, reading: &Reading) -> Value {
        let file_info = match &self.file {
            File::Awaited { url } | File::Verifying { url } => json!({ "file_status": "INITIAL", "url": url }),
            File::Ready { sha256, size, .. } => {
                let sha256: String =
                    if reading.alters_checksum { sha256.chars().rev().collect() } else { sha256.clone() };
                json!({ "file_status": "READY", "url": null, "file_sha256": sha256, "file_size": size })
            }
            File::Rejected => json!({
                "file_status": "FAILED", "url": null,
                "verify_error_code": if reading.error_code_is_text { json!("2") } else { json!(2) },
                "verify_error_message": "The file did not pass verification",
            }),
        };
        json!({ "id": self.id, "version": self.number, "created_at": self.created_at, "created_by": USER, "file_info": file_info })
    }
}

impl Deployment {
    pub fn has_ended(&self) -> bool {
        matches!(self.status, "FINISHED" | "CANCELED" | "FAILED")
    }

    pub fn is_live(&self) -> bool {
        !self.has_ended() && !matches!(self.status, "DELETE_REQUESTED" | "DELETING")
    }

    pub fn show(&self, reading: &Reading) -> Value {
        let request = &self.request;
        let last_savepoint = match (&self.savepoint, reading.leftover) {
            (Some(path), _) if self.finish_reported || !reading.savepoint_arrives_late => json!(path),
            (_, Leftover::Nothing) => Value::Null,
            (None, Leftover::Checkpoint) if self.has_ended() && self.job_id.is_some() => {
                json!(format!("file:/discarded/{}/chk-1", self.id))
            }
            _ => request["starting_savepoint"].clone(),
        };
        json!({
            "id": self.id, "status": self.status, "created_at": self.created_at, "created_by": USER,
            "version_id": request["version_id"], "parallelism": request["parallelism"].as_u64().unwrap_or(1),
            "entry_class": request["entry_class"], "program_args": request["program_args"],
            "starting_savepoint": request["starting_savepoint"], "last_savepoint": last_savepoint,
            "job_id": self.job_id, "error_msg": self.error,
            "field_of_a_later_api": { "nested": [true] },
        })
    }

    /// Shows it to a client, who sees a late savepoint from the next time on.
    pub fn report(&mut self, reading: &Reading) -> Value {
        let shown = self.show(reading);
        self.finish_reported |= self.status == "FINISHED";
        shown
    }
}

pub fn list(items: impl Iterator<Item = Value>, reading: &Reading) -> Value {
    let mut items: Vec<Value> = items.collect();
    if reading.shuffles_lists {
        items.sort_by_key(|item| item["id"].to_string());
    }
    items.into()
}

pub fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

/// Refuses a field that is there but is not text of an allowed length.
pub fn check_text(body: &Value, field: &str, lengths: std::ops::RangeInclusive<usize>) -> Result<(), Refusal> {
    match &body[field] {
        Value::Null => Ok(()),
        Value::String(text) if lengths.contains(&text.chars().count()) => Ok(()),
        _ => Err(Refusal::new(400, format!("Invalid input for {field}"))),
    }
}
