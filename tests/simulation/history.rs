//! What can happen to an application, and random sequences of it.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

#[derive(Clone, Debug)]
pub struct History {
    pub setup: Setup,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Setup {
    /// The provider cannot read the directories that Flink writes to.
    pub private_disks: bool,
    /// A savepoint takes ten seconds.
    pub large_state: bool,
    /// A job of the application's name already runs, and whether it retains checkpoints.
    pub foreign_job: Option<bool>,
}

#[derive(Clone, Debug)]
pub enum Step {
    Apply(Vec<Edit>, Run),
    /// The second apply begins this many milliseconds after the first, from the same Terraform state.
    Race(Run, u32, Vec<Edit>, Run),
    Destroy(Run),
    /// Destroys the deployment alone, with `FLINK_FORCE_DESTROY`.
    Force(Run),
    Happen(Event),
    /// In seconds.
    Wait(u32),
    BackUpStore,
    /// Puts back the last backup.
    RestoreStore,
    LoseStore,
    LoseState,
    /// Points the provider at another cluster, while the first one runs on.
    ChangeEndpoint,
    /// Likewise, but the address stays the same, as with a forwarded port.
    Reroute,
}

/// A change to the configuration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Build(Jar),
    /// Goes back to the jar before the last `Build`.
    Revert,
    Arguments,
    Savepoint,
    LastState,
    Stateless,
    /// Counts back from the newest snapshot that exists.
    StartFrom(u8),
    StartFromNowhere,
    TakeOver,
    /// Removes `starting_savepoint` and `take_over_job_id`.
    ForgetStart,
    AllowNonRestoredState(bool),
    Rollback(bool),
    Preflight(bool),
    RestartEnabled(bool),
    Secret(bool),
    /// With this `deletion_delay` in seconds.
    BlueGreen(Option<u8>),
    Suspended(bool),
    /// Whether the configuration has a deployment.
    Deployed(bool),
    KeepSavepoints(u8),
    /// Replaces the savepoint resource, which disposes of its files.
    TakeSavepoint,
    /// Does what the last error said.
    FollowAdvice,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Jar {
    #[default]
    Good,
    /// Checkpoints every two seconds.
    Eager,
    OwnCheckpointDirectory,
    /// Its code turns retention off.
    DropsCheckpoints,
    /// `main()` takes this many seconds.
    Slow(u16),
    /// Its input ends after this many seconds.
    Bounded(u16),
    ThrowsInMain,
    ThrowsAfterSubmitting,
    SubmitsTwice,
    LacksAnOperator,
    CrashesOnOpen,
    /// Completes a checkpoint before each crash.
    CrashesSoon,
    /// Like `CrashesSoon`, and earlier jars cannot read what it writes.
    MigratesAndCrashes,
    CannotCheckpoint,
    TooWide,
}

/// One run of the CLI.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub order: Order,
    /// In seconds, instead of twenty minutes.
    pub timeout: Option<u16>,
    pub faults: Vec<(Cue, Fault)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    DeleteFirst,
    CreateFirst,
    /// Creates first, plans without a refresh, and forgets what a failed create returns.
    Pulumi,
    /// The delete is not told that a create follows.
    PulumiDeleteFirst,
}

/// This many calls, to Flink or to the store, after a landmark.
#[derive(Clone, Copy, Debug)]
pub struct Cue(pub Landmark, pub u16);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Landmark {
    Beginning,
    Upload,
    Stop,
    Savepoint,
    Submit,
    SecondSubmit,
    Checkpoint,
    Cancel,
    Dispose,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The call is never made.
    Kill,
    /// The call arrives this many seconds after the process died.
    KillInFlight(u16),
    /// Terraform dies too, before it has saved its state.
    KillUnsaved,
    CtrlC,
    LoseRequest,
    LoseAnswer,
    /// The call is carried out, and its answer never comes.
    Hang,
    /// The connection breaks, and the call arrives this many seconds later.
    ArriveLate(u16),
    /// The process sleeps this many seconds before it makes the call.
    Freeze(u16),
    /// The call is carried out, and a proxy answers with this status.
    FalseAnswer(u16),
    /// A listing leaves out the live jobs, as when their JobMasters are slow.
    Omit,
    /// For this many seconds, whichever of Flink and the store was called is out of reach.
    Outage(u16),
    Meanwhile(Event),
}

/// What happens on the cluster without the provider. Most of it befalls the newest live job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Cancel,
    Stop,
    Savepoint,
    Fail,
    Crash,
    CrashLoop,
    /// Befalls the next stop.
    Spoil(Spoiler),
    /// The JobManager restarts and forgets its jobs, whose tasks linger.
    Restart,
    /// Another JobManager takes over, and recovers the live jobs.
    Failover,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spoiler {
    Unwritable,
    SnapshotThrows,
    Expires,
    CommitThrows,
}

/// Each pick shrinks towards the first choice.
fn weighted<T: Clone + std::fmt::Debug + 'static>(choices: &[(usize, T)]) -> impl Strategy<Value = T> + use<T> {
    select(choices.iter().flat_map(|(weight, choice)| vec![choice.clone(); *weight]).collect::<Vec<_>>())
}

