//! What the cluster's own configuration says.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;

use super::Session;
use crate::ledger::Site;
use crate::problem::{Problem, Result};
use crate::service::flink::options;

/// Tasks notice a missing JobManager up to one heartbeat late, and take a moment to end.
const LINGER_MARGIN: Duration = Duration::from_secs(5);
const CACHE_MARGIN: Duration = Duration::from_millis(100);

/// The configuration as it was last read.
#[derive(Default)]
pub struct Memo(Mutex<Option<Arc<Cluster>>>);

pub struct Cluster {
    pub options: BTreeMap<String, String>,
}

impl Cluster {
    /// Each JobManager process makes a web directory with a random name, and publishes it here.
    fn incarnation(&self) -> Option<String> {
        let directory = self.options.get("web.tmpdir")?;
        directory.rsplit_once("flink-web-").map(|(_, random)| random.to_owned())
    }

    pub fn linger(&self) -> Duration {
        self.duration("heartbeat.timeout").unwrap_or(Duration::from_secs(50)).saturating_add(LINGER_MARGIN)
    }

    /// How old an answer about a job's details, exceptions or checkpoints can be.
    pub fn cache_time(&self) -> Duration {
        let refresh = self.duration("web.refresh-interval").unwrap_or(Duration::from_secs(3));
        let overrides = ["rest.cache.checkpoint-statistics.timeout", "rest.cache.execution-graph.timeout"];
        overrides.iter().filter_map(|key| self.duration(key)).fold(refresh, Duration::max).saturating_add(CACHE_MARGIN)
    }

    /// Whether the cluster starts TaskManagers when a job needs them.
    pub fn is_elastic(&self) -> bool {
        let target = self.options.get("execution.target").map(String::as_str).unwrap_or_default();
        let is_native = |key: &String| key.starts_with("kubernetes.internal.") || key.starts_with("yarn.");
        target.starts_with("kubernetes") || target.starts_with("yarn") || self.options.keys().any(is_native)
    }

    pub fn has_adaptive_scheduler(&self) -> bool {
        let is = |key: &str, value: &str| self.options.get(key).is_some_and(|set| set.eq_ignore_ascii_case(value));
        is("jobmanager.scheduler", "adaptive") || is("scheduler-mode", "reactive")
    }

    /// Flink's durations are a whole number and a unit, which is milliseconds if left out.
    fn duration(&self, key: &str) -> Option<Duration> {
        let text = self.options.get(key)?.trim().to_lowercase();
        let spelled = if text.ends_with(|c: char| c.is_ascii_digit()) { format!("{text}ms") } else { text };
        let span: jiff::Span = spelled.parse().ok()?;
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    }
}

impl Session {
    pub(super) async fn inspect_cluster(&self) -> Result<Arc<Cluster>> {
        #[derive(Deserialize)]
        struct Entry {
            key: String,
            value: Option<String>,
        }
        let entries: Vec<Entry> = self.api.get(&["jobmanager", "config"]).await?;
        let options = entries.into_iter().filter_map(|entry| Some((entry.key, entry.value?))).collect();
        let cluster = Arc::new(Cluster { options });
        *self.cluster.0.lock() = Some(cluster.clone());
        Ok(cluster)
    }

    pub(super) async fn cluster(&self) -> Result<Arc<Cluster>> {
        let known = self.cluster.0.lock().clone();
        match known {
            Some(cluster) => Ok(cluster),
            None => self.inspect_cluster().await,
        }
    }

    pub(super) fn site(&self, cluster: &Cluster) -> Site {
        Site { address: self.api.address().to_owned(), incarnation: cluster.incarnation() }
    }

    /// The user's savepoint directory, or else the cluster's.
    pub(super) async fn savepoint_root(&self, configured: Option<&str>) -> Result<String> {
        let cluster = self.cluster().await?;
        let directory = configured.or_else(|| options::SAVEPOINT_DIRECTORY.find(&cluster.options));
        directory.map(options::directory).ok_or_else(|| {
            let detail = "The cluster has no `execution.checkpointing.savepoint-dir`, so the job could never be stopped with its \
                          state. Name a directory that the JobManager and every TaskManager can write to:\n\n  \
                          savepoint_directory = \"file:///var/flink/savepoints\"\n\nFor a job that keeps no state, set \
                          `upgrade_mode = \"stateless\"` instead.";
            Problem::new("There is no savepoint directory", detail).at("savepoint_directory")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations_as_flink_writes_them() {
        for (written, millis) in [
            ("50000", 50_000),
            ("50 s", 50_000),
            ("2min", 120_000),
            ("1 H", 3_600_000),
            ("1 d", 86_400_000),
            ("PT3S", 3000),
            ("0", 0),
            (" 250 ms\r\n", 250),
            ("250 milli", 250),
            ("250millis", 250),
            ("1 millisecond", 1),
            ("2000 µs", 2),
            ("2000 micros", 2),
            ("3000000 nanos", 3),
            ("5 sec", 5000),
            ("5 Secs", 5000),
            ("90 seconds", 90_000),
            ("2 m", 120_000),
            ("2 minutes", 120_000),
            ("36 hours", 129_600_000),
            ("2 days", 172_800_000),
        ] {
            let cluster = Cluster { options: [("key".into(), written.into())].into() };
            assert_eq!(cluster.duration("key"), Some(Duration::from_millis(millis)), "{written}");
        }
    }

    #[test]
    fn waits_are_the_clusters_own_or_else_flinks_defaults() {
        let cluster = |key: &str, value: &str| Cluster { options: [(key.into(), value.into())].into() };
        assert_eq!(cluster("heartbeat.timeout", "3 min").linger(), Duration::from_secs(180) + LINGER_MARGIN);
        for unreadable in ["", "soon", "-1", "5 fortnights"] {
            assert_eq!(cluster("heartbeat.timeout", unreadable).linger(), Duration::from_secs(50) + LINGER_MARGIN);
        }
        assert_eq!(cluster("web.refresh-interval", "500").cache_time(), Duration::from_millis(500) + CACHE_MARGIN);
        let overridden = cluster("rest.cache.checkpoint-statistics.timeout", "20 s");
        assert_eq!(overridden.cache_time(), Duration::from_secs(20) + CACHE_MARGIN);
    }
}
