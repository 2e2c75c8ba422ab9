//! Reaching buckets. For Google Cloud Storage and Azure, nginx stands in and checks the requests' form.

use anyhow::Result;
use flink_provider::jar::Sources;
use object_store::{Error, ObjectStoreExt, PutMode};
use serde_json::{Value, json};
use testbed::nginx::Nginx;
use testbed::s3::{READER, S3, WRITER};

use super::{assert_refused, buckets, jar_of, sha256};

async fn read(options: Value, url: &str) -> Result<String> {
    Ok(Sources::new(buckets(options)?, Default::default())?.inspect(&url.parse()?, None).await?.checksum)
}

#[tokio::test]
async fn s3_is_reached_with_options_and_names_as_people_write_them() -> Result<()> {
    let (s3, bucket) = (S3::shared()?, S3::shared()?.bucket()?);
    let options = json!({
        "AWS_ENDPOINT": format!("{}/", s3.endpoint()),
        " region": "us-east-1",
        "access_key_id": WRITER.id,
        "aws_secret_access_key": format!("{}\r\n", WRITER.secret),
        "aws_session_token": "",
    });
    let (writer, path) = buckets(options)?.open(&bucket.url("注文 #1/a+b%20?.jar"))?;
    writer.put(&path, jar_of("one").into()).await?;
    assert_eq!(bucket.keys()?, ["注文 #1/a+b%20?.jar"]);
    assert_eq!(read(READER.options(s3.endpoint()), &bucket.url("注文 #1/a+b%20?.jar")).await?, sha256(&jar_of("one")));
    Ok(())
}

#[tokio::test]
async fn bad_options_are_explained_without_being_shown() -> Result<()> {
    let closed = format!("http://127.0.0.1:{}", testbed::ports::reserve()?);
    for (name, value, phrase) in [
        ("aws_secret", "marker", "not an option"),
        ("aws_endpoint", "localhost:9000", "must be a URL"),
        ("aws_endpoint", "http://me:marker@localhost", "without credentials"),
        ("aws_session_token", "marker\nmore", "s3://jars/job.jar"),
        ("aws_region", "two\nlines", "s3://jars/job.jar"),
        ("timeout", "soon", "cannot set up access to s3://jars"),
        ("aws_region", "us-east-1", "Connection refused"),
    ] {
        let mut options = WRITER.options(&closed);
        options[name] = value.into();
        assert_refused(read(options, "s3://jars/job.jar").await, phrase);
    }
    Ok(())
}

#[tokio::test]
async fn an_error_document_is_cut_down_to_its_code_and_message() -> Result<()> {
    let server = Nginx::http(
        "return 400 '<?xml version=\"1.0\"?><Error><Code>InvalidToken</Code><Message>$http_x_amz_security_token is bad.</Message>\
         <Token-0>marker-from-a-role</Token-0></Error>';",
    )?;
    let mut options = WRITER.options(server.url());
    options["aws_session_token"] = "marker-session".into();
    assert_refused(read(options, "s3://jars/job.jar").await, "InvalidToken: (sensitive) is bad. Check");
    Ok(())
}

#[tokio::test]
async fn google_and_azure_are_asked_in_their_own_ways() -> Result<()> {
    let server = Nginx::http(
        "location /jars/ {
           if ($http_authorization != 'Bearer marker-google') { return 403; }
           if ($http_x_goog_if_generation_match = 0) { return 412; }
           alias root/;
         }
         location /account/jars/ {
           if ($http_authorization !~ '^SharedKey account:') { return 403; }
           if ($http_if_none_match = '*') { return 409; }
           alias root/;
         }",
    )?;
    std::fs::write(server.root().join("job.jar"), jar_of("one"))?;
    let options = json!({
        "google_base_url": server.url(),
        "google_bearer_token": "marker-google",
        "azure_storage_endpoint": format!("{}/account", server.url()),
        "azure_storage_account_name": "account",
        "azure_storage_account_key": "markerAA",
    });
    for url in ["gs://jars/job.jar", "az://jars/job.jar", "abfss://jars@account/job.jar"] {
        assert_eq!(read(options.clone(), url).await?, sha256(&jar_of("one")), "{url}");
        assert_refused(read(options.clone(), &format!("{url}.absent")).await, "does not exist");
        let (objects, path) = buckets(options.clone())?.open(url)?;
        let again = objects.put_opts(&path, "two".into(), PutMode::Create.into()).await;
        assert!(matches!(again, Err(Error::AlreadyExists { .. })), "{url}: {again:?}");
    }
    Ok(())
}
