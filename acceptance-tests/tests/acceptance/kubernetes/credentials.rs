//! The ways to reach a cluster that the other tests do not take.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;
use testbed::kubernetes::ApiServer;

use super::new_stack;

#[test]
fn kubeconfig_and_client_certificates_reach_the_same_job() -> Result<()> {
    let (mut stack, cluster) = new_stack()?;
    stack.config.provider.set("kubernetes", json!({}));
    stack.workspace.write("../home/.kube/config", std::fs::read(cluster.server.kubeconfig()?)?)?;
    stack.apply()?.failed_with(&["No Kubernetes cluster is configured"])?;

    // As for kubectl, it is a list, in which a file may be missing.
    let files = [stack.files().join("missing"), cluster.server.kubeconfig()?];
    stack.workspace.env("KUBECONFIG", std::env::join_paths(files)?);
    stack.deploy()?;

    let (certificate, key) = cluster.server.client_identity()?;
    let mut settings = json!({ "host": cluster.server.url(), "cluster_ca_certificate": cluster.server.certificate()? });
    stack.config.provider.set("kubernetes", settings.clone());
    stack.plan()?.failed_with(&["system:anonymous"])?;
    (settings["client_certificate"], settings["client_key"]) = (json!(certificate.replace('\n', "\r\n")), json!(key));
    stack.config.provider.set("kubernetes", settings);
    stack.finish().map(drop)
}

#[test]
#[ignore = "needs Linux's user namespaces, for a /var/run of its own"]
fn in_a_pod_the_service_account_is_used() -> Result<()> {
    let (mut stack, cluster) = new_stack()?;
    stack.config.provider.set("kubernetes", json!({}));
    let (_, port) = cluster.server.url().rsplit_once(':').context("the server has no port")?;
    stack.workspace.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("KUBERNETES_SERVICE_PORT", port);
    let files = [("token", ApiServer::TOKEN), ("ca.crt", &cluster.server.certificate()?), ("namespace", "another")];
    for (name, content) in files {
        stack.workspace.write(&format!("run/secrets/kubernetes.io/serviceaccount/{name}"), content)?;
    }

    let workspace = stack.written()?;
    let mut in_pod = workspace.command(Path::new("unshare"));
    in_pod.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        "mount --bind run /var/run && exec \"$0\" apply -auto-approve",
    ]);
    workspace.spawn_command(in_pod.arg(workspace.cli().program()?))?.wait()?.succeeded()?;
    assert_eq!(stack.running()?.build, "1");
    Ok(())
}
