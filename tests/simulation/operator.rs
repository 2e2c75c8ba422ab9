//! The person at the keyboard, who plays a history and then does whatever the provider's errors say.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use flink_provider::handover::{Lookup, Wish};
use flink_provider::ledger::{BlueGreen, Policy, UpgradeMode};
use flink_provider::problem::Problem;
use flink_provider::service::ApplicationKey;
use object_store::memory::InMemory;
use tokio::time::sleep;

use crate::history::{Edit, History, Jar, Run, Setup, Step};
use crate::oracle::{Caller, Verdict};
use crate::process::Process;
use crate::terraform::{Cli, Command, Config, Deployment, State, Version, scope};
use crate::world::World;

/// More applies than any chain of refusals should take.
const MOST_APPLIES: u32 = 6;
/// Longer than a lost job's tasks linger.
const READING_TIME: Duration = Duration::from_secs(60);
/// Longer than any request or `main()` that is still under way.
const AFTERMATH: Duration = Duration::from_secs(450);

/// What a run of the CLI printed.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub warnings: Vec<Problem>,
    pub error: Option<Problem>,
    pub changed: bool,
    pub calls: u16,
}

pub struct Operator {
    pub world: Arc<World>,
    pub last: Outcome,
    config: Config,
    pub state: State,
    /// The jar and the build before the present ones.
    previous: (Jar, u32),
    backup: Option<Backup>,
    /// Counts runs and edits.
    serial: u32,
    /// The store or Terraform's state has been lost, or set back.
    amnesia: bool,
}

/// A copy of the store, and how far things had got when it was made.
struct Backup {
    objects: InMemory,
    intents: usize,
    jobs: usize,
    snapshots: usize,
    application: String,
}

pub struct Judgement {
    pub violation: Option<String>,
    pub reached: BTreeSet<String>,
    pub trace: Vec<String>,
}

pub fn on_paused_clock<T: Send>(work: impl AsyncFnOnce() -> T + Send) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let run = move || runtime.block_on(work());
    if !cfg!(debug_assertions) {
        return run();
    }
    // Unoptimised, the operator's futures on top of the provider's outgrow a test's stack.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(32 << 20).spawn_scoped(scope, run).unwrap();
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Plays `history`, ends the faults, and applies until the job runs.
pub fn judge(history: &History, traced: bool) -> Judgement {
    on_paused_clock(async || {
        let mut operator = Operator::new(history.setup, traced);
        for step in &history.steps {
            operator.take(step).await;
        }
        operator.converge().await;
        let mut flink = operator.world.flink();
        let mut reached = std::mem::take(&mut flink.reached);
        let mut violation = None;
        match flink.oracle.verdict.take() {
            Some(Verdict::Broken(how)) => violation = Some(how),
            Some(Verdict::Beyond(limit)) => drop(reached.insert(format!("beyond the promise: {limit}"))),
            None => {}
        }
        Judgement { violation, reached, trace: flink.trace.take().unwrap_or_default() }
    })
}

impl Operator {
    pub fn new(setup: Setup, traced: bool) -> Self {
        let config = Config {
            jar: Jar::Good,
            build: 0,
            arguments: 0,
            restart_enabled: true,
            secret: false,
            policy: Policy { healthy_after: Duration::from_millis(500), ..Policy::default() },
            wish: Wish::default(),
            applied: Default::default(),
            suspended: false,
            deployed: true,
            keep_savepoints: None,
            savepoint: None,
        };
        let (world, last, state) = (World::new(setup, traced), Outcome::default(), State::default());
        Self { world, last, config, state, previous: (Jar::Good, 0), backup: None, serial: 0, amnesia: false }
    }

