//! What the provider says, word for word, in the situations that make it speak.
//!
//! After changing a message, run `INSTA_UPDATE=always cargo test --test simulation messages` and read the difference.

use std::fmt::Write;
use std::time::Duration;

use flink_provider::clock::Budget;
use flink_provider::handover::{Amendment, Request, SavepointOrder, messages};
use flink_provider::ledger::{JobSettings, Policy, SavepointFormat};
use flink_provider::problem::Problem;

use crate::history::Edit::*;
use crate::history::Landmark::*;
use crate::history::{Cue, Event, Fault, Jar, Order, Run, Setup, Spoiler, Step};
use crate::operator::{Operator, on_paused_clock};
use crate::oracle::Caller;
use crate::process::Process;
use crate::scenarios::{apply, faulty, with};

/// Messages under headings, with IDs that are the same in every run.
#[derive(Default)]
struct Transcript(String);

impl Transcript {
    fn add<'a>(&mut self, heading: &str, warnings: &'a [Problem], error: Option<&'a Problem>) {
        assert!(!warnings.is_empty() || error.is_some(), "nothing was said when: {heading}");
        let mut text = String::new();
        for (level, problem) in warnings.iter().map(|it| ("Warning", it)).chain(error.map(|it| ("Error", it))) {
            let at = problem.attribute.map(|attribute| format!(" (at {attribute})")).unwrap_or_default();
            write!(text, "{level}: {}{at}\n\n{}\n\n", problem.summary, problem.detail).unwrap();
        }
        write!(self.0, "######## {heading}\n\n{}", with_plain_ids(&text)).unwrap();
    }

    /// Adds what the last of `steps` prints.
    fn play(&mut self, heading: &str, setup: Setup, steps: &[Step]) {
        let outcome = on_paused_clock(async || played(setup, steps).await.last);
        self.add(heading, &outcome.warnings, outcome.error.as_ref());
    }

    /// Likewise, after a first deployment.
    fn after_deploying(&mut self, heading: &str, steps: &[Step]) {
        self.play(heading, Setup::default(), &[&[apply(&[])], steps].concat());
    }

    /// Adds what an upgrade prints while `path` is answered so.
    fn answering(&mut self, heading: &str, path: &'static str, status: u16, body: &'static str) {
        let outcome = on_paused_clock(async || {
            let mut operator = played(Setup::default(), &[apply(&[KeepSavepoints(1)]), apply(&[Arguments])]).await;
            operator.world.flink().canned = Some((path, status, body));
            operator.take(&apply(&[Arguments])).await;
            operator.last
        });
        self.add(heading, &outcome.warnings, outcome.error.as_ref());
    }
}

async fn played(setup: Setup, steps: &[Step]) -> Operator {
    let mut operator = Operator::new(setup, false);
    for step in steps {
        operator.take(step).await;
    }
    operator
}

fn with_plain_ids(text: &str) -> String {
    let mut plain = text.to_owned();
    let mut seen = 0;
    for word in text.split(|c: char| !c.is_ascii_hexdigit() && c != '-') {
        if word.len() == 32 && word.starts_with("f0f1") {
            plain = plain.replace(word, "FOREIGN-JOB");
        } else if word.len() == 32 {
            plain = plain.replace(word, &format!("JOB-{}", word[18..26].trim_start_matches('0')));
        } else if word.len() == 36 && plain.contains(word) {
            seen += 1;
            plain = plain.replace(word, &format!("ID-{seen}"));
        }
    }
    plain
}

const PRIVATE_DISKS: Setup = Setup { private_disks: true, large_state: false, foreign_job: None };
const FOREIGN_JOB: Setup = Setup { private_disks: false, large_state: false, foreign_job: Some(false) };

fn pulumi(edits: &[crate::history::Edit]) -> Step {
    Step::Apply(edits.to_vec(), Run { order: Order::Pulumi, ..Run::default() })
}