fn edit() -> impl Strategy<Value = Edit> {
    use Edit::*;
    use Jar::*;
    weighted(&[
        (8, Arguments),
        (8, Build(Good)),
        (3, Build(Eager)),
        (1, Build(OwnCheckpointDirectory)),
        (1, Build(DropsCheckpoints)),
        (3, Build(Slow(20))),
        (1, Build(Slow(400))),
        (1, Build(Bounded(1))),
        (1, Build(Bounded(90))),
        (1, Build(ThrowsInMain)),
        (1, Build(ThrowsAfterSubmitting)),
        (1, Build(SubmitsTwice)),
        (2, Build(LacksAnOperator)),
        (2, Build(CrashesOnOpen)),
        (2, Build(CrashesSoon)),
        (2, Build(MigratesAndCrashes)),
        (1, Build(CannotCheckpoint)),
        (1, Build(TooWide)),
        (4, Revert),
        (2, Savepoint),
        (4, LastState),
        (3, Stateless),
        (1, StartFrom(0)),
        (2, StartFrom(2)),
        (1, StartFromNowhere),
        (2, TakeOver),
        (2, ForgetStart),
        (2, AllowNonRestoredState(true)),
        (2, Rollback(false)),
        (2, Preflight(false)),
        (1, RestartEnabled(false)),
        (3, Secret(true)),
        (3, BlueGreen(Some(0))),
        (2, BlueGreen(Some(3))),
        (1, BlueGreen(None)),
        (3, Suspended(true)),
        (3, Suspended(false)),
        (2, Deployed(false)),
        (2, Deployed(true)),
        (4, KeepSavepoints(1)),
        (3, TakeSavepoint),
        (6, FollowAdvice),
    ])
}

fn events() -> [(usize, Event); 12] {
    use Event::*;
    [
        (3, Cancel),
        (2, Stop),
        (1, Savepoint),
        (2, Fail),
        (2, Crash),
        (3, CrashLoop),
        (1, Spoil(Spoiler::Unwritable)),
        (1, Spoil(Spoiler::SnapshotThrows)),
        (1, Spoil(Spoiler::Expires)),
        (1, Spoil(Spoiler::CommitThrows)),
        (4, Restart),
        (2, Failover),
    ]
}

fn fault() -> impl Strategy<Value = (Cue, Fault)> {
    use Fault::*;
    use Landmark::*;
    let landmark = weighted(&[
        (3, Beginning),
        (2, Upload),
        (4, Stop),
        (1, Savepoint),
        (7, Submit),
        (2, SecondSubmit),
        (2, Checkpoint),
        (2, Cancel),
        (1, Dispose),
    ]);
    let calls = prop_oneof![2 => Just(0), 2 => 0..8_u16, 2 => 0..40_u16];
    let faults = [
        (12, Kill),
        (6, KillInFlight(0)),
        (4, KillInFlight(2)),
        (2, KillInFlight(30)),
        (4, KillUnsaved),
        (6, CtrlC),
        (2, LoseRequest),
        (4, LoseAnswer),
        (2, Hang),
        (2, ArriveLate(1)),
        (2, ArriveLate(15)),
        (1, Freeze(3)),
        (1, Freeze(40)),
        (1, FalseAnswer(200)),
        (1, FalseAnswer(404)),
        (2, FalseAnswer(500)),
        (1, FalseAnswer(502)),
        (2, Omit),
        (2, Outage(10)),
        (2, Outage(300)),
    ];
    let faults = [&faults[..], &events().map(|(weight, event)| (weight, Meanwhile(event)))].concat();
    (landmark, calls, weighted(&faults)).prop_map(|(landmark, calls, fault)| (Cue(landmark, calls), fault))
}

fn run() -> impl Strategy<Value = Run> {
    use Order::*;
    let order = weighted(&[(4, DeleteFirst), (3, CreateFirst), (2, Pulumi), (1, PulumiDeleteFirst)]);
    let timeout = weighted(&[(14, None), (1, Some(1)), (1, Some(10))]);
    (order, timeout, vec(fault(), 0..3)).prop_map(|(order, timeout, faults)| Run { order, timeout, faults }).boxed()
}

fn step() -> impl Strategy<Value = Step> {
    let mishaps = weighted(&[
        (3, Step::Wait(2)),
        (4, Step::Wait(100)),
        (3, Step::Wait(4000)),
        (2, Step::RestoreStore),
        (1, Step::BackUpStore),
        (1, Step::LoseStore),
        (1, Step::LoseState),
        (1, Step::ChangeEndpoint),
    ]);
    let race = (run(), prop_oneof![0..600_u32, 0..4000_u32], vec(edit(), 0..2), run());
    prop_oneof![
        20 => (vec(edit(), 0..4), run()).prop_map(|(edits, run)| Step::Apply(edits, run)),
        7 => weighted(&events()).prop_map(Step::Happen),
        7 => mishaps,
        3 => race.prop_map(|(first, lag, edits, second)| Step::Race(first, lag, edits, second)),
        2 => run().prop_map(Step::Destroy),
        1 => run().prop_map(Step::Force),
    ]
    .boxed()
}

pub fn histories() -> impl Strategy<Value = History> {
    let setup = (
        weighted(&[(3, false), (1, true)]),
        weighted(&[(4, false), (1, true)]),
        weighted(&[(14, None), (1, Some(true)), (1, Some(false))]),
    );
    let deployed = weighted(&[(1, false), (5, true)]);
    (setup, deployed, vec(step(), 1..7)).prop_map(|((private_disks, large_state, foreign_job), deployed, mut steps)| {
        if deployed {
            steps.insert(0, Step::Apply(Vec::new(), Run::default()));
        }
        History { setup: Setup { private_disks, large_state, foreign_job }, steps }
    })
}
