//! Where a new job starts from.

use crate::ledger::{Ledger, Snapshot, SnapshotKind, State};

/// What a configuration says about the start. Both values are applied once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wish {
    pub starting_savepoint: Option<String>,
    pub take_over_job_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Start {
    /// The application's newest state, whatever that is when the job is submitted.
    Newest,
    /// A state that was chosen instead: a named savepoint, none at all, or the way back.
    Chosen(State),
}

impl Wish {
    pub fn new_savepoint(&self, ledger: &Ledger) -> Option<&str> {
        self.starting_savepoint.as_deref().filter(|path| ledger.applied_savepoint.as_deref() != Some(path))
    }

    pub fn new_take_over(&self, ledger: &Ledger) -> Option<&str> {
        self.take_over_job_id.as_deref().filter(|id| ledger.taken_over.as_deref() != Some(id))
    }

    pub(super) fn start(&self, ledger: &Ledger, keeps_state: bool) -> Start {
        match self.new_savepoint(ledger) {
            Some(path) => {
                let named = Snapshot { path: path.to_owned(), kind: SnapshotKind::Savepoint, taken_at: None };
                Start::Chosen(State::Known(named))
            }
            None if keeps_state => Start::Newest,
            None => Start::Chosen(State::None),
        }
    }

    /// A value that has left the configuration may be set, and applied, again.
    pub(super) fn forget_removed(&self, ledger: &mut Ledger) {
        ledger.applied_savepoint.take_if(|_| self.starting_savepoint.is_none());
        ledger.taken_over.take_if(|_| self.take_over_job_id.is_none());
    }
}
