//! A real etcd and kube-apiserver on loopback, with a stand-in for the Flink Kubernetes Operator.
//!
//! The stand-in follows release 1.15 of the operator's source, traps included. There is no kubelet: it runs each job
//! on a real Flink session cluster, and creates the job's pods only as objects that the API server validates.

mod backend;
mod crds;
mod operator;
mod pods;
mod server;
mod snapshots;

pub use backend::Kubernetes;
pub use server::ApiServer;
