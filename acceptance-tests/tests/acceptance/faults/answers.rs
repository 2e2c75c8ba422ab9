//! A network that loses, delays and falsifies Flink's answers.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use testbed::job::Jar;
use testbed::proxy::{Fault, Gate, Request};
use testbed::stack::Stack;

use super::{Act, behind_proxy, named_snapshot, only_job, refusal};

scenarios! {
    sample {
        an_upgrade_survives_losing_every_kind_of_answer: OpenTofu V2,
        false_news_of_the_stop_or_the_start_loses_nothing: Terraform V1_20,
    }
    rest {
        an_upgrade_survives_noise_at_every_request: Terraform V1_20,
        an_answer_that_never_comes_is_done_without: Terraform V2,
        a_job_that_is_missing_from_one_answer_is_not_lost: OpenTofu V2,
        a_job_that_is_denied_but_takes_checkpoints_gets_no_twin: Terraform V2,
        an_outage_in_the_gap_says_where_the_state_is: OpenTofu V1_20,
    }
}

const BAD_GATEWAY: &str = "<html><h1>502 Bad Gateway</h1></html>";
const FLINK_ERROR: &str = r#"{"errors": ["java.lang.IllegalStateException: an invented failure"]}"#;

/// Upgrades once for each fault, which strikes the first of every kind of request.
fn upgrade_through(mut stack: Stack, faults: &[Fault]) -> Result<()> {
    let proxy = behind_proxy(&mut stack)?;
    stack.deploy()?;
    for (round, fault) in faults.iter().cloned().enumerate() {
        let mut struck = std::collections::HashSet::new();
        proxy.intercept(move |request| {
            struck.insert((request.method.clone(), request.path.clone())).then(|| fault.clone())
        });
        stack.config.create_before_destroy(round % 2 == 1);
        stack.upgrade_to(&format!("round-{round}")).with_context(|| format!("in round {round}"))?;
        proxy.heal();
    }
    stack.finish()?;
    assert_eq!(stack.journal.read()?.runs.len(), 1 + faults.len(), "each apply starts one job");
    Ok(())
}

fn an_upgrade_survives_losing_every_kind_of_answer(stack: Stack) -> Result<()> {
    upgrade_through(stack, &[Fault::DropAnswer, Fault::ReplaceAnswer(502, BAD_GATEWAY.into())])
}

fn an_upgrade_survives_noise_at_every_request(stack: Stack) -> Result<()> {
    let faults = [
        Fault::DropRequest,
        Fault::DropAnswer,
        Fault::Refuse(503, BAD_GATEWAY.into()),
        Fault::Refuse(429, String::new()),
        Fault::ReplaceAnswer(200, "<html>Sign in</html>".into()),
        Fault::ReplaceAnswer(200, r#"{"jobs": ["#.into()),
        Fault::ReplaceAnswer(500, r#"{"errors": ["Internal server error."]}"#.into()),
        Fault::Refuse(200, "{}".into()),
        Fault::DelayAnswer(Duration::from_millis(500)),
    ];
    upgrade_through(stack, &faults)
}

fn an_answer_that_never_comes_is_done_without(mut stack: Stack) -> Result<()> {
    let proxy = behind_proxy(&mut stack)?;
    stack.deploy()?;
    for act in [Act::Stop, Act::Start] {
        proxy.once(act.request(), Fault::HoldAnswer(Gate::default()));
    }
    stack.upgrade_to("2")?;
    stack.finish().map(drop)
}

/// An apply that is lied to may fail. One job must run after it all the same, and the next apply must succeed.
fn false_news_of_the_stop_or_the_start_loses_nothing(mut stack: Stack) -> Result<()> {
    let proxy = behind_proxy(&mut stack)?;
    stack.deploy()?;
    for (round, act) in [Act::Stop, Act::Start].into_iter().enumerate() {
        let build = format!("{act:?}");
        proxy.once(act.request(), Fault::ReplaceAnswer(400, FLINK_ERROR.into()));
        stack.config.create_before_destroy(round == 1);
        stack.build(&Jar::new(&build))?;
        println!("{}", stack.apply()?.0.errors());
        only_job(&stack).context(build.clone())?;
        stack.converge_on(&build)?;
    }
    stack.finish_after_failures().map(drop)
}

fn a_job_that_is_missing_from_one_answer_is_not_lost(mut stack: Stack) -> Result<()> {
    let proxy = behind_proxy(&mut stack)?;
    let job = stack.deploy()?.job;
    let mut lie = false;
    proxy.intercept(move |request: &Request| {
        let is_listing = request.is("GET", "/jobs/overview");
        lie ^= is_listing;
        (is_listing && lie).then(|| Fault::Refuse(200, r#"{"jobs": []}"#.into()))
    });
    assert_eq!(stack.deploy()?.job, job);
    stack.upgrade_to("2")?;
    stack.finish().map(drop)
}

/// As when the address has come to lead to another cluster, while the job runs on.
fn a_job_that_is_denied_but_takes_checkpoints_gets_no_twin(mut stack: Stack) -> Result<()> {
    let proxy = behind_proxy(&mut stack)?;
    stack.config.deployment.set("flink_configuration", json!({ "execution.checkpointing.interval": "5s" }));
    let job = stack.deploy()?.job;
    proxy.intercept(|request| match request.path.strip_prefix("/jobs/")? {
        "overview" => Some(Fault::Refuse(200, r#"{"jobs": []}"#.into())),
        _ => Some(Fault::Refuse(404, r#"{"errors": ["FlinkJobNotFoundException"]}"#.into())),
    });
    refusal(stack.apply()?, &["The lost job still runs"])?;
    assert_eq!(only_job(&stack)?.job, job);

    proxy.heal();
    stack.deploy()?;
    stack.finish().map(drop)
}

fn an_outage_in_the_gap_says_where_the_state_is(mut stack: Stack) -> Result<()> {
    let proxy = behind_proxy(&mut stack)?;
    stack.deploy()?;
    let mut expired = false;
    proxy.intercept(move |request| {
        expired |= Act::Start.request()(request);
        expired.then(|| Fault::Refuse(401, "the token has expired".into()))
    });
    stack.build(&Jar::new("2"))?;
    named_snapshot(&refusal(stack.apply()?, &["HTTP 401", "Apply again"])?)?;
    stack.check_nothing_runs()?;

    proxy.heal();
    stack.converge_on("2")?;
    stack.finish().map(drop)
}
