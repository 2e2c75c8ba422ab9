//! A deployment's `kubernetes` attribute.

use std::collections::BTreeMap;

use tfplug::schema::Typed;
use tfplug::validators::{Validator, custom};
use tfplug::{List, Map, Model, Value};

use crate::ledger::{Download, Ingress, Pods, SecretKey, Size, Volume};
use crate::resources::text::{folded, one_line, trimmed};
use crate::service::kubernetes::{check_download, syntax};

const MOST_ENTRIES: i64 = 1000;
const SERVICE_TYPES: [&str; 4] = ["ClusterIP", "NodePort", "LoadBalancer", "Headless_ClusterIP"];
const GPU_VENDORS: [&str; 2] = ["nvidia", "amd"];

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

fn rule<T: 'static>(rule: &str, check: fn(&str) -> Result<T, String>) -> Validator<String> {
    custom(rule, move |text: &String| check(text.trim()).map(drop))
}

fn object_name() -> Validator<String> {
    rule("be a name of lower-case letters, digits, `-` and `.`", syntax::object_name)
}

fn size() -> Validator<String> {
    rule("be a quantity such as `512Mi` or `2Gi`", syntax::mebibytes)
}

fn image() -> Validator<String> {
    rule("be an image such as `flink:1.20`", |text| match text {
        "" => Err("it is blank".to_owned()),
        _ if text.contains("://") => Err("it has a scheme".to_owned()),
        _ => text.chars().find(|c| !c.is_ascii_graphic()).map_or(Ok(()), |other| Err(format!("it holds {other:?}"))),
    })
}

fn word(words: &'static [&'static str]) -> Validator<String> {
    let rule = format!("be one of `{}`", words.join("`, `"));
    custom(rule, |text: &String| spelled(words, &text.as_str().into()).map(drop).ok_or_else(String::new))
}

fn spelled(words: &[&str], written: &Value<String>) -> Option<String> {
    let written = folded(written)?;
    words.iter().find(|word| word.eq_ignore_ascii_case(&written)).map(|word| (*word).to_owned())
}

fn keys<T: Typed>(rule: &str, check: fn(&str) -> Result<(), String>) -> Validator<Map<T>> {
    custom(rule, move |map: &Map<T>| {
        map.keys().try_for_each(|key| check(key.trim()).map_err(|why| format!("for {key:?} {why}")))
    })
}

fn variable_names<T: Typed>() -> Validator<Map<T>> {
    keys("have names of letters, digits, `-`, `_` and `.`", syntax::variable)
}

fn annotation_keys() -> Validator<Map<String>> {
    keys("have keys such as `team` or `example.com/team`", own_key)
}

fn label_keys() -> Validator<Map<String>> {
    keys("have keys such as `team` or `example.com/team`", |key| match key {
        "app" | "component" | "type" => Err("Flink sets that label, and finds its pods by it".to_owned()),
        _ => own_key(key),
    })
}

fn own_key(key: &str) -> Result<(), String> {
    if key.starts_with("terraform-provider-flink/") {
        Err("the prefix is the provider's".to_owned())
    } else {
        syntax::key(key)
    }
}

fn mount_path(text: &str) -> Result<String, String> {
    let parts: Vec<_> = text.split('/').filter(|part| !part.is_empty()).collect();
    match parts[..] {
        _ if !text.starts_with('/') || parts.contains(&"..") => Err("it is relative".to_owned()),
        [] | ["opt"] | ["opt", "flink"] | ["opt", "flink", "bin" | "conf" | "lib"] => {
            Err("it would hide Flink".to_owned())
        }
        _ => Ok(format!("/{}", parts.join("/"))),
    }
}

fn overrides(text: &str) -> Result<serde_json::Value, String> {
    let parsed: serde_json::Value =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| error.to_string())?;
    if parsed.is_object() { Ok(parsed) } else { Err("it is another kind of value".to_owned()) }
}

fn number(written: &Value<i64>) -> Option<u32> {
    written.get()?.try_into().ok()
}

fn texts(written: &Value<Map<String>>) -> BTreeMap<String, String> {
    written.entries().map(|(key, value)| (key.trim().to_owned(), value.clone())).collect()
}

/// Null for an empty collection, which is how a configuration most likely has it.
fn collected<T, C>(items: impl ExactSizeIterator<Item = T>) -> Value<C>
where
    Value<C>: FromIterator<T>,
{
    if items.len() == 0 { Value::Null } else { items.collect() }
}

impl SizeModel {
    fn size(&self) -> Size {
        let volume = self.volume.known().map(|volume| Volume {
            size: trimmed(&volume.size).unwrap_or_default(),
            storage_class: trimmed(&volume.storage_class),
        });
        Size { cpu: trimmed(&self.cpu), memory: trimmed(&self.memory), replicas: number(&self.replicas), volume }
    }

