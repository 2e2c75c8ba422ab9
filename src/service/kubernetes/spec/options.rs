//! The options of Flink and of the operator that a job is started with.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{pods, pods_of};
use crate::ledger::{Deployment, JobSettings, Policy};
use crate::problem::{Problem, Result};
use crate::service::flink::options::{self as flink, CHECKPOINT_DIRECTORY};

type Options = BTreeMap<String, String>;

pub const SLOTS: &str = "taskmanager.numberOfTaskSlots";
/// Older operators know only the older names, and newer Flinks prefer the newer.
pub const SAVEPOINT_KEYS: [&str; 2] = ["execution.checkpointing.savepoint-dir", "state.savepoints.dir"];
pub const CHECKPOINT_KEYS: [&str; 2] = ["execution.checkpointing.dir", "state.checkpoints.dir"];
const HA_KEYS: [&str; 2] = ["high-availability.type", "high-availability"];
/// The operator refuses these options, or overwrites them from the spec. With the attribute to use instead.
const RESERVED: [(&str, &str); 13] = [
    ("kubernetes.namespace", "project"),
    ("kubernetes.cluster-id", "kubernetes.name"),
    ("high-availability.cluster-id", "kubernetes.name"),
    ("kubernetes.container.image", "kubernetes.image"),
    ("kubernetes.container.image.ref", "kubernetes.image"),
    ("kubernetes.service-account", "kubernetes.service_account"),
    ("kubernetes.jobmanager.replicas", "kubernetes.job_manager.replicas"),
    ("kubernetes.jobmanager.cpu.amount", "kubernetes.job_manager.cpu"),
    ("kubernetes.taskmanager.cpu.amount", "kubernetes.task_manager.cpu"),
    ("jobmanager.memory.process.size", "kubernetes.job_manager.memory"),
    ("taskmanager.memory.process.size", "kubernetes.task_manager.memory"),
    ("kubernetes.pod-template-file.default", "kubernetes.spec_overrides"),
    ("pipeline.jars", "source"),
];
const FORGETS_RESULTS: &str = "job-result-store.delete-on-commit";

/// Set on every object, because an administrator can change the operator's defaults. With what another value would do.
const PINNED: [(&str, &str, &str); 9] = [
    ("job.upgrade.last-state.job-cancel.enabled", "true", "hide a cancelled job's last checkpoint"),
    ("savepoint.cleanup.enabled", "false", "let the operator delete savepoints. Use `keep_savepoints`"),
    ("savepoint.dispose-on-delete", "false", "let the operator delete savepoints. Use `keep_savepoints`"),
    ("job.drain-on-savepoint-deletion", "false", "fire all timers at every stop"),
    ("job.savepoint-on-deletion", "false", "keep a job that cannot start from being removed"),
    ("deployment.rollback.enabled", "false", "let the operator start a job by its own choice. Use `rollback`"),
    ("job.restart.failed", "false", "let the operator start a job by its own choice. Use a restart strategy"),
    ("cluster.health-check.enabled", "false", "let the operator start a job by its own choice"),
    ("pod-template.merge-arrays-by-name", "true", "mix up the containers and volumes of the pod templates"),
];

fn pinned() -> impl Iterator<Item = (String, &'static str, &'static str)> {
    PINNED.into_iter().map(|(key, value, harm)| (format!("kubernetes.operator.{key}"), value, harm))
}

/// Newer operators accept nested options too.
pub fn flatten(options: &Value) -> Options {
    let mut flat = Options::new();
    for (key, value) in options.as_object().into_iter().flatten() {
        match value {
            Value::Object(_) => flat.extend(flatten(value).into_iter().map(|(rest, it)| (format!("{key}.{rest}"), it))),
            Value::String(text) => drop(flat.insert(key.clone(), text.clone())),
            Value::Null => {}
            other => drop(flat.insert(key.clone(), other.to_string())),
        }
    }
    flat
}

pub fn has_ha(options: &Options) -> bool {
    HA_KEYS.iter().find_map(|key| options.get(*key)).is_some_and(|kind| !kind.trim().eq_ignore_ascii_case("none"))
}

