//! The files that a kubelet makes of ConfigMaps and of a pod's annotations.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::{MAIN, items, text};

/// Writes them below `root`, where the pod's main container mounts them.
pub fn write(pod: &Value, root: &Path, config_map: impl Fn(&str) -> Result<Value>) -> Result<()> {
    let main = items(&pod["spec"]["containers"]).filter(|container| container["name"] == MAIN);
    for mount in main.flat_map(|main| items(&main["volumeMounts"])) {
        let Some(volume) = items(&pod["spec"]["volumes"]).find(|it| it["name"] == mount["name"]) else { continue };
        let directory = root.join(text(&mount["mountPath"]).trim_start_matches('/'));
        let write = |item: &Value, content: &Value| {
            fs::create_dir_all(&directory)?;
            fs::write(directory.join(text(&item["path"])), text(content))
        };
        for item in items(&volume["configMap"]["items"]) {
            write(item, &config_map(text(&volume["configMap"]["name"]))?["data"][text(&item["key"])])?;
        }
        for item in items(&volume["downwardAPI"]["items"]) {
            let key = text(&item["fieldRef"]["fieldPath"]).split('\'').nth(1).unwrap_or_default();
            write(item, &pod["metadata"]["annotations"][key])?;
        }
    }
    Ok(())
}
