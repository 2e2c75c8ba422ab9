//! Many applications in one configuration, each in an instance of a module.
//!
//! With `count` on the resources themselves, Terraform decodes every instance for each reference to one. Its own time
//! then grows by the square of their number, whatever the provider.

use std::fs;

use anyhow::{Context, Result};
use serde_json::Value;
use testbed::stack::{Configuration, RESOURCES, Stack};
use testbed::terraform::Workspace;

const BATCH: usize = 25;

/// Moves the stack's three resources into a module, where `var.index` tells the instances apart.
pub fn repeat(stack: &mut Stack, count: u32) -> Result<()> {
    let text = stack.config.to_string();
    let body = text.replace(&format!("provider \"flink\" {}", stack.config.provider), "");
    let extra = install(&stack.workspace, &body, count)?;
    stack.config = Configuration { omitted: RESOURCES.into(), extra, ..stack.config.clone() };
    Ok(())
}

/// Makes `body` a module of the workspace, and returns the block that calls it `count` times.
pub fn install(workspace: &Workspace, body: &str, count: u32) -> Result<String> {
    let call = format!("module \"job\" {{\n  source = \"./job\"\n  count = {count}\n  index = count.index\n}}\n");
    workspace.write("job/main.tf", format!("variable \"index\" {{}}\n{body}"))?;
    workspace.write("main.tf", &call)?;
    workspace.run(&["get"])?.succeeded()?;
    Ok(call)
}

/// The same result as one first apply, minutes sooner: Terraform rewrites its whole state after each resource.
pub fn create_in_batches(workspace: &Workspace, count: u32) -> Result<()> {
    let targets: Vec<_> = (0..count).map(|index| format!("-target=module.job[{index}]")).collect();
    let (mut state, mut resources) = (Value::Null, Vec::new());
    for batch in targets.chunks(BATCH) {
        workspace.apply(&batch.iter().map(String::as_str).collect::<Vec<_>>())?.succeeded()?;
        state = workspace.state()?;
        resources.append(state["resources"].as_array_mut().context("the state has no resources")?);
        fs::remove_file(workspace.path().join("terraform.tfstate"))?;
    }
    state["resources"] = resources.into();
    workspace.write("terraform.tfstate", serde_json::to_vec_pretty(&state)?)
}
