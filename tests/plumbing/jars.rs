//! What is read from a jar on disk, and what is packed into one. Java is the judge.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use flink_provider::jar::{Inspection, JarError, MAX_JAR_BYTES, MAX_LIBRARIES, Planned, Source, Sources, StagedJar};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use tempfile::{TempDir, tempdir};
use testbed::flink::Version;

use super::{MANIFEST, assert_refused, jar_of, seeded, sha256, zip_of};

const LAUNCH_SCRIPT: &[u8] = b"#!/bin/sh\nexec java -jar \"$0\" \"$@\"\n";

/// Runs `Jars.java`, and returns the columns of each line that it prints.
fn java(verb: &str, paths: &[PathBuf]) -> Result<Vec<Vec<String>>> {
    let mut java = Command::new(testbed::tools::java_home()?.join("bin/java"));
    java.args(["-XX:TieredStopAtLevel=1", "tests/plumbing/Jars.java", verb]).args(paths);
    let output = java.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.lines().map(|line| line.split('\t').map(str::to_owned).collect()).collect())
}

fn file(directory: &TempDir, name: &str, content: &[u8]) -> PathBuf {
    let path = directory.path().join(name);
    fs::write(&path, content).unwrap();
    path
}

async fn inspect(path: &Path) -> Result<Inspection, JarError> {
    Sources::default().inspect(&Source::File(path.to_owned()), None).await
}

fn planned(path: &Path) -> Planned {
    Planned { source: Source::File(path.to_owned()), checksum: None }
}

async fn stage(job: &Path, libraries: &[&PathBuf]) -> Result<StagedJar> {
    let libraries: Vec<_> = libraries.iter().map(|path| planned(path)).collect();
    Ok(Sources::default().stage(&planned(job), &libraries, &std::env::temp_dir()).await?)
}

/// Replaces every occurrence with as many other bytes, to make what the zip library refuses to write.
fn patched(mut zip: Vec<u8>, from: &[u8], to: &[u8]) -> Vec<u8> {
    while let Some(at) = zip.windows(from.len()).position(|window| window == from) {
        zip[at..at + to.len()].copy_from_slice(to);
    }
    zip
}

#[tokio::test]
async fn every_kind_of_jar_is_read_and_repacked_as_java_expects() -> Result<()> {
    let directory = tempdir()?;
    java("write", &[directory.path().to_owned()])?;
    let streamed = fs::read(directory.path().join("streamed.jar"))?;
    let commented = [&streamed[..streamed.len() - 2], &[9, 0], b"a comment"].concat();
    let manifest: (_, &[u8]) = (MANIFEST, b"Main-Class: a.Job\r\n\r\n");
    let twice = zip_of(&[manifest, ("NOTICE-1", b"one"), ("NOTICE-2", b"two")]);
    let mut jars = vec![
        directory.path().join("streamed.jar"),
        directory.path().join("zip64.jar"),
        file(&directory, "executable.jar", &[LAUNCH_SCRIPT, &streamed].concat()),
        file(&directory, "commented.jar", &commented),
        file(&directory, "manifest-last.jar", &zip_of(&[("A.class", b""), manifest])),
        file(&directory, "lower-case.jar", &zip_of(&[("meta-inf/manifest.mf", manifest.1)])),
        file(&directory, "no-manifest.jar", &zip_of(&[("A.class", b"")])),
        file(&directory, "one-name-twice.jar", &patched(twice, b"NOTICE-2", b"NOTICE-1")),
    ];
    // Maven built these.
    for entry in fs::read_dir(Version::V2.home()?.join("lib"))? {
        jars.extend(Some(entry?.path()).filter(|path| path.metadata().is_ok_and(|it| it.len() < 5_000_000)));
    }
    let (first, second) = (jar_of("first.Library"), jar_of("the.second.Library"));
    let libraries = [file(&directory, "z.jar", &first), file(&directory, "a.jar", &second)];
    let mut repacked = Vec::new();
    for jar in &jars {
        repacked.push(stage(jar, &[&libraries[0], &libraries[1]]).await?);
    }

    let all: Vec<_> = jars.iter().cloned().chain(repacked.iter().map(|jar| jar.path().to_owned())).collect();
    let seen = java("read", &all)?;
    let (before, after) = seen.split_at(jars.len());
    assert_eq!((&*before[1][1], before[0][0].len(), after.len()), ("66001", 155, jars.len()));
    for (((path, staged), before), after) in jars.iter().zip(&repacked).zip(before).zip(after) {
        let context = format!("{}: {before:?} became {after:?}", path.display());
        assert_eq!(staged.source.main_class.clone().unwrap_or_default(), before[0], "{context}");
        assert_eq!(staged.source.checksum, sha256(&fs::read(path)?), "{context}");
        assert_eq!(staged.checksum, sha256(&fs::read(staged.path())?), "{context}");
        assert_eq!((&after[0], &after[2]), (&before[0], &format!("{:?}", [first.len(), second.len()])), "{context}");
        // Java too reads only the last entry of a name.
        let added = if path.ends_with("one-name-twice.jar") { 1 } else { 2 };
        assert_eq!(after[1].parse::<u32>()?, before[1].parse::<u32>()? + added, "{context}");
    }
    Ok(())
}

