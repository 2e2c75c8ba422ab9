//! Calls go down the layers of `docs/guides/architecture.md`, and never up or across to another back end.

use std::fs;
use std::path::Path;

/// Top first. The store shares a layer with the traits that it implements.
const LAYERS: [&[&str]; 6] = [
    &["provider"],
    &["resources"],
    &["handover"],
    &["service", "store"],
    &["jar", "ledger"],
    &["buckets", "clock", "http", "problem", "secrets"],
];
const BACK_ENDS: [&str; 3] = ["aiven", "kubernetes", "session"];

fn code_of(module: &Path) -> String {
    match fs::read_dir(module) {
        Ok(entries) => entries.map(|entry| code_of(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(module.with_extension("rs")).unwrap(),
    }
}

fn assert_never_uses(module: &str, paths: impl IntoIterator<Item = String>) {
    let code = code_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module));
    for path in paths {
        assert!(!code.contains(&path), "{module} uses {path}");
    }
}

#[test]
fn no_layer_uses_one_above_it() {
    for (depth, modules) in LAYERS.iter().enumerate() {
        for module in *modules {
            let above = LAYERS[..depth].concat().into_iter().map(|upper| format!("crate::{upper}"));
            assert_never_uses(module, above.chain((depth > 1).then(|| "tfplug".to_owned())));
        }
    }
}

#[test]
fn shared_code_and_back_ends_use_no_other_back_end() {
    let shared = ["handover", "store", "service/flink"].map(str::to_owned);
    for module in BACK_ENDS.map(|name| format!("service/{name}")).into_iter().chain(shared) {
        let others = BACK_ENDS.into_iter().filter(|other| !module.ends_with(other));
        assert_never_uses(&module, others.map(|other| format!("{other}::")));
    }
}
