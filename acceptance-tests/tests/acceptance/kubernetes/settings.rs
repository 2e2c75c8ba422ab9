//! The `kubernetes` attribute, and the other settings as this back end honours them.

use anyhow::{Context, Result};
use serde_json::json;
use testbed::flink::Version;
use testbed::job::{Jar, Quirk};
use testbed::kubernetes::Kubernetes;
use testbed::stack::{DEPLOYMENT, Session, Stack, VERSION};
use testbed::terraform::Cli;

use super::{new_stack, set_override, set_pods};

#[test]
fn every_pod_setting_makes_pods_that_the_api_server_accepts() -> Result<()> {
    let (mut stack, cluster) = new_stack()?;
    let volume = json!({ "size": "10Gi", "storage_class": "fast" });
    let sources =
        ["s3://models/a b", "gs://models/b", "az://models/c", "hf://owner/name@v1", "https://files.example/e.bin"];
    let pods = json!({
        "name": "orders", "image": "registry.example/orders:1", "service_account": "orders", "image_pull_secrets": ["registry"],
        "job_manager": { "cpu": "500m", "memory": "1.5Gi", "replicas": 2 },
        "task_manager": { "cpu": 2, "memory": "4Gi", "replicas": 1, "slots": 2, "gpus": 1, "gpu_vendor": "AMD", "volume": volume },
        "labels": { "example.com/team": "a" }, "annotations": { "note": "注文 \"1\"" },
        "env": { "PRICE": "$(5)", "EMPTY": "" }, "secret_env": { "PASSWORD": { "secret": "database", "key": "password" } },
        "queue": "streams", "priority_class": "high", "rest_service_type": "nodeport",
        "downloads": sources.map(|source| json!({ "source": source, "directory": "/models/", "secret": "keys" })),
        "ingress": { "template": "flink.example/{{namespace}}/{{name}}(/|$)(.*)", "class_name": "nginx", "tls_secret": "tls" },
    });
    set_pods(&mut stack, pods);
    // With a jar in the image, the store need not be a bucket.
    let in_image = |stack: &Stack, jar: &str| format!("local://{}/{jar}", stack.workspace.path().display());
    stack.build_at("1.jar", &Jar::new("1"))?;
    stack.config.version.set("source", in_image(&stack, "1.jar"));
    stack.config.provider.remove("store");
    assert_eq!(stack.deploy()?.parallelism, 2);
    assert_eq!(
        stack.workspace.attribute(DEPLOYMENT, "web_url")?,
        format!("https://flink.example/{}/orders/", cluster.namespace)
    );

    let spec = cluster.deployment()?["spec"].take();
    assert_eq!(spec["jobManager"]["resource"], json!({ "cpu": 0.5, "memory": "1536m" }));
    assert_eq!(spec["flinkConfiguration"]["kubernetes.rest-service.exposed.type"], "NodePort");
    assert_eq!(spec["ingress"]["tls"], json!([{ "secretName": "tls", "hosts": ["flink.example"] }]));
    assert_eq!(spec["flinkConfiguration"]["high-availability.type"], "kubernetes");
    let pods = cluster.server.list(&format!("{}?labelSelector=component%3Dtaskmanager", cluster.path("pods")))?;
    let pod = pods.first().context("no TaskManager")?;
    let (main, volumes) = (&pod["spec"]["containers"][0], pod["spec"]["volumes"].as_array().context("no volumes")?);
    assert_eq!(pod["metadata"]["labels"]["kueue.x-k8s.io/queue-name"], "streams");
    assert_eq!(main["resources"]["limits"]["amd.com/gpu"], "1");
    let password = main["env"].as_array().into_iter().flatten().find(|variable| variable["name"] == "PASSWORD");
    let from = json!({ "secretKeyRef": { "name": "database", "key": "password" } });
    assert_eq!(password.map(|variable| &variable["valueFrom"]), Some(&from));
    assert_eq!(
        volumes.iter().map(|volume| &volume["name"]).take(3).collect::<Vec<_>>(),
        ["downloads-0", "files", "flink-volume"]
    );
    assert_eq!(volumes[2]["ephemeral"]["volumeClaimTemplate"]["spec"]["storageClassName"], "fast");
    assert_eq!(pod["spec"]["initContainers"].as_array().map(Vec::len), Some(sources.len()));
    stack.workspace.check_plan_is_empty()?;

    stack.build_at("2.jar", &Jar::new("2"))?;
    stack.config.version.set("source", in_image(&stack, "2.jar"));
    set_pods(&mut stack, json!({ "name": "renamed" }));
    assert_eq!(stack.apply()?.succeeded()?.action(VERSION), "replace");
    assert_eq!(stack.running()?.build, "2");
    assert_eq!(cluster.deployment()?["metadata"]["name"], "renamed");

    stack.config.version.set("source", "2.jar");
    stack.apply()?.failed_with(&["cannot fetch the jar", "bucket"])?;
    stack.destroy()?.succeeded()?;
    assert!(cluster.deployments()?.is_empty());
    stack.journal.read()?.check_exactly_once()
}

