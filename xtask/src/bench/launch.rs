//! From Terraform starting the provider to the provider handing over its schema, by the times in Terraform's log.

use anyhow::{Context, Result};
use jiff::Timestamp;
use testbed::terraform::{Cli, REQUIRED_PROVIDERS, Workspace};

use super::report::Quantity;
use super::rounds::{Bench, milliseconds};

pub fn measure(bench: &mut Bench) -> Result<()> {
    let mut workspace = Workspace::new(Cli::Terraform)?;
    workspace.write("main.tf", format!("{REQUIRED_PROVIDERS}\nprovider \"flink\" {{}}\n"))?;
    let log = workspace.path().join("terraform.log");
    workspace.env("TF_LOG", "DEBUG").env("TF_LOG_PATH", &log);
    let launch = move || {
        std::fs::write(&log, "")?;
        workspace.run(&["validate"])?.succeeded()?;
        let log = std::fs::read_to_string(&log)?;
        let (started, answered) = (time_of(&log, "starting plugin")?, time_of(&log, "method=GetProviderSchema")?);
        Ok([milliseconds(answered.duration_since(started).unsigned_abs())])
    };
    let time = Quantity::milliseconds("Launch to schema").under(20.0);
    bench.compare_quick("under Terraform", [time], vec![("this provider", Box::new(launch))])
}

fn time_of(log: &str, phrase: &str) -> Result<Timestamp> {
    let line = log.lines().find(|line| line.contains(phrase)).with_context(|| format!("the log lacks {phrase:?}"))?;
    Ok(line.split(' ').next().unwrap_or_default().parse()?)
}