    pub async fn take(&mut self, step: &Step) {
        if self.world.flink().oracle.verdict.is_some() {
            return;
        }
        self.world.flink().log(|| format!("==== {step:?}"));
        let moved = self.world.flink().site > 0;
        match step {
            Step::Apply(edits, run) => {
                self.edit_all(edits).await;
                self.run(Command::Apply, run).await;
            }
            Step::Race(first, lag, edits, second) => {
                self.edit(Edit::Arguments).await;
                let first = self.cli(Command::Apply, first, false);
                self.edit_all(edits).await;
                let second = self.cli(Command::Apply, second, false);
                let second = async {
                    sleep(Duration::from_millis((*lag).into())).await;
                    execute(second, Command::Apply).await
                };
                let mut runs = futures::stream::FuturesUnordered::new();
                runs.push(futures::future::Either::Left(execute(first, Command::Apply)));
                runs.push(futures::future::Either::Right(second));
                while let Some(ended) = futures::StreamExt::next(&mut runs).await {
                    self.keep(ended);
                }
            }
            Step::Destroy(run) => self.run(Command::Destroy, run).await,
            Step::Force(run) => {
                // As the docs say, this is for a cluster that is gone for good.
                if moved {
                    self.world.flink().shut_down_other_sites();
                }
                self.run(Command::ForceDestroyDeployment, run).await;
            }
            Step::Happen(event) => self.world.flink().happen(*event),
            Step::Wait(seconds) => sleep(Duration::from_secs((*seconds).into())).await,
            Step::BackUpStore => self.back_up(),
            // With no record of the first cluster, nothing can tell a second one from it.
            Step::RestoreStore | Step::LoseStore | Step::LoseState if moved => {}
            Step::ChangeEndpoint if self.amnesia || self.state.deployment.is_none() => {}
            Step::ChangeEndpoint => self.world.flink().change_site(),
            Step::Reroute => self.world.flink().reroute(),
            Step::RestoreStore => {
                if let Some(Backup { objects, intents, jobs, snapshots, application }) = self.backup.take() {
                    self.replace_store(objects);
                    let mut flink = self.world.flink();
                    flink.oracle.forsake(intents);
                    let jobs = flink.failed_while_stopping(snapshots).map_or(jobs, |job| job.min(jobs));
                    let first = flink.unrecorded.as_ref().map_or(jobs, |(earlier, _)| earlier.start.min(jobs));
                    flink.unrecorded = Some((first..flink.submissions(), application));
                }
            }
            Step::LoseStore => {
                self.world.flink().oracle.forsake(0);
                self.replace_store(InMemory::new());
            }
            Step::LoseState => (self.state, self.amnesia) = (State::default(), true),
        }
        if self.backup.is_none() && self.state.deployment.is_some() && !self.amnesia {
            self.back_up();
        }
    }

    fn back_up(&mut self) {
        let (objects, flink) = (self.world.bucket().fork(), self.world.flink());
        let application = self.state.application.as_ref().map(|key| key.id.clone()).unwrap_or_default();
        self.backup = Some(Backup {
            objects,
            intents: flink.oracle.intents.len(),
            jobs: flink.submissions(),
            snapshots: flink.snapshots.len(),
            application,
        });
    }

    fn replace_store(&mut self, objects: InMemory) {
        *self.world.bucket.lock().unwrap() = Arc::new(objects);
        self.amnesia = true;
        self.config.applied = Default::default();
    }

    fn cli(&mut self, command: Command, run: &Run, alone: bool) -> Cli {
        self.serial += 1;
        // A value that has left the configuration is new when it comes back.
        let (wish, applied) = (&self.config.wish, &mut self.config.applied.0);
        applied.starting_savepoint.take_if(|path| wish.starting_savepoint.as_ref() != Some(path));
        applied.take_over_job_id.take_if(|id| wish.take_over_job_id.as_ref() != Some(id));
        let config = self.config.clone();
        let is_named = config.new_wish(self.state.application.as_ref()).starting_savepoint.is_some();
        let starts_elsewhere = is_named || !config.policy.keeps_state();
        let caller = Caller { run: self.serial, gives_up_state: starts_elsewhere || command.is_forced() };
        let process = Process::new(&self.world, caller, &run.faults);
        let (run, state) = (run.clone(), self.state.clone());
        Cli { process, run, config, state, alone, warnings: Vec::new(), changed: false, started: false }
    }

    async fn run(&mut self, command: Command, run: &Run) {
        let ended = execute(self.cli(command, run, true), command).await;
        self.keep(ended);
    }

    fn keep(&mut self, (cli, outcome): (Cli, Outcome)) {
        if let Some(key) = cli.state.application.as_ref().filter(|_| cli.started) {
            self.config.applied = (if cli.alone { cli.config.wish } else { Wish::default() }, key.id.clone());
        }
        if !cli.process.script.lock().unwrap().unsaved {
            self.state = cli.state;
        }
        self.last = outcome;
    }

    async fn edit_all(&mut self, edits: &[Edit]) {
        for edit in edits {
            match edit {
                Edit::FollowAdvice => drop(self.follow_advice().await),
                _ => self.edit(*edit).await,
            }
        }
    }

