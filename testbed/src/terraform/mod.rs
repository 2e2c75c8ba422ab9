//! Real Terraform and OpenTofu, in a directory and an environment of their own.
//!
//! Most tests want a [`Stack`](crate::stack::Stack), which writes the configuration too.
//!
//! ```no_run
//! # use testbed::terraform::*;
//! # fn main() -> anyhow::Result<()> {
//! let workspace = Workspace::new(Cli::OpenTofu)?;
//! workspace.write("main.tf", format!("{REQUIRED_PROVIDERS}\n..."))?;
//!
//! workspace.apply(&[])?.succeeded()?;
//! workspace.check_plan_is_empty()?;
//! workspace.plan(&["-var=name="])?.failed_with(&["name", "must not be empty"])?;
//!
//! let mut apply = workspace.spawn_apply(&["-replace=flink_jar_application_deployment.job"])?;
//! apply.interrupt()?;
//! apply.wait()?;
//! # Ok(()) }
//! ```

mod hcl;
mod outcome;
mod running;
mod workspace;

use std::path::PathBuf;

pub use hcl::{Block, literal, moved_block};
pub use outcome::{Diagnostic, Outcome, Output};
pub use running::Running;
pub use workspace::Workspace;

use crate::tools;

pub const REQUIRED_PROVIDERS: &str = r#"terraform {
  required_providers {
    flink = { source = "terraform.local/local/flink" }
  }
}
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cli {
    Terraform,
    OpenTofu,
}

impl Cli {
    /// The pinned program, installed on first use.
    pub fn program(self) -> anyhow::Result<PathBuf> {
        match self {
            Self::Terraform => tools::TERRAFORM.program("terraform"),
            Self::OpenTofu => tools::OPENTOFU.program("tofu"),
        }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Result;

    use super::*;

    const AWKWARD: &str = "${a} $${b} %{c} \"d\" \\ \n 計";

    #[test]
    fn both_clis_are_driven_and_understood() -> Result<()> {
        for cli in [Cli::Terraform, Cli::OpenTofu] {
            let workspace = Workspace::without_provider(cli)?;
            let write = |body: &Block| workspace.write("main.tf", format!("resource \"terraform_data\" \"a\" {body}"));
            let mut body = Block::default();
            write(body.set("count", 1).set("input", AWKWARD))?;
            assert_eq!(workspace.apply(&[])?.succeeded()?.action("terraform_data.a[0]"), "create");
            assert_eq!(workspace.resource("terraform_data.a[0]")?["output"]["value"], AWKWARD);
            workspace.check_plan_is_empty()?;

            write(body.set("input", "another"))?;
            assert!(workspace.check_plan_is_empty().is_err());
            assert!(workspace.plan(&[])?.failed_with(&[]).is_err());

            body.block("provisioner \"local-exec\"").set("command", "echo under way; sleep 600");
            write(&body)?;
            let mut apply = workspace.spawn_apply(&["-replace=terraform_data.a[0]"])?;
            apply.await_output("(local-exec): under way")?;
            apply.interrupt()?;
            apply.wait()?.failed_with(&["local-exec provisioner error"])?;

            write(body.set("surprise", true))?;
            workspace.run(&["validate"])?.failed_with(&["\"surprise\" is not\nexpected here"])?;
        }
        Ok(())
    }
}
