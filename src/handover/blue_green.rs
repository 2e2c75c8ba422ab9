//! A hand-over without a pause: the new job starts beside the old one, from a savepoint that did not stop it.

use super::launch::Launch;
use super::messages;
use super::retire::Retirement;
use super::turn::{Slot, Turn};
use super::wish::Start;
use crate::ledger::{BlueGreen, Run, State};
use crate::problem::Result;
use crate::service::{Prepared, Sighting};

impl Turn<'_> {
    /// The job to be ended is always the one in [`Slot::Beside`]: first the new one, and once that is proved, the old.
    pub async fn blue_green(&mut self, mut launch: Launch, prepared: &Prepared, timing: BlueGreen) -> Result<()> {
        let Some(blue) = self.live(Slot::Main) else { return Err(self.app.taken_over()) };
        if let Some(request) = Retirement::for_successor(&blue, &launch).savepoint_request() {
            self.commit().await?;
            let savepoint = self.budget.spend(self.jobs.savepoint(&self.app, &blue, &request)).await;
            let savepoint = savepoint.map_err(messages::no_savepoint_for_green)?;
            self.ledger.remember_savepoint(&savepoint, &blue);
            if launch.start == Start::Newest {
                launch.start = Start::Chosen(State::Known(savepoint));
            }
        }

        let limit = self.budget.at_most(timing.abort_grace_period, messages::green_too_slow(timing.abort_grace_period));
        let budget = std::mem::replace(&mut self.budget, limit);
        let green = self.launch(Slot::Beside, &launch, prepared).await;
        self.budget = budget;
        let green = green?;
        if green.ended.is_none() && !timing.deletion_delay.is_zero() {
            let before = self.budget.spend(self.jobs.observe(&self.app, &green)).await?;
            self.budget.sleep(timing.deletion_delay).await?;
            self.confirm_unchanged(&green, &before).await?;
        }

        self.ledger.released = Some(green.deployment.id.clone());
        self.ledger.beside = Some(blue);
        self.establish(green);
        self.take_grace();
        self.abandon(Slot::Beside).await?;
        self.ledger.beside = None;
        Ok(())
    }

    /// The delay is the new job's last trial.
    async fn confirm_unchanged(&self, green: &Run, before: &Sighting) -> Result<()> {
        let now = self.budget.spend(self.jobs.observe(&self.app, green)).await?;
        let running = matches!(&now, Sighting::Live(pulse) if pulse.running);
        if running && now == *before {
            return Ok(());
        }
        // Tasks that finish change the job too, but leave no exception.
        match self.budget.spend(self.jobs.failure(&self.app, green)).await? {
            None if running => Ok(()),
            cause => Err(messages::unhealthy(green, "did not keep running through `deletion_delay`", cause)),
        }
    }
}
