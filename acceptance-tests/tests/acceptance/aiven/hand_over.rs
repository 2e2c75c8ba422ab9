//! Upgrades, rollbacks and suspensions, however Aiven behaves where it does not say.

use anyhow::{Context, Result};
use testbed::aiven::{Call, PROJECT, Reading, SERVICE, StopFailure};
use testbed::stack::{APPLICATION, DEPLOYMENT};
use testbed::terraform::{Block, Cli};
use testbed::wait;

use super::Rig;

#[test]
fn thirty_upgrades_fit_a_history_of_ten_under_every_switch() -> Result<()> {
    let mut rig = Rig::deployed()?;
    let mut readings = Reading::with_each_switch();
    readings.resize(30, ("default", Reading::default()));
    for (switch, reading) in readings {
        rig.aiven.set_reading(reading);
        rig.upgrade().context(switch)?;
    }
    assert_eq!(rig.only_job()?.ancestors.len(), 30);
    assert_eq!((rig.listed("deployments").len(), rig.listed("application_versions").len()), (9, 9));

    // A full history still has room for a failed start and its rollback.
    rig.set_arguments(&["--crash"]);
    rig.apply()?.failed_with(&["was restarted"])?;
    rig.set_arguments(&[]);
    rig.converge()?;
    rig.jobs.check_promise()?;

    // The oldest savepoint is the next to be pruned, unless it is the one named.
    rig.written()?.apply(&["-refresh-only"])?.succeeded()?;
    let savepoints = rig.workspace.resource(APPLICATION)?["savepoints"].take();
    let oldest = savepoints.as_array().and_then(|all| all.last()).context("no savepoints")?["path"].clone();
    rig.config.deployment.set("starting_savepoint", oldest);
    assert_eq!(rig.converge()?.ancestors.len(), 25);
    rig.end()?.warned_of(&["may have deleted its savepoints"]).map(drop)
}

fn failed_upgrades_roll_back(cli: Cli, reading: Reading) -> Result<()> {
    let mut rig = Rig::new(cli, reading)?;
    let arguments = rig.converge()?.arguments;
    for (create_before_destroy, flag, cause) in
        [(false, "--throw", "main() failed on purpose"), (true, "--crash", "crashed on purpose")]
    {
        rig.config.create_before_destroy(create_before_destroy);
        rig.rebuild()?;
        rig.set_arguments(&[flag]);
        rig.apply()?.failed_with(&[cause, "was restarted"])?;
        let restarted = rig.only_job()?;
        assert_eq!(restarted.arguments, arguments);
        assert_eq!(rig.job_id()? == restarted.id, !create_before_destroy, "a released job gets an owner again");

        rig.set_arguments(&[]);
        assert_eq!(rig.converge()?.ancestors.last(), Some(&restarted.id));
        let failed = |status: &serde_json::Value| status == "FAILED" || status == "CANCELED";
        assert!(!rig.listed("deployments").iter().any(|record| failed(&record["status"])));
    }
    rig.end_with_promise_kept()
}

#[test]
fn failed_upgrades_roll_back_under_the_harsh_reading() -> Result<()> {
    failed_upgrades_roll_back(Cli::Terraform, Reading::default())
}

#[test]
fn failed_upgrades_roll_back_under_the_opposite_reading() -> Result<()> {
    failed_upgrades_roll_back(Cli::OpenTofu, Reading::opposite())
}

#[test]
#[ignore = "takes minutes"]
fn failed_upgrades_roll_back_under_every_switch() -> Result<()> {
    let run = |(switch, reading)| failed_upgrades_roll_back(Cli::Terraform, reading).context(switch);
    Reading::with_each_switch().into_iter().try_for_each(run)
}

#[test]
fn without_a_rollback_the_next_apply_resumes() -> Result<()> {
    let mut rig = Rig::deployed()?;
    rig.config.deployment.set("rollback", false);
    rig.set_arguments(&["--crash"]);
    rig.apply()?.failed_with(&["No job runs now", "resumes from the newest state"])?;
    rig.set_arguments(&[]);
    assert_eq!(rig.converge()?.ancestors.len(), 1);
    rig.end_with_promise_kept()
}

#[test]
fn a_job_is_suspended_and_resumed() -> Result<()> {
    let mut rig = Rig::deployed()?;
    rig.config.deployment.set("suspended", true);
    assert_eq!(rig.apply()?.succeeded()?.action(DEPLOYMENT), "update");
    assert_eq!(rig.written()?.apply(&[])?.succeeded()?.action(DEPLOYMENT), "none");
    assert_eq!(rig.workspace.attribute(DEPLOYMENT, "status")?, "SUSPENDED");
    let savepoint = rig.workspace.attribute(DEPLOYMENT, "last_savepoint")?;

    // This one is created suspended, so Aiven never hears of it.
    rig.rebuild()?;
    rig.apply()?.succeeded()?;
    rig.written()?.check_plan_is_empty()?;
    assert_eq!((rig.jobs.jobs().len(), rig.live_jobs()?.len()), (1, 0));

    rig.config.deployment.set("suspended", false);
    rig.config.create_before_destroy(true);
    rig.converge()?;
    assert_eq!(rig.workspace.attribute(DEPLOYMENT, "restored_from")?, savepoint);
    rig.end_with_promise_kept()
}

