//! The promise, stated over what users asked for and what the cluster did.

use crate::history::Jar;

/// Indexes the jobs that have ever been submitted.
pub type JobNumber = usize;
/// Indexes the snapshots that have ever been completed.
pub type SnapshotNumber = usize;
/// A snapshot, or the empty state.
pub type State = Option<SnapshotNumber>;

/// What the user asked of one deployment. Its jobs carry its index among their arguments.
#[derive(Clone, Debug, Default)]
pub struct Intent {
    /// Empty for a job that something else started.
    pub application: String,
    pub jar: Jar,
    /// Grows with each build.
    pub build: u32,
    pub stateless: bool,
    pub starting_savepoint: Option<String>,
    /// The user has not yet seen `starting_savepoint` applied.
    pub start_is_new: bool,
    /// The job that `take_over_job_id` names, until the user has seen that applied.
    pub takes_over: Option<JobNumber>,
    pub may_drop_state: bool,
    pub blue_green: bool,
    /// The user has been told that this deployment is over.
    pub withdrawn: bool,
    /// No record of it is left: the store was lost or set back, or the user forced its application's destroy.
    pub forsaken: bool,
}

/// Who made a request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Caller {
    /// Counts the CLI's runs from one. Zero is anybody else.
    pub run: u32,
    /// The user has said that the old job's state may go.
    pub gives_up_state: bool,
}

/// A job that has begun to run.
#[derive(Debug, Default)]
struct Life {
    intent: usize,
    run: u32,
    /// Its last commit of output, and the savepoints since, which commit nothing. Any of them is its newest state.
    newest: Vec<State>,
    /// The savepoints that were taken while it went on, and by which run.
    forks: Vec<(SnapshotNumber, u32)>,
    origin: State,
    /// Its origin is the savepoint that the user named.
    named: bool,
    /// A create has returned it as healthy.
    proven: bool,
    /// It failed its trial without retaining a checkpoint, so its origin stands.
    written_off: bool,
    /// The cluster forgot it in its first minutes, and its directories do not show what it saved.
    vanished: bool,
    /// It ran when the user forced a destroy.
    given_up: bool,
}

/// Either ends a history.
#[derive(Clone, Debug)]
pub enum Verdict {
    Broken(String),
    /// The promise failed at one of its documented limits.
    Beyond(&'static str),
}

#[derive(Debug, Default)]
pub struct Oracle {
    pub intents: Vec<Intent>,
    lives: Vec<Option<Life>>,
    running: Vec<JobNumber>,
    /// The jobs that the cluster at the endpoint has forgotten or never knew.
    pub hidden: Vec<JobNumber>,
    /// The job that holds the newest state, or `None` for no state. There are several while it is open whether a job
    /// that did not carry on the whole of the state counts as failed.
    holders: Vec<Option<JobNumber>>,
    /// Applications that the user has destroyed or lost all record of, so that a new one owes them nothing.
    disowned: Vec<String>,
    /// The store has been set back, and the cluster no longer shows all that has run since.
    pub blind: bool,
    pub verdict: Option<Verdict>,
}

impl Oracle {
    pub fn new() -> Self {
        Self { holders: vec![None], disowned: vec![String::new()], ..Self::default() }
    }

    pub fn object(&mut self, what: String) {
        let beyond = self.blind.then_some(Verdict::Beyond("a stale store that the cluster does not contradict"));
        self.verdict.get_or_insert(beyond.unwrap_or(Verdict::Broken(what)));
    }

    fn life(&self, job: JobNumber) -> &Life {
        self.lives[job].as_ref().unwrap()
    }

    fn life_mut(&mut self, job: JobNumber) -> &mut Life {
        self.lives[job].as_mut().unwrap()
    }

    fn holding(&self) -> impl Iterator<Item = &Life> {
        self.holders.iter().flatten().map(|job| self.life(*job))
    }

    /// The intents of the jobs whose tasks run.
    pub fn running(&self) -> Vec<usize> {
        self.copies().map(|job| self.life(job).intent).collect()
    }

