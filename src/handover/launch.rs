//! Starting a job, with Flink as the fence against a second copy.
//!
//! A job ID is recorded before it is submitted, and the next one is used only once the service has shown this one. A
//! late submission from a killed run therefore collides with ours, instead of running beside it.

use std::time::Duration;

use super::messages;
use super::settle::Purpose;
use super::turn::{Slot, Turn};
use super::wish::Start;
use crate::clock::{self, Pace};
use crate::ledger::ids::JobId;
use crate::ledger::{Deployment, Ended, Ending, Lineage, Remains, Run, Snapshot, SnapshotKind, State, Trial};
use crate::problem::Result;
use crate::service::{Health, Prepared, Sighting, Submission};

const MOST_JOB_IDS: u32 = 20;
const MOST_SUBMISSIONS: u32 = 4;
/// How long a job may be a duplicate, or be said to have started, before it is listed.
const LISTING_LAG: Duration = Duration::from_secs(2);

/// A job to start.
pub(super) struct Launch {
    pub deployment: Deployment,
    pub start: Start,
    /// What counts as applied once the job is healthy.
    pub starting_savepoint: Option<String>,
}

impl Turn<'_> {
    /// Starts a job in `slot`, and returns it once it is healthy. After an error it may still be live.
    pub async fn launch(&mut self, slot: Slot, launch: &Launch, prepared: &Prepared) -> Result<Run> {
        for _ in 0..MOST_JOB_IDS {
            self.budget.check()?;
            let (run, lineage) = self.next_run(slot, launch, prepared)?;
            let contested = run.trial.as_ref().is_some_and(|trial| trial.contested);
            let is_first = self.is_blank();
            *self.slot(slot) = Some(run);
            if is_first && let Err(problem) = self.check_no_twin().await {
                let how = if contested { Ending::NotStarted } else { Ending::Refused };
                self.end(slot, Ended { how, remains: Remains::Nothing });
                return Err(problem);
            }
            // A submission that is interrupted has been made all the same.
            self.launched = self.live(slot).map(|run| run.job_id);
            let (answer, all_answered) = self.submit(slot, prepared, contested).await?;
            let Some(mut run) = self.live(slot) else { break };
            self.launched = Some(run.job_id.clone());
            let cause = match answer {
                Submission::Accepted => {
                    if contested {
                        run.started_at = clock::now();
                    }
                    run.trial = run.trial.map(|trial| Trial { lineage, contested: false, ..trial });
                    return self.await_health(slot, run).await;
                }
                Submission::Duplicate if self.lists(&run).await? => {
                    self.clear(slot).await?;
                    if contested {
                        continue;
                    }
                    messages::submitted_twice()
                }
                Submission::Duplicate => {
                    let remains = self.remains_of_unlisted(&run, launch, contested).await?;
                    self.end(slot, Ended { how: Ending::Lost, remains });
                    continue;
                }
                Submission::Rejected(cause) => {
                    self.clear(slot).await?;
                    if all_answered && !contested && self.slot(slot).as_ref().is_some_and(Run::may_still_start) {
                        self.end(slot, Ended { how: Ending::Refused, remains: Remains::Nothing });
                    }
                    cause
                }
                Submission::Unanswered(instead) => return Err(messages::start_unanswered(&run, &instead)),
            };
            return Err(messages::start_rejected(&run, &cause));
        }
        Err(messages::job_ids_taken(&self.app))
    }

    /// The run to record, and its lineage if the job turns out to come from our own submission.
    fn next_run(&mut self, slot: Slot, launch: &Launch, prepared: &Prepared) -> Result<(Run, Lineage)> {
        let mut baseline = self.ledger.newest_state().unwrap_or(State::None);
        if self.taken_numbers > self.ledger.last_job && !self.saw_live_job {
            baseline = State::Unknown(messages::records_behind());
        }
        let (origin, lineage) = match (&launch.start, &baseline) {
            (Start::Newest, State::Unknown(why)) => return Err(messages::unknown_state(&self.ledger, why)),
            (Start::Newest, State::Known(_)) if launch.deployment.policy.allow_non_restored_state => {
                (baseline.clone(), Lineage::Branch)
            }
            (Start::Newest, newest) => (newest.clone(), Lineage::Whole),
            (Start::Chosen(state), _) => (state.clone(), Lineage::Branch),
        };

        let unused = |run: &mut Run| !run.seen && run.ended.is_some();
        let earlier = self.ledger.beside.take_if(unused).or_else(|| self.slot(slot).clone().take_if(unused));
        let rival = earlier.as_ref().filter(|earlier| earlier.may_still_start());
        let job_id = earlier.as_ref().map(|earlier| earlier.job_id.clone()).unwrap_or_else(|| {
            self.ledger.last_job = self.ledger.last_job.max(self.taken_numbers).saturating_add(1);
            JobId::compose(&self.app.name, &self.app.key.id, self.ledger.last_job)
        });
        let mut places = prepared.places(&job_id, self.ledger.run.as_ref());
        places.checkpoints.extend(rival.iter().flat_map(|rival| rival.places.checkpoints.clone()));
        let agreed = rival.and_then(|rival| rival.trial.as_ref()).is_none_or(|theirs| theirs.lineage == lineage);
        let trial = Trial {
            baseline,
            lineage: if agreed { lineage } else { Lineage::Unsure },
            starting_savepoint: launch.starting_savepoint.clone(),
            contested: rival.is_some(),
        };
        let run = Run {
            started_at: rival.map_or_else(clock::now, |rival| rival.started_at),
            places,
            origin: origin.into_snapshot(),
            trial: Some(trial),
            seen: false,
            ..Run::established(job_id, launch.deployment.clone(), prepared.site.clone())
        };
        Ok((run, lineage))
    }

    /// Submits the run in `slot` until the service answers. Also says whether every submission was answered.
    async fn submit(&mut self, slot: Slot, prepared: &Prepared, contested: bool) -> Result<(Submission, bool)> {
        let mut answer = Submission::Unanswered(String::new());
        for attempt in 0..MOST_SUBMISSIONS {
            let Some(mut run) = self.live(slot) else { break };
            self.commit().await?;
            let answered = self.budget.spend(self.jobs.start(&self.app, prepared, &mut run)).await;
            *self.slot(slot) = Some(run.clone());
            answer = answered?;
            let maybe_ours =
                matches!(answer, Submission::Unanswered(_)) || (attempt > 0 && answer == Submission::Duplicate);
            if maybe_ours && self.lists(&run).await? {
                return Ok((if contested { Submission::Duplicate } else { Submission::Accepted }, false));
            }
            if !matches!(answer, Submission::Unanswered(_)) {
                return Ok((answer, attempt == 0));
            }
            // A restarted service has forgotten which IDs are taken, while the tasks of the first submission may run.
            if !self.budget.spend(self.jobs.survey(&self.app)).await?.site.is_same_process(&run.site) {
                break;
            }
        }
        Ok((answer, false))
    }

    async fn lists(&self, run: &Run) -> Result<bool> {
        let pace = Pace::brisk();
        while self.budget.spend(self.jobs.observe(&self.app, run)).await? == Sighting::Absent {
            if pace.elapsed() >= LISTING_LAG {
                return Ok(false);
            }
            pace.pause().await;
        }
        Ok(true)
    }

    /// A job that the service has forgotten, though it remembers the ID, ran without the ledger knowing.
    async fn remains_of_unlisted(&self, run: &Run, launch: &Launch, contested: bool) -> Result<Remains> {
        Ok(if contested {
            self.remains_of_expired(run).await?
        } else if self.saw_live_job && launch.start == Start::Newest {
            Remains::Nothing
        } else {
            Remains::Unknown(messages::records_behind())
        })
    }

    /// The job may have worked for long, and then been stopped into a directory that is not its own.
    async fn remains_of_expired(&self, run: &Run) -> Result<Remains> {
        Ok(match self.budget.wait(self.jobs.search(&self.app, run)).await? {
            Remains::Nothing => Remains::Unknown(messages::nothing_in_directories(run)),
            found => found,
        })
    }

    async fn await_health(&mut self, slot: Slot, mut run: Run) -> Result<Run> {
        let health = self.budget.spend(self.jobs.await_health(&self.app, &mut run)).await;
        *self.slot(slot) = Some(run.clone());
        // A service that chooses the job's ID may have done so only now.
        self.launched = Some(run.job_id.clone());
        let symptom = match health? {
            Health::Healthy => return Ok(run),
            Health::Unhealthy(symptom) => {
                self.abandon(slot).await?;
                symptom
            }
            Health::Over(sighting) => {
                self.conclude(slot, sighting).await?;
                run = self.slot(slot).clone().unwrap_or(run);
                if run.ending() == Some(Ending::Finished) {
                    return Ok(run);
                }
                messages::ending(run.ending()).to_owned()
            }
        };
        let cause = self.cause_of_failure(&run).await;
        Err(messages::unhealthy(&run, &symptom, cause))
    }

    /// Ends whatever has come of the submission in `slot`.
    pub async fn clear(&mut self, slot: Slot) -> Result<()> {
        match self.refresh(slot, Purpose::Start).await? {
            Some(_) => self.abandon(slot).await,
            None => Ok(()),
        }
    }

    /// Where no successor will take a pending submission's ID, uses it up with a start that cannot succeed.
    pub async fn forestall(&mut self) -> Result<()> {
        for slot in [Slot::Beside, Slot::Main] {
            let Some(pending) = self.slot(slot).clone().filter(Run::may_still_start) else { continue };
            self.commit().await?;
            let answer = match self.prepare(&pending.deployment).await {
                Ok(_) if !self.slot(slot).as_ref().is_some_and(Run::may_still_start) => continue,
                Ok(prepared) => self.submit_decoy(pending.clone(), &prepared).await,
                Err(problem) => Err(problem),
            };
            self.clear(slot).await?;
            if self.slot(slot).as_ref().is_some_and(Run::may_still_start) {
                match answer {
                    // This jar fails before it submits a job, so the pending submission does too.
                    Ok(Submission::Rejected(_)) => {
                        self.end(slot, Ended { how: Ending::Refused, remains: Remains::Nothing })
                    }
                    Ok(Submission::Duplicate) if !self.lists(&pending).await? => {
                        let remains = self.remains_of_expired(&pending).await?;
                        self.end(slot, Ended { how: Ending::Lost, remains });
                    }
                    _ => self.warnings.push(messages::may_still_start(&pending)),
                }
            }
        }
        Ok(())
    }

    async fn submit_decoy(&self, mut run: Run, prepared: &Prepared) -> Result<Submission> {
        let path = format!("file:///withdrawn-start-of-{}", run.job_id);
        run.origin = Some(Snapshot { path, kind: SnapshotKind::Savepoint, taken_at: None });
        self.budget.spend(self.jobs.start(&self.app, prepared, &mut run)).await
    }
}
