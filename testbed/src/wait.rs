//! Waiting for conditions, with one limit that is generous enough for a loaded machine.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

pub const LIMIT: Duration = Duration::from_secs(300);

/// Polls until `probe` yields a value. An error from it ends the wait at once.
pub fn for_value<T>(what: &str, probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    polling_every(Duration::from_millis(100), what, probe)
}

pub fn until(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    for_value(what, || Ok(condition()?.then_some(())))
}

pub fn polling_every<T>(pause: Duration, what: &str, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let started = Instant::now();
    loop {
        if let Some(value) = probe().with_context(|| format!("while waiting for {what}"))? {
            return Ok(value);
        }
        ensure!(started.elapsed() < LIMIT, "waited {LIMIT:?} in vain for {what}");
        std::thread::sleep(pause);
    }
}
