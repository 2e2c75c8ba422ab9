//! Jars, buckets, the store's files and connections, against Java, a real S3 server and a real nginx. No job runs.

mod buckets;
mod connections;
mod jars;
mod sources;
mod stores;

use std::fmt::{Debug, Display};
use std::io::{Cursor, Write};

use flink_provider::buckets::Buckets;
use serde_json::Value;
use zip::write::SimpleFileOptions;

const MANIFEST: &str = "META-INF/MANIFEST.MF";

fn zip_of(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        zip.start_file(*name, SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Stored)).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn jar_of(main_class: &str) -> Vec<u8> {
    zip_of(&[(MANIFEST, format!("Main-Class: {main_class}\n").as_bytes()), ("A.class", b"code")])
}

fn sha256(content: &[u8]) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(content))
}

fn buckets(options: Value) -> anyhow::Result<Buckets> {
    Ok(Buckets::new(serde_json::from_value(options)?)?)
}

/// Every secret in these tests holds the word "marker".
#[track_caller]
fn assert_refused(result: Result<impl Debug, impl Display>, phrase: &str) {
    let message = result.map_err(|error| error.to_string()).expect_err(phrase);
    assert!(message.contains(phrase) && !message.contains("marker"), "expected {phrase:?} and no secret in: {message}");
}

fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
