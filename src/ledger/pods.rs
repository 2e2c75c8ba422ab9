//! What a job's pods are like, on Kubernetes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A deployment's `kubernetes` attribute. What the user left out is absent here too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Pods {
    pub name: Option<String>,
    /// Empty during a plan in which any of these settings is unknown.
    pub flink_version: String,
    pub image: Option<String>,
    pub service_account: Option<String>,
    pub image_pull_secrets: Vec<String>,
    pub job_manager: Size,
    pub task_manager: Size,
    pub slots: Option<u32>,
    pub gpus: Option<u32>,
    pub gpu_vendor: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub env: BTreeMap<String, String>,
    pub secret_env: BTreeMap<String, SecretKey>,
    pub queue: Option<String>,
    pub priority_class: Option<String>,
    pub downloads: Vec<Download>,
    pub rest_service_type: Option<String>,
    pub ingress: Option<Ingress>,
    pub spec_overrides: Option<serde_json::Value>,
}

/// The resources of the JobManagers, or of the TaskManagers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Size {
    pub cpu: Option<String>,
    pub memory: Option<String>,
    pub replicas: Option<u32>,
    pub volume: Option<Volume>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Volume {
    pub size: String,
    pub storage_class: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKey {
    pub secret: String,
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Download {
    pub source: String,
    pub directory: String,
    pub secret: Option<String>,
    pub image: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ingress {
    pub template: String,
    pub class_name: Option<String>,
    pub annotations: BTreeMap<String, String>,
    pub tls_secret: Option<String>,
}