#[test]
fn bad_jars() {
    let mut said = Transcript::default();
    for (heading, edits) in [
        ("main() throws", &[Build(Jar::ThrowsInMain)][..]),
        ("main() throws, without a preflight", &[Build(Jar::ThrowsInMain), Preflight(false)]),
        ("main() submits twice", &[Build(Jar::SubmitsTwice)]),
        ("an operator is gone", &[Build(Jar::LacksAnOperator)]),
        ("the job crashes, without a rollback", &[Build(Jar::CrashesOnOpen), Rollback(false)]),
        ("the job checkpoints and crashes", &[Build(Jar::CrashesSoon)]),
        ("the old jar cannot read the failed job's checkpoint", &[Build(Jar::MigratesAndCrashes)]),
        ("the job cannot checkpoint", &[Build(Jar::CannotCheckpoint)]),
        ("too few slots", &[Build(Jar::TooWide)]),
        ("too few slots, without a preflight", &[Build(Jar::TooWide), Preflight(false)]),
        ("a mistyped starting_savepoint", &[StartFromNowhere]),
        ("green crashes", &[Build(Jar::CrashesOnOpen), BlueGreen(Some(0))]),
        ("green is slow", &[Build(Jar::Slow(20)), BlueGreen(Some(0))]),
    ] {
        said.after_deploying(heading, &[apply(edits)]);
    }
    said.play("the first job crashes", Setup::default(), &[apply(&[Build(Jar::CrashesOnOpen)])]);
    let crash = Fault::Meanwhile(Event::Crash);
    said.after_deploying("green crashes in the delay", &[faulty(&[Arguments, BlueGreen(Some(3))], Submit, 17, crash)]);
    insta::assert_snapshot!(said.0);
}

#[test]
fn jobs_in_trouble() {
    let mut said = Transcript::default();
    let spoil = |spoiler| Step::Happen(Event::Spoil(spoiler));
    let upgrade = || apply(&[Arguments]);
    said.after_deploying("the savepoint directory is unwritable", &[spoil(Spoiler::Unwritable), upgrade()]);
    said.after_deploying("the savepoint throws", &[spoil(Spoiler::SnapshotThrows), upgrade()]);
    said.after_deploying(
        "the savepoint throws in a destroy",
        &[spoil(Spoiler::SnapshotThrows), Step::Destroy(Run::default())],
    );
    said.after_deploying(
        "the job was cancelled",
        &[Step::Wait(100), Step::Happen(Event::Cancel), Step::Wait(2), apply(&[])],
    );
    said.after_deploying("the job keeps restarting", &[Step::Happen(Event::CrashLoop), upgrade()]);
    said.after_deploying("the cluster restarted", &[Step::Happen(Event::Restart), Step::Wait(2), apply(&[])]);
    said.after_deploying(
        "a lost job is destroyed",
        &[Step::Happen(Event::Restart), Step::Wait(2), Step::Destroy(Run::default())],
    );
    let stopped = [Step::Happen(Event::Stop), Step::Wait(4000), apply(&[])];
    said.after_deploying("the job was stopped by hand, and forgotten", &stopped);
    let lost = [
        apply(&[]),
        apply(&[Arguments]),
        apply(&[StartFrom(1)]),
        Step::Happen(Event::Restart),
        Step::Wait(2),
        apply(&[]),
    ];
    said.play("a lost job's directories cannot be read", PRIVATE_DISKS, &lost);
    said.after_deploying("the endpoint names another cluster", &[Step::ChangeEndpoint, apply(&[])]);
    said.after_deploying("the address leads to another cluster", &[Step::Reroute, apply(&[])]);
    let failing = Fault::Meanwhile(Event::Spoil(Spoiler::SnapshotThrows));
    said.after_deploying("an on-demand savepoint fails", &[Step::Happen(Event::Crash), apply(&[TakeSavepoint])]);

    let fragile = |steps: &[Step]| [&[apply(&[Build(Jar::DropsCheckpoints)])], steps].concat();
    let crash_loop = Step::Happen(Event::CrashLoop);
    for (heading, steps) in [
        ("without retention, the job keeps restarting", fragile(&[crash_loop.clone(), upgrade()])),
        ("without retention, it is replaced from elsewhere", fragile(&[crash_loop, apply(&[Arguments, Stateless])])),
        ("without retention, last_state", fragile(&[apply(&[Arguments, LastState])])),
        ("without retention, the savepoint throws", fragile(&[faulty(&[Arguments], Upload, 0, failing)])),
        ("without retention, the job failed", fragile(&[Step::Happen(Event::Fail), apply(&[])])),
    ] {
        said.play(heading, Setup { large_state: true, ..Setup::default() }, &steps);
    }
    insta::assert_snapshot!(said.0);
}

