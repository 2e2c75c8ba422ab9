//! The health rule on Aiven: `RUNNING` throughout `healthy_after`, with no other copy beside it.

use std::time::Duration;

use tokio::time::Instant;

use super::history::sighting;
use super::memory::Within;
use super::start::bind;
use super::wire::Phase;
use super::{Aiven, pace};
use crate::clock::Pace;
use crate::ledger::Run;
use crate::problem::Result;
use crate::service::{Application, Health, Sighting};

impl Aiven {
    pub(super) async fn health(&self, app: &Application, run: &mut Run) -> Result<Health> {
        let (key, trial, mut pace) = (&app.key, run.deployment.policy.healthy_after.max(self.linger(&app.key)), pace());
        let mut up_since: Option<Instant> = None;
        loop {
            let left = up_since.map(|since| trial.saturating_sub(since.elapsed())).filter(|left| !left.is_zero());
            pace.pause_at_most(left.unwrap_or(Duration::MAX)).await;
            let history = self.history(key, Within::NOW).await?;
            let Some(record) = self.find(key, &history, run) else {
                // The list may lag behind the create.
                match self.await_listing(key, run).await? {
                    Some(_) => continue,
                    None => return Ok(Health::Over(Sighting::Absent)),
                }
            };
            bind(run, record);
            // Two runs that start at once agree that the earlier deployment stays.
            match history.live().find(|other| other.id != record.id && record.is_live()) {
                Some(other) if history.latest().is_some_and(|latest| latest.id == other.id) => {
                    self.cancel_job(app, run).await?;
                    return Err(self.give_way(app));
                }
                Some(copy) => {
                    self.condemn(key, copy);
                    self.request_cancel(key, copy).await?;
                    continue;
                }
                None => {}
            }
            match record.phase() {
                // Whoever stops it is about to go on from its savepoint.
                Phase::Stopping => return Err(self.give_way(app)),
                Phase::Ended if record.savepoint().is_some() => return Err(self.give_way(app)),
                Phase::Ended | Phase::Deleting => return Ok(Health::Over(sighting(Some(record)))),
                Phase::Troubled => return Ok(Health::Unhealthy("crashed after it started".to_owned())),
                Phase::Passing => up_since = None,
                Phase::Running => {
                    if up_since.is_none() {
                        pace = Pace::new(Duration::from_millis(250), Duration::from_secs(2));
                    }
                    if up_since.get_or_insert_with(Instant::now).elapsed() >= trial {
                        self.approve(key, record);
                        return Ok(Health::Healthy);
                    }
                }
            }
        }
    }
}