    fn recalled(size: Size) -> Self {
        let volume = size.volume.map(|it| VolumeModel { size: it.size.into(), storage_class: it.storage_class.into() });
        let replicas = size.replicas.map(i64::from).into();
        Self { cpu: size.cpu.into(), memory: size.memory.into(), replicas, volume: volume.into() }
    }
}

/// While any part is unknown, none of it can be checked against the rest.
pub fn pods(written: &Value<KubernetesModel>) -> Option<Pods> {
    if written.has_unknown() { Some(Pods::default()) } else { written.known().map(KubernetesModel::pods) }
}

impl KubernetesModel {
    fn pods(&self) -> Pods {
        let text = |written: &Value<String>| trimmed(written).unwrap_or_default();
        let task_manager = self.task_manager.get().unwrap_or_default();
        let secret_key = |from: &SecretKeyModel| SecretKey { secret: text(&from.secret), key: text(&from.key) };
        let downloads = self.downloads.items().map(|download| Download {
            source: text(&download.source),
            directory: mount_path(&text(&download.directory)).unwrap_or_default(),
            secret: trimmed(&download.secret),
            image: trimmed(&download.image),
        });
        Pods {
            name: trimmed(&self.name),
            flink_version: text(&self.flink_version),
            image: trimmed(&self.image),
            service_account: trimmed(&self.service_account),
            image_pull_secrets: self.image_pull_secrets.items().map(|name| name.trim().to_owned()).collect(),
            job_manager: self.job_manager.known().map(SizeModel::size).unwrap_or_default(),
            task_manager: task_manager.size.size(),
            slots: number(&task_manager.slots),
            gpus: number(&task_manager.gpus),
            gpu_vendor: spelled(&GPU_VENDORS, &task_manager.gpu_vendor),
            labels: texts(&self.labels).into_iter().map(|(key, value)| (key, value.trim().to_owned())).collect(),
            annotations: texts(&self.annotations),
            env: texts(&self.env),
            secret_env: self
                .secret_env
                .entries()
                .map(|(name, from)| (name.trim().to_owned(), secret_key(from)))
                .collect(),
            queue: trimmed(&self.queue),
            priority_class: trimmed(&self.priority_class),
            downloads: downloads.collect(),
            rest_service_type: spelled(&SERVICE_TYPES, &self.rest_service_type),
            ingress: self.ingress.known().map(|ingress| Ingress {
                template: text(&ingress.template),
                class_name: trimmed(&ingress.class_name),
                annotations: texts(&ingress.annotations),
                tls_secret: trimmed(&ingress.tls_secret),
            }),
            spec_overrides: self.spec_overrides.as_str().and_then(|json| overrides(json.trim()).ok()),
        }
    }

    pub fn recalled(pods: Pods) -> Self {
        let sets_task_manager = pods.task_manager != Size::default() || pods.slots.or(pods.gpus).is_some();
        let task_manager = TaskManagerModel {
            size: SizeModel::recalled(pods.task_manager),
            slots: pods.slots.map(i64::from).into(),
            gpus: pods.gpus.map(i64::from).into(),
            gpu_vendor: pods.gpu_vendor.into(),
        };
        let secret_key = |from: SecretKey| SecretKeyModel { secret: from.secret.into(), key: from.key.into() };
        let downloads = pods.downloads.into_iter().map(|download| DownloadModel {
            source: download.source.into(),
            directory: download.directory.into(),
            secret: download.secret.into(),
            image: download.image.into(),
        });
        let ingress = pods.ingress.map(|ingress| IngressModel {
            template: ingress.template.into(),
            class_name: ingress.class_name.into(),
            annotations: collected(ingress.annotations.into_iter()),
            tls_secret: ingress.tls_secret.into(),
        });
        Self {
            flink_version: pods.flink_version.into(),
            image: pods.image.into(),
            name: pods.name.into(),
            service_account: pods.service_account.into(),
            image_pull_secrets: collected(pods.image_pull_secrets.into_iter()),
            job_manager: Some(pods.job_manager).filter(|size| *size != Size::default()).map(SizeModel::recalled).into(),
            task_manager: sets_task_manager.then_some(task_manager).into(),
            labels: collected(pods.labels.into_iter()),
            annotations: collected(pods.annotations.into_iter()),
            env: collected(pods.env.into_iter()),
            secret_env: collected(pods.secret_env.into_iter().map(|(name, from)| (name, secret_key(from)))),
            queue: pods.queue.into(),
            priority_class: pods.priority_class.into(),
            downloads: collected(downloads),
            rest_service_type: pods.rest_service_type.into(),
            ingress: ingress.into(),
            spec_overrides: pods.spec_overrides.map(|json| json.to_string()).into(),
        }
    }
}