#[test]
fn interruptions() {
    let mut said = Transcript::default();
    for (heading, landmark, calls, fault) in [
        ("Ctrl-C before the stop", Upload, 0, Fault::CtrlC),
        ("Ctrl-C during the stop", Stop, 0, Fault::CtrlC),
        ("the cluster goes away during the stop", Stop, 1, Fault::Outage(3000)),
        ("the cluster goes away after the start", Submit, 1, Fault::Outage(3000)),
        ("the cluster restarts at the start", Submit, 0, Fault::Meanwhile(Event::Restart)),
        ("the new job is cancelled", Submit, 2, Fault::Meanwhile(Event::Cancel)),
        ("the store goes away", Beginning, 0, Fault::Outage(3000)),
    ] {
        said.after_deploying(heading, &[faulty(&[Arguments], landmark, calls, fault)]);
    }
    let brief = Run { timeout: Some(10), ..Run::default() };
    said.after_deploying("a timeout", &[Step::Apply(vec![Build(Jar::Slow(20)), Preflight(false)], brief.clone())]);
    said.after_deploying(
        "a timeout while waiting for a lost job",
        &[Step::Happen(Event::Restart), Step::Wait(2), Step::Apply(vec![], brief)],
    );
    let unproven = faulty(&[Arguments], Submit, 2, Fault::Kill);
    let cut_off = faulty(&[], Beginning, 20, Fault::CtrlC);
    said.after_deploying("Ctrl-C while settling a killed upgrade", &[unproven, cut_off]);
    let overtaken = Run { faults: vec![(Cue(Upload, 0), Fault::Freeze(40))], ..Run::default() };
    said.after_deploying("a second apply begins", &[Step::Race(overtaken, 1000, Vec::new(), Run::default())]);
    let killed = faulty(&[Arguments], Upload, 0, Fault::Kill);
    said.after_deploying("a plan after a killed replacement", &[killed, apply(&[Deployed(false)])]);
    let slow = faulty(&[Build(Jar::Slow(400))], Submit, 1, Fault::Kill);
    said.play("a destroy while main() still runs", Setup::default(), &[slow, Step::Destroy(Run::default())]);
    said.after_deploying("a destroy", &[Step::Destroy(Run::default())]);
    said.after_deploying("a forced destroy", &[Step::Force(Run::default())]);
    said.after_deploying("a forced destroy without the cluster", &[Step::Force(with(Cancel, 0, Fault::Outage(3000)))]);
    said.after_deploying("a forced destroy without the store", &[Step::Force(with(Beginning, 0, Fault::Outage(3000)))]);
    insta::assert_snapshot!(said.0);
}

#[test]
fn lost_records_and_other_jobs() {
    let mut said = Transcript::default();
    let upgrade = || apply(&[Arguments]);
    said.after_deploying("Terraform's state is lost", &[Step::LoseState, apply(&[])]);
    said.after_deploying("the store is lost", &[Step::LoseStore, apply(&[])]);
    said.after_deploying("both are lost", &[Step::LoseState, Step::LoseStore, apply(&[])]);
    said.after_deploying("the store lacks the deployment", &[upgrade(), Step::RestoreStore, apply(&[])]);
    said.after_deploying("the store lacks the version", &[apply(&[Build(Jar::Good)]), Step::RestoreStore, apply(&[])]);
    said.after_deploying("the store lacks a running job", &[upgrade(), Step::RestoreStore, pulumi(&[Arguments])]);
    let ended = [upgrade(), Step::Happen(Event::Fail), Step::RestoreStore, pulumi(&[Arguments])];
    said.after_deploying("the store lacks a job that has ended", &ended);
    let green = faulty(&[Arguments, BlueGreen(Some(0))], Submit, 2, Fault::Kill);
    said.after_deploying("the store lacks a green job", &[green, Step::RestoreStore, apply(&[])]);
    let race = Step::Race(with(Upload, 0, Fault::Freeze(3)), 0, Vec::new(), Run::default());
    said.play("two first applies at once", Setup::default(), &[race]);
    said.play("a job of this name runs", FOREIGN_JOB, &[apply(&[])]);
    said.play("the job is taken over", FOREIGN_JOB, &[apply(&[]), apply(&[TakeOver])]);
    said.play("a job is taken over by a bad jar", FOREIGN_JOB, &[apply(&[TakeOver, Build(Jar::LacksAnOperator)])]);
    let gone =
        [faulty(&[TakeOver], Beginning, 0, Fault::Kill), Step::Happen(Event::Restart), Step::Wait(100), apply(&[])];
    said.play("the job to take over is gone", FOREIGN_JOB, &gone);
    said.after_deploying("a named savepoint", &[upgrade(), apply(&[StartFrom(1)])]);
    said.after_deploying("a stateless start", &[apply(&[Arguments, Stateless])]);
    insta::assert_snapshot!(said.0);
}

