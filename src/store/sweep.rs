//! Removes the jars and secrets that killed runs left behind.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Record, Store, folder};

/// A file that no record mentions may belong to a run that is about to write its record.
const ORPHAN_AFTER_SECONDS: i64 = 24 * 3600;

impl Store {
    pub(super) async fn sweep(&self, record: &Record) {
        futures::join!(
            self.sweep_folder(record, "jars", record.jars()),
            self.sweep_folder(record, "secrets", record.secrets()),
            self.sweep_folder(record, "staging", BTreeSet::new()),
        );
    }

    async fn sweep_folder(&self, record: &Record, kind: &str, needed: BTreeSet<&str>) {
        let Ok(mut files) = self.files.files_in(&folder(&record.application.key.id, kind)).await else { return };
        files.retain(|file| {
            let stem = file.location.filename().and_then(|name| name.split('.').next()).unwrap_or_default();
            let age = Timestamp::now().as_second() - file.last_modified.timestamp();
            !needed.contains(stem) && (record.deleted_at.is_some() || age > ORPHAN_AFTER_SECONDS)
        });
        self.files.discard(files.into_iter().map(|file| file.location).collect()).await;
    }
}
