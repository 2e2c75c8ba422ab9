//! Real Flink, Terraform and friends on loopback, for the demo, the tests and the benchmarks.
//!
//! Programs are installed on first use ([`tools`]), and nothing that is started outlives this process ([`process`]).
//! To write an acceptance test, start at [`stack`].

pub mod aiven;
pub mod cache;
pub mod flink;
pub mod job;
pub mod kubernetes;
pub mod nginx;
pub mod ports;
pub mod process;
pub mod provider;
pub mod proxy;
pub mod pulumi;
pub mod s3;
pub mod stack;
pub mod terraform;
pub mod tools;
pub mod wait;
pub mod web;

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// Ignores poisoning: a test that panicked has been reported already, and its servers must still clean up.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
