//! Aiven's own provider, pointed at a stand-in.

use std::path::PathBuf;

use anyhow::Result;

use super::{StandIn, TOKEN};
use crate::provider;
use crate::stack::Configuration;
use crate::terraform::{Cli, Workspace};

/// The path of its binary.
pub struct Peer(PathBuf);

impl Peer {
    /// The binary that `PEER_PROVIDER` names.
    pub fn from_environment() -> Result<Option<Self>> {
        let named = std::env::var_os("PEER_PROVIDER").filter(|path| !path.is_empty());
        Ok(named.map(std::path::absolute).transpose()?.map(Self))
    }

    pub fn address(cli: Cli) -> &'static str {
        match cli {
            Cli::Terraform => "registry.terraform.io/aiven/aiven",
            Cli::OpenTofu => "registry.opentofu.org/aiven/aiven",
        }
    }

    /// Lets `workspace` use it beside our provider. It can reach only `stand_in`.
    pub fn install(&self, workspace: &mut Workspace, stand_in: &StandIn) -> Result<()> {
        workspace.env("AIVEN_WEB_URL", stand_in.url()).env("AIVEN_TOKEN", TOKEN).env("PROVIDER_AIVEN_ENABLE_BETA", "1");
        let theirs = Self::address(workspace.cli());
        workspace.override_providers(&[(provider::ADDRESS, &provider::binary()?), (theirs, &self.0)])
    }

    /// The same three resources for Aiven's provider.
    pub fn translate(configuration: &Configuration) -> String {
        let mut theirs = configuration.clone();
        theirs.deployment.remove("healthy_after");
        let text = theirs.to_string().replace("flink_jar_", "aiven_flink_jar_");
        let resources = text.find("resource ").map_or("", |first| &text[first..]);
        format!(
            "terraform {{\n  required_providers {{\n    aiven = {{ source = \"aiven/aiven\" }}\n  }}\n}}\n\n{resources}"
        )
    }
}
