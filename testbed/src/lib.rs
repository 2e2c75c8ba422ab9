//! Real Flink, Terraform and friends on loopback, for the demo, the tests and the benchmarks.
//!
//! Programs are installed on first use ([`tools`]), and nothing that is started outlives this process ([`process`]).

pub mod aiven;
pub mod cache;
pub mod flink;
pub mod ports;
pub mod process;
pub mod tools;
pub mod wait;
