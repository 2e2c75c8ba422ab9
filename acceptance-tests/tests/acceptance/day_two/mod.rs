//! What follows the first deployment: suspending, savepoints, blue/green, libraries and state backends.

mod backends;
mod blue_green;
mod libraries;
mod savepoints;
mod suspending;

use std::path::Path;

/// Whether Flink's `file:` URL names a whole savepoint.
fn exists(savepoint: &str) -> bool {
    Path::new(savepoint.trim_start_matches("file:")).join("_metadata").is_file()
}
