use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{History, KEYS};
use crate::wait;

/// Something that every [`Jar::new`](super::Jar::new) writing to a journal does for as long as it is set.
#[derive(Clone, Copy, Debug)]
pub enum Trigger {
    /// Throws "crashed on purpose" at each record.
    Crash,
    /// Throws "the snapshot failed on purpose" at each checkpoint and savepoint.
    FailSnapshot,
    /// Throws "the commit failed on purpose" once a checkpoint or savepoint is written.
    FailCommit,
    /// Waits at the start of `main()`, in a dry run too.
    HoldMain,
    /// Waits in `open()`, so the job is submitted but not all of its tasks run.
    HoldOpen,
    /// Waits inside each checkpoint and savepoint.
    HoldSnapshot,
}

/// The file that all runs of one application append to.
#[derive(Clone, Debug)]
pub struct Journal {
    path: PathBuf,
}

impl Journal {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The program arguments that make a job write here. More may follow, such as `--rate 200`.
    pub fn arguments(&self) -> Vec<String> {
        vec!["--output".to_owned(), self.path.display().to_string()]
    }

    pub fn read(&self) -> Result<History> {
        match fs::read_to_string(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(History::default()),
            text => History::parse(&text?),
        }
    }

    /// Waits until this job has counted every key, so that the loss of any key's state would show.
    pub fn await_progress(&self, job: &str) -> Result<History> {
        self.await_records_after(0, job)
    }

    /// The same, counting from now, which shows that the job is still at work.
    pub fn await_more(&self, job: &str) -> Result<History> {
        self.await_records_after(self.read()?.records.len(), job)
    }

    fn await_records_after(&self, seen: usize, job: &str) -> Result<History> {
        wait::for_value(&format!("job {job} to count every key in {}", self.path.display()), || {
            let history = self.read()?;
            let counted = |key| history.records[seen..].iter().any(|record| record.job == job && record.key == key);
            Ok((0..KEYS).all(counted).then_some(history))
        })
    }

    pub fn set(&self, trigger: Trigger) -> Result<()> {
        let _ = fs::remove_file(self.file(trigger, ".reached"));
        Ok(fs::write(self.file(trigger, ""), "")?)
    }

    pub fn clear(&self, trigger: Trigger) -> Result<()> {
        Ok(fs::remove_file(self.file(trigger, ""))?)
    }

    /// Waits until a job has come to the trigger since it was set: the moment to kill an apply, for example.
    pub fn await_reached(&self, trigger: Trigger) -> Result<()> {
        wait::until(&format!("a job to reach {trigger:?}"), || Ok(self.file(trigger, ".reached").exists()))
    }

    fn file(&self, trigger: Trigger, suffix: &str) -> PathBuf {
        format!("{}.{trigger:?}{suffix}", self.path.display()).into()
    }
}
