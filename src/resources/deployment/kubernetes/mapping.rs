//! From the attribute to the ledger's [`Pods`], and back for an import.

use std::collections::BTreeMap;

use tfplug::{Map, Value};

use super::validators::{GPU_VENDORS, SERVICE_TYPES, mount_path, overrides, spelled};
use super::{DownloadModel, IngressModel, KubernetesModel, SecretKeyModel, SizeModel, TaskManagerModel, VolumeModel};
use crate::ledger::{Download, Ingress, Pods, SecretKey, Size, Volume};
use crate::resources::text::trimmed;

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
