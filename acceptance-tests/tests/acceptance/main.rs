//! The provider under real CLIs against real services, one module per topic.
//!
//! Run them with `cargo xtask test [FILTER]`. They are one program so that they can share Flink clusters.
//! `testbed::stack` shows how to write one, and `TESTBED_KEEP=1` keeps their directories and logs.

#[macro_use]
mod suite;

mod aiven;
mod batch;
mod day_two;
mod examples;
mod faults;
mod import;
mod install;
mod jobs;
mod kubernetes;
mod lifecycle;
mod packages;
mod pulumi;
mod session;
mod teams;
