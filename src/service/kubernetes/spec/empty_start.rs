//! Starting a job empty in such a way that the operator knows it to keep state.
//!
//! The operator notes a job that starts without a savepoint as stateless, whatever its `upgradeMode`, and so restarts it
//! empty if it is ever cancelled through Flink. Such a job therefore starts from a savepoint that holds nothing.

use serde_json::{Value, json};

use super::pods::MAIN;

const DIRECTORY: &str = "/opt/flink/empty-state";
const ANNOTATION: &str = "terraform-provider-flink/empty-state";
/// A whole `_metadata` file: Flink's magic number, format 3, checkpoint 0, no master states and no operator states.
const METADATA: &str = concat!("I`g-", "\0\0\0\x03", "\0\0\0\0\0\0\0\0", "\0\0\0\0", "\0\0\0\0");

/// What to merge into the spec. The file comes from the pod's own annotation, so nothing has to be written anywhere.
pub fn empty_start() -> Value {
    let file =
        json!({ "path": "_metadata", "fieldRef": { "fieldPath": format!("metadata.annotations['{ANNOTATION}']") } });
    let pod = json!({
        "metadata": { "annotations": { ANNOTATION: METADATA } },
        "spec": {
            "containers": [{ "name": MAIN, "volumeMounts": [{ "name": "flink-empty-state", "mountPath": DIRECTORY }] }],
            "volumes": [{ "name": "flink-empty-state", "downwardAPI": { "items": [file] } }],
        },
    });
    json!({ "job": { "initialSavepointPath": format!("file://{DIRECTORY}") }, "jobManager": { "podTemplate": pod } })
}
