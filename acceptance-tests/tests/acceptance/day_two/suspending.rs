use anyhow::Result;
use testbed::flink::{Cluster, Version, is_snapshot};
use testbed::job::Jar;
use testbed::stack::{DEPLOYMENT, SOURCE, Session, Stack};
use testbed::terraform::Cli;

on!(opentofu_flink_2, OpenTofu, Session::shared(Version::V2)?, [anything_can_change_while_suspended]);

fn anything_can_change_while_suspended(mut stack: Stack) -> Result<()> {
    stack.config.deployment.set("suspended", true);
    stack.apply()?.succeeded()?;
    assert!(stack.live_jobs()?.is_empty(), "a deployment that is created suspended starts nothing");

    stack.config.deployment.set("suspended", false);
    stack.deploy()?;
    let savepoint = suspend(&mut stack)?;

    stack.build(&Jar::new("2"))?;
    stack.config.deployment.set("parallelism", 2);
    stack.apply()?.succeeded()?;
    stack.check_nothing_runs()?;
    stack.workspace.check_plan_is_empty()?;

    stack.config.deployment.remove("suspended");
    let resumed = stack.deploy()?;
    assert_eq!((resumed.build.as_str(), resumed.parallelism), ("2", 2));
    assert_eq!(stack.workspace.attribute(DEPLOYMENT, "restored_from")?, savepoint);
    stack.finish().map(drop)
}

#[test]
fn a_suspended_job_moves_from_flink_1_20_to_2() -> Result<()> {
    let (old, new) = (Cluster::shared(Version::V1_20)?, Cluster::shared(Version::V2)?);
    let mut stack = Stack::new(Cli::Terraform, Session::on(new))?;
    let jar = stack.workspace.path().join(SOURCE);
    Jar::new("for 1.20").write(Version::V1_20, &jar)?;
    stack.config.set_endpoint(old.endpoint());
    stack.apply()?.succeeded()?;
    let first = stack.job_id()?;
    stack.journal.await_progress(&first)?;

    stack.config.set_endpoint(new.endpoint());
    stack.apply()?.failed_with(&[old.endpoint(), "suspended"])?;
    assert!(stack.live_jobs()?.is_empty(), "without a suspension, a move would start a second copy");

    stack.config.set_endpoint(old.endpoint());
    stack.apply()?.succeeded()?;
    suspend(&mut stack)?;
    assert!(!old.rest().live_jobs()?.iter().any(|job| job.name == stack.name()));

    stack.config.set_endpoint(new.endpoint());
    stack.build(&Jar::new("for 2"))?;
    stack.config.deployment.set("suspended", false);
    stack.converge_on("for 2")?;
    stack.finish().map(drop)
}

/// Returns the savepoint.
fn suspend(stack: &mut Stack) -> Result<String> {
    stack.config.deployment.set("suspended", true);
    assert_eq!(stack.apply()?.succeeded()?.action(DEPLOYMENT), "update");
    stack.check_nothing_runs()?;
    assert_eq!(stack.workspace.attribute(DEPLOYMENT, "status")?, "SUSPENDED");
    stack.workspace.check_plan_is_empty()?;
    let savepoint = stack.workspace.attribute(DEPLOYMENT, "last_savepoint")?;
    assert!(is_snapshot(&savepoint), "{savepoint}");
    Ok(savepoint)
}
