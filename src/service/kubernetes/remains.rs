//! What a job has saved, from the operator's report and from the job's own directories.

use super::Kubernetes;
use super::object::Object;
use crate::ledger::{Ended, Ending, Remains, Run, Snapshot, SnapshotKind};
use crate::problem::Result;
use crate::service::Application;
use crate::service::flink::directories;
use crate::service::flink::options::{CHECKPOINT_DIRECTORY, OWN_SUBDIRECTORY, directory};

impl Kubernetes {
    /// The operator, too, stops a job into its own savepoint directory, and may run it under a job ID of its choosing.
    pub(super) async fn search_directories(&self, run: &Run, object: Option<&Object>) -> Remains {
        let mut run = run.clone();
        let root = run.deployment.policy.savepoint_directory.as_deref().filter(|_| !run.places.checkpoints.is_empty());
        run.places.savepoints.extend(root.map(|root| format!("{}/{}", directory(root), run.job_id)));
        let options = object.map(Object::options).unwrap_or_default();
        let is_shared = OWN_SUBDIRECTORY.find(&options).is_some_and(|own| !own.eq_ignore_ascii_case("true"));
        let job = object.filter(|object| object.is_current()).and_then(|object| object.text("/status/jobStatus/jobId"));
        if let Some((root, job)) = CHECKPOINT_DIRECTORY.find(&options).zip(job).filter(|_| !is_shared) {
            run.places.checkpoints.insert(format!("{}/{job}", directory(root)));
        }
        directories::newest(&*self.directories, &run).await
    }

    pub(super) async fn what_is_left(&self, app: &Application, run: &Run, how: Ending) -> Result<Ended> {
        let object = self.find(app, run).await?;
        if let Some(savepoint) = object.as_ref().and_then(Object::stop_savepoint) {
            return Ok(Ended { how: Ending::Stopped, remains: Remains::Snapshot(savepoint) });
        }
        if let Some(evicted) =
            object.as_ref().filter(|object| !object.was_seen_to_end() && object.job_manager_is("MISSING"))
        {
            self.await_no_cluster(app, evicted).await?;
        }
        // The operator keeps an older path when a job fails before it has restored, so the directories come first.
        let found = self.search_directories(run, object.as_ref()).await;
        let reported = object.as_ref().and_then(Object::last_snapshot);
        let left_nothing = match &object {
            Some(object) => object.was_seen_to_end() || object.start_time().is_none(),
            None => self.memory.lock().never_ran.contains(&run.job_id),
        };
        let remains = match (found, reported) {
            _ if run.batch => Remains::Nothing,
            (Remains::Snapshot(snapshot), _) | (_, Some(snapshot)) => Remains::Snapshot(snapshot),
            (found, None) if run.trial.is_some() && (left_nothing || found == Remains::Nothing) => Remains::Nothing,
            (Remains::Nothing, None) if run.places.checkpoints.is_empty() => Remains::Nothing,
            (Remains::Unknown(why), None) => Remains::Unknown(why),
            (Remains::Nothing, None) => {
                Remains::Unknown(format!("the operator does not say what job {} saved last", run.job_id))
            }
        };
        // The operator writes FINISHED over any end once it suspends a job, and another's options may restart it.
        let is_own_end = !run.adopted && object.is_some_and(|object| !object.wants_suspension());
        Ok(match (how, &remains) {
            (Ending::Finished, Remains::Snapshot(last)) if last.kind == SnapshotKind::Savepoint => {
                Ended { how: Ending::Stopped, remains }
            }
            (Ending::Finished, _) if is_own_end => Ended { how, remains: Remains::Nothing },
            (Ending::Finished, _) => Ended { how: Ending::Cancelled, remains },
            _ => Ended { how, remains },
        })
    }

    /// Whether a job whose end is on record runs again, or has run again and saved more.
    pub(super) async fn has_moved_on(&self, object: &Object, run: &Run) -> bool {
        let recorded = match &run.ended {
            Some(Ended { remains: Remains::Snapshot(left), .. }) => Some(left),
            _ => None,
        };
        let is_new = |last: &Snapshot| !recorded.is_some_and(|left| left.is_at(&last.path));
        if object.is_live() || object.was_seen_to_end() || recorded.is_none() {
            return object.is_live() || object.last_snapshot().is_some_and(|last| is_new(&last));
        }
        // The operator reports nothing of a job whose pods it has removed.
        matches!(self.search_directories(run, Some(object)).await, Remains::Snapshot(last) if is_new(&last))
    }
}
