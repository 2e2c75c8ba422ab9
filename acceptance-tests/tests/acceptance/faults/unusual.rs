//! Schedulers, state backends and kinds of job whose ways differ from Flink's defaults.

use anyhow::Result;
use serde_json::json;
use testbed::flink::{Cluster, Version};
use testbed::job::{Jar, Quirk};
use testbed::stack::{APPLICATION, DEPLOYMENT, Session, Stack};
use testbed::terraform::Cli;
use testbed::wait;

use super::{behind_proxy, flink, refusal};

scenarios! {
    sample {
        a_saved_update_applies_although_the_job_has_ended: Terraform V1_20,
        a_new_address_does_not_free_the_name: OpenTofu V2,
        a_stateless_suspension_still_saves_the_old_job: OpenTofu V1_20,
    }
    rest {
        forst_is_stopped_in_the_one_format_that_it_has: Terraform V2,
    }
}

#[test]
fn a_job_that_ended_while_the_adaptive_scheduler_waited_keeps_its_state() -> Result<()> {
    let adaptive = Cluster::builder(Version::V2).set("jobmanager.scheduler", "adaptive");
    let mut cluster = adaptive.set("heartbeat.interval", "1 s").set("heartbeat.timeout", "20 s").start()?;
    let stack = Stack::new(Cli::Terraform, Session::on(&cluster))?;
    let job = stack.deploy()?.job;

    cluster.kill_task_manager();
    cluster.rest().await_state(&job, "CREATED")?;
    cluster.rest().cancel(&job)?;
    cluster.start_task_manager()?;
    stack.apply()?.succeeded()?.warned_of(&["checkpoint"])?;
    stack.running()?;
    assert!(stack.workspace.attribute(DEPLOYMENT, "restored_from")?.contains(&format!("{job}/chk-")));
    stack.finish_after_failures().map(drop)
}

#[test]
#[ignore = "slow: it waits for a batch job to end and be forgotten"]
fn a_batch_job_that_flink_has_forgotten_does_not_run_again() -> Result<()> {
    let cluster = Cluster::builder(Version::V1_20).set("jobstore.expiration-time", 1).start()?;
    let mut stack = Stack::new(Cli::Terraform, Session::on(&cluster))?;
    stack.build(&Jar::new("1").with(Quirk::Bounded { records: 300 }))?;
    stack.set_arguments(&["--rate", "10"]);
    stack.config.deployment.set("flink_configuration", json!({ "execution.runtime-mode": "BATCH" }));
    stack.apply()?.succeeded()?;
    assert_eq!(stack.workspace.attribute(DEPLOYMENT, "status")?, "RUNNING");

    wait::until("Flink to forget the job", || Ok(cluster.rest().jobs()?.is_empty()))?;
    stack.workspace.check_plan_is_empty().map(drop)
}

fn a_saved_update_applies_although_the_job_has_ended(mut stack: Stack) -> Result<()> {
    let job = stack.deploy()?.job;
    stack.config.deployment.set("rollback", false);
    stack.written()?.plan(&["-out=saved"])?.succeeded()?;
    flink(&stack)?.cancel(&job)?;
    stack.workspace.apply(&["saved"])?.succeeded()?;

    assert_ne!(stack.deploy()?.job, job);
    stack.finish_after_failures().map(drop)
}

fn a_new_address_does_not_free_the_name(mut stack: Stack) -> Result<()> {
    stack.deploy()?;
    let _proxy = behind_proxy(&mut stack)?;
    let renamed = stack.config.to_string().replace("\"job\"", "\"other\"").replace(".job.", ".other.");
    stack.workspace.write("main.tf", renamed)?;
    refusal(stack.workspace.plan(&[])?, &[stack.name(), "moved"])?;
    stack.finish().map(drop)
}

fn a_stateless_suspension_still_saves_the_old_job(mut stack: Stack) -> Result<()> {
    stack.deploy()?;
    stack.build(&Jar::new("2"))?;
    stack.config.deployment.set("suspended", true).set("upgrade_mode", "stateless");
    stack.apply()?.succeeded()?;
    stack.workspace.apply(&["-refresh-only"])?.succeeded()?;
    assert!(stack.workspace.resource(APPLICATION)?["savepoints"][0]["path"].is_string());

    stack.config.deployment.remove("suspended").remove("upgrade_mode");
    stack.deploy()?;
    stack.finish().map(drop)
}

fn forst_is_stopped_in_the_one_format_that_it_has(mut stack: Stack) -> Result<()> {
    stack.config.deployment.set("flink_configuration", json!({ "state.backend.type": "forst" }));
    stack.deploy()?;
    stack.upgrade_to("2")?;
    stack.finish().map(drop)
}
