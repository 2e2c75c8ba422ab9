//! The Flink options that a job is started with, and those that a user may not set.

use std::collections::BTreeMap;

use crate::ledger::{Deployment, JobSettings, Policy};
use crate::problem::{Problem, Result};

type Options = BTreeMap<String, String>;

/// An option's name, followed by the older names that Flink still reads.
pub struct Names(&'static [&'static str]);

pub const SAVEPOINT_DIRECTORY: Names =
    Names(&["execution.checkpointing.savepoint-dir", "state.savepoints.dir", "savepoints.state.backend.fs.dir"]);
pub const CHECKPOINT_DIRECTORY: Names =
    Names(&["execution.checkpointing.dir", "state.checkpoints.dir", "state.backend.fs.checkpointdir"]);
pub const OWN_SUBDIRECTORY: Names =
    Names(&["execution.checkpointing.create-subdir", "state.checkpoints.create-subdir"]);
const RESTART_STRATEGY: Names = Names(&["restart-strategy.type", "restart-strategy"]);
const INTERVAL: Names = Names(&["execution.checkpointing.interval"]);
pub const RETENTION: Names = Names(&["execution.checkpointing.externalized-checkpoint-retention"]);
const RESTORE_PATH: Names = Names(&["execution.state-recovery.path", "execution.savepoint.path"]);
const CLAIM_MODE: Names = Names(&["execution.state-recovery.claim-mode", "execution.savepoint-restore-mode"]);
const IGNORE_UNCLAIMED: Names =
    Names(&["execution.state-recovery.ignore-unclaimed-state", "execution.savepoint.ignore-unclaimed-state"]);
const CHANGELOG: Names = Names(&["state.changelog.enabled", "state.backend.changelog.enabled"]);
const JOB_ID: Names = Names(&["$internal.pipeline.job-id"]);
pub const RETAIN: &str = "RETAIN_ON_CANCELLATION";

impl Names {
    pub fn find<'a>(&self, options: &'a Options) -> Option<&'a str> {
        self.0.iter().find_map(|name| options.get(*name)).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn has(&self, key: &str) -> bool {
        self.0.contains(&key)
    }

    fn set(&self, options: &mut Options, value: &str) {
        options.insert(self.0[0].to_owned(), value.to_owned());
    }
}

/// A directory as Flink wants it: with a scheme in lower case, and without a trailing slash.
pub fn directory(written: &str) -> String {
    let written = written.trim();
    let spelled = match written.split_once(':') {
        Some((scheme, rest)) if !scheme.contains('/') => format!("{}:{rest}", scheme.to_ascii_lowercase()),
        _ => format!("file://{written}"),
    };
    spelled.trim_end_matches('/').to_owned()
}

/// Refuses an entry of `flink_configuration` that would undermine a hand-over, or be ignored.
pub fn check(job: &JobSettings, policy: &Policy) -> Result<()> {
    for (key, value) in &job.flink_configuration {
        if let Some(why) = objection(key, value, policy.keeps_state(), job.restart_enabled) {
            let detail = format!("In `flink_configuration`, this value of {key:?} {why}.");
            return Err(Problem::new("This Flink option cannot be set", detail).at("flink_configuration"));
        }
    }
    Ok(())
}

fn objection(key: &str, value: &str, keeps_state: bool, restart_enabled: bool) -> Option<&'static str> {
    let (key, is) = (key.trim(), |expected: &str| value.trim().eq_ignore_ascii_case(expected));
    Some(match key {
        _ if RESTORE_PATH.has(key) => {
            "would rewind the job at every start. Use `starting_savepoint`, which is applied once"
        }
        _ if SAVEPOINT_DIRECTORY.has(key) => "has no effect on a single job. Use `savepoint_directory`",
        _ if JOB_ID.has(key) => "would replace the job ID that keeps a second copy from starting. Remove it",
        _ if IGNORE_UNCLAIMED.has(key) && !is("false") => {
            "would drop state without a warning. Use `allow_non_restored_state`"
        }
        _ if CLAIM_MODE.has(key) && !is("NO_CLAIM") => {
            "would let Flink delete the savepoint that a rollback needs. Remove it"
        }
        _ if RETENTION.has(key) && keeps_state && !is(RETAIN) => {
            "would delete the newest state when the job is cancelled. Remove it"
        }
        _ if OWN_SUBDIRECTORY.has(key) && keeps_state && !is("true") => {
            "would mix the checkpoints of several jobs. Remove it"
        }
        _ if CHANGELOG.has(key) && keeps_state && is("true") => {
            "would fail the first checkpoint after every restore that leaves the savepoint for a rollback. Remove it"
        }
        _ if RESTART_STRATEGY.has(key) && !restart_enabled && !["none", "off", "disable"].into_iter().any(is) => {
            "contradicts `restart_enabled = false`. Remove one of them"
        }
        _ => return None,
    })
}