    /// The running jobs, but for those that neither the cluster nor any record knows of.
    fn copies(&self) -> impl Iterator<Item = JobNumber> {
        let is_unrecorded =
            |life: &Life| life.given_up || self.disowned.contains(&self.intents[life.intent].application);
        self.running.iter().copied().filter(move |job| !(self.hidden.contains(job) && is_unrecorded(self.life(*job))))
    }

    /// What a person who looked everywhere would resume from, best first.
    pub fn newest(&self) -> Vec<SnapshotNumber> {
        self.holding().flat_map(|life| life.newest.iter().rev().flatten().copied()).collect()
    }

    fn is_newest(&self, state: State, application: &str) -> bool {
        let leaves_nothing = |life: &Life| {
            let intent = &self.intents[life.intent];
            intent.stateless || (intent.application != application && self.disowned.contains(&intent.application))
        };
        let holds = |life: &Life| life.newest.contains(&state) || (life.written_off && life.origin == state);
        self.holding().any(holds)
            || (state.is_none() && (self.holders.contains(&None) || self.holding().any(leaves_nothing)))
    }

    /// A rollback may return to the state that the stop left, once the old jar has failed on the failed job's.
    fn is_second_rollback(&self, intent: usize, origin: State, run: u32, attempts: &[(usize, u32)]) -> bool {
        let failed_on_newer = attempts.iter().filter(|attempt| **attempt == (intent, run)).count() > 1;
        let mut earlier = self.lives.iter().flatten().filter(|life| life.intent == intent && life.run != run);
        let last_healthy = self.lives.iter().flatten().rev().find(|life| life.proven).map_or(0, |life| life.run);
        failed_on_newer && earlier.any(|life| life.run >= last_healthy && life.newest.contains(&origin))
    }

    /// `attempts` are the intents and runs of all submissions so far, those that failed to restore included.
    pub fn started(&mut self, job: JobNumber, origin: State, path: &str, attempts: &[(usize, u32)]) {
        let (number, run) = attempts[job];
        let intent = self.intents[number].clone();
        if intent.forsaken && self.intents[number..].iter().any(|later| !later.forsaken) {
            self.verdict.get_or_insert(Verdict::Beyond("a late start of which no record is left"));
        } else if self.copies().count() > usize::from(intent.blue_green) {
            self.object(format!("job #{job} started while {:?} ran", self.running));
        } else if intent.withdrawn {
            self.object(format!("job #{job} started after the user was told that its deployment was over"));
        }
        let is_fork = |life: &Life| origin.is_some_and(|origin| life.forks.contains(&(origin, run)));
        let named = intent.start_is_new && intent.starting_savepoint.as_deref() == Some(path);
        // A take-over stands until a job has carried it on, even if the line has been removed meanwhile.
        let since = self.lives.iter().flatten().rev().find(|life| life.proven).map_or(0, |life| life.intent);
        let pending = self.intents[since.min(number)..].iter().filter(|other| other.application == intent.application);
        // A job that failed to restore has no life, though it can be named.
        let mut named_lives = pending.filter_map(|other| self.lives.get(other.takes_over?)?.as_ref());
        let taken_over = named_lives.any(|old| old.newest.contains(&origin));
        let asked = (intent.stateless && origin.is_none())
            || named
            || (intent.blue_green && self.lives.iter().flatten().any(is_fork));
        let newest = self.is_newest(origin, &intent.application);
        let falls_back = self.is_second_rollback(number, origin, run, attempts);
        if !asked && !newest && !taken_over && !falls_back {
            if self.holding().any(|life| life.vanished && !life.proven && life.origin == origin) {
                self.verdict.get_or_insert(Verdict::Beyond("a new job that vanished with what it had saved"));
            }
            let expected: Vec<_> = self.holding().map(|life| &life.newest).collect();
            self.object(format!("job #{job} started from {origin:?}, but the newest state is {expected:?}"));
        }
        let branches = asked || falls_back || (intent.may_drop_state && origin.is_some());
        if newest && !branches {
            self.holders.clear();
        }
        self.holders.push(Some(job));
        self.running.push(job);
        self.lives.resize_with(job + 1, || None);
        self.lives[job] = Some(Life { intent: number, run, newest: vec![origin], origin, named, ..Life::default() });
    }

    pub fn ended(&mut self, job: JobNumber) {
        self.running.retain(|other| *other != job);
    }

