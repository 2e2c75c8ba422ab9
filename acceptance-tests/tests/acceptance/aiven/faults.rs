//! Errors, lost answers and kills.

use std::sync::mpsc;

use anyhow::{Context, Result};
use testbed::aiven::{Call, Fault, Reading, TOKEN, UPLOAD_SIGNATURE};
use testbed::stack::{DEPLOYMENT, VERSION};
use testbed::terraform::{Cli, Running};
use testbed::wait;

use super::Rig;

const CREATES: [Call; 3] = [Call::CreateApplication, Call::CreateVersion, Call::CreateDeployment];
const REPEATABLE: [Call; 9] = [
    Call::ListApplications,
    Call::GetApplication,
    Call::Upload,
    Call::GetVersion,
    Call::ListDeployments,
    Call::StopDeployment,
    Call::DeleteDeployment,
    Call::DeleteVersion,
    Call::DeleteApplication,
];

/// A whole life in which the first request of each kind meets `fault`.
fn nothing_is_done_twice_after(fault: Fault) -> Result<()> {
    let mut rig = Rig::new(Cli::Terraform, Reading { refuses_second_live: false, ..Reading::default() })?;
    let faults: Vec<_> = CREATES.iter().chain(&REPEATABLE).map(|call| (*call, fault)).collect();
    rig.aiven.inject(&faults);
    rig.converge()?;
    rig.aiven.inject(&faults);
    rig.upgrade()?;
    assert_eq!(rig.aiven.applications().len(), 1);
    assert_eq!((rig.listed("application_versions").len(), rig.listed("deployments").len()), (2, 2));
    rig.end_with_promise_kept()
}

#[test]
fn too_many_requests_are_waited_out() -> Result<()> {
    nothing_is_done_twice_after(Fault::Refuse(429))
}

#[test]
fn a_gateway_error_is_retried() -> Result<()> {
    nothing_is_done_twice_after(Fault::Refuse(502))
}

#[test]
fn an_error_after_the_work_is_not_taken_at_its_word() -> Result<()> {
    nothing_is_done_twice_after(Fault::FailAfterwards(500))
}

#[test]
fn a_lost_answer_creates_nothing_twice() -> Result<()> {
    nothing_is_done_twice_after(Fault::LoseAnswer)
}

#[test]
fn a_refused_create_rolls_back() -> Result<()> {
    let mut rig = Rig::deployed()?;
    rig.rebuild()?;
    rig.aiven.inject(&[(Call::CreateDeployment, Fault::Refuse(409))]);
    rig.apply()?.failed_with(&["HTTP 409", "was restarted"])?;
    rig.converge()?;
    rig.end_with_promise_kept()
}

#[test]
fn of_two_starts_at_once_one_stays() -> Result<()> {
    let mut rig = Rig::deployed()?;
    for refuses_second_live in [true, false] {
        rig.aiven.set_reading(Reading { refuses_second_live, ..Reading::default() });
        rig.rebuild()?;
        rig.aiven.inject(&[(Call::CreateDeployment, Fault::RivalBefore)]);
        rig.apply()?.failed_with(&["Another run took over"])?;
        wait::until("the rival's job", || Ok(!rig.live_jobs()?.is_empty()))?;
        let rival = rig.only_job()?.id;
        assert_eq!(rig.converge()?.ancestors.last(), Some(&rival));
    }
    rig.aiven.inject(&[(Call::CreateDeployment, Fault::RivalAfter)]);
    let job = rig.upgrade()?.id;

    // The copy's record does not hide the savepoint of the job that stayed.
    rig.config.omitted = vec![DEPLOYMENT];
    rig.apply()?.succeeded()?;
    rig.config.omitted.clear();
    assert_eq!(rig.converge()?.ancestors.last(), Some(&job));
    Ok(())
}