fn manifests() -> impl Strategy<Value = Vec<u8>> {
    let name =
        prop::sample::select(&["Main-Class", "main-CLASS", "program-class", "X-Main-Class", "Class-Path", "Name"][..]);
    let header = (name, "[a-z注é$.]{1,60} ?", 14..72usize, prop::bool::weighted(0.15));
    let ending = prop::sample::select(&["\n", "\r\n", "\r"][..]);
    (prop::collection::vec(header, 0..5), ending, prop::bool::weighted(0.15)).prop_map(|(headers, ending, is_cut)| {
        let mut text = format!("Manifest-Version: 1.0{ending}").into_bytes();
        for (name, value, width, starts_section) in headers {
            if starts_section {
                text.extend(format!("{ending}Name: entry{ending}").bytes());
            }
            let lines: Vec<_> = format!("{name}: {value}").as_bytes().chunks(width + 1).map(<[u8]>::to_vec).collect();
            text.extend(lines.join(format!("{ending} ").as_bytes()));
            text.extend(ending.bytes());
        }
        text.truncate(text.len() - if is_cut { ending.len() } else { 0 });
        text
    })
}

#[tokio::test]
async fn any_manifest_names_the_class_that_java_reads() -> Result<()> {
    let (directory, mut runner) = (tempdir()?, TestRunner::new(seeded(1)));
    let texts: Vec<_> = (0..400).map(|_| manifests().new_tree(&mut runner).unwrap().current()).collect();
    let jar =
        |(index, text): (usize, &Vec<u8>)| file(&directory, &format!("{index}.jar"), &zip_of(&[(MANIFEST, text)]));
    let jars: Vec<_> = texts.iter().enumerate().map(jar).collect();
    let mut named = 0;
    for ((jar, text), seen) in jars.iter().zip(&texts).zip(java("read", &jars)?) {
        let found = inspect(jar).await?.main_class;
        named += usize::from(found.is_some());
        assert_eq!(found.unwrap_or_default(), seen[0], "{:?}: {seen:?}", String::from_utf8_lossy(text));
    }
    assert!((100..300).contains(&named), "{named} of the manifests named a class");
    Ok(())
}

#[tokio::test]
async fn a_file_that_is_not_a_jar_is_called_what_it_is() -> Result<()> {
    let (directory, jar) = (tempdir()?, jar_of("a.Job"));
    let nesting = zip_of(&[(MANIFEST, b""), ("lib/inner.jar", &jar), ("B.class", &[0; 500])]);
    let cases: [(&[u8], &str); 12] = [
        (b"", "it is empty"),
        (&zip_of(&[]), "it is empty"),
        (b"\n<!DOCTYPE HTML><title>Sign in</title>", "an HTML page"),
        (b"<?xml version=\"1.0\"?><project/>", "an XML document"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (&[0x1f, 0x8b, 8, 0], "gzip"),
        (&[0xca, 0xfe, 0xba, 0xbe, 0], "a single Java class"),
        (b"plain text", "not a zip archive"),
        (&jar[..jar.len() - 30], "its end is missing"),
        (&nesting[..nesting.len() - 400], "its end is missing"),
        (&zip_of(&[("target/job.jar", &jar)]), "holds \"target/job.jar\""),
        (&patched(jar.clone(), b"a.Job", b"b.Job"), "damaged"),
    ];
    for (content, phrase) in cases {
        assert_refused(inspect(&file(&directory, "job.jar", content)).await, phrase);
    }
    assert_refused(inspect(directory.path()).await, "it is a directory");
    assert_refused(inspect(&directory.path().join("job.jar/inside")).await, "does not exist");

    let pipe = directory.path().join("pipe");
    ensure!(Command::new("mkfifo").arg(&pipe).status()?.success());
    assert_refused(inspect(&pipe).await, "a pipe");
    Ok(())
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_damaged_jar_is_staged_or_called_no_jar(
        damage in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![Just(0xff), Just(0), any::<u8>()]), 1..5),
    ) {
        let (directory, mut jar) = (tempdir()?, jar_of("a.Job"));
        let library = planned(&file(&directory, "library.jar", &jar));
        damage.into_iter().for_each(|(at, byte)| *at.get_mut(&mut jar) = byte);
        let (job, runtime) = (planned(&file(&directory, "job.jar", &jar)), tokio::runtime::Builder::new_current_thread().build()?);
        if let Err(failed) = runtime.block_on(Sources::default().stage(&job, &[library], &std::env::temp_dir())) {
            prop_assert!(matches!(failed.error, JarError::NotAJar { .. }), "{}", failed);
        }
    }
}

