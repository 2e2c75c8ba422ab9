//! Directories that are slow to make, kept outside the checkout and shared by all processes.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// `$XDG_CACHE_HOME/terraform-provider-flink`, or the same under `~/.cache`.
pub fn root() -> Result<PathBuf> {
    let base = match std::env::var_os("XDG_CACHE_HOME").filter(|directory| !directory.is_empty()) {
        Some(directory) => PathBuf::from(directory),
        None => std::env::home_dir().context("there is no home directory; set XDG_CACHE_HOME")?.join(".cache"),
    };
    let root = base.join("terraform-provider-flink");
    fs::create_dir_all(&root).with_context(|| format!("cannot create {}", root.display()))?;
    Ok(root)
}

/// A name for an [`entry`] that changes with what it is made from.
pub fn name_for(label: &str, inputs: &impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    format!("{label}-{:016x}", hasher.finish())
}

/// The directory `name`, which `create` makes unless an earlier call finished doing so.
///
/// Callers take turns. A marker rather than a rename makes this atomic, because conda packages cannot be moved.
pub fn entry(name: &str, create: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let root = root()?;
    let directory = root.join(name);
    let marker = directory.join(".complete");
    if marker.exists() {
        return Ok(directory);
    }
    let lock = File::create(root.join(format!(".{name}.lock")))?;
    lock.lock()?;
    if !marker.exists() {
        if directory.exists() {
            fs::remove_dir_all(&directory)?;
        }
        create(&directory).with_context(|| format!("cannot prepare {}", directory.display()))?;
        File::create(marker)?;
    }
    Ok(directory)
}

/// An [`entry`] that starts out with these files, by name and text, and is made anew when one of them changes.
pub fn built_from(label: &str, files: &[(&str, &str)], build: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    entry(&name_for(label, &files), |directory| {
        fs::create_dir(directory)?;
        files.iter().try_for_each(|(name, text)| fs::write(directory.join(name), text))?;
        build(directory)
    })
}
