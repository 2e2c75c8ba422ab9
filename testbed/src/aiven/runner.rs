//! Runs one deployment on the [`Engine`](super::Engine), and keeps its record up to date.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Shared;
use super::engine::Launch;
use super::model::Deployment;

const POLL: Duration = Duration::from_millis(50);
/// How long a status lasts that stands for no real work.
const MOMENT: Duration = Duration::from_millis(15);

/// How a stop ends without a savepoint.
#[derive(Clone, Copy, Debug)]
pub enum StopFailure {
    JobLivesOn,
    JobFails,
    JobIsCancelled,
}

pub enum Order {
    Stop(Option<StopFailure>),
    Cancel,
    Delete,
}

pub struct Runner {
    orders: Sender<Order>,
    thread: JoinHandle<()>,
}

impl Runner {
    pub(super) fn spawn(shared: Arc<Shared>, launch: Launch) -> Self {
        let (orders, inbox) = mpsc::channel();
        Self { orders, thread: thread::spawn(move || Run { shared, launch, inbox }.live()) }
    }

    pub fn send(&self, order: Order) {
        let _ = self.orders.send(order);
    }

    /// Waits until the job, if there is one, has been cancelled.
    pub fn dismiss(self) {
        drop(self.orders);
        let _ = self.thread.join();
    }
}

struct Run {
    shared: Arc<Shared>,
    launch: Launch,
    inbox: Receiver<Order>,
}

impl Run {
    fn live(self) {
        if let Err(error) = self.submit().and_then(|job| self.follow(&job)) {
            let cause = root_cause(&format!("{error:#}"));
            self.update(|record| (record.status, record.error) = ("FAILED", Some(cause)));
        }
        if self.inbox.iter().any(|order| matches!(order, Order::Delete)) {
            self.delete();
        }
    }

    fn submit(&self) -> Result<String> {
        let job = self.shared.engine.submit(&self.launch, &self.directory())?;
        self.pass_rarely_through(&["RECONCILING", "STATUS_OF_A_LATER_API"]);
        self.update(|record| (record.status, record.job_id) = ("CREATED", Some(job.clone())));
        Ok(job)
    }

    /// Returns when the job has ended.
    fn follow(&self, job: &str) -> Result<()> {
        let engine = &self.shared.engine;
        loop {
            let since = Instant::now();
            match self.inbox.recv_timeout(POLL) {
                Ok(Order::Stop(failure)) if self.stop(job, failure)? => return Ok(()),
                Ok(Order::Cancel) => return self.cancel(job, "CANCELED"),
                Err(RecvTimeoutError::Disconnected) => return engine.cancel(job),
                Ok(_) => continue,
                Err(RecvTimeoutError::Timeout) => {}
            }
            let Ok(Some(status)) = engine.status(job, since) else { continue };
            let trace = matches!(status, "RESTARTING" | "FAILED").then(|| engine.exception(job)).flatten();
            let error = trace.as_deref().map(root_cause);
            let ended = self.update(|record| {
                // An order that came meanwhile is for the next round, unless there is no job left to give it to.
                if !record.status.ends_with("_REQUESTED") || matches!(status, "CANCELED" | "FINISHED" | "FAILED") {
                    record.status = status;
                }
                record.error = error.or(record.error.take());
                record.has_ended()
            });
            if ended == Some(true) {
                return Ok(());
            }
        }
    }

    /// Returns whether the job has ended.
    fn stop(&self, job: &str, failure: Option<StopFailure>) -> Result<bool> {
        thread::sleep(MOMENT);
        self.pass_rarely_through(&["SAVING"]);
        self.pass_through("SAVING_AND_STOP");
        let stopped = match failure {
            None => self.shared.engine.stop(job, &self.directory()),
            Some(StopFailure::JobLivesOn) => Err(anyhow::anyhow!("the savepoint could not be written")),
            Some(StopFailure::JobFails) => return self.cancel(job, "FAILED").map(|()| true),
            Some(StopFailure::JobIsCancelled) => return self.cancel(job, "CANCELED").map(|()| true),
        };
        let ended = stopped.is_ok();
        self.update(|record| match stopped {
            Ok(path) => (record.status, record.savepoint) = ("FINISHED", Some(path)),
            Err(error) => (record.status, record.error) = ("FAILING", Some(root_cause(&format!("{error:#}")))),
        });
        Ok(ended)
    }

    fn cancel(&self, job: &str, end: &'static str) -> Result<()> {
        self.pass_through("CANCELLING");
        self.shared.engine.cancel(job)?;
        self.update(|record| record.status = end);
        Ok(())
    }

    fn delete(&self) {
        thread::sleep(MOMENT);
        self.pass_through("DELETING");
        let mut world = self.shared.world();
        if world.reading.delete_destroys_savepoint {
            let _ = std::fs::remove_dir_all(self.directory());
        }
        for application in &mut world.applications {
            application.deployments.retain(|record| record.id != self.launch.deployment);
        }
    }

    fn directory(&self) -> PathBuf {
        self.shared.files.path().join(&self.launch.deployment)
    }

    fn pass_rarely_through(&self, statuses: &[&'static str]) {
        if self.shared.world().reading.uses_rare_statuses {
            statuses.iter().for_each(|status| self.pass_through(status));
        }
    }

    fn pass_through(&self, status: &'static str) {
        self.update(|record| record.status = status);
        thread::sleep(MOMENT);
    }

    fn update<T>(&self, change: impl FnOnce(&mut Deployment) -> T) -> Option<T> {
        self.shared.world().deployment_mut(&self.launch.deployment).map(change)
    }
}

/// The last cause in a Java stack trace, which may still be escaped as JSON.
fn root_cause(trace: &str) -> String {
    let trace = trace.replace("\\n", "\n");
    trace.rsplit("Caused by: ").next().and_then(|cause| cause.lines().next()).unwrap_or_default().to_owned()
}