/// Refuses a cluster on which a job with these options could be started, but never upgraded.
pub fn check_cluster(options: &Options, cluster: &Options) -> Result<()> {
    if CHANGELOG.find(options).or(CHANGELOG.find(cluster)).is_some_and(|on| on.eq_ignore_ascii_case("true")) {
        let detail = "With the state changelog, Flink cannot resume from a savepoint and leave it for a rollback. Turn it \
                      off for this job:\n\n  flink_configuration = { \"state.changelog.enabled\" = \"false\" }";
        return Err(Problem::new("The cluster has the state changelog on", detail).at("flink_configuration"));
    }
    Ok(())
}

/// The user's options, and those that let the job be stopped or cancelled without losing its state.
pub fn for_job(name: &str, deployment: &Deployment, cluster: &Options, savepoint_root: Option<&str>) -> Options {
    let written = deployment.job.flink_configuration.iter();
    let mut options: Options = written.map(|(key, value)| (key.trim().to_owned(), value.clone())).collect();
    options.entry("pipeline.name".to_owned()).or_insert_with(|| name.to_owned());
    if !deployment.job.restart_enabled {
        RESTART_STRATEGY.set(&mut options, "none");
    }
    let Some(savepoint_root) = savepoint_root else { return options };
    RETENTION.set(&mut options, RETAIN);
    OWN_SUBDIRECTORY.set(&mut options, "true");
    if INTERVAL.find(&options).or(INTERVAL.find(cluster)).is_none() {
        INTERVAL.set(&mut options, "1 min");
    }
    // Under its newest name, the job's directory beats the cluster's under any name.
    let chosen = CHECKPOINT_DIRECTORY.find(&options).or(CHECKPOINT_DIRECTORY.find(cluster)).map(directory);
    CHECKPOINT_DIRECTORY.set(&mut options, &chosen.unwrap_or_else(|| format!("{savepoint_root}/checkpoints")));
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_a_directory_agree() {
        for written in ["/var/sp", " /var/sp/\r\n", "FILE:///var/sp//", "file:///var/sp"] {
            assert_eq!(directory(written), "file:///var/sp", "{written}");
        }
        assert_eq!(directory("S3://Bucket/Save points/"), "s3://Bucket/Save points");
        assert_eq!(directory("/var/a:b"), "file:///var/a:b");
    }

    #[test]
    fn a_job_can_turn_off_the_clusters_changelog() {
        let changelog = |on: &str| Options::from([("state.changelog.enabled".to_owned(), on.to_owned())]);
        assert!(check_cluster(&Options::new(), &changelog("true")).is_err());
        assert!(check_cluster(&changelog("false"), &changelog("true")).is_ok());
    }

    #[test]
    fn objects_only_to_values_that_undermine_the_hand_over() {
        let retention = RETENTION.0[0];
        assert!(objection(retention, "DELETE_ON_CANCELLATION", true, true).is_some());
        assert!(objection(retention, "DELETE_ON_CANCELLATION", false, true).is_none());
        assert!(objection(retention, " retain_on_cancellation", true, true).is_none());
        assert!(objection(" execution.savepoint.path", "x", false, true).is_some());
        assert!(objection("state.changelog.enabled", "True", true, true).is_some());
        assert!(objection("restart-strategy.type", "fixed-delay", true, true).is_none());
        assert!(objection("restart-strategy.type", "fixed-delay", true, false).is_some());
    }
}
