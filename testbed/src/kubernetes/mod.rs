//! A real etcd and kube-apiserver on loopback, with the Flink Kubernetes Operator or a stand-in for it.
//!
//! The stand-in follows release 1.15 of the operator, traps included. It runs each job on a real Flink session cluster,
//! and creates the job's pods only as objects that the API server validates. With `FLINK_OPERATOR_CLASSPATH` the
//! operator itself runs instead, and each pod is a Flink process.

mod backend;
mod crds;
mod node;
mod real;
mod server;
mod stand_in;
mod volumes;

pub use backend::Kubernetes;
use serde_json::Value;
pub use server::ApiServer;
pub use stand_in::UNREACHABLE;

const MAIN: &str = "flink-main-container";

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
