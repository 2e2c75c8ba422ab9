//! What a journal says, and whether the promise was kept.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::KEYS;

#[derive(Clone, Debug, Default)]
pub struct History {
    /// The jobs whose tasks started, oldest first. A restart is not a new run.
    pub runs: Vec<Run>,
    /// In the order in which they were counted.
    pub records: Vec<Record>,
}

/// What a job was started with, as its own code saw it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub job: String,
    pub build: String,
    pub parallelism: u32,
    pub arguments: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// Since the Unix epoch.
    pub time: Duration,
    pub job: String,
    pub number: u64,
    pub key: u64,
    pub count: u64,
}

/// How often each thing went wrong.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Audit {
    /// Records that were skipped.
    pub lost: u64,
    /// Records that were counted again, as happens after a return to a checkpoint.
    pub repeated: u64,
    /// Records whose count does not match their number: the keyed state did not come along.
    pub miscounted: u64,
    /// Times that counting began again at record 0.
    pub empty_starts: u64,
    /// Times that a job counted a record after a later job had.
    pub overlaps: u64,
}

impl History {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let mut history = Self::default();
        // The last line may be half written.
        for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            history.add(line).with_context(|| format!("cannot read the journal's line {line:?}"))?;
        }
        Ok(history)
    }

    fn add(&mut self, line: &str) -> Result<()> {
        let query = line.replace(' ', "&");
        let fields: Vec<_> = form_urlencoded::parse(query.as_bytes()).collect();
        let all = |name: &'static str| fields.iter().filter(move |field| field.0 == name).map(|field| &*field.1);
        let one = |name| all(name).next().with_context(|| format!("it has no {name}"));

        let job = one("job")?.to_owned();
        if let Ok(number) = one("record") {
            let time = Duration::from_millis(one("time")?.parse()?);
            let (number, key, count) = (number.parse()?, one("key")?.parse()?, one("count")?.parse()?);
            self.records.push(Record { time, job, number, key, count });
        } else if self.run(&job).is_err() {
            let (build, parallelism) = (one("build")?.to_owned(), one("parallelism")?.parse()?);
            self.runs.push(Run { job, build, parallelism, arguments: all("argument").map(str::to_owned).collect() });
        }
        Ok(())
    }

    pub fn run(&self, job: &str) -> Result<&Run> {
        self.runs.iter().find(|run| run.job == job).with_context(|| format!("job {job} never started"))
    }

    /// The last record of one job and the first of the next, for each change of job.
    pub fn handovers(&self) -> impl Iterator<Item = (&Record, &Record)> {
        self.records.iter().zip(self.records.iter().skip(1)).filter(|(last, first)| last.job != first.job)
    }

    /// The processing gap of each hand-over, oldest first.
    pub fn gaps(&self) -> Vec<Duration> {
        self.handovers().map(|(last, first)| first.time.saturating_sub(last.time)).collect()
    }

    pub fn audit(&self) -> Audit {
        let mut audit = Audit::default();
        // Keys are spread over tasks, so only each key's own records are in order.
        let mut highest_turn = HashMap::new();
        for record in &self.records {
            let turn = record.number / KEYS + 1;
            let highest = highest_turn.entry(record.key).or_insert(0);
            audit.lost += turn.saturating_sub(*highest + 1);
            audit.repeated += u64::from(turn <= *highest);
            audit.empty_starts += u64::from(record.number == 0 && *highest > 0);
            audit.miscounted += u64::from(record.count != turn);
            *highest = turn.max(*highest);
        }
        let mut succeeded = BTreeSet::new();
        for (last, first) in self.handovers() {
            succeeded.insert(&last.job);
            audit.overlaps += u64::from(succeeded.contains(&first.job));
        }
        audit
    }

    /// Fails unless every record was counted once, on top of all earlier counts, by one job at a time.
    pub fn check_exactly_once(&self) -> Result<()> {
        self.check(self.audit())
    }

    /// The same, but records may repeat, as they must when a job fails over or resumes from a checkpoint.
    pub fn check_state_kept(&self) -> Result<()> {
        self.check(Audit { repeated: 0, ..self.audit() })
    }

    fn check(&self, faults: Audit) -> Result<()> {
        ensure!(!self.records.is_empty(), "no record was counted");
        let handovers: Vec<_> = self.handovers().take(20).collect();
        ensure!(faults == Audit::default(), "the journal shows {faults:?} with these hand-overs: {handovers:#?}");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    /// Each stretch is a job, its records, and how many of each key's counts it has forgotten.
    fn history(stretches: &[(&str, Range<u64>, u64)]) -> History {
        let mut text = String::new();
        for (index, (job, numbers, forgotten)) in (0..).zip(stretches) {
            for number in numbers.clone() {
                let (time, key, count) = (index * 1000 + number, number % KEYS, number / KEYS + 1 - forgotten);
                text += &format!("time={time} job={job} record={number} key={key} count={count}\n");
            }
        }
        History::parse(&text).unwrap()
    }

    #[test]
    fn a_clean_handover_passes_and_has_a_gap() {
        let clean = history(&[("a", 0..25, 0), ("b", 25..40, 0)]);
        clean.check_exactly_once().unwrap();
        assert_eq!(clean.gaps(), [Duration::from_millis(1001)]);
    }

    #[test]
    fn each_fault_is_told_apart() {
        let none = Audit::default();
        let after_25 = |next| history(&[("a", 0..25, 0), next]).audit();
        assert_eq!(after_25(("b", 28..50, 0)), Audit { lost: 3, ..none });
        assert_eq!(after_25(("b", 21..50, 0)), Audit { repeated: 4, ..none });
        assert_eq!(after_25(("b", 25..30, 2)), Audit { miscounted: 5, ..none });
        assert_eq!(after_25(("b", 0..12, 0)), Audit { repeated: 12, empty_starts: 1, ..none });
        let interleaved = history(&[("a", 0..25, 0), ("b", 25..26, 0), ("a", 26..27, 0)]);
        assert_eq!(interleaved.audit(), Audit { overlaps: 1, ..none });
    }

    #[test]
    fn only_the_weaker_check_allows_a_replay_and_neither_an_empty_start() {
        let replayed = history(&[("a", 0..25, 0), ("b", 21..50, 0)]);
        assert!(replayed.check_exactly_once().is_err() && replayed.check_state_kept().is_ok());
        assert!(history(&[("a", 0..25, 0), ("b", 0..50, 0)]).check_state_kept().is_err());
        assert!(history(&[]).check_state_kept().is_err());
    }

    #[test]
    fn arguments_are_decoded_and_a_half_written_line_is_left_out() {
        let text = "time=1 job=a build=1 parallelism=2 argument=a+%26%C3%A9 argument=\ntime=2 jo";
        assert_eq!(History::parse(text).unwrap().run("a").unwrap().arguments, ["a &é", ""]);
    }
}
