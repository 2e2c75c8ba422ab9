//! What a plan can tell about a coming start.

use super::ownership::name_holder;
use super::wish::Start;
use super::{Handover, Wish, messages};
use crate::ledger::{Ending, SnapshotKind, State};
use crate::problem::{Problem, Result};
use crate::service::{Application, ApplicationKey, Scope};

impl Handover {
    /// A warning if the next start of this application would not be routine.
    pub async fn forecast(&self, app: Application, wish: &Wish, keeps_state: bool) -> Result<Option<Problem>> {
        let start = wish.start(&app.ledger, keeps_state);
        if let Start::Chosen(State::Known(named)) = &start {
            return Ok(Some(messages::will_start_from_named(&app.ledger, named)));
        } else if let Some(job_id) = wish.new_take_over(&app.ledger) {
            return Ok(Some(messages::will_take_over(job_id)));
        }
        let review = self.review(app).await?;
        let ledger = &review.app.ledger;
        let Some(run) = &ledger.run else { return Ok(None) };
        Ok(match (start, ledger.newest_state()) {
            (_, Some(State::None)) => None,
            (Start::Chosen(_), _) => run.deployment.policy.keeps_state().then(|| messages::will_start_empty(ledger)),
            (_, Some(State::Unknown(why))) => Some(messages::will_refuse(ledger, &why)),
            (_, Some(State::Known(newest))) => {
                (newest.kind == SnapshotKind::Checkpoint).then(|| messages::will_start_from_checkpoint(run, &newest))
            }
            (_, None) if review.is_lost() => run.seen.then(|| messages::will_trace_lost_job(run)),
            (_, None) => review.pulse.as_ref().filter(|pulse| !pulse.running).map(|_| {
                if self.service.jobs.reports_checkpoints() {
                    messages::may_cancel(run)
                } else {
                    messages::may_refuse(run)
                }
            }),
        })
    }

    /// Without notes, an apply knows less than its plan, which has Terraform's state. So the plan refuses in its place.
    pub fn check_start(&self, app: &Application, wish: &Wish, keeps_state: bool) -> Result<()> {
        let ledger = &app.ledger;
        if self.service.rules.keeps_notes() {
            return Ok(());
        } else if wish.starting_savepoint.is_some() && wish.new_savepoint(ledger).is_none() {
            return Err(messages::savepoint_left_over(self.service.rules.name(), ledger));
        }
        let is_lost = ledger.run.as_ref().is_some_and(|run| run.ending() == Some(Ending::Lost));
        match (wish.start(ledger, keeps_state), ledger.newest_state()) {
            (Start::Newest, Some(State::Unknown(why))) if is_lost => Err(messages::unknown_state(ledger, &why)),
            _ => Ok(()),
        }
    }

    /// Refuses `name` if another application has it, with state that a job of the new one would start without.
    pub async fn check_name(&self, scope: &Scope, name: &str, own: Option<&ApplicationKey>) -> Result<()> {
        let holder = name_holder(&self.service, scope, name, own).await?;
        holder.map_or(Ok(()), |holder| Err(messages::name_has_state(&holder)))
    }
}