#[tokio::test]
async fn only_content_and_order_decide_what_is_packed() -> Result<()> {
    let directory = tempdir()?;
    let [job, a, b] = ["job", "a", "b"].map(|name| file(&directory, name, &jar_of(name)));
    let renamed = file(&directory, "renamed", &jar_of("a"));
    File::open(&renamed)?.set_modified(std::time::UNIX_EPOCH)?;

    assert_eq!(fs::read(stage(&job, &[]).await?.path())?, jar_of("job"));
    let packed = stage(&job, &[&a, &b]).await?;
    assert_eq!(stage(&job, &[&renamed, &b]).await?.checksum, packed.checksum);
    assert_ne!(stage(&job, &[&b, &a]).await?.checksum, packed.checksum);

    let again = stage(packed.path(), &[&a, &b]).await?;
    let mut archive = zip::ZipArchive::new(File::open(again.path())?)?;
    assert_eq!(archive.len(), 6);
    for index in 0..archive.len() {
        assert_eq!(archive.by_index(index)?.last_modified(), Some(zip::DateTime::default()));
    }

    let path = packed.path().to_owned();
    drop(packed);
    assert!(!path.exists());
    Ok(())
}

#[tokio::test]
async fn a_rebuilt_jar_is_noticed_even_with_the_same_size_and_time() -> Result<()> {
    let (directory, sources) = (tempdir()?, Sources::default());
    let build = |class: &str| {
        let path = file(&directory, "next.jar", &jar_of(class));
        File::open(&path)?.set_modified(std::time::UNIX_EPOCH)?;
        fs::rename(path, directory.path().join("job.jar"))
    };
    let source = Source::File(directory.path().join("job.jar"));
    build("one")?;
    let checksum = Some(sources.inspect(&source, None).await?.checksum);
    build("two")?;
    assert_eq!(sources.inspect(&source, None).await?.main_class.as_deref(), Some("two"));
    assert_refused(
        sources.stage(&Planned { source, checksum }, &[], &std::env::temp_dir()).await,
        "was planned, so it was not used",
    );
    Ok(())
}

#[tokio::test]
async fn limits_are_kept() -> Result<()> {
    let directory = tempdir()?;
    let sparse = directory.path().join("huge.jar");
    File::create(&sparse)?.set_len(MAX_JAR_BYTES + 1)?;
    assert_refused(inspect(&sparse).await, "larger than the limit of 8 GiB");
    File::create(&sparse)?.set_len(MAX_JAR_BYTES)?;
    assert_refused(inspect(&sparse).await, "not a zip archive");

    let wordy = file(&directory, "wordy.jar", &zip_of(&[(MANIFEST, &vec![b'a'; 16_000_001])]));
    assert_refused(inspect(&wordy).await, "manifest is larger");

    let jar = file(&directory, "job.jar", &jar_of("a.Job"));
    assert_eq!(stage(&jar, &[&jar; MAX_LIBRARIES]).await?.libraries.len(), MAX_LIBRARIES);
    assert_refused(stage(&jar, &[&jar; MAX_LIBRARIES + 1]).await, "more than 500 libraries");
    Ok(())
}
