//! Jobs in batch mode, which take no snapshots.

use anyhow::Result;
use serde_json::json;
use testbed::job::{Jar, Quirk};
use testbed::stack::Stack;

on_session_clusters![a_running_batch_job_can_be_replaced_and_destroyed];
on!(
    kubernetes_terraform,
    Terraform,
    testbed::kubernetes::Kubernetes::shared()?,
    [a_running_batch_job_can_be_replaced_and_destroyed]
);

fn a_running_batch_job_can_be_replaced_and_destroyed(mut stack: Stack) -> Result<()> {
    stack.build(&Jar::new("1").with(Quirk::Bounded { records: 100_000 }))?;
    stack.set_arguments(&["--rate", "10"]);
    stack.config.deployment.set("flink_configuration", json!({ "execution.runtime-mode": "BATCH" }));
    stack.apply()?.succeeded()?;
    stack.replace()?.succeeded()?;
    assert_eq!(stack.live_jobs()?, [stack.job_id()?]);
    stack.destroy()?.succeeded()?;
    assert!(stack.live_jobs()?.is_empty());
    Ok(())
}
