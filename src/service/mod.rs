//! What a back end provides: a [`Catalog`] of applications and versions, a [`Journal`], [`Jobs`] and [`Rules`].

pub mod aiven;
mod catalog;
pub mod flink;
mod jobs;
pub mod kubernetes;
mod rules;
pub mod session;

use std::sync::Arc;

pub use catalog::{
    Application, ApplicationKey, Catalog, Change, FileInfo, Journal, NewVersion, Reminder, Scope, Version,
};
pub use jobs::{
    Health, Jobs, Listed, Prepared, Pulse, SavepointRequest, Sighting, StopFailure, StopFailureKind, Submission, Survey,
};
pub use rules::Rules;

/// One configured back end.
#[derive(Clone)]
pub struct Service {
    pub catalog: Arc<dyn Catalog>,
    pub journal: Arc<dyn Journal>,
    pub jobs: Arc<dyn Jobs>,
    pub rules: Arc<dyn Rules>,
}
