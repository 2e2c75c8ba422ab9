//! The `spec` of a FlinkDeployment, made from a deployment's settings. No I/O.

mod downloads;
mod empty_start;
mod options;
mod overrides;
mod pods;

use std::collections::BTreeMap;

pub use downloads::check_source as check_download;
pub use empty_start::empty_start;
pub use options::{CHECKPOINT_KEYS, SAVEPOINT_KEYS, flatten, for_job as options, has_ha};
pub use overrides::{merge, merged};
pub use pods::MAIN;
use serde_json::{Value, json};

use super::syntax;
use crate::ledger::{Deployment, Ingress, JobSettings, Pods, Policy, Size, UpgradeMode};
use crate::problem::{Problem, Result};
use crate::service::flink::options::{CHECKPOINT_DIRECTORY, directory};

/// The spec is repeated in an annotation, and an object's annotations may take 256 KiB.
const MOST_BYTES: usize = 200 << 10;

fn refusal(summary: &str, detail: impl Into<String>) -> Problem {
    Problem::new(summary, detail).at("kubernetes")
}

fn misspelt(why: String) -> Problem {
    refusal("Invalid kubernetes", format!("A quantity or the version cannot be read: {why}."))
}

pub fn pods_of(job: &JobSettings) -> Result<&Pods> {
    job.kubernetes.as_deref().ok_or_else(|| {
        let detail = "On Kubernetes each job has a cluster of its own. Say at least which Flink it runs:\n\n  \
                      kubernetes = { flink_version = \"1.20\" }";
        refusal("`kubernetes` is required", detail)
    })
}

/// Refuses what the operator would refuse or ignore, and what would put the job's state at risk.
pub fn check(job: &JobSettings, policy: &Policy) -> Result<()> {
    let pods = pods_of(job)?;
    let options = options::written(job, policy)?;
    if pods.flink_version.is_empty() {
        return Ok(());
    }
    let spec = cluster(pods)?;
    parallelism(job, &spec, &options)?;
    check_pull_policy(&spec)?;
    if spec["flinkVersion"].as_str().is_some_and(|version| version.starts_with("v1_")) {
        options::check_fits_on_lines(&options, &job.program_args)?;
        options::check_not_trimmed(&job.program_args)?;
    } else {
        options::check_nests(&options)?;
    }
    if spec["jobManager"]["replicas"].as_u64() > Some(1) && !policy.keeps_state() && !options::has_ha(&options) {
        let detail = "Standby JobManagers need high availability, which a stateless job does not get by itself. Remove \
                      `job_manager.replicas`, or set `high-availability.type` and `high-availability.storageDir`.";
        return Err(refusal("Several JobManagers need high availability", detail));
    }
    if policy.keeps_state() {
        check_lasts(&spec, "savepoint_directory", policy.savepoint_directory.as_deref())?;
        check_lasts(&spec, "flink_configuration", CHECKPOINT_DIRECTORY.find(&options))?;
    }
    if json!([spec, options, job.program_args]).to_string().len() > MOST_BYTES {
        let detail = format!(
            "On Kubernetes, arguments, options and pod settings may take {} KiB in all. Pass a file's location instead.",
            MOST_BYTES >> 10
        );
        return Err(Problem::new("The deployment is too large", detail));
    }
    Ok(())
}

/// The API server takes any text here. The operator fails on it, but only once the old job has been stopped.
fn check_pull_policy(spec: &Value) -> Result<()> {
    let policy = &spec["imagePullPolicy"];
    if policy.is_null() || ["Always", "IfNotPresent", "Never"].iter().any(|known| policy == known) {
        return Ok(());
    }
    let detail = format!("In `spec_overrides`, `imagePullPolicy` is {policy}. Write Always, IfNotPresent or Never.");
    Err(refusal("Invalid spec_overrides", detail))
}

/// A directory on a pod's own disk takes savepoints without complaint, and vanishes with the pod.
fn check_lasts(spec: &Value, attribute: &'static str, written: Option<&str>) -> Result<()> {
    let Some(directory) = written.map(directory) else { return Ok(()) };
    let detail = match directory.split_once(':') {
        Some(("file", path)) if !pods::share(spec, path) => format!(
            "{directory} is on each pod's own disk, so the state would vanish with the pods. Use a bucket, or mount a volume \
             there that all of the job's pods share, in the `podTemplate` of `kubernetes.spec_overrides`."
        ),
        Some(("az", _)) => format!("Flink cannot write to {directory}. {AZURE_ADVICE}"),
        _ => return Ok(()),
    };
    Err(Problem::new("The job's state would not last", detail).at(attribute))
}

pub const AZURE_ADVICE: &str = "Write it as abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH.";

