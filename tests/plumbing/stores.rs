//! The store's files, in a directory and on S3.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use anyhow::Result;
use flink_provider::buckets::Buckets;
use flink_provider::ledger::Ledger;
use flink_provider::service::{Catalog, Journal, NewVersion, Scope};
use flink_provider::store::Store;
use futures::TryStreamExt;
use testbed::proxy::Proxy;
use testbed::s3::{Key, READER, S3, WRITER};

use super::{assert_refused, buckets, sha256};

fn scope() -> Scope {
    Scope { project: "default".into(), service_name: "default".into() }
}

fn open(url: &str, key: Key, endpoint: &str) -> Result<Store> {
    Ok(Store::open(url, &buckets(key.options(endpoint))?, "me".into())?)
}

fn new_version(path: PathBuf, content: &[u8]) -> NewVersion {
    let (sha256, size) = (sha256(content), content.len() as u64);
    NewVersion { path, source_checksum: sha256.clone(), sha256, size, library_checksums: Vec::new(), main_class: None }
}

#[tokio::test]
async fn of_writers_that_race_on_s3_none_is_lost() -> Result<()> {
    let (s3, bucket) = (S3::shared()?, S3::shared()?.bucket()?);
    let store = || open(&bucket.url("flink"), WRITER, s3.endpoint());
    let key = &store()?.create_application(&scope(), "orders").await?.key;
    let write = |writer: u32| async move {
        let store = store()?;
        for bit in writer * 8..writer * 8 + 8 {
            let set = |ledger: &mut Ledger| {
                ledger.last_deployment |= 1 << bit;
                Ok(())
            };
            store.update(key, &set).await?;
        }
        anyhow::Ok(())
    };
    futures::future::try_join_all((0..4).map(write)).await?;
    assert_eq!(store()?.application(key).await?.map(|app| app.ledger.last_deployment), Some(u32::MAX));
    Ok(())
}

#[tokio::test]
async fn a_jar_of_several_parts_comes_back_whole_and_is_removed_with_its_version() -> Result<()> {
    let (s3, bucket, directory) = (S3::shared()?, S3::shared()?.bucket()?, tempfile::tempdir()?);
    let (path, content) = (directory.path().join("job.jar"), b"thirteen long".repeat(900_000));
    fs::write(&path, &content)?;
    let jar = new_version(path, &content);
    for location in [bucket.url("team a/注文/"), directory.path().join("it's #1 %41").display().to_string()] {
        let store = open(&location, WRITER, s3.endpoint())?;
        let key = store.create_application(&scope(), "orders").await?.key;
        let version = store.create_version(&key, &jar).await?;
        let chunks: Vec<_> = store.read_jar(&key, &version.id).await?.bytes.try_collect().await?;
        assert!(chunks.concat() == content, "{location}");
        assert_eq!(store.applications(&scope(), None).await?.len(), 1, "{location}");

        store.delete_version(&key, &version.id).await?;
        assert_refused(store.read_jar(&key, &version.id).await.map(drop), "missing from the store");
    }
    Ok(())
}

#[tokio::test]
async fn a_bucket_that_cannot_serve_as_a_store_is_refused() -> Result<()> {
    let (s3, (bucket, careless)) = (S3::shared()?, S3::shared()?.careless()?);
    for (url, key, endpoint, phrase) in [
        (bucket.url(""), READER, s3.endpoint(), "AccessDenied"),
        (bucket.url(""), Key { secret: "marker-wrong", ..WRITER }, s3.endpoint(), "SignatureDoesNotMatch"),
        (bucket.url(""), WRITER, careless.url(), "ignores conditional writes"),
        // By now the file that it is tested with exists.
        (bucket.url(""), WRITER, careless.url(), "ignores conditional writes"),
    ] {
        assert_refused(open(&url, key, endpoint)?.create_application(&scope(), "orders").await, phrase);
    }
    assert_eq!(bucket.keys()?, ["conditional-write-check"]);

    let absent = open("s3://no-such-bucket/flink", WRITER, s3.endpoint())?;
    assert_refused(absent.applications(&scope(), Some("orders")).await, "NoSuchBucket");
    Ok(())
}

#[tokio::test]
async fn a_local_store_is_made_by_its_first_write_and_kept_private() -> Result<()> {
    let parent = tempfile::tempdir()?;
    let directory = parent.path().join("a/.flink");
    let store = Store::open(&format!("file://{}/", directory.display()), &Buckets::default(), "me".into())?;
    assert!(store.applications(&scope(), None).await?.is_empty() && !directory.exists());

    let id = store.create_application(&scope(), "orders").await?.key.id;
    assert_eq!(fs::read_to_string(directory.join(".gitignore"))?, "*\n");
    let record = fs::read_dir(directory.join("applications").join(id).join("records"))?.next().unwrap()?.path();
    for private in [directory.join("applications"), record] {
        assert_eq!(private.metadata()?.permissions().mode() & 0o077, 0, "{}", private.display());
    }

    let in_use = Store::open(&parent.path().display().to_string(), &Buckets::default(), "me".into())?;
    in_use.create_application(&scope(), "orders").await?;
    assert!(!parent.path().join(".gitignore").exists() && parent.path().join("applications/.gitignore").exists());
    Ok(())
}

#[tokio::test]
async fn a_jar_that_was_staged_in_a_local_store_is_not_copied_again() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let store = Store::open(&directory.path().display().to_string(), &Buckets::default(), "me".into())?;
    let app = store.create_application(&scope(), "orders").await?;
    let staging = store.staging_directory(&app.key).await?;
    let (staged, left_by_a_kill) = (staging.join(".tmp1.jar"), staging.join(".tmp2.jar"));
    [&staged, &left_by_a_kill].into_iter().try_for_each(|path| fs::write(path, "jar"))?;

    let version = store.create_version(&app.key, &new_version(staged.clone(), b"jar")).await?;
    assert_eq!(fs::metadata(store.locate_jar(&app.key, &version.id).await?)?.ino(), staged.metadata()?.ino());

    store.delete_application(&app).await?;
    assert!(!left_by_a_kill.exists());
    Ok(())
}

#[tokio::test]
async fn a_record_is_read_once_and_a_write_never_goes_by_a_stale_one() -> Result<()> {
    let (s3, bucket) = (S3::shared()?, S3::shared()?.bucket()?);
    let proxy = Proxy::before(s3.endpoint())?;
    let store = open(&bucket.url(""), WRITER, proxy.url())?;
    let other = open(&bucket.url(""), WRITER, s3.endpoint())?;
    let key = &other.create_application(&scope(), "orders").await?.key;
    let set = |bit: u32| {
        move |ledger: &mut Ledger| {
            ledger.last_job |= 1 << bit;
            Ok(())
        }
    };

    store.application(key).await?;
    store.update(key, &set(0)).await?;
    store.update(key, &set(0)).await?;
    store.application(key).await?;
    let is_record_read =
        |request: &&testbed::proxy::Request| request.method == "GET" && request.path.ends_with(".json");
    assert_eq!(proxy.take_log().iter().filter(is_record_read).count(), 1);

    // Far enough for the next number to have been pruned.
    for bit in 1..20 {
        other.update(key, &set(bit)).await?;
    }
    assert_eq!(store.update(key, &set(20)).await?.map(|app| app.ledger.last_job), Some((1 << 21) - 1));
    Ok(())
}
