//! How long an operation may take, and how often it looks.

use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::problem::{Problem, Result};

/// The least time that finishing a stop, or rolling back, gets after the user's own time ran out.
const GRACE: Duration = Duration::from_secs(10 * 60);
/// Timeouts are capped so that adding them to an instant cannot overflow.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// An operation's timeout together with the user's Ctrl-C.
#[derive(Clone, Debug)]
pub struct Budget {
    timeout: Duration,
    deadline: Instant,
    interrupt: CancellationToken,
    /// What reaching the deadline means, if it is not the operation's own.
    expiry: Option<Problem>,
}

impl Budget {
    pub fn new(timeout: Duration, interrupt: CancellationToken) -> Self {
        let timeout = timeout.min(FOREVER);
        Self { timeout, deadline: Instant::now() + timeout, interrupt, expiry: None }
    }

    /// This budget, ending with `expiry` after `limit` at the latest.
    pub fn at_most(&self, limit: Duration, expiry: Problem) -> Self {
        let deadline = Instant::now() + limit.min(FOREVER);
        if deadline < self.deadline { Self { deadline, expiry: Some(expiry), ..self.clone() } } else { self.clone() }
    }

    /// Fresh time that Ctrl-C does not end, for work that must not be left half done.
    pub fn grace(&self) -> Self {
        Self::new(self.timeout.max(GRACE), CancellationToken::new())
    }

    /// Runs `work` until it ends or the budget does. A spent budget starts nothing.
    pub async fn spend<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.check()?;
        tokio::select! {
            biased;
            result = work => result,
            () = self.interrupt.cancelled() => Err(interrupted()),
            () = sleep_until(self.deadline) => Err(self.timed_out()),
        }
    }

    /// The same for work that cannot fail.
    pub async fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.spend(work.map(Ok)).await
    }

    pub async fn sleep(&self, duration: Duration) -> Result<()> {
        self.wait(sleep(duration)).await
    }

    pub fn check(&self) -> Result<()> {
        if self.interrupt.is_cancelled() {
            Err(interrupted())
        } else if Instant::now() >= self.deadline {
            Err(self.timed_out())
        } else {
            Ok(())
        }
    }

    fn timed_out(&self) -> Problem {
        let advice = "If it needs longer, raise the limit in the resource's `timeouts` block.";
        let detail = format!("It did not end within {}. {advice}", spell(self.timeout));
        self.expiry.clone().unwrap_or_else(|| Problem::new("The operation timed out", detail))
    }
}

/// The time of day, moved on by however far a test's paused clock has run ahead.
pub fn now() -> jiff::Timestamp {
    jiff::Timestamp::now() + Instant::now().into_std().saturating_duration_since(std::time::Instant::now())
}

/// A duration as people write it: `1h 30m`.
pub fn spell(duration: Duration) -> String {
    format!("{:#}", jiff::SignedDuration::try_from(duration).unwrap_or(jiff::SignedDuration::MAX))
}

fn interrupted() -> Problem {
    Problem::new("The operation was interrupted", "The provider was asked to stop before it had finished.")
}

/// Polls quickly at first and then less often, so that a wait overshoots by a small part of its length.
#[derive(Debug)]
pub struct Pace {
    began: Instant,
    shortest: Duration,
    longest: Duration,
}

impl Pace {
    pub fn new(shortest: Duration, longest: Duration) -> Self {
        Self { began: Instant::now(), shortest, longest }
    }

    /// For waits during which nothing processes records, or a user watches.
    pub fn brisk() -> Self {
        Self::new(Duration::from_millis(5), Duration::from_millis(500))
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub async fn pause(&self) {
        self.pause_at_most(Duration::MAX).await;
    }

    pub async fn pause_at_most(&self, limit: Duration) {
        sleep((self.elapsed() / 8).clamp(self.shortest, self.longest).min(limit)).await;
    }
}
