//! Pod templates.

use std::path::Path;

use serde_json::{Value, json};

use super::{downloads, misspelt, overrides, refusal};
use crate::ledger::{Pods, Size};
use crate::problem::Result;
use crate::service::kubernetes::syntax;

pub const MAIN: &str = "flink-main-container";
pub const VOLUME_PATH: &str = "/flink-volume";
/// The group of the official image's user.
const FLINK_GROUP: u32 = 9999;
/// Volumes that end with their pod, or that cannot be written.
const FLEETING: [&str; 7] = ["emptyDir", "ephemeral", "configMap", "secret", "projected", "downwardAPI", "image"];

/// Kubernetes expands `$(NAME)` in arguments and in the environment.
pub fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// What the pods of the JobManagers and of the TaskManagers have in common.
pub fn common(pods: &Pods) -> Result<Value> {
    if let Some(name) = pods.env.keys().find(|name| pods.secret_env.contains_key(*name)) {
        return Err(refusal("A variable is set twice", format!("Remove {name} from `env` or from `secret_env`.")));
    }
    let plain = pods
        .env
        .iter()
        .map(|(name, value)| json!({ "name": name, "value": Some(literal(value)).filter(|value| !value.is_empty()) }));
    let secret = pods.secret_env.iter().map(|(name, from)| {
        json!({ "name": name, "valueFrom": { "secretKeyRef": { "name": from.secret, "key": from.key } } })
    });
    let mut labels = pods.labels.clone();
    labels.extend(pods.queue.clone().map(|queue| ("kueue.x-k8s.io/queue-name".to_owned(), queue)));
    let pull_secrets: Vec<_> = pods.image_pull_secrets.iter().map(|name| json!({ "name": name })).collect();
    let mut template = json!({
        "metadata": { "labels": labels, "annotations": pods.annotations },
        "spec": {
            "priorityClassName": pods.priority_class,
            "imagePullSecrets": pull_secrets,
            "containers": [{
                "name": MAIN,
                "env": plain.chain(secret).collect::<Vec<_>>(),
                // Why a JobManager crashed then shows in the pod's status.
                "terminationMessagePolicy": "FallbackToLogsOnError",
            }],
        },
    });
    for (index, download) in pods.downloads.iter().enumerate() {
        // Downloads into one directory share its volume.
        let first = pods.downloads.iter().position(|other| other.directory == download.directory).unwrap_or(index);
        let mounts = json!([{ "name": format!("downloads-{first}"), "mountPath": download.directory }]);
        let mut container = downloads::container(download)
            .map_err(|why| refusal("Invalid download", format!("A `source` in `downloads` cannot be used: {why}.")))?;
        (container["name"], container["volumeMounts"]) = (json!(format!("download-{index}")), mounts.clone());
        let spec = json!({
            "securityContext": { "fsGroup": FLINK_GROUP },
            "initContainers": [container],
            "containers": [{ "name": MAIN, "volumeMounts": mounts }],
            "volumes": [{ "name": mounts[0]["name"], "emptyDir": {} }],
        });
        overrides::merge(&mut template["spec"], &spec);
    }
    Ok(template)
}

/// What one kind of pod adds. Null if it adds nothing.
pub fn for_role(pods: &Pods, size: &Size, is_task_manager: bool) -> Result<Value> {
    let mut template = Value::Null;
    // Both kinds share one `io.tmp.dirs`, so if either has a volume, both need the directory.
    if pods.job_manager.volume.is_some() || pods.task_manager.volume.is_some() {
        let mut volume = json!({ "name": "flink-volume", "emptyDir": {} });
        if let Some(claim) = &size.volume {
            let storage = format!("{}Mi", syntax::mebibytes(&claim.size).map_err(misspelt)?);
            let claim = json!({
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": claim.storage_class,
                "resources": { "requests": { "storage": storage } },
            });
            volume = json!({ "name": "flink-volume", "ephemeral": { "volumeClaimTemplate": { "spec": claim } } });
        }
        let main = json!({ "name": MAIN, "volumeMounts": [{ "name": "flink-volume", "mountPath": VOLUME_PATH }] });
        let spec = json!({ "securityContext": { "fsGroup": FLINK_GROUP }, "containers": [main], "volumes": [volume] });
        template = json!({ "spec": spec });
    }
    if pods.gpu_vendor.is_some() && pods.gpus.is_none() {
        return Err(refusal("`gpu_vendor` would be ignored", "Set `task_manager.gpus` too, or remove it."));
    } else if let Some(gpus) = pods.gpus.filter(|gpus| is_task_manager && *gpus > 0) {
        let resource = format!("{}.com/gpu", pods.gpu_vendor.as_deref().unwrap_or("nvidia"));
        let main = json!({ "name": MAIN, "resources": { "limits": { resource: gpus.to_string() } } });
        overrides::merge(&mut template, &json!({ "spec": { "containers": [main] } }));
    }
    Ok(template)
}

/// Whether `path` is on a volume that outlives the pods, for JobManagers and TaskManagers alike.
pub fn share(spec: &Value, path: &str) -> bool {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    ["jobManager", "taskManager"].into_iter().all(|role| {
        let mut pod = spec["podTemplate"]["spec"].clone();
        if spec[role]["podTemplate"]["spec"].is_object() {
            overrides::merge(&mut pod, &spec[role]["podTemplate"]["spec"]);
        }
        let main = list(&pod["containers"]).into_iter().find(|container| container["name"] == MAIN).unwrap_or_default();
        let mounts = list(&main["volumeMounts"]);
        let places = mounts.iter().filter_map(|mount| Some((mount["mountPath"].as_str()?, &mount["name"])));
        let innermost = places.filter(|(at, _)| Path::new(path).starts_with(at)).max_by_key(|(at, _)| at.len());
        let lasts = |volume: &Value| FLEETING.iter().all(|kind| volume[kind].is_null());
        innermost.is_some_and(|(_, name)| list(&pod["volumes"]).iter().any(|it| it["name"] == *name && lasts(it)))
    })
}