    async fn edit(&mut self, edit: Edit) {
        self.serial += 1;
        let config = &mut self.config;
        match edit {
            Edit::Build(jar) => {
                self.previous = (config.jar, config.build);
                (config.jar, config.build) = (jar, self.serial);
            }
            Edit::Revert => (config.jar, config.build) = self.previous,
            Edit::Arguments => config.arguments = self.serial,
            Edit::Savepoint => config.policy.upgrade_mode = UpgradeMode::Savepoint,
            Edit::LastState => config.policy.upgrade_mode = UpgradeMode::LastState,
            Edit::Stateless => config.policy.upgrade_mode = UpgradeMode::Stateless,
            Edit::StartFrom(back) => {
                let flink = self.world.flink();
                let paths = flink.snapshots.iter().rev().filter(|snapshot| snapshot.exists);
                let path = paths.filter_map(|snapshot| snapshot.path.clone()).take(usize::from(back) + 1).last();
                drop(flink);
                path.into_iter().for_each(|path| self.start_from(path));
            }
            Edit::StartFromNowhere => self.start_from("file:/savepoints/mistyped".to_owned()),
            Edit::TakeOver => config.wish.take_over_job_id = self.world.flink().newest_live_id(),
            Edit::ForgetStart => config.wish = Wish::default(),
            Edit::AllowNonRestoredState(on) => config.policy.allow_non_restored_state = on,
            Edit::Rollback(on) => config.policy.rollback = on,
            Edit::Preflight(on) => config.policy.preflight = on,
            Edit::RestartEnabled(on) => (config.restart_enabled, config.arguments) = (on, self.serial),
            Edit::Secret(on) => (config.secret, config.arguments) = (on, self.serial),
            Edit::BlueGreen(delay) => {
                config.policy.blue_green = delay.map(|delay| BlueGreen {
                    deletion_delay: Duration::from_secs(delay.into()),
                    abort_grace_period: Duration::from_secs(15),
                });
            }
            Edit::Suspended(on) => config.suspended = on,
            Edit::Deployed(on) => config.deployed = on,
            Edit::KeepSavepoints(keep) => config.keep_savepoints = Some(keep.into()),
            Edit::TakeSavepoint => config.savepoint = Some(self.serial),
            Edit::FollowAdvice => unreachable!("advice is followed by edits of its own"),
        }
    }

    fn start_from(&mut self, path: String) {
        self.config.wish.starting_savepoint = Some(path);
    }

    /// Finds the newest snapshot by hand, and names it. If there is none, all that is left is to start empty.
    fn name_newest_state(&mut self) {
        let flink = self.world.flink();
        let newest = flink.oracle.newest().into_iter().map(|number| &flink.snapshots[number]);
        let path = newest.chain(flink.snapshots.iter().rev()).filter(|it| it.exists).find_map(|it| it.path.clone());
        drop(flink);
        match path {
            Some(path) => self.start_from(path),
            None => self.config.policy.upgrade_mode = UpgradeMode::Stateless,
        }
    }

    /// Does what the last error said, and says whether it said anything.
    async fn follow_advice(&mut self) -> bool {
        let Some(Problem { summary, detail, .. }) = self.last.error.take() else { return false };
        sleep(READING_TIME).await;
        let says = |words: &str| detail.contains(words);
        let quoted_after = |words: &str| -> Vec<String> {
            detail.split(words).skip(1).filter_map(|rest| Some(rest.split_once('"')?.0.to_owned())).collect()
        };
        if says("import {") {
            self.import(&quoted_after("id = \"default/default/")).await;
        } else if says("terraform state rm") {
            let application = self.state.application.take().filter(|_| !says(" flink_jar_application.<its name>"));
            self.state = State { application, keep_savepoints: self.state.keep_savepoints, ..State::default() };
            self.config.wish = Wish { take_over_job_id: self.world.flink().newest_live_id(), starting_savepoint: None };
            if self.config.wish.take_over_job_id.is_none() {
                self.name_newest_state();
            }
        } else if let Some(job) = quoted_after("take_over_job_id = \"").pop() {
            self.config.wish.take_over_job_id = Some(job);
        } else if says("Remove `take_over_job_id`") {
            self.config.wish.take_over_job_id = None;
        } else if says("`starting_savepoint` instead") {
            self.config.wish.take_over_job_id = None;
            self.name_newest_state();
        } else if says("If the old cluster is gone for good") {
            self.world.flink().shut_down_other_sites();
            self.run(Command::ForceDestroy, &Run::default()).await;
            self.name_newest_state();
        } else if says("remove `blue_green`") {
            self.config.policy.blue_green = None;
        } else if says("upgrade_mode = \"savepoint\"") {
            self.config.policy.upgrade_mode = UpgradeMode::Savepoint;
        } else if says("upgrade_mode = \"last_state\"") {
            self.config.policy.upgrade_mode = UpgradeMode::LastState;
        } else if says("Correct or remove `starting_savepoint`") {
            self.config.wish.starting_savepoint = None;
        } else if let Some((_, job)) = detail.split_once("flink cancel ") {
            self.world.flink().cancel_by_hand(&job[..32]);
        } else if says("starting_savepoint") {
            self.name_newest_state();
            let named = self.config.wish.starting_savepoint.clone().unwrap_or_default();
            let respelled = quoted_after("starting_savepoint = \"").pop().filter(|path| path.starts_with(&named));
            respelled.filter(|_| says("spell it anew")).into_iter().for_each(|path| self.start_from(path));
        } else if !["apply again", "plan again"].iter().any(|words| detail.to_lowercase().contains(words)) {
            return false;
        }
        self.world.flink().reach(&format!("advice of: {summary}"));
        true
    }