    /// A bounded job leaves no state for a successor.
    pub fn consumed_its_input(&mut self, job: JobNumber) {
        self.life_mut(job).newest = vec![None];
    }

    pub fn committed(&mut self, job: JobNumber, snapshot: SnapshotNumber) {
        self.life_mut(job).newest = vec![Some(snapshot)];
    }

    pub fn forked(&mut self, job: JobNumber, snapshot: SnapshotNumber, by: Caller) {
        let life = self.life_mut(job);
        life.newest.push(Some(snapshot));
        life.forks.push((snapshot, by.run));
    }

    /// Flink has deleted a job's last checkpoint, because it ended without retaining it.
    pub fn discarded(&mut self, job: JobNumber, cancelled_by: Caller) {
        let life = self.life(job);
        let mattered = life.proven && self.holders == [Some(job)] && !self.intents[life.intent].stateless;
        if mattered && cancelled_by.run != 0 && !cancelled_by.gives_up_state {
            self.object(format!("cancelling job #{job} deleted the newest state"));
        }
        let life = self.life_mut(job);
        life.written_off = !life.proven;
    }

    pub fn vanished(&mut self, job: JobNumber) {
        self.life_mut(job).vanished = true;
    }

    pub fn disposed(&mut self, snapshot: SnapshotNumber, others_exist: impl Fn(SnapshotNumber) -> bool) {
        let rests_on = |life: &Life| {
            let alternative = |other: &State| other.is_none_or(|other| other != snapshot && others_exist(other));
            life.newest.contains(&Some(snapshot)) && !life.newest.iter().any(alternative)
        };
        let holder_needs = self.holding().next().is_some() && self.holding().all(rests_on);
        // A job that has no checkpoint yet restarts from its origin.
        let job_needs = self.running.iter().any(|job| self.life(*job).newest[0] == Some(snapshot));
        if holder_needs || job_needs {
            self.object(format!("savepoint {snapshot} was disposed of while it was needed"));
        }
    }

    /// A create has succeeded. If it ran `alone`, nothing that came before it may run any more.
    pub fn deployed(&mut self, intent: usize, alone: bool) {
        let last = self.lives.iter().rposition(Option::is_some).filter(|job| self.life(*job).intent == intent);
        if let Some(job) = last {
            self.life_mut(job).proven = true;
            self.holders = vec![Some(job)];
            let named = &self.intents[intent].starting_savepoint;
            let is_new =
                named.is_some() && self.intents.iter().filter(|other| other.starting_savepoint == *named).count() == 1;
            if is_new && !self.life(job).named {
                self.object(format!("job #{job} did not start from the new `starting_savepoint`"));
            }
        } else if alone {
            self.object("a create succeeded, but the last job to start is not its own".to_owned());
        }
        self.intents[intent] =
            Intent { start_is_new: false, takes_over: None, blue_green: false, ..self.intents[intent].clone() };
        if alone {
            self.withdraw(|number, _| number < intent);
        }
    }

    /// The user has been told that the application has no job.
    pub fn stopped(&mut self, application: &str) {
        self.withdraw(|_, intent| intent.application == application);
    }

    fn withdraw(&mut self, is_over: impl Fn(usize, &Intent) -> bool) {
        for (number, intent) in self.intents.iter_mut().enumerate() {
            intent.withdrawn |= is_over(number, intent);
        }
        let left = self.copies().find(|job| self.intents[self.life(*job).intent].withdrawn);
        if let Some(job) = left {
            self.object(format!("job #{job} still runs after the user was told that its deployment was over"));
        }
    }

    /// The records of the intents from `first` on are gone.
    pub fn forsake(&mut self, first: usize) {
        self.intents[first..].iter_mut().for_each(|intent| intent.forsaken = true);
        if first == 0 {
            self.disowned.extend(self.intents.iter().map(|intent| intent.application.clone()));
        }
    }

    pub fn has_given_up_a_job(&self) -> bool {
        self.lives.iter().flatten().any(|life| life.given_up)
    }

    pub fn give_up_running_jobs(&mut self) {
        self.running.clone().into_iter().for_each(|job| self.life_mut(job).given_up = true);
    }

    pub fn disown(&mut self, application: &str) {
        self.disowned.push(application.to_owned());
    }
}