/// The options that the user wrote, in `flink_configuration` or through `kubernetes`, once they are checked.
pub fn written(job: &JobSettings, policy: &Policy) -> Result<Options> {
    let pods = pods_of(job)?;
    let overridden = pods.spec_overrides.as_ref().map(|overrides| flatten(&overrides["flinkConfiguration"]));
    let entries = job.flink_configuration.clone().into_iter().chain(overridden.unwrap_or_default());
    let mut options: Options = entries.map(|(key, value)| (key.trim().to_owned(), value)).collect();
    flink::check(&JobSettings { flink_configuration: options.clone(), ..job.clone() }, policy)?;

    let refused = |key: &str, why: &str| {
        let detail = format!("This value of {key:?} would {why}.");
        Err(Problem::new("This Flink option cannot be set", detail).at("flink_configuration"))
    };
    if let Some((key, attribute)) = RESERVED.iter().find(|(key, _)| options.contains_key(*key)) {
        return refused(key, &format!("be refused or overwritten by the operator. Use `{attribute}`"));
    } else if options.get(FORGETS_RESULTS).is_some_and(|value| !value.trim().eq_ignore_ascii_case("false")) {
        return refused(FORGETS_RESULTS, "start a stopped job again whenever its JobManager's pod restarts");
    }
    for (key, value, harm) in pinned() {
        if options.get(&key).is_some_and(|written| !written.trim().eq_ignore_ascii_case(value)) {
            return refused(&key, harm);
        }
    }
    if let Some(key) = HA_KEYS.iter().find(|key| options.contains_key(**key) && policy.keeps_state())
        && !has_ha(&options)
    {
        return refused(key, "send the job back to where it started whenever its JobManager's pod restarts");
    }
    let has_volume = pods.job_manager.volume.is_some() || pods.task_manager.volume.is_some();
    for (key, value, attribute) in [
        (SLOTS, pods.slots.map(|slots| slots.to_string()), "task_manager.slots"),
        ("kubernetes.rest-service.exposed.type", pods.rest_service_type.clone(), "rest_service_type"),
        ("io.tmp.dirs", has_volume.then(|| pods::VOLUME_PATH.to_owned()), "volume"),
    ] {
        let Some(value) = value else { continue };
        if options.insert(key.to_owned(), value.clone()).is_some_and(|other| other.trim() != value) {
            return refused(key, &format!("contradict `{attribute}` in `kubernetes`. Remove one of them"));
        }
    }
    Ok(options)
}

/// The operator gives Flink 1.x its options and arguments in a file whose values end at `#` or a line break.
pub fn check_fits_on_lines(options: &Options, arguments: &[String]) -> Result<()> {
    let is_cut = |text: &String| text.contains(['#', '\n', '\r']);
    let (attribute, place) = match (options.iter().find(|(_, value)| is_cut(value)), arguments.iter().position(is_cut))
    {
        (Some((key, _)), _) => ("flink_configuration", format!("The value of {key:?}")),
        (None, Some(index)) => ("program_args", format!("`program_args[{index}]`")),
        (None, None) => return Ok(()),
    };
    let why = format!("{place} has a `#` or a line break, where the operator would cut it short for Flink 1.x");
    Err(not_whole(&why).at(attribute))
}

/// In that file the arguments are one list. Flink trims each that needs no quotes, and drops an empty one at either end.
pub fn check_not_trimmed(arguments: &[String]) -> Result<()> {
    let is_blank = |c: char| c <= ' ' || c.is_whitespace();
    let is_trimmed = |(index, argument): &(usize, &String)| match argument.as_str() {
        "" => *index == 0 || *index == arguments.len() - 1,
        text => text.trim_matches(is_blank) != text && !text.contains([';', '\'', '"']),
    };
    let Some((index, _)) = arguments.iter().enumerate().find(is_trimmed) else { return Ok(()) };
    let why = format!(
        "Through the operator, Flink 1.x loses the spaces around an argument, and an empty first or last argument, as \
         it would with `program_args[{index}]`"
    );
    Err(not_whole(&why).at("program_args"))
}

fn not_whole(why: &str) -> Problem {
    let detail = format!("{why}. Pass it in `kubernetes.env`, encode it, or use Flink 2.0 or later.");
    Problem::new("A value would not reach the job whole", detail)
}

/// The operator gives Flink 2.x its options as nested YAML, in which a name cannot be both a value and a group.
pub fn check_nests(options: &Options) -> Result<()> {
    for key in options.keys() {
        let mut groups = key.match_indices('.').map(|(end, _)| &key[..end]);
        if let Some(group) = groups.find(|group| options.contains_key(*group)) {
            let detail = format!(
                "For Flink 2.x the operator cannot set both {group:?} and {key:?}. Use the first one's current name, \
                 such as \"{group}.type\"."
            );
            return Err(Problem::new("These Flink options overlap", detail).at("flink_configuration"));
        }
    }
    Ok(())
}

pub fn for_job(name: &str, deployment: &Deployment, savepoint_root: Option<&str>) -> Result<Options> {
    let mut deployment = deployment.clone();
    deployment.job.flink_configuration = written(&deployment.job, &deployment.policy)?;
    let mut options = flink::for_job(name, &deployment, &Options::new(), savepoint_root);
    options.extend(pinned().map(|(key, value, _)| (key, value.to_owned())));
    options.entry(SLOTS.to_owned()).or_insert_with(|| "1".to_owned());
    let Some(root) = savepoint_root else { return Ok(options) };

    let checkpoints = CHECKPOINT_DIRECTORY.find(&options).unwrap_or(root).to_owned();
    options.extend(CHECKPOINT_KEYS.map(|key| (key.to_owned(), checkpoints.clone())));
    options.extend(SAVEPOINT_KEYS.map(|key| (key.to_owned(), root.to_owned())));
    options.insert("execution.state-recovery.claim-mode".to_owned(), "NO_CLAIM".to_owned());
    // Without high availability, a JobManager whose pod restarts runs the job again from its first savepoint, or empty.
    if !has_ha(&options) {
        options.insert(HA_KEYS[0].to_owned(), "kubernetes".to_owned());
    }
    options.entry("high-availability.storageDir".to_owned()).or_insert_with(|| format!("{root}/high-availability"));
    Ok(options)
}
