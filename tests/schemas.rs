//! `schemas/` is generated. Run this test with `UPDATE_SCHEMAS=1` to bring it up to date.

use std::path::Path;

use flink_provider::provider::Flink;
use flink_provider::store::record_schema;

#[test]
fn the_published_schemas_are_current() {
    for (name, schema) in [("provider.json", tfplug::schema_json(&Flink)), ("record.json", record_schema())] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("schemas").join(name);
        let current = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(&path, &current).unwrap();
        }
        let published: serde_json::Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        assert!(published == schema, "schemas/{name} is stale. Run: UPDATE_SCHEMAS=1 cargo test --test schemas");
    }
}
