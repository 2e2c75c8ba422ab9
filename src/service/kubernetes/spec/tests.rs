use super::*;
use crate::ledger::Download;

fn job(change: impl FnOnce(&mut Pods)) -> JobSettings {
    let mut pods = Pods { flink_version: "1.20".into(), ..Pods::default() };
    change(&mut pods);
    JobSettings { kubernetes: Some(Box::new(pods)), restart_enabled: true, ..JobSettings::default() }
}

fn refusal_of(overrides: Value, directory: &str) -> Option<String> {
    let policy = Policy { savepoint_directory: Some(directory.into()), ..Policy::default() };
    check(&job(|pods| pods.spec_overrides = Some(overrides)), &policy).err().map(|problem| problem.to_string())
}

#[test]
fn overrides_cannot_switch_off_what_the_promise_rests_on() {
    for (overrides, named) in [
        (json!({ "job": { "upgradeMode": "stateless" } }), "job.upgradeMode"),
        (json!({ "job": { "initialSavepointPath": null } }), "job.initialSavepointPath"),
        (json!({ "job": null }), "`job`"),
        (json!({ "mode": "standalone" }), "`mode`"),
        (json!({ "flinkConfiguration": null }), "`flinkConfiguration`"),
        (json!({ "flinkConfiguration": { "high-availability": { "type": "NONE" } } }), "high-availability.type"),
        (json!({ "flinkConfiguration": { "kubernetes.operator.job.restart.failed": true } }), "job.restart.failed"),
        (json!({ "flinkConfiguration": { "taskmanager.memory.process.size": "8g" } }), "task_manager.memory"),
        (json!({ "flinkConfiguration": { "job-result-store.delete-on-commit": true } }), "stopped job again"),
        (json!({ "flinkConfiguration": { " execution.savepoint.path": "x" } }), "execution.savepoint.path"),
        (json!({ "flinkConfiguration": { "state.checkpoints.dir": "/tmp" } }), "file:///tmp"),
    ] {
        let refusal = refusal_of(overrides.clone(), "s3://state").unwrap_or_default();
        assert!(refusal.contains(named), "{overrides}: {refusal}");
    }
    assert_eq!(
        refusal_of(json!({ "imagePullPolicy": "Always", "flinkConfiguration": { "a": 1 } }), "s3://state"),
        None
    );
}

#[test]
fn a_local_directory_must_be_on_a_volume_that_outlives_the_pods() {
    let mounting = |source: &str| {
        let main =
            json!({ "name": "flink-main-container", "volumeMounts": [{ "name": "state", "mountPath": "/state/" }] });
        json!({ "podTemplate": { "spec": { "containers": [main], "volumes": [{ "name": "state", source: {} }] } } })
    };
    assert_eq!(refusal_of(mounting("persistentVolumeClaim"), "file:///state/savepoints"), None);
    for (overrides, directory) in [
        (json!({}), "/state"),
        (mounting("emptyDir"), "/state"),
        (mounting("nfs"), "/state-2"),
        (json!({ "jobManager": mounting("nfs") }), "/state"),
    ] {
        assert!(refusal_of(overrides, directory).is_some_and(|refusal| refusal.contains("vanish")), "{directory}");
    }
}

#[test]
fn overrides_add_to_the_generated_containers() {
    let main = json!({ "name": "flink-main-container", "env": [{ "name": "B", "value": "2" }] });
    let job = job(|pods| {
        pods.env = [("A".into(), "$(HOME)".into())].into();
        pods.spec_overrides = Some(json!({ "podTemplate": { "spec": { "containers": [{ "name": "log" }, main] } } }));
    });
    let containers = &cluster(pods_of(&job).unwrap()).unwrap()["podTemplate"]["spec"]["containers"];
    assert_eq!(containers[0]["env"], json!([{ "name": "A", "value": "$$(HOME)" }, { "name": "B", "value": "2" }]));
    assert_eq!(containers[1], json!({ "name": "log" }));
}

#[test]
fn a_parallelism_that_the_operator_would_ignore_is_refused() {
    let mut job = job(|pods| (pods.task_manager.replicas, pods.slots) = (Some(2), Some(3)));
    job.parallelism = Some(6);
    assert_eq!(check(&job, &Policy::default()), Ok(()));
    job.parallelism = Some(4);
    assert_eq!(check(&job, &Policy::default()).unwrap_err().attribute, Some("parallelism"));
}

#[test]
fn a_download_gets_its_source_as_one_argument() {
    for (source, expected) in [
        ("S3://models/a b;$(c)", ":s3,provider=AWS,env_auth=true:models/a b;$$(c)"),
        ("https://files.example/a b.bin", "https://files.example/a%20b.bin"),
        ("hf://datasets/owner/name@v1/dir/file.json", "dir/file.json"),
    ] {
        let download = Download { source: source.into(), directory: "/data".into(), secret: None, image: None };
        let container = downloads::container(&download).unwrap();
        assert!(container["command"].as_array().unwrap().contains(&json!(expected)), "{container}");
    }
    for wrong in
        ["http://files.example/a", "https://me:pw@files.example/a", "https://files.example", "hf://name", "s3://"]
    {
        assert!(check_download(wrong).is_err(), "{wrong}");
    }
}

#[test]
fn what_the_operator_would_garble_or_choke_on_is_refused() {
    assert!(refusal_of(json!({ "imagePullPolicy": "always" }), "s3://state").unwrap().contains("IfNotPresent"));

    let refused = |version: &str, argument: &str, keys: &[&str]| {
        let mut job = job(|pods| pods.flink_version = version.into());
        job.program_args = vec![argument.to_owned()];
        job.flink_configuration = keys.iter().map(|key| (key.to_string(), "rocksdb".to_owned())).collect();
        check(&job, &Policy::default()).err().and_then(|problem| problem.attribute)
    };
    let overlapping = ["state.backend", "state.backend.incremental"];
    assert_eq!(refused("1.20", "#ops", &[]), Some("program_args"));
    assert_eq!(refused("1.20", "ops", &overlapping), None);
    for trimmed in ["", " ", "ops ", "\tops", "\u{3000}ops"] {
        assert_eq!((refused("1.20", trimmed, &[]), refused("2.0", trimmed, &[])), (Some("program_args"), None));
    }
    assert_eq!(options::check_not_trimmed(&["a b", "", " a;b "].map(str::to_owned)), Ok(()));
    assert_eq!(refused("2.0", "#ops", &[]), None);
    assert_eq!(refused("2.0", "ops", &overlapping), Some("flink_configuration"));
}
