use serde_json::json;

use super::*;

const ORIGIN: &str = "s3://state/a/savepoint-1";
const NEWER: &str = "s3://state/b/savepoint-2";

/// An object whose spec wants `wanted`, after the operator acted on `reconciled` in `mode`.
fn object(wanted: &str, (reconciled, mode): (&str, &str), state: &str, path: &str) -> Object {
    let job = json!({ "state": reconciled, "upgradeMode": mode, "savepointRedeployNonce": 1 });
    Object(json!({
        "metadata": { "generation": 4 },
        "spec": { "job": { "state": wanted, "savepointRedeployNonce": 1, "initialSavepointPath": ORIGIN } },
        "status": {
            "observedGeneration": 4,
            "jobManagerDeploymentStatus": "READY",
            "jobStatus": { "state": state, "upgradeSavepointPath": path, "startTime": "7" },
            "reconciliationStatus": { "state": "DEPLOYED", "lastReconciledSpec": json!({ "spec": { "job": job } }).to_string() },
        },
    }))
}

#[test]
fn the_status_of_the_job_before_says_nothing_of_the_next() {
    for state in ["RUNNING", "FINISHED", "FAILED"] {
        let mut next = object("running", ("running", "savepoint"), state, NEWER);
        next.0["spec"]["job"]["savepointRedeployNonce"] = json!(2);
        assert!(next.is_live() && !next.is_running(), "{state}");
        assert_eq!((next.last_snapshot(), next.start_time()), (None, None));
    }
}

#[test]
fn only_a_new_savepoint_of_a_job_that_was_stopped_counts() {
    let stopped = |mode, path| object("suspended", ("suspended", mode), "FINISHED", path);
    assert_eq!(stopped("savepoint", NEWER).stop_savepoint().unwrap().path, NEWER);
    for (mode, path) in [
        ("savepoint", ORIGIN),
        ("savepoint", PLACEHOLDER),
        ("savepoint", "s3://state/b/chk-9"),
        ("last-state", NEWER),
        ("stateless", NEWER),
    ] {
        assert_eq!(stopped(mode, path).stop_savepoint(), None, "{mode} {path}");
    }
    let mut rescaled_before = stopped("savepoint", NEWER);
    let stopping = Stopping { earlier_path: Some(NEWER.into()), ..Stopping::default() };
    rescaled_before.0["metadata"]["annotations"][STOPPING] = json!(json!(stopping).to_string());
    assert_eq!(rescaled_before.stop_savepoint(), None);
}

#[test]
fn a_job_that_the_operator_will_restart_has_not_ended() {
    assert!(object("running", ("suspended", "savepoint"), "FINISHED", NEWER).is_live());
    assert!(object("running", ("suspended", "savepoint"), "CANCELED", NEWER).is_live());
    let mut edited = object("running", ("running", "savepoint"), "FAILED", NEWER);
    assert_eq!(edited.sighting(), Sighting::Ended(Ending::Failed));
    edited.0["metadata"]["generation"] = json!(5);
    assert!(edited.is_live());
}

#[test]
fn a_cancelled_job_has_ended_although_its_generation_is_never_observed() {
    let mut cancelled = object("suspended", ("suspended", "savepoint"), "CANCELED", "s3://state/b/chk-9");
    cancelled.0["metadata"]["generation"] = json!(5);
    cancelled.0["status"]["reconciliationStatus"]["state"] = json!("UPGRADING");
    assert_eq!(cancelled.sighting(), Sighting::Ended(Ending::Cancelled));
    assert_eq!(cancelled.last_snapshot().unwrap().kind, SnapshotKind::Checkpoint);
}

#[test]
fn additions_are_no_edit() {
    let written = json!({ "cpu": 1.0, "args": ["a"], "none": [], "containers": [{ "name": "main" }] });
    let actual =
        json!({ "cpu": 1, "args": ["a"], "more": 1, "containers": [{ "name": "x" }, { "name": "main", "b": 1 }] });
    assert!(holds(&actual, &written));
    for (field, value) in
        [("cpu", json!(2)), ("args", json!(["a", "b"])), ("none", json!(["a"])), ("containers", json!([]))]
    {
        let mut edited = actual.clone();
        edited[field] = value;
        assert!(!holds(&edited, &written), "{field}");
    }
}

#[test]
fn a_job_that_is_yet_to_be_submitted_has_not_failed() {
    let mut starting = object("running", ("running", "savepoint"), "RECONCILING", ORIGIN);
    starting.0["status"]["error"] = json!("Job Not Found");
    assert_eq!(starting.start_error(), None);
}

#[test]
fn a_job_on_which_the_operator_is_stuck_has_ended() {
    let mut failed = object("running", ("running", "stateless"), "FAILED", "");
    failed.0["metadata"]["generation"] = json!(5);
    failed.0["status"]["error"] = json!("Latest checkpoint not externally addressable, manual recovery required.");
    assert_eq!(failed.sighting(), Sighting::Ended(Ending::Failed));
}
