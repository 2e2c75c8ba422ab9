//! The public API, without a CLI.

mod durations;
mod plans;
mod schemas;