#[test]
fn flink_2_gets_its_arguments_whole_and_is_upgraded() -> Result<()> {
    let mut stack = Stack::new(Cli::OpenTofu, Kubernetes::with(Version::V2)?)?;
    let arguments =
        stack.set_arguments(&["#ops", "a: b", "one;two", "it's \"so\"", "two\nlines", "[1, 2]", "007", "注文"]);
    assert_eq!(stack.deploy()?.arguments, arguments);
    stack.build(&Jar::new("2"))?;
    assert_eq!(stack.deploy()?.build, "2");
    stack.finish().map(drop)
}

#[test]
fn what_cannot_be_honoured_is_refused_by_the_plan() -> Result<()> {
    let (mut stack, _cluster) = new_stack()?;
    let task_manager = json!({ "cpu": "1 core", "memory": "2048m" });
    set_pods(
        &mut stack,
        json!({ "flink_version": 1.20, "name": "Orders", "task_manager": task_manager, "labels": { "app": "a" } }),
    );
    stack.plan()?.failed_with(&["in quotes", "'O'", "unit of CPU", "Write `Mi`", "Flink sets that label"])?;
    set_override(&mut stack, "job", json!({ "upgradeMode": "stateless" }))?;
    stack.plan()?.failed_with(&["job.upgradeMode"])?;
    set_pods(&mut stack, json!({ "spec_overrides": null }));
    stack.plan()?.failed_with(&["would vanish with the pods"])?;
    stack.config.deployment.remove("kubernetes");
    stack.plan()?.failed_with(&["`kubernetes` is required"])?;
    stack.config.deployment.set("secret_args", ["marker-of-a-password"]);
    stack.plan()?.failed_with(&["`secret_args` is not supported on Kubernetes", "secret_env"])?;
    stack.config.application.set("project", "Team A");
    stack.plan()?.failed_with(&["Invalid project", "namespace"])?;

    let mut stack = Stack::new(Cli::OpenTofu, Session::shared(Version::V1_20)?)?;
    set_pods(&mut stack, json!({}));
    stack.plan()?.failed_with(&["`kubernetes` is not supported on a session cluster"])?;
    stack.config.version.set("source", "local:///opt/flink/usrlib/job.jar");
    stack.plan()?.failed_with(&["`local://` source is not supported on a session cluster"]).map(drop)
}

#[test]
fn savepoints_last_state_and_blue_green_keep_the_state() -> Result<()> {
    let (mut stack, cluster) = new_stack()?;
    let savepoint = "flink_jar_application_savepoint.kept";
    stack.config.extra = format!(
        "resource \"flink_jar_application_savepoint\" \"kept\" {{\n  application_id = {DEPLOYMENT}.application_id\n  \
         deployment_id = {DEPLOYMENT}.deployment_id\n  dispose_on_destroy = true\n}}"
    );
    stack.deploy()?;
    let files = stack.workspace.attribute(savepoint, "path")?.replace("file:", "");
    assert!(std::fs::exists(format!("{files}/_metadata"))?, "{files}");
    stack.config.extra.clear();
    stack.apply()?.succeeded()?;
    assert!(!std::fs::exists(&files)?, "{files}");

    stack.config.deployment.set("upgrade_mode", "last_state");
    stack.build(&Jar::new("2"))?;
    stack.deploy()?;
    assert!(stack.workspace.attribute(DEPLOYMENT, "restored_from")?.contains("/chk-"));
    stack.journal.read()?.check_state_kept()?;

    stack.config.deployment.set("upgrade_mode", "savepoint").set("blue_green", json!({}));
    stack.build(&Jar::new("3"))?;
    let green = stack.deploy()?.job;
    assert_eq!(cluster.deployment()?["metadata"]["name"], format!("{}-green", stack.name()));
    assert!(stack.workspace.attribute(DEPLOYMENT, "restored_from")?.contains("/savepoint-"));

    stack.build(&Jar::new("4").with(Quirk::RenamesOperator))?;
    stack.apply()?.failed_with(&["Cannot map checkpoint/savepoint state"])?;
    assert_eq!(stack.running()?.job, green);
    assert_eq!(cluster.deployment()?["status"]["jobStatus"]["jobId"], green);

    stack.config.deployment.remove("blue_green").set("upgrade_mode", "stateless");
    stack.build(&Jar::new("5"))?;
    stack.deploy()?;
    assert_eq!(stack.workspace.resource(DEPLOYMENT)?["restored_from"], json!(null));
    assert_eq!(cluster.deployment()?["metadata"]["name"], stack.name());
    stack.destroy()?.succeeded()?;
    // The real operator leaves one of its own for each stop.
    let snapshots = format!("{}?labelSelector=snapshot.trigger-type!%3DUPGRADE", cluster.path("flinkstatesnapshots"));
    assert_eq!((cluster.deployments()?, cluster.server.list(&snapshots)?), (vec![], vec![]));
    Ok(())
}
