//! The real hand-over, session and store code against a simulated Flink, on a paused clock.
//!
//! A [`history`] is what a user and the world do. The [`operator`] plays it through a model of [`terraform`], each of
//! whose runs is a [`process`] with faults of its own. The [`oracle`] judges by what the cluster really did, and never
//! reads the provider's records.

mod bucket;
mod campaign;
mod flink;
mod history;
mod messages;
mod operator;
mod oracle;
mod process;
mod records;
mod scenarios;
mod terraform;
mod world;
