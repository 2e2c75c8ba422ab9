use std::fmt;

use serde_json::json;

use crate::terraform::{Block, REQUIRED_PROVIDERS, literal};

pub const APPLICATION: &str = "flink_jar_application.job";
pub const VERSION: &str = "flink_jar_application_version.job";
pub const DEPLOYMENT: &str = "flink_jar_application_deployment.job";
pub const RESOURCES: [&str; 3] = [APPLICATION, VERSION, DEPLOYMENT];

/// A new job need only run and take a checkpoint.
pub const HEALTHY_AFTER: &str = "0s";

/// A provider and the three resources of one job. It displays as `main.tf`.
#[derive(Clone, Debug, Default)]
pub struct Configuration {
    pub provider: Block,
    pub application: Block,
    pub version: Block,
    pub deployment: Block,
    /// Addresses to leave out, as when a user deletes a block.
    pub omitted: Vec<&'static str>,
    /// More HCL: `import` blocks, data sources, other resources.
    pub extra: String,
}

impl Configuration {
    pub(super) fn new(name: &str, source: &str, arguments: Vec<String>) -> Self {
        let mut new = Self::default();
        let application_id = format!("{APPLICATION}.application_id");
        new.application.set("name", name);
        new.version.set_expression("application_id", &application_id).set("source", source);
        new.deployment.set_expression("application_id", &application_id);
        new.deployment.set_expression("version_id", &format!("{VERSION}.application_version_id"));
        new.deployment.set("program_args", arguments).set("healthy_after", HEALTHY_AFTER);
        new
    }

    /// All three resources, for attributes that they share.
    pub fn resources(&mut self) -> [&mut Block; 3] {
        [&mut self.application, &mut self.version, &mut self.deployment]
    }

    /// [`APPLICATION`], [`VERSION`] or [`DEPLOYMENT`].
    pub fn resource(&mut self, address: &str) -> &mut Block {
        match address {
            APPLICATION => &mut self.application,
            VERSION => &mut self.version,
            _ => &mut self.deployment,
        }
    }

    /// Points the provider at a session cluster, or at something in its place.
    pub fn set_endpoint(&mut self, endpoint: &str) {
        self.provider.set("session", json!({ "endpoint": endpoint }));
    }

    /// Adds an `import` block.
    pub fn import(&mut self, address: &str, id: &str) {
        self.extra += &format!("import {{\n  to = {address}\n  id = {}\n}}\n", literal(id));
    }

    pub fn create_before_destroy(&mut self, on: bool) {
        self.deployment.block("lifecycle").set("create_before_destroy", on);
    }
}

impl fmt::Display for Configuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{REQUIRED_PROVIDERS}\nprovider \"flink\" {}\n", self.provider)?;
        for (address, body) in
            [(APPLICATION, &self.application), (VERSION, &self.version), (DEPLOYMENT, &self.deployment)]
        {
            if !self.omitted.contains(&address) {
                writeln!(f, "resource \"{}\" {body}\n", address.replace('.', "\" \""))?;
            }
        }
        writeln!(f, "{}", self.extra)
    }
}
