//! Just enough of the operator's CRDs for the API server to refuse a misspelt field or a wrong type.

use std::fs;

use anyhow::Result;
use serde_json::{Map, Value, json};

pub fn definitions() -> Result<Vec<String>> {
    let Some(directory) = std::env::var_os("FLINK_OPERATOR_CRDS") else {
        return Ok(vec![definition("FlinkDeployment", deployment()), definition("FlinkStateSnapshot", snapshot())]);
    };
    let paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    let is_yaml = |path: &&std::path::PathBuf| path.extension().is_some_and(|it| it == "yml" || it == "yaml");
    paths.iter().filter(is_yaml).map(|path| Ok(fs::read_to_string(path)?)).collect()
}

/// An object with these fields, by type. The type `any` is an object with whatever fields.
fn object(typed: &[(&str, &str)], nested: Value) -> Value {
    let mut properties: Map<_, _> = nested.as_object().cloned().unwrap_or_default();
    for (kind, names) in typed {
        let schema = match *kind {
            "any" => json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true }),
            _ => json!({ "type": kind }),
        };
        properties.extend(names.split(' ').map(|name| (name.to_owned(), schema.clone())));
    }
    json!({ "type": "object", "properties": properties })
}

fn one_of(words: &[&str]) -> Value {
    json!({ "type": "string", "enum": words })
}

fn deployment() -> Value {
    let resource = object(&[("number", "cpu"), ("string", "memory ephemeralStorage")], json!({}));
    let role = object(&[("integer", "replicas"), ("any", "podTemplate")], json!({ "resource": resource }));
    let job = object(
        &[
            ("string", "jarURI entryClass initialSavepointPath"),
            ("integer", "parallelism savepointRedeployNonce autoscalerResetNonce"),
            ("boolean", "allowNonRestoredState"),
        ],
        json!({
            "args": { "type": "array", "items": { "type": "string" } },
            "state": one_of(&["running", "suspended"]),
            "upgradeMode": one_of(&["savepoint", "last-state", "stateless"]),
        }),
    );
    object(
        &[
            ("string", "image imagePullPolicy serviceAccount mode"),
            ("integer", "restartNonce"),
            ("any", "flinkConfiguration logConfiguration podTemplate ingress"),
        ],
        json!({ "flinkVersion": one_of(&["v1_20", "v2_0", "v2_1", "v2_2"]), "jobManager": role, "taskManager": role, "job": job }),
    )
}

fn snapshot() -> Value {
    let savepoint = object(&[("string", "path formatType"), ("boolean", "disposeOnDelete alreadyExists")], json!({}));
    object(&[("integer", "backoffLimit"), ("any", "jobReference checkpoint")], json!({ "savepoint": savepoint }))
}

fn definition(kind: &str, spec: Value) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({ "openAPIV3Schema": object(&[("any", "status")], json!({ "spec": spec })) });
    let version = json!({ "name": "v1beta1", "served": true, "storage": true, "subresources": { "status": {} }, "schema": schema });
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{plural}.flink.apache.org") },
        "spec": { "group": "flink.apache.org", "scope": "Namespaced", "names": { "kind": kind, "plural": plural }, "versions": [version] },
    });
    definition.to_string()
}
