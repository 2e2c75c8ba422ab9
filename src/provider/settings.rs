//! The `provider` block.

use tfplug::{Map, Model, Value};

use super::aiven::AivenSettings;
use super::kubernetes::KubernetesSettings;
use super::session::SessionSettings;

/// Runs Apache Flink jar jobs. Replacing a deployment never loses the job's state and never leaves two copies running.
#[derive(Clone, Default, Model)]
pub struct Settings {
    /// A Flink session cluster, version 1.20 or later. Setting `FLINK_ENDPOINT` chooses this back end too.
    #[tf(optional)]
    pub session: Value<SessionSettings>,
    /// Aiven for Apache Flink, which needs no store. Setting `AIVEN_TOKEN` chooses this back end too.
    #[tf(optional)]
    pub aiven: Value<AivenSettings>,
    /// A Kubernetes cluster with the Flink Kubernetes Operator, version 1.10 or later. Each job gets its own Flink
    /// cluster, in the namespace `project`.
    #[tf(optional)]
    pub kubernetes: Value<KubernetesSettings>,
    /// Where jars and records are kept: a directory, or an `s3://`, `gs://` or `az://` URL. Defaults to `FLINK_STORE`,
    /// and then to `.flink` in the working directory, unless `CI` or `TF_IN_AUTOMATION` is set.
    #[tf(optional)]
    pub store: Value<String>,
    /// Options of the `object_store` library, such as `aws_region` or `aws_endpoint`, for the store, for jar sources and
    /// for reading checkpoint directories. Whatever is not set here comes from the cloud's usual environment variables.
    #[tf(optional, sensitive)]
    pub store_options: Value<Map<String>>,
    /// HTTP headers for `https://` jar sources, by URL prefix. They are never sent on to another host.
    #[tf(optional, sensitive)]
    pub source_headers: Value<Map<Map<String>>>,
}
