//! What is particular to the Kubernetes back end. The shared scenarios run on it too, as `kubernetes_terraform`.

mod credentials;
mod failures;
mod outside;
mod pulumi;
mod settings;

use anyhow::Result;
use serde_json::Value;
use testbed::kubernetes::Kubernetes;
use testbed::stack::Stack;
use testbed::terraform::Cli;

fn new_stack() -> Result<(Stack, Kubernetes)> {
    let cluster = Kubernetes::shared()?;
    Ok((Stack::new(Cli::OpenTofu, cluster.clone())?, cluster))
}

/// Sets the deployment's `kubernetes` to the least that it needs, and `more`.
fn set_pods(stack: &mut Stack, more: Value) {
    let mut pods = Kubernetes::pods(stack.files());
    more.as_object().into_iter().flatten().for_each(|(name, value)| pods[name] = value.clone());
    stack.config.deployment.set("kubernetes", pods);
}

/// Sets `spec_overrides` to the least that it needs, and one more field.
fn set_override(stack: &mut Stack, field: &str, value: Value) -> Result<()> {
    let mut overrides: Value =
        Kubernetes::pods(stack.files())["spec_overrides"].as_str().unwrap_or_default().parse()?;
    overrides[field] = value;
    set_pods(stack, serde_json::json!({ "spec_overrides": overrides.to_string() }));
    Ok(())
}
