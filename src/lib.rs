//! Runs Apache Flink jar jobs for Terraform, OpenTofu and Pulumi. `docs/guides/architecture.md` maps these modules.

pub mod buckets;
pub mod clock;
pub mod handover;
pub mod http;
pub mod install;
pub mod jar;
pub mod ledger;
pub mod problem;
pub mod provider;
pub mod resources;
pub mod secrets;
pub mod service;
pub mod store;
