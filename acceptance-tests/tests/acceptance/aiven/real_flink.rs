//! What needs real jobs behind the stand-in, beyond the shared suite.

use anyhow::Result;
use testbed::aiven::{Reading, check_with_go_client};
use testbed::job::{Jar, Journal, Quirk};
use testbed::process::Scratch;
use testbed::stack::{Aiven, DEPLOYMENT, Stack};
use testbed::terraform::Cli;

#[test]
fn aivens_own_client_agrees_with_the_stand_in() -> Result<()> {
    let (Aiven(stand_in), files) = (Aiven::on_real_flink()?, Scratch::new("job")?);
    stand_in.set_reading(Reading::as_aivens_tools_expect());
    let journal = Journal::at(files.path().join("counts.log"));
    check_with_go_client(&stand_in, &Jar::new("1").path(Aiven::FLINK)?, &journal.arguments())?;
    assert_eq!((journal.read()?.runs.len(), stand_in.applications().len()), (2, 0));
    Ok(())
}

#[test]
fn counts_survive_a_rollback_a_suspension_and_a_split_into_libraries() -> Result<()> {
    let mut stack = Stack::new(Cli::OpenTofu, Aiven::on_real_flink()?)?;
    stack.deploy()?;

    stack.build(&Jar::new("2").with(Quirk::ChangesStateType))?;
    stack.config.deployment.set("healthy_after", "1m");
    stack.apply()?.failed_with(&["StateMigrationException", "was restarted"])?;
    assert_eq!(stack.running()?.build, "1");

    let split = Jar::new("3").with(Quirk::NeedsLibraries);
    stack.build(&split)?;
    stack.config.version.set("libraries", serde_json::json!(split.libraries(Aiven::FLINK)?));
    stack.config.deployment.set("healthy_after", "0s").set("suspended", true);
    stack.apply()?.succeeded()?;
    assert_eq!((stack.workspace.attribute(DEPLOYMENT, "status")?.as_str(), stack.live_jobs()?.len()), ("SUSPENDED", 0));

    stack.config.deployment.set("suspended", false);
    stack.converge_on("3")?;
    stack.finish().map(drop)
}
