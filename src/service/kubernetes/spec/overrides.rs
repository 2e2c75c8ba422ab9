//! `spec_overrides`, and how one piece of a spec is merged over another.

use serde_json::{Value, json};

use super::refusal;
use crate::ledger::Pods;
use crate::problem::Result;

/// Merges the user's JSON over `spec`. Its `flinkConfiguration` is left for the options, which have their own checks.
pub fn apply(spec: &mut Value, pods: &Pods) -> Result<()> {
    let Some(Value::Object(mut overrides)) = pods.spec_overrides.clone() else { return Ok(()) };
    let refused = |detail: String| Err(refusal("This override cannot be set", detail));
    let is_object = |field: &&str| overrides.get(*field).is_none_or(Value::is_object);
    let parts = ["job", "flinkConfiguration", "podTemplate", "jobManager", "taskManager"];
    if let Some(field) = parts.iter().find(|field| !is_object(field)) {
        return refused(format!("In `spec_overrides`, `{field}` must be an object."));
    }
    let mut job = overrides.get("job").and_then(Value::as_object).into_iter().flatten();
    if let Some((field, _)) = job.find(|(field, _)| *field != "autoscalerResetNonce") {
        return refused(format!(
            "`spec_overrides` sets `job.{field}`, but the provider starts and stops the job through `job`. Use the deployment's \
             own attributes, such as `program_args`, `upgrade_mode`, `suspended` and `starting_savepoint`."
        ));
    } else if overrides.get("mode").is_some_and(|mode| mode != "native") {
        return refused("`spec_overrides` sets `mode`, but only in native mode does Flink fetch its jar.".to_owned());
    } else if overrides.contains_key("spec") {
        return refused("`spec_overrides` is the spec itself. Remove the `spec` around its fields.".to_owned());
    }
    overrides.remove("flinkConfiguration");
    merge(spec, &Value::Object(overrides));
    Ok(())
}

/// A JSON merge patch, except that lists of named things, such as containers and volumes, are merged by name.
pub fn merge(base: &mut Value, patch: &Value) {
    match (&mut *base, patch) {
        (Value::Object(fields), Value::Object(changes)) => {
            for (name, change) in changes {
                match change {
                    Value::Null => drop(fields.remove(name)),
                    _ => merge(fields.entry(name).or_insert(Value::Null), change),
                }
            }
        }
        (Value::Array(items), Value::Array(changes)) if changes.iter().all(|change| change["name"].is_string()) => {
            for change in changes {
                // One volume may be mounted in several places.
                let is_same = |item: &Value| item["name"] == change["name"] && item["mountPath"] == change["mountPath"];
                match items.iter_mut().find(|item| is_same(item)) {
                    Some(item) => merge(item, change),
                    None => items.push(merged(change)),
                }
            }
        }
        (_, Value::Object(_)) => *base = merged(patch),
        (_, Value::Array(changes)) => *base = changes.iter().map(merged).collect(),
        _ => *base = patch.clone(),
    }
}

/// `patch` without its nulls.
pub fn merged(patch: &Value) -> Value {
    let mut fresh = json!({});
    merge(&mut fresh, patch);
    fresh
}
