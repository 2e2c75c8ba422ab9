//! What a team needs: shared stores, remote jars, secured clusters, secrets, lookups and limits.

mod limits;
mod lookups;
mod secrets;
mod secured;
mod sources;
mod stores;

use anyhow::Result;
use testbed::flink::{Cluster, Version};

/// nginx's directives to serve the shared cluster under `/team-a/flink/`, for requests that pass `checks`.
fn flink_behind(checks: &str) -> Result<String> {
    Ok(format!("location /team-a/flink/ {{ {checks} proxy_pass {}/; }}", Cluster::shared(Version::V2)?.endpoint()))
}