#[test]
fn unfit_clusters() {
    let mut said = Transcript::default();
    let changelog =
        r#"[{"key":"state.savepoints.dir","value":"/sp"},{"key":"state.changelog.enabled","value":"true"}]"#;
    let trace = r#"{"errors":["java.io.IOException: No space left on device"]}"#;
    for (heading, path, status, body) in [
        ("an old Flink", "config", 200, r#"{"flink-version":"1.19.2"}"#),
        ("no web submission", "config", 200, r#"{"flink-version":"2.3.0","features":{"web-submit":false}}"#),
        ("no savepoint directory", "jobmanager/config", 200, "[]"),
        ("the state changelog", "jobmanager/config", 200, changelog),
        ("a wrong path", "*", 404, r#"{"errors":["Not found: /flink/jobs/overview"]}"#),
        ("another server", "*", 404, "<html>"),
        ("a login page", "*", 200, "<html>"),
        ("a redirect", "*", 302, ""),
        ("wrong credentials", "*", 401, ""),
        ("a proxy that wants TLS", "*", 400, "<html>"),
        ("a proxy without a cluster behind it", "*", 502, "<html>"),
        ("a proxy with a limit on uploads", "jars/upload", 413, "<html>"),
        ("a full disk", "jars/upload", 500, trace),
        ("a savepoint that cannot be deleted", "savepoint-disposal", 500, trace),
        ("a proxy that fails each start", "*/run", 504, "<html>"),
        ("every job ID is taken", "*/run", 400, r#"{"errors":["Job has already been submitted."]}"#),
    ] {
        said.answering(heading, path, status, body);
    }
    insta::assert_snapshot!(said.0);
}

#[test]
fn mistaken_configurations() {
    let mut said = Transcript::default();
    on_paused_clock(async || {
        let mut operator = played(Setup::default(), &[apply(&[TakeSavepoint])]).await;
        let (world, state) = (operator.world.clone(), operator.state.clone());
        let provider = |forced| Process::new(&world, Caller::default(), &[]).provider(forced);
        let budget = Budget::new(Duration::MAX, Default::default());
        let (key, deployment_id) = (state.application.unwrap(), state.deployment.unwrap().id);
        let request = Request {
            key: key.clone(),
            version_id: state.version.unwrap().id,
            job: JobSettings { program_args: vec!["0".to_owned()], ..JobSettings::default() },
            policy: Policy::default(),
            wish: Default::default(),
            suspended: true,
            created_by: String::new(),
        };
        let refusal = async |provider: &flink_provider::handover::Handover, request: &Request| {
            provider.create(request, &budget).await.unwrap_err().problem
        };
        let mut add = |heading: &str, error: Problem| said.add(heading, &[], Some(&error));

        add("a create while forced", refusal(&provider(true), &request).await);
        add(
            "another application's version",
            refusal(&provider(false), &Request { version_id: "7".into(), ..request.clone() }).await,
        );
        let mut taking_over = request.clone();
        taking_over.wish.take_over_job_id = Some("f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff".to_owned());
        add("a take-over beside the application's own job", refusal(&provider(false), &taking_over).await);
        let shared = provider(false);
        shared.create(&request, &budget).await.unwrap();
        add("two deployments of one application", refusal(&shared, &request).await);
        let (policy, wish) = (Policy::default(), Default::default());
        let amendment = Amendment { key: key.clone(), deployment_id: deployment_id.clone(), policy, wish };
        add("suspending a superseded deployment", shared.suspend(&amendment, &budget).await.unwrap_err());
        let order =
            SavepointOrder { key: key.clone(), deployment_id, directory: None, format: SavepointFormat::Native };
        add("a savepoint of no job", shared.take_savepoint(&order, &budget).await.unwrap_err());
        add("a move to another application", messages::other_application(&key.id));
        let mut job = JobSettings::default();
        job.flink_configuration.insert("execution.savepoint.path".to_owned(), "s3://bucket/savepoint".to_owned());
        add(
            "an option that undermines the hand-over",
            shared.service().rules.check(&job, &request.policy).unwrap_err(),
        );
        operator.take(&Step::Destroy(Run::default())).await;
        add("a deleted application", refusal(&provider(false), &request).await);
    });
    let last_word = faulty(&[TakeSavepoint], Checkpoint, 0, Fault::Meanwhile(Event::Fail));
    said.after_deploying("a savepoint that is the newest state", &[last_word, apply(&[])]);
    insta::assert_snapshot!(said.0);
}