    /// Each of `ids` is an import ID without its project and service.
    async fn import(&mut self, ids: &[String]) {
        let key = ApplicationKey { scope: scope(), id: ids[0].clone() };
        let provider = Process::new(&self.world, Caller::default(), &[]).provider(false);
        self.state = State { application: Some(key.clone()), ..State::default() };
        for id in ids[1..].iter().map(|id| id.split_once('/').unwrap().1) {
            match provider.look_up(&key, id).await {
                Ok(Lookup::Current(report)) => self.state.deployment = Some(Deployment::recalled(&report)),
                _ if provider.service().catalog.version(&key, id, None).await.is_ok_and(|found| found.is_some()) => {
                    self.state.version = Some(Version { id: id.to_owned(), number: None, build: None });
                }
                _ => {}
            }
        }
        if let (Some(version), Some(deployment)) = (&mut self.state.version, &self.state.deployment) {
            version.build = Some(self.world.flink().oracle.intents[deployment.intent].build);
        }
    }

    /// With a good jar and no more faults, applies must end with that jar's job running alone, and an empty plan.
    async fn converge(&mut self) {
        self.world.flink().spoiler = None;
        self.config.savepoint = None;
        for edit in [Edit::Build(Jar::Good), Edit::Suspended(false), Edit::Deployed(true)] {
            self.edit(edit).await;
        }
        let apply = Step::Apply(Vec::new(), Run::default());
        self.take(&apply).await;
        if self.last.error.is_none() {
            self.world.flink().reach("convergence at the first apply");
        }
        for _ in 1..MOST_APPLIES {
            let Some(error) = self.last.error.clone() else { break };
            if self.world.flink().oracle.verdict.is_some() {
                return;
            }
            if !self.follow_advice().await {
                return self.world.flink().oracle.object(format!("there is no way out of: {}", error.summary));
            }
            self.take(&apply).await;
        }
        if let Some(error) = &self.last.error {
            return self.world.flink().oracle.object(format!("the advice does not lead out of: {}", error.summary));
        }
        sleep(AFTERMATH).await;
        self.take(&apply).await;
        let mut flink = self.world.flink();
        let deployed: Vec<_> = self.state.deployment.iter().map(|deployment| deployment.intent).collect();
        if self.last.changed || self.last.error.is_some() || flink.oracle.running() != deployed {
            flink.oracle.object("the last apply did not leave its job running and the plan empty".to_owned());
        }
    }
}

async fn execute(mut cli: Cli, command: Command) -> (Cli, Outcome) {
    let process = cli.process.clone();
    let result = process.killed.run_until_cancelled(Box::pin(cli.execute(command))).await;
    let (warnings, calls) = (std::mem::take(&mut cli.warnings), process.script.lock().unwrap().calls);
    let outcome = Outcome { warnings, error: result.clone().and_then(Result::err), changed: cli.changed, calls };
    for problem in outcome.warnings.iter().chain(&outcome.error) {
        // Another run may delete what this one was about to deploy, and a forced destroy keeps nothing.
        let had_to_keep = cli.alone && !process.world.flink().oracle.has_given_up_a_job();
        if had_to_keep
            && ["missing from the store", "arguments are missing"]
                .iter()
                .any(|words| problem.to_string().contains(words))
        {
            process.world.flink().oracle.object("the store let go of what a start needed".to_owned());
        }
        process.world.flink().reach(&problem.summary);
        process
            .world
            .flink()
            .log(|| format!("run {}: {}", process.caller.run, problem.to_string().replace("\n\n", " ")));
    }
    process.world.flink().log(|| format!("run {} ends: {:?}", process.caller.run, result.map(|result| result.is_ok())));
    (cli, outcome)
}
