//! The test jars do what the other tests count on. No provider takes part.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::flink::{Cluster, Rest, Version};
use testbed::job::{Jar, Journal, Quirk, Trigger};
use testbed::process::Scratch;
use testbed::wait;

struct Bare {
    rest: &'static Rest,
    version: Version,
    journal: Journal,
    files: Scratch,
}

impl Bare {
    fn new(version: Version) -> Result<Self> {
        let files = Scratch::new("job")?;
        let journal = Journal::at(files.path().join("counts.log"));
        Ok(Self { rest: Cluster::shared(version)?.rest(), version, journal, files })
    }

    fn run(&self, jar: &Jar, savepoint: Option<&str>) -> Result<String> {
        let jar = self.rest.upload(&jar.path(self.version)?)?;
        self.rest.run(&jar, &json!({ "programArgsList": self.journal.arguments(), "savepointPath": savepoint }))
    }

    fn stop(&self, job: &str) -> Result<String> {
        self.journal.await_progress(job)?;
        self.rest.stop(job, &json!({ "targetDirectory": self.files.path() }))
    }

    /// Why a job fails, whether as it is submitted or later.
    fn failure(&self, submitted: Result<String>) -> Result<String> {
        let Ok(job) = submitted else { return Ok(format!("{submitted:?}")) };
        self.rest.await_state(&job, "FAILED")?;
        wait::for_value("the exception", || {
            let exceptions = self.rest.get(&format!("/jobs/{job}/exceptions"))?;
            Ok(exceptions["exceptionHistory"]["entries"].get(0).map(Value::to_string))
        })
    }
}

#[test]
fn the_journal_tells_a_resumed_job_from_an_empty_one() -> Result<()> {
    for version in [Version::V2, Version::V1_20] {
        let bare = Bare::new(version)?;
        let savepoint = bare.stop(&bare.run(&Jar::new("1"), None)?)?;
        let savepoint = bare.stop(&bare.run(&Jar::example("2"), Some(&savepoint))?)?;
        bare.stop(&bare.run(&Jar::new("3").padded(1).with(Quirk::LargeState { megabytes: 1 }), Some(&savepoint))?)?;
        let history = bare.journal.read()?;
        history.check_exactly_once()?;
        assert_eq!(history.runs.iter().map(|run| &run.build).collect::<Vec<_>>(), ["1", "2", "3"]);

        let bounded = bare.run(&Jar::new("4").with(Quirk::Bounded { records: 3 }), None)?;
        bare.rest.await_state(&bounded, "FINISHED")?;
        assert_eq!(bare.journal.read()?.audit().empty_starts, 1);
    }
    Ok(())
}

#[test]
fn each_bad_jar_fails_in_its_own_way() -> Result<()> {
    let bare = Bare::new(Version::V2)?;
    let savepoint = bare.stop(&bare.run(&Jar::new("1"), None)?)?;
    for (quirk, cause) in [
        (Quirk::NoMainClass, "Main-Class"),
        (Quirk::NeedsLibraries, "counter/Count"),
        (Quirk::ThrowsInMain, "main() failed on purpose"),
        (Quirk::SubmitsNothing, "No jobs included"),
        (Quirk::RenamesOperator, "Cannot map checkpoint/savepoint state"),
        (Quirk::MaxParallelism(64), "Max parallelism mismatch"),
        (Quirk::ChangesStateType, "StateMigrationException"),
        (Quirk::ChangesStateTypeLazily, "StateMigrationException"),
        (Quirk::CrashesAfter { millis: 300 }, "crashed on purpose"),
    ] {
        let failure = bare.failure(bare.run(&Jar::new("2").with(quirk), Some(&savepoint)))?;
        assert!(failure.contains(cause), "{quirk:?} failed with {failure}");
    }
    Ok(())
}

#[test]
fn triggers_break_a_running_job() -> Result<()> {
    for (trigger, cause) in [
        (Trigger::Crash, "crashed on purpose"),
        (Trigger::FailSnapshot, "the snapshot failed on purpose"),
        (Trigger::FailCommit, "StopWithSavepoint"),
    ] {
        let bare = Bare::new(Version::V2)?;
        let job = bare.run(&Jar::new("1"), None)?;
        bare.journal.await_progress(&job)?;
        bare.journal.set(trigger)?;
        if let Trigger::Crash = trigger {
            bare.journal.await_reached(trigger)?;
        }
        let stop = format!("{:?}", bare.stop(&job));
        let failure = stop + &bare.failure(Ok(job))?;
        assert!(failure.contains(cause), "{trigger:?} failed with {failure}");
    }
    Ok(())
}

#[test]
fn a_main_can_leave_jobs_that_nobody_asked_for() -> Result<()> {
    for (quirk, accepted, jobs) in [(Quirk::SubmitsTwice, true, 2), (Quirk::ThrowsAfterSubmitting, false, 1)] {
        let bare = Bare::new(Version::V2)?;
        assert_eq!(bare.run(&Jar::new("1").with(quirk).with(Quirk::NamesItself), None).is_ok(), accepted);
        let runs = wait::for_value("the jobs", || Ok(Some(bare.journal.read()?.runs).filter(|it| it.len() == jobs)))?;
        wait::until("an overlap", || Ok(jobs == 1 || bare.journal.read()?.audit().overlaps > 0))?;
        for run in runs {
            assert_eq!(bare.rest.job(&run.job)?.name, "named by the jar");
            bare.rest.cancel(&run.job)?;
        }
    }
    Ok(())
}

#[test]
fn a_job_waits_at_each_hold() -> Result<()> {
    let bare = Bare::new(Version::V2)?;
    let holds = [Trigger::HoldMain, Trigger::HoldOpen, Trigger::HoldSnapshot];
    holds.iter().try_for_each(|&hold| bare.journal.set(hold))?;
    std::thread::scope(|scope| {
        let life = scope.spawn(|| bare.stop(&bare.run(&Jar::new("1"), None)?));
        for hold in holds {
            bare.journal.await_reached(hold)?;
            assert!(!life.is_finished());
            assert_eq!(bare.journal.read()?.records.is_empty(), !matches!(hold, Trigger::HoldSnapshot));
            bare.journal.clear(hold)?;
        }
        life.join().expect("the job's thread panicked").map(drop)
    })
}
