//! A deployment's `kubernetes` attribute.

mod mapping;
mod validators;

pub use mapping::pods;
use tfplug::{List, Map, Model, Value};

use self::validators::{
    GPU_VENDORS, SERVICE_TYPES, annotation_keys, image, label_keys, mount_path, object_name, overrides, rule, size,
    variable_names, word,
};
use crate::resources::text::one_line;
use crate::service::kubernetes::{check_download, syntax};

const MOST_ENTRIES: i64 = 1000;

#[derive(Clone, Default, Model)]
pub struct KubernetesModel {
    /// The version of Flink in the image, such as `"1.20"`.
    #[tf(required, validate(rule("be `\"1.20\"` or a later version", syntax::flink_version)))]
    flink_version: Value<String>,
    /// The image of the job's pods. By default, the official `flink` image of `flink_version`.
    #[tf(optional, validate(length(..=512), image()))]
    image: Value<String>,
    /// The FlinkDeployment's name. By default it is derived from the application's, once.
    #[tf(optional, validate(rule("be at most 45 lower-case letters, digits and `-`", syntax::deployment_name)))]
    name: Value<String>,
    /// The pods' service account. By default `flink`, which the operator's Helm chart creates.
    #[tf(optional, validate(object_name()))]
    service_account: Value<String>,
    /// The Secrets to pull images with.
    #[tf(optional, validate(items(..=MOST_ENTRIES), each(object_name())))]
    image_pull_secrets: Value<List<String>>,
    /// The JobManager's resources.
    #[tf(optional)]
    job_manager: Value<SizeModel>,
    /// Each TaskManager's resources.
    #[tf(optional)]
    task_manager: Value<TaskManagerModel>,
    /// Labels for the FlinkDeployment and its pods.
    #[tf(optional, validate(items(..=MOST_ENTRIES), label_keys(), each(rule("be a label's value", syntax::label_value))))]
    labels: Value<Map<String>>,
    /// Annotations for the FlinkDeployment and its pods.
    #[tf(optional, validate(items(..=MOST_ENTRIES), annotation_keys()))]
    annotations: Value<Map<String>>,
    /// Environment variables for Flink and the job.
    #[tf(optional, validate(items(..=MOST_ENTRIES), variable_names()))]
    env: Value<Map<String>>,
    /// Environment variables whose values come from Secrets, which the provider never reads.
    #[tf(optional, validate(items(..=MOST_ENTRIES), variable_names()))]
    secret_env: Value<Map<SecretKeyModel>>,
    /// The Kueue LocalQueue that admits the pods.
    #[tf(optional, validate(length(..=63), object_name()))]
    queue: Value<String>,
    /// The pods' PriorityClass.
    #[tf(optional, validate(object_name()))]
    priority_class: Value<String>,
    /// Files to place in every pod before Flink starts.
    #[tf(optional, validate(items(..=100)))]
    downloads: Value<List<DownloadModel>>,
    /// The type of the Service of Flink's REST API. By default `ClusterIP`.
    #[tf(optional, validate(word(&SERVICE_TYPES)))]
    rest_service_type: Value<String>,
    /// An Ingress for Flink's web UI, which gives `web_url`.
    #[tf(optional)]
    ingress: Value<IngressModel>,
    /// JSON to merge over the FlinkDeployment's `spec`. Lists of named things, such as containers, are merged by name.
    /// What would undermine a hand-over is refused.
    #[tf(optional, validate(length(..=204_800), rule("be a JSON object, as `jsonencode` gives", overrides)))]
    spec_overrides: Value<String>,
}

#[derive(Clone, Default, Model)]
pub struct SizeModel {
    /// Each pod's CPU. By default `1`.
    #[tf(optional, validate(rule("be a quantity such as `500m` or `2`", syntax::cores)))]
    cpu: Value<String>,
    /// Each pod's memory. By default `2Gi`.
    #[tf(optional, validate(size()))]
    memory: Value<String>,
    /// How many pods. By default one JobManager, and as many TaskManagers as `parallelism` needs.
    #[tf(optional, validate(range(1..=32_768)))]
    replicas: Value<i64>,
    /// A volume for Flink's working files, such as RocksDB's. Each pod has its own, which ends with it.
    #[tf(optional)]
    volume: Value<VolumeModel>,
}

#[derive(Clone, Default, Model)]
pub struct TaskManagerModel {
    #[tf(flatten)]
    size: SizeModel,
    /// Each TaskManager's slots. By default `1`.
    #[tf(optional, validate(range(1..=32_768)))]
    slots: Value<i64>,
    /// Each TaskManager's GPUs.
    #[tf(optional, validate(range(0..=1024)))]
    gpus: Value<i64>,
    /// Whose GPUs they are. By default `nvidia`.
    #[tf(optional, validate(word(&GPU_VENDORS)))]
    gpu_vendor: Value<String>,
}

#[derive(Clone, Default, Model)]
pub struct VolumeModel {
    /// The volume's size.
    #[tf(required, validate(size()))]
    size: Value<String>,
    /// Its StorageClass. By default, the cluster's.
    #[tf(optional, validate(object_name()))]
    storage_class: Value<String>,
}

#[derive(Clone, Default, Model)]
pub struct SecretKeyModel {
    /// The Secret's name.
    #[tf(required, validate(object_name()))]
    secret: Value<String>,
    /// The key in it.
    #[tf(required, validate(rule("be letters, digits, `-`, `_` and `.`", syntax::variable)))]
    key: Value<String>,
}

#[derive(Clone, Default, Model)]
pub struct DownloadModel {
    /// A file, or in a bucket or on Hugging Face a whole folder or repository.
    #[tf(
        required,
        validate(one_line(), rule("be an `s3://`, `gs://`, `az://`, `hf://` or `https://` URL", check_download))
    )]
    source: Value<String>,
    /// The directory that gets the files. It hides whatever the image has there.
    #[tf(required, validate(one_line(), rule("be an absolute path such as `/models`", mount_path)))]
    directory: Value<String>,
    /// A Secret whose keys become the download's environment, for its credentials.
    #[tf(optional, validate(object_name()))]
    secret: Value<String>,
    /// A mirror of the image that does the download.
    #[tf(optional, validate(length(..=512), image()))]
    image: Value<String>,
}

#[derive(Clone, Default, Model)]
pub struct IngressModel {
    /// The host and any path, in which `{{name}}` and `{{namespace}}` stand for the FlinkDeployment's.
    #[tf(required, validate(length(..=2048), one_line()))]
    template: Value<String>,
    /// The IngressClass.
    #[tf(optional, validate(object_name()))]
    class_name: Value<String>,
    /// Annotations for the Ingress.
    #[tf(optional, validate(items(..=MOST_ENTRIES), annotation_keys()))]
    annotations: Value<Map<String>>,
    /// The Secret with the host's TLS certificate.
    #[tf(optional, validate(object_name()))]
    tls_secret: Value<String>,
}
