//! All that outlives a run of the CLI: the cluster, the store's bucket and the clock.

use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use flink_provider::service::flink::{Directories, Found};
use object_store::memory::InMemory;
use tokio::time::Instant;

use crate::flink::{Flink, Millis};
use crate::history::Setup;
use crate::oracle::Oracle;

pub const NAME: &str = "orders";

pub struct World {
    began: Instant,
    flink: Mutex<Flink>,
    pub bucket: Mutex<Arc<InMemory>>,
}

impl World {
    pub fn new(setup: Setup, traced: bool) -> Arc<Self> {
        let mut flink = Flink::default();
        flink.savepoint_time = if setup.large_state { 10_000 } else { 80 };
        flink.oracle = Oracle::new();
        (flink.epoch, flink.private_disks) = (jiff::Timestamp::now(), setup.private_disks);
        flink.trace = traced.then(Vec::new);
        if let Some(retains) = setup.foreign_job {
            flink.start_foreign_job(NAME, retains);
        }
        Arc::new(Self { began: Instant::now(), flink: flink.into(), bucket: Mutex::default() })
    }

    /// The cluster as it is now.
    pub fn flink(&self) -> MutexGuard<'_, Flink> {
        let mut flink = self.flink.lock().unwrap();
        flink.advance(self.began.elapsed().as_millis() as Millis);
        flink
    }

    pub fn bucket(&self) -> Arc<InMemory> {
        self.bucket.lock().unwrap().clone()
    }
}

#[async_trait]
impl Directories for World {
    async fn snapshots(&self, directory: &str) -> Result<Vec<Found>, String> {
        if self.flink().private_disks {
            return Err("cannot be read from this machine".to_owned());
        }
        Ok(self.flink().snapshots_in(directory))
    }
}
