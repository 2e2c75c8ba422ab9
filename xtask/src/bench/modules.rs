//! Many applications in one configuration, each in an instance of a module.
//!
//! With `count` on the resources themselves, Terraform decodes every instance for each reference to one. Its own time
//! then grows by the square of their number, whatever the provider.

use anyhow::Result;
use testbed::stack::{Configuration, RESOURCES, Stack};
use testbed::terraform::Workspace;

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
