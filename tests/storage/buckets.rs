use anyhow::Result;
use flink_provider::buckets::Buckets;
use object_store::{Error, ObjectStoreExt, PutMode};
use testbed::s3::{READER, S3, WRITER};

#[tokio::test]
async fn s3_is_reached_with_the_given_key() -> Result<()> {
    let (s3, bucket) = (S3::shared()?, S3::shared()?.bucket()?);
    let open = |key: testbed::s3::Key| {
        anyhow::Ok(Buckets::new(serde_json::from_value(key.options(s3.endpoint()))?)?.open(&bucket.url("a/b"))?)
    };
    let ((writer, path), (reader, _)) = (open(WRITER)?, open(READER)?);
    writer.put_opts(&path, "one".into(), PutMode::Create.into()).await?;
    let again = writer.put_opts(&path, "two".into(), PutMode::Create.into()).await;
    assert!(matches!(again, Err(Error::AlreadyExists { .. })), "{again:?}");
    assert_eq!(bucket.get("a/b")?, b"one");

    bucket.put("c", b"three")?;
    assert_eq!(reader.get(&"c".into()).await?.bytes().await?, "three");
    assert!(matches!(reader.put(&path, "four".into()).await, Err(Error::PermissionDenied { .. })));
    assert_eq!(bucket.keys()?, ["a/b", "c"]);
    Ok(())
}
