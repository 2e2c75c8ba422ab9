//! Replacing a job without losing its state or running two copies, written once for every back end.
//!
//! Three rules carry it:
//! 1. An application has at most one live job, found from the application's ID alone.
//! 2. Its newest state is none, known or unknown, and unknown refuses.
//! 3. Intent is recorded before each act, and whoever comes next finishes or undoes what an interrupted run left.
//!
//! Nothing here speaks HTTP or knows Terraform's types, and nothing is spawned: dropping a future is a faithful kill.

mod blue_green;
mod create;
mod delete;
mod forecast;
mod launch;
pub mod messages;
mod ownership;
mod report;
mod retire;
mod rollback;
mod savepoints;
mod settle;
mod turn;
mod update;
mod wish;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub use create::{Failure, Request};
pub use delete::Deletion;
use parking_lot::Mutex;
pub use report::{Drift, Lookup, Report, Review};
pub use savepoints::SavepointOrder;
use tokio::sync::OwnedMutexGuard;
pub use update::Amendment;
pub use wish::Wish;

use crate::problem::Problem;
use crate::service::Service;

/// The operations on one back end's jobs, for the life of one provider process.
pub struct Handover {
    service: Service,
    queues: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    /// `FLINK_FORCE_DESTROY` is set: deletes give up state rather than fail, and nothing may be created.
    forced: bool,
    /// The deployments that this process has created.
    deployed: Mutex<HashSet<String>>,
}

/// An operation's result, with the warnings that the user should see beside it.
#[derive(Debug)]
pub struct Done<T> {
    pub value: T,
    pub warnings: Vec<Problem>,
}

impl Handover {
    pub fn new(service: Service, forced: bool) -> Self {
        Self { service, forced, queues: Mutex::default(), deployed: Mutex::default() }
    }

    pub fn service(&self) -> &Service {
        &self.service
    }

    pub fn is_forced(&self) -> bool {
        self.forced
    }

    /// Waits for this process's other operations on `subject`.
    async fn queue(&self, subject: String) -> OwnedMutexGuard<()> {
        let queue = self.queues.lock().entry(subject).or_default().clone();
        queue.lock_owned().await
    }
}
