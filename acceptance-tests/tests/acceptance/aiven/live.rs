//! A job's life as seen through the API alone, so that it can be lived on Aiven itself.
//!
//! The shared suite cannot: it reads the file that the job writes, which would be on Aiven's nodes.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use testbed::flink::{Job, Version};
use testbed::job::{Jar, Quirk};
use testbed::stack::{APPLICATION, Aiven, Backend, Configuration, DEPLOYMENT, RESOURCES, Stack};
use testbed::terraform::Cli;

/// A service on Aiven, whose cluster cannot be reached directly.
struct Service {
    project: String,
    name: String,
}

impl Backend for Service {
    fn configure(&self, configuration: &mut Configuration, _: &Path) {
        configuration.provider.set("aiven", json!({}));
        for resource in configuration.resources() {
            resource.set("project", self.project.as_str()).set("service_name", self.name.as_str());
        }
    }

    fn flink_version(&self) -> Version {
        Aiven::FLINK
    }

    fn live_jobs(&self) -> Result<Vec<Job>> {
        bail!("Flink's own API is out of reach")
    }

    fn cancel(&self, _: &str) -> Result<()> {
        bail!("Flink's own API is out of reach")
    }
}

#[test]
#[ignore = "needs a service on Aiven: cargo xtask test --live-aiven PROJECT/SERVICE"]
fn on_aiven_itself() -> Result<()> {
    let named = std::env::var("TESTBED_LIVE_AIVEN").context("run `cargo xtask test --live-aiven PROJECT/SERVICE`")?;
    let (project, name) = named.split_once('/').context("name the service as PROJECT/SERVICE")?;
    let mut stack = Stack::new(Cli::Terraform, Service { project: project.to_owned(), name: name.to_owned() })?;
    for name in ["AIVEN_TOKEN", "AIVEN_WEB_URL", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE"] {
        std::env::var_os(name).map(|value| stack.workspace.env(name, value));
    }
    stack.config.deployment.set("healthy_after", "10s");
    // Twelve overflow the history.
    let lived = live(&mut stack, 12);
    if lived.is_err() {
        stack.workspace.env("FLINK_FORCE_DESTROY", "1");
        stack.destroy()?.succeeded()?;
    }
    lived
}

#[test]
fn on_the_stand_in() -> Result<()> {
    live(&mut Stack::new(Cli::Terraform, Aiven::on_real_flink()?)?, 1)
}

fn live(stack: &mut Stack, upgrades: u32) -> Result<()> {
    stack.config.deployment.set("program_args", vec!["--output", "/dev/null"]);
    stack.apply()?.succeeded()?;
    for build in 0..upgrades {
        stack.build(&Jar::new(&format!("2.{build}")))?;
        stack.apply()?.succeeded()?;
        check_resumed(stack)?;
    }

    stack.build(&Jar::new("3").with(Quirk::ThrowsInMain))?;
    stack.apply()?.failed_with(&["was restarted"])?;
    stack.build(&Jar::new("4"))?;
    stack.config.deployment.set("suspended", true);
    stack.apply()?.succeeded()?;
    stack.config.deployment.set("suspended", false);
    stack.apply()?.succeeded()?;
    let job = check_resumed(stack)?;

    for address in RESOURCES {
        let id = stack.workspace.attribute(address, "id")?;
        stack.config.import(address, &id);
    }
    stack.workspace.lose_state()?;
    stack.apply()?.succeeded()?;
    ensure!(stack.job_id()? == job, "the import replaced the job");
    stack.written()?.check_plan_is_empty()?;
    stack.destroy()?.succeeded().map(drop)
}

/// Fails unless the job runs, from the newest savepoint in the history. Returns its ID.
fn check_resumed(stack: &Stack) -> Result<String> {
    stack.written()?.apply(&["-refresh-only"])?.succeeded()?;
    let (application, deployment) = (stack.workspace.resource(APPLICATION)?, stack.workspace.resource(DEPLOYMENT)?);
    let newest = &application["savepoints"][0]["path"];
    let has_resumed = deployment["status"] == "RUNNING" && newest.is_string() && deployment["restored_from"] == *newest;
    ensure!(has_resumed, "it should run from {newest}: {deployment:#}");
    stack.job_id()
}
