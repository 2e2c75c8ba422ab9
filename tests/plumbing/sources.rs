//! Where jars come from. Each new [`Sources`] stands for another run of the provider.

use std::fs::{self, File};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use flink_provider::buckets::Buckets;
use flink_provider::jar::{Fingerprint, Inspection, Planned, Source, Sources};
use proptest::prelude::*;
use serde_json::{Value, json};
use testbed::nginx::Nginx;
use testbed::proxy::{Fault, Proxy};
use testbed::s3::{Key, READER, S3};

use super::{assert_refused, buckets, jar_of, seeded, sha256};

fn with_headers(headers: Value) -> Result<Sources> {
    Ok(Sources::new(Buckets::default(), serde_json::from_value(headers)?)?)
}

async fn inspect(sources: &Sources, url: &str, known: Option<&Fingerprint>) -> Result<Inspection> {
    Ok(sources.inspect(&url.parse()?, known).await?)
}

fn publish(server: &Nginx, name: &str, main_class: &str, second: u64) -> Result<String> {
    let path = server.root().join(name);
    fs::write(&path, jar_of(main_class))?;
    File::open(path)?.set_modified(UNIX_EPOCH + Duration::from_secs(second))?;
    Ok(format!("{}/{name}", server.url()))
}

#[test]
fn spellings_of_one_location_agree() -> Result<()> {
    for (clean, spellings) in [
        ("/jobs/a #1?.jar", [" /jobs//a #1?.jar\r\n", "file:///jobs/a #1?.jar", "FILE:/jobs/./a%20#1?.jar"]),
        (
            "https://repo.test/a%20b.jar",
            ["HTTPS://Repo.Test/a b.jar", "https://repo.test:443/x/../a b.jar", "https://repo.test/a b.jar\n"],
        ),
        (
            "s3://jars/注文 100%.jar",
            ["S3://jars//注文 100%.jar", "s3a://jars/注文 100%.jar/", " s3p://jars/注文 100%.jar"],
        ),
    ] {
        for written in spellings {
            assert_eq!(written.parse::<Source>()?, clean.parse()?, "{written}");
        }
        assert_eq!(clean.parse::<Source>()?.to_string(), clean);
    }
    Ok(())
}