/// Starts an apply, and ends it while Aiven holds the request `at`, or the one after it. That request is still served.
fn end_an_apply(rig: &Rig, (at, after): (Call, bool), end: fn(&mut Running) -> Result<()>) -> Result<()> {
    let ((arrived, arrival), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let mut previous = None;
    rig.aiven.intercept(move |call| {
        let before = previous.replace(call);
        if (if after { before } else { Some(call) }) == Some(at) && arrived.send(()).is_ok() {
            let _ = released.recv();
        }
        None
    });
    let mut apply = rig.spawn_apply()?;
    arrival.recv_timeout(wait::LIMIT).with_context(|| apply.output().unwrap_or_default())?;
    end(&mut apply)?;
    drop((arrival, release));
    apply.wait()?.failed_with(&[]).map(drop)
}

fn a_kill_at_any_step_loses_nothing(create_before_destroy: bool) -> Result<()> {
    let mut rig = Rig::new(Cli::Terraform, Reading { refuses_second_live: false, ..Reading::default() })?;
    rig.config.create_before_destroy(create_before_destroy);
    rig.converge()?;
    let calls = [Call::CreateVersion, Call::Upload, Call::StopDeployment, Call::CreateDeployment];
    let steps = calls.map(|call| (call, false)).into_iter().chain(calls[2..].iter().map(|call| (*call, true)));
    // By the last one the history is full, so that there is pruning to interrupt.
    for step in steps.chain([(Call::DeleteDeployment, false)]) {
        rig.rebuild()?;
        end_an_apply(&rig, step, Running::kill)?;
        rig.converge().with_context(|| format!("after a kill at {step:?}"))?;
        let version = rig.workspace.attribute(VERSION, "application_version_id")?;
        assert_eq!(rig.listed("deployments").last().context("no deployment")?["version_id"], version);
    }
    rig.end_with_promise_kept()
}

#[test]
fn a_kill_at_any_step_loses_nothing_in_the_default_order() -> Result<()> {
    a_kill_at_any_step_loses_nothing(false)
}

#[test]
fn a_kill_at_any_step_loses_nothing_with_create_before_destroy() -> Result<()> {
    a_kill_at_any_step_loses_nothing(true)
}

#[test]
fn ctrl_c_leaves_a_job_running() -> Result<()> {
    let mut rig = Rig::deployed()?;
    rig.config.deployment.set("healthy_after", "1h");
    for call in [Call::StopDeployment, Call::CreateDeployment] {
        rig.rebuild()?;
        end_an_apply(&rig, (call, false), Running::interrupt)?;
        rig.only_job()?;
    }
    rig.config.deployment.set("healthy_after", "0s");
    rig.converge()?;
    rig.end_with_promise_kept()
}

#[test]
fn a_rejected_jar_leaves_the_job_running_and_no_credential_shows() -> Result<()> {
    let mut rig = Rig::new(Cli::Terraform, Reading::default())?;
    let log = rig.files().join("log");
    rig.workspace.env("TF_LOG_PROVIDER", "trace").env("TF_LOG_PATH", &log);
    let job = rig.converge()?.id;
    rig.rebuild()?;
    rig.aiven.reject_next_jar();
    let mut shown = rig.apply()?.failed_with(&["Aiven rejected the jar", "did not pass verification (code 2)"])?.raw;
    rig.aiven.inject(&[(Call::Upload, Fault::Refuse(403))]);
    shown += &rig.apply()?.failed_with(&["Cannot upload the jar", "HTTP 403"])?.raw;
    assert_eq!((rig.only_job()?.id, rig.listed("application_versions").len()), (job, 1));

    rig.converge()?;
    shown += &(rig.workspace.state()?.to_string() + &std::fs::read_to_string(log)?);
    assert!(shown.contains("request to Aiven"), "the log should be on");
    assert!(!shown.contains(TOKEN) && !shown.contains(UPLOAD_SIGNATURE));
    rig.end_with_promise_kept()
}