#[test]
fn a_starting_savepoint_that_is_left_in_place_never_rewinds() -> Result<()> {
    let mut rig = Rig::deployed()?;
    let second = rig.upgrade()?;
    let savepoint = rig.workspace.attribute(DEPLOYMENT, "restored_from")?;
    rig.config.deployment.set("starting_savepoint", savepoint);
    let rewound = rig.converge()?;
    assert_eq!(rewound.ancestors, second.ancestors);
    rig.written()?.check_plan_is_empty()?;

    let refusal = ["Remove `starting_savepoint`"];
    rig.replace()?.failed_with(&refusal)?;
    rig.rebuild()?;
    rig.written()?.apply(&["-refresh=false"])?.failed_with(&refusal)?;
    rig.workspace.run(&["taint", DEPLOYMENT])?.succeeded()?;
    rig.apply()?.failed_with(&refusal)?;
    assert_eq!(rig.only_job()?.id, rewound.id);

    rig.config.deployment.remove("starting_savepoint");
    assert_eq!(rig.converge()?.ancestors.last(), Some(&rewound.id));
    Ok(())
}

#[test]
fn a_stop_that_fails_starts_nothing() -> Result<()> {
    let mut rig = Rig::deployed()?;
    let job = rig.upgrade()?;
    let savepoint = rig.workspace.attribute(DEPLOYMENT, "restored_from")?;
    rig.rebuild()?;
    rig.aiven.fail_next_stop(StopFailure::JobLivesOn);
    let errors = rig.apply()?.failed_with(&["could not be written", "left running"])?.errors();
    assert!(!errors.contains("last_state"), "Aiven has no such way out:\n{errors}");
    assert_eq!((rig.only_job()?.id, rig.job_id()?), (job.id.clone(), job.id));

    for failure in [StopFailure::JobFails, StopFailure::JobIsCancelled] {
        rig.aiven.fail_next_stop(failure);
        rig.replace()?.failed_with(&["newest state cannot be found", &savepoint])?;
        rig.apply()?.failed_with(&["newest state cannot be found", &savepoint])?;
        assert_eq!(rig.live_jobs()?.len(), 0);

        rig.config.deployment.set("starting_savepoint", savepoint.as_str());
        assert_eq!(rig.converge()?.ancestors, job.ancestors);
        rig.config.deployment.remove("starting_savepoint");
        rig.converge()?;
    }
    rig.end_with_promise_kept()
}

#[test]
fn a_job_that_keeps_restarting_is_given_up_only_on_request() -> Result<()> {
    let mut rig = Rig::deployed()?;
    let job = rig.only_job()?.id;
    rig.jobs.set_status(&job, "RESTARTING");
    wait::until("the restart", || Ok(rig.listed("deployments")[0]["status"] == "RESTARTING"))?;
    rig.rebuild()?;
    rig.apply()?.failed_with(&["neither stopped nor cancelled", "crashed on purpose"])?.warned_of(&["not running"])?;
    assert_eq!(rig.only_job()?.id, job);

    rig.workspace.env("FLINK_FORCE_DESTROY", "1");
    rig.destroy()?.succeeded()?;
    assert_eq!((rig.aiven.applications().len(), rig.live_jobs()?.len()), (0, 0));
    Ok(())
}

#[test]
fn a_job_that_finished_or_was_erased_is_not_followed_by_an_empty_one() -> Result<()> {
    let mut rig = Rig::new(Cli::Terraform, Reading::default())?;
    rig.set_arguments(&["--finish"]);
    rig.apply()?.succeeded()?;
    rig.written()?.check_plan_is_empty()?;
    rig.set_arguments(&[]);
    rig.apply()?.failed_with(&["FINISHED without a savepoint", "stateless"])?;
    rig.config.deployment.set("upgrade_mode", "stateless");
    rig.converge()?;
    assert_eq!(rig.replace()?.succeeded()?.warnings(), "");

    rig.config.deployment.set("upgrade_mode", "savepoint").set("suspended", true);
    rig.apply()?.succeeded()?;
    rig.aiven.clear_histories();
    rig.config.deployment.set("suspended", false);
    rig.apply()?.failed_with(&["deleted from Aiven's history"])?;
    assert_eq!(rig.jobs.jobs().len(), 3);
    Ok(())
}

#[test]
fn no_request_is_wasted() -> Result<()> {
    let mut rig = Rig::deployed()?;
    rig.aiven.take_calls();
    rig.written()?.check_plan_is_empty()?;
    assert_eq!(rig.aiven.take_calls(), [Call::GetApplication, Call::ListDeployments]);

    rig.upgrade()?;
    let mut calls = rig.aiven.take_calls();
    calls.retain(|call| !matches!(call, Call::GetApplication | Call::ListDeployments | Call::GetVersion));
    assert_eq!(calls, [Call::CreateVersion, Call::Upload, Call::StopDeployment, Call::CreateDeployment]);

    let mut sought = Block::default();
    sought.set("project", PROJECT).set("service_name", SERVICE).set("name", rig.name());
    rig.config.extra = format!("data \"flink_jar_application\" \"found\" {sought}");
    rig.apply()?.succeeded()?;
    let found = rig.workspace.resource("data.flink_jar_application.found")?;
    assert_eq!(found["current_deployment"][0]["job_id"], rig.job_id()?);
    Ok(())
}