/// The whole spec, short of what differs from one start to the next.
pub fn of(deployment: &Deployment, jar: &str, options: &BTreeMap<String, String>) -> Result<Value> {
    let Deployment { job, policy, .. } = deployment;
    let mut spec = cluster(pods_of(&deployment.job)?)?;
    let generated = json!({
        "flinkConfiguration": options,
        "job": {
            "jarURI": jar,
            "entryClass": job.entry_class,
            "args": job.program_args,
            "parallelism": parallelism(job, &spec, options)?,
            "allowNonRestoredState": policy.allow_non_restored_state,
            "state": "running",
            "upgradeMode": match policy.upgrade_mode {
                UpgradeMode::Savepoint => "savepoint",
                UpgradeMode::LastState => "last-state",
                UpgradeMode::Stateless => "stateless",
            },
        },
    });
    merge(&mut spec, &generated);
    Ok(spec)
}

/// A spec that the operator is sure to parse and its webhook to accept after `spec`, for an object that is being deleted.
pub fn plain(spec: &Value) -> Value {
    let role = json!({ "resource": { "memory": "2048m" } });
    let mut plain = json!({
        "serviceAccount": "flink",
        "jobManager": role,
        "taskManager": role,
        // With this, the ConfigMaps of high availability go too.
        "flinkConfiguration": { "high-availability.type": "kubernetes" },
        "job": { "parallelism": 1, "state": "suspended", "upgradeMode": "stateless" },
    });
    merge(&mut plain, &json!({ "flinkVersion": spec["flinkVersion"], "mode": spec["mode"] }));
    plain
}

/// Everything but the job and Flink's options.
fn cluster(pods: &Pods) -> Result<Value> {
    let version = syntax::flink_version(&pods.flink_version).map_err(misspelt)?;
    let official = || format!("flink:{}", pods.flink_version.trim_start_matches(['v', 'V']).replace('_', "."));
    let generated = json!({
        "mode": "native",
        "image": pods.image.clone().unwrap_or_else(official),
        "flinkVersion": version,
        "serviceAccount": pods.service_account.as_deref().unwrap_or("flink"),
        "podTemplate": pods::common(pods)?,
        "jobManager": role(&pods.job_manager, pods::for_role(pods, &pods.job_manager, false)?)?,
        "taskManager": role(&pods.task_manager, pods::for_role(pods, &pods.task_manager, true)?)?,
        "ingress": pods.ingress.as_ref().map(ingress),
    });
    let mut spec = merged(&generated);
    overrides::apply(&mut spec, pods)?;
    Ok(spec)
}

fn role(size: &Size, template: Value) -> Result<Value> {
    let cpu = syntax::cores(size.cpu.as_deref().unwrap_or("1")).map_err(misspelt)?;
    let memory = syntax::mebibytes(size.memory.as_deref().unwrap_or("2Gi")).map_err(misspelt)?;
    Ok(
        json!({ "resource": { "cpu": cpu, "memory": format!("{memory}m") }, "replicas": size.replicas, "podTemplate": template }),
    )
}

fn ingress(ingress: &Ingress) -> Value {
    let tls = ingress.tls_secret.as_ref().map(|secret| json!([{ "secretName": secret }]));
    json!({ "template": ingress.template, "className": ingress.class_name, "annotations": ingress.annotations, "tls": tls })
}

/// Where the Ingress of the FlinkDeployment `name` serves Flink's web UI.
pub fn web_url(ingress: &Ingress, name: &str, namespace: &str) -> String {
    let place = ingress.template.replace("{{name}}", name).replace("{{namespace}}", namespace);
    // A path may end in a regular expression, for the controller to rewrite it by.
    let place = place.split('(').next().unwrap_or_default().trim_end_matches('/');
    let scheme = if ingress.tls_secret.is_some() { "https" } else { "http" };
    if place.contains("://") { format!("{place}/") } else { format!("{scheme}://{place}/") }
}

/// The operator passes `tls` on as it is, and a controller serves a certificate only for the hosts that it lists.
pub fn list_tls_host(spec: &mut Value, ingress: &Ingress, name: &str, namespace: &str) {
    let url = url::Url::parse(&web_url(ingress, name, namespace)).ok();
    if let Some((tls, host)) = spec.pointer_mut("/ingress/tls/0").zip(url.as_ref().and_then(url::Url::host_str))
        && tls.is_object()
        && tls["hosts"].is_null()
    {
        tls["hosts"] = json!([host]);
    }
}

/// The operator ignores `parallelism` once the number of TaskManagers is fixed.
fn parallelism(job: &JobSettings, spec: &Value, options: &BTreeMap<String, String>) -> Result<u64> {
    let number = |key: &str| options.get(key).and_then(|value| value.trim().parse::<u64>().ok());
    let wanted = job.parallelism.map(u64::from).or(number("parallelism.default"));
    let Some(replicas) = spec["taskManager"]["replicas"].as_u64() else { return Ok(wanted.unwrap_or(1)) };
    let slots = replicas.saturating_mul(number(options::SLOTS).unwrap_or(1));
    if wanted.is_some_and(|wanted| wanted != slots) {
        let detail = format!(
            "With `task_manager.replicas`, the job's parallelism is replicas times slots, here {slots}. Remove one of them, or \
             make them agree."
        );
        return Err(Problem::new("`parallelism` would be ignored", detail).at("parallelism"));
    }
    Ok(slots)
}

#[cfg(test)]
mod tests;
