//! A stack's configuration, as a Pulumi program.

use anyhow::Result;
use heck::ToLowerCamelCase;
use serde_json::{Map, Value, json};
use testbed::pulumi::Project;
use testbed::stack::{Configuration, Stack};

const PROJECT: &str = "name: bench\nruntime: yaml\n";

pub struct Program<'a> {
    pub project: Project<'a>,
    stack: &'a Stack,
    /// `Pulumi.yaml` up to its resources.
    header: String,
}

impl<'a> Program<'a> {
    pub fn new(stack: &'a Stack) -> Result<Self> {
        let project = Project::new(&stack.workspace, PROJECT)?;
        let settings = in_camel_case(stack.config.provider.values()).into_iter();
        project.configure(&settings.map(|(name, value)| (format!("flink:{name}"), value)).collect())?;
        Ok(Self { project, stack, header: std::fs::read_to_string(stack.workspace.path().join("Pulumi.yaml"))? })
    }

    pub fn write(&self, config: &Configuration, with_savepoint: bool) -> Result<()> {
        let resource = |kind: &str, values, references: &[(&str, &str)]| {
            let mut properties = in_camel_case(values);
            properties.extend(references.iter().map(|(name, to)| (name.to_string(), format!("${{{to}}}").into())));
            json!({ "type": format!("flink:JarApplication{kind}"), "properties": properties })
        };
        let application = ("applicationId", "application.applicationId");
        let version = ("versionId", "version.applicationVersionId");
        let mut resources = json!({
            "application": resource("", config.application.values(), &[]),
            "version": resource("Version", config.version.values(), &[application]),
            "deployment": resource("Deployment", config.deployment.values(), &[application, version]),
        });
        if with_savepoint {
            let deployment = ("deploymentId", "deployment.deploymentId");
            resources["savepoint"] = resource("Savepoint", Map::new(), &[application, deployment]);
        }
        self.stack.workspace.write("Pulumi.yaml", format!("{}resources: {resources}\n", self.header))
    }
}

fn in_camel_case(values: Map<String, Value>) -> Map<String, Value> {
    let rename = |(name, value): (String, Value)| match value {
        Value::Null => None,
        Value::Object(inner) => Some((name.to_lower_camel_case(), in_camel_case(inner).into())),
        other => Some((name.to_lower_camel_case(), other)),
    };
    values.into_iter().filter_map(rename).collect()
}
