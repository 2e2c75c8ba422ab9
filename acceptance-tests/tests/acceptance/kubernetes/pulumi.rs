//! This back end under Pulumi, whose bridge renames the nested settings.

use anyhow::Result;
use serde_json::json;
use testbed::job::Jar;
use testbed::kubernetes::Kubernetes;
use testbed::pulumi::Project;
use testbed::stack::{HEALTHY_AFTER, SOURCE};

use super::new_stack;

#[test]
fn an_upgrade_keeps_every_count() -> Result<()> {
    let (stack, cluster) = new_stack()?;
    let pods = Kubernetes::pods(stack.files());
    let deployment = json!({
        "applicationId": "${application.applicationId}",
        "versionId": "${version.applicationVersionId}",
        "programArgs": stack.journal.arguments(),
        "savepointDirectory": format!("file://{}/savepoints", stack.files().display()),
        "healthyAfter": HEALTHY_AFTER,
        "kubernetes": {
            "flinkVersion": pods["flink_version"],
            "specOverrides": pods["spec_overrides"],
            "taskManager": { "slots": 2 },
            "env": { "TEAM_NAME": "a" },
        },
    });
    let resources = json!({
        "application": { "type": "flink:JarApplication", "properties": { "name": stack.name(), "project": cluster.namespace } },
        "version": { "type": "flink:JarApplicationVersion", "properties": { "applicationId": deployment["applicationId"], "source": SOURCE } },
        "deployment": { "type": "flink:JarApplicationDeployment", "properties": deployment },
    });
    let project = Project::new(&stack.workspace, &format!("name: orders\nruntime: yaml\nresources: {resources}\n"))?;
    let ((store, options), kubernetes) = (cluster.store(), json!({ "configPath": cluster.server.kubeconfig()? }));
    project
        .configure(&json!({ "flink:kubernetes": kubernetes, "flink:store": store, "flink:storeOptions": options }))?;

    for build in ["1", "2"] {
        stack.build(&Jar::new(build))?;
        project.run(&["up"])?.succeeded()?;
        let job = project.output("deployment", "jobId")?;
        assert_eq!(stack.live_jobs()?, [job.as_str()]);
        assert_eq!(stack.journal.await_progress(&job)?.run(&job)?.build, build);
    }
    let spec = cluster.deployment()?["spec"].take();
    assert_eq!(spec["flinkConfiguration"]["taskmanager.numberOfTaskSlots"], "2");
    assert_eq!(spec["podTemplate"]["spec"]["containers"][0]["env"], json!([{ "name": "TEAM_NAME", "value": "a" }]));
    project.check_preview_is_empty()?;
    project.run(&["destroy"])?.succeeded()?;
    assert!(cluster.deployments()?.is_empty());
    stack.journal.read()?.check_exactly_once()
}
