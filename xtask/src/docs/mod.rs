//! `cargo xtask docs`: the reference pages, from `schemas/provider.json` and `examples/`.

mod attributes;
mod pages;
mod schema;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub struct Options {
    /// Change nothing, and fail if a page is out of date.
    #[arg(long)]
    check: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let root = testbed::workspace();
    if options.check { check(root) } else { write(root) }
}

fn write(root: &Path) -> Result<()> {
    let pages = pages::render(root)?;
    for path in leftovers(root, &pages)? {
        fs::remove_file(path)?;
    }
    for (path, text) in &pages {
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, text)?;
    }
    Ok(())
}

fn check(root: &Path) -> Result<()> {
    let pages = pages::render(root)?;
    let mut outdated = leftovers(root, &pages)?;
    let is_current = |path: &Path, text: &str| fs::read_to_string(path).is_ok_and(|found| found == text);
    outdated.extend(pages.into_iter().filter(|(path, text)| !is_current(path, text)).map(|(path, _)| path));
    ensure!(outdated.is_empty(), "run `cargo xtask docs`, because these pages are out of date: {outdated:#?}");
    Ok(())
}

/// Pages about something that the provider no longer has.
fn leftovers(root: &Path, pages: &BTreeMap<PathBuf, String>) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for directory in pages::KINDS.map(|kind| root.join("docs").join(kind.directory)) {
        if directory.exists() {
            for entry in fs::read_dir(directory)? {
                found.push(entry?.path());
            }
        }
    }
    found.retain(|path| !pages.contains_key(path));
    Ok(found)
}

#[test]
fn the_reference_pages_are_current() -> Result<()> {
    check(testbed::workspace())
}
