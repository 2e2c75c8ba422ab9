//! The health rule: all tasks run, `healthy_after` passes without a restart, and then a checkpoint completes.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use super::Kubernetes;
use super::diagnosis::operator_error;
use super::object::Object;
use super::objects::{OPERATOR_PATIENCE, no_operator};
use crate::clock::Pace;
use crate::ledger::Run;
use crate::problem::Result;
use crate::service::{Application, Health, Sighting};

/// The operator allows itself five passes over an object in 15 seconds.
const ASK_EVERY: Duration = Duration::from_secs(5);

/// Goes on with the object, or breaks with the verdict.
type Step = Result<ControlFlow<Health, Object>>;

impl Kubernetes {
    pub(super) async fn health(&self, app: &Application, run: &mut Run) -> Result<Health> {
        let mut seen = self.find(app, run).await?;
        run.seen |= seen.is_some();
        run.cluster = seen.as_ref().map(|object| object.name().to_owned()).or(run.cluster.take());

        let (waiting, mut running, mut asked) = (Pace::brisk(), None, Pace::brisk());
        let object = loop {
            let object = match self.judge(app, run, seen).await? {
                Continue(object) => object,
                Break(verdict) => return Ok(verdict),
            };
            if object.is_unnoticed() && waiting.elapsed() >= OPERATOR_PATIENCE {
                return Err(no_operator(app, &object, OPERATOR_PATIENCE));
            } else if !object.is_running() {
                running = None;
            } else if running.get_or_insert_with(Pace::brisk).elapsed() >= run.deployment.policy.healthy_after {
                break object;
            }
            // Once the JobManager is up, the operator looks at the job only once a minute.
            seen = if running.is_none() && object.job_manager_is("READY") && asked.elapsed() >= ASK_EVERY {
                asked = Pace::brisk();
                self.look_again(app, object).await?
            } else {
                self.next(app, &object).await?
            };
        };

        let checkpoint =
            if run.deployment.policy.keeps_state() { self.checkpoint(app, &object).await? } else { Ok(String::new()) };
        // What the status said so far may be a minute old.
        let object = match self.judge(app, run, self.look_again(app, object).await?).await? {
            Continue(object) => object,
            Break(verdict) => return Ok(verdict),
        };
        Ok(match checkpoint {
            Err(cause) if cause.contains("not a streaming job") => {
                run.batch = true;
                Health::Healthy
            }
            Err(cause) => Health::Unhealthy(format!("could not take a checkpoint ({cause})")),
            Ok(_) if !object.is_running() => Health::Unhealthy("did not keep running".to_owned()),
            Ok(path) => {
                run.note_checkpoint(&path);
                Health::Healthy
            }
        })
    }

    /// Breaks if the job is over, has crashed, or is kept from starting by something that waiting will not change.
    async fn judge(&self, app: &Application, run: &Run, seen: Option<Object>) -> Step {
        let Some(object) = seen else { return Ok(Break(Health::Over(Sighting::Absent))) };
        if !object.is_live() {
            return Ok(Break(Health::Over(object.sighting())));
        }
        let (trouble, exception) =
            futures::try_join!(self.pod_trouble(app, &object, true), self.exception(app, &object))?;
        let (symptom, cause) = if exception.is_some() || matches!(object.job_state(), Some("RESTARTING" | "FAILING")) {
            ("crashed after it started", exception)
        } else if let Some(cause) = trouble.or(object.start_error().map(operator_error)) {
            ("could not start", Some(cause))
        } else {
            return Ok(Continue(object));
        };
        self.memory.lock().causes.extend(cause.map(|cause| (run.job_id.clone(), cause)));
        Ok(Break(Health::Unhealthy(symptom.to_owned())))
    }
}