#[test]
fn a_bad_location_is_explained_without_being_shown() {
    for (written, phrase) in [
        (" ", "it is empty"),
        ("http://repo.test/job.jar?marker", "Use https://"),
        ("ftp://me:marker@repo.test/job.jar", "ftp:// URLs"),
        ("https:/repo.test/marker", "followed by `//`"),
        ("https://me:marker@/job.jar", "not a valid URL"),
        ("s3://id:marker@jars/job.jar", "belong in `store_options`"),
        ("s3://jars", "names a bucket but no jar"),
        ("gs://jars/../job.jar", "`..`"),
        ("file://target/job.jar", "three slashes"),
        ("target\nests\\job.jar", "Windows path"),
        (&"a".repeat(20_000), "longer than"),
    ] {
        assert_refused(written.parse::<Source>(), phrase);
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_location_never_shows_its_credentials(
        scheme in "https|HTTP|s3|gs|az|abfss|ftp",
        host in "[a-c.:\\[\\]%注 ]{0,6}|localhost",
        path in "[a-c/%.~注 \\\\]{0,8}",
    ) {
        let shown = match format!("{scheme}://me:marker@{host}/{path}?sig=marker").parse::<Source>() {
            Ok(source) => format!("{source} {source:?}"),
            Err(error) => error.to_string(),
        };
        prop_assert!(!shown.contains("marker"), "{}", shown);
    }
}

#[tokio::test]
async fn an_unchanged_jar_on_the_web_is_downloaded_once() -> Result<()> {
    for directives in ["", "etag off;"] {
        let server = Nginx::http(directives)?;
        let (url, first_run) = (publish(&server, "job.jar", "one", 2000)?, Sources::default());
        let (found, same) = tokio::try_join!(inspect(&first_run, &url, None), inspect(&first_run, &url, None))?;
        assert_eq!((&found, &found.checksum), (&same, &sha256(&jar_of("one"))));
        let staged = first_run
            .stage(&Planned { source: url.parse()?, checksum: Some(same.checksum) }, &[], &std::env::temp_dir())
            .await?;
        assert_eq!(fs::read(staged.path())?, jar_of("one"));
        let downloads = server.take_requests()?.into_iter().filter(|request| request.starts_with("GET"));
        assert_eq!(downloads.count(), 1);

        let known = found.fingerprint.as_ref();
        assert_eq!(inspect(&Sources::default(), &url, known).await?, found);
        assert_eq!(server.take_requests()?, ["HEAD /job.jar 200"]);

        // Another jar of the same size and time, and then a return to an older jar.
        for changed in [publish(&server, "twin.jar", "two", 2000)?, publish(&server, "job.jar", "two", 1000)?] {
            assert_eq!(inspect(&Sources::default(), &changed, known).await?.main_class.as_deref(), Some("two"));
        }
    }
    Ok(())
}

#[tokio::test]
async fn headers_go_only_where_their_prefix_says() -> Result<()> {
    let elsewhere = Nginx::http("if ($http_x_token$http_authorization) { return 418; }")?;
    let public = publish(&elsewhere, "job.jar", "public", 0)?;
    let repository = Nginx::http(&format!(
        "location /private/ {{ if ($http_x_token != marker-a) {{ return 401; }} alias root/; }}
         location /private/team/ {{ if ($http_x_token != marker-b) {{ return 401; }} alias root/; }}
         location /private-not/ {{ if ($http_x_token) {{ return 418; }} alias root/; }}
         location = /private/away {{ return 302 {public}; }}
         location = /private/near {{ return 307 /private/team/job.jar; }}"
    ))?;
    publish(&repository, "job.jar", "private", 0)?;
    let base = repository.url();
    let sources = with_headers(json!({
        format!("{base}/private"): { "X-Token": "marker-a\n", "Authorization": "Bearer marker" },
        format!("{base}/private/team/"): { " x-token": "marker-b" },
    }))?;
    for (url, main_class) in [
        (format!("{base}/private/job.jar"), "private"),
        (format!("{base}/private/near"), "private"),
        (format!("{base}/private-not/job.jar"), "private"),
        (format!("{base}/private/away"), "public"),
        (format!("{}/private/away", base.replace("://", "://me:marker@")), "public"),
    ] {
        assert_eq!(inspect(&sources, &url, None).await?.main_class.as_deref(), Some(main_class), "{url}");
    }
    let signed = format!("{base}/private/job.jar?signature=marker");
    assert_refused(inspect(&Sources::default(), &signed, None).await, "`source_headers`");
    Ok(())
}

#[test]
fn bad_headers_are_explained_without_being_shown() {
    for (headers, phrase) in [
        (json!({ "Authorization": { "a": "marker" } }), "URL prefix"),
        (json!({ "https://me:marker@repo.test": {} }), "has credentials"),
        (json!({ "https://repo.test": {}, "https://REPO.test/": {} }), "there twice"),
        (json!({ "https://repo.test": { "X-Token: marker": "" } }), "header name"),
        (json!({ "https://repo.test": { "X-Token": "marker\nX-More: 1" } }), "line break"),
    ] {
        assert_refused(with_headers(headers).map(drop), phrase);
    }
}

#[tokio::test]
async fn what_a_web_server_answers_instead_of_a_jar_is_explained() -> Result<()> {
    let server = Nginx::http(
        "location = /login { return 200 '<html>Sign in</html>'; }
         location = /loop { return 302 /loop; }
         location = /ftp { return 302 ftp://127.0.0.1/job.jar; }
         location = /broken { return 503; }",
    )?;
    for (path, phrase) in [
        ("absent", "does not exist"),
        ("login", "an HTML page"),
        ("loop", "redirects more than"),
        ("ftp", "not secure"),
        ("broken", "503"),
    ] {
        assert_refused(inspect(&Sources::default(), &format!("{}/{path}?marker", server.url()), None).await, phrase);
    }
    File::create(server.root().join("huge"))?.set_len(9 << 30)?;
    assert_refused(inspect(&Sources::default(), &format!("{}/huge", server.url()), None).await, "8 GiB");
    Ok(())
}

#[tokio::test]
async fn a_download_that_breaks_is_tried_again() -> Result<()> {
    let server = Nginx::http("")?;
    publish(&server, "job.jar", "one", 0)?;
    let proxy = Proxy::before(server.url())?;
    proxy.once(|_| true, Fault::DropAnswer);
    let found = inspect(&Sources::default(), &format!("{}/job.jar", proxy.url()), None).await?;
    assert_eq!((found.checksum, proxy.take_log().len()), (sha256(&jar_of("one")), 2));
    Ok(())
}

#[tokio::test]
async fn an_unchanged_jar_in_a_bucket_is_downloaded_once() -> Result<()> {
    let bucket = S3::shared()?.bucket()?;
    let proxy = S3::shared()?.behind_nginx("")?;
    let run = |key: Key| anyhow::Ok(Sources::new(buckets(key.options(proxy.url()))?, Default::default())?);
    let url = bucket.url("job.jar");
    bucket.put("job.jar", &jar_of("one"))?;

    let found = inspect(&run(READER)?, &url, None).await?;
    let known = found.fingerprint.as_ref();
    assert_eq!(inspect(&run(READER)?, &url, known).await?, found);
    let methods: Vec<_> = proxy.take_requests()?.iter().map(|request| request[..4].to_owned()).collect();
    assert_eq!(methods, ["GET ", "HEAD"]);

    bucket.put("job.jar", &jar_of("two"))?;
    assert_eq!(inspect(&run(READER)?, &url, known).await?.checksum, sha256(&jar_of("two")));
    assert_refused(inspect(&run(READER)?, &bucket.url("absent.jar"), known).await, "does not exist");
    let wrong = run(Key { secret: "marker-wrong", ..READER })?;
    assert_refused(inspect(&wrong, &url, None).await, "`store_options`");
    Ok(())
}
