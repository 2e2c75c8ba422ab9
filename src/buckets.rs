//! Opens S3, Google Cloud Storage and Azure URLs, in the clouds' spellings and in Flink's.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use heck::ToSnakeCase;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::path::Path;
use object_store::{BackoffConfig, ClientConfigKey, ObjectStore, RetryConfig, StaticCredentialProvider};
use url::Url;

use crate::{http, secrets};

#[derive(Debug, thiserror::Error)]
pub enum BucketError {
    #[error(
        "`{0}` is not an option of S3, Google Cloud Storage or Azure. Options have names such as `aws_region`, \
         `aws_endpoint`, `google_service_account` and `azure_storage_account_name`"
    )]
    UnknownOption(String),
    #[error("`{0}` must be a URL without credentials, such as https://storage.example.com")]
    Endpoint(String),
    /// The URL is left out: a malformed one may hold credentials.
    #[error("the bucket URL {0}. Write it as s3://BUCKET/PATH, gs://BUCKET/PATH or az://CONTAINER/PATH")]
    Url(&'static str),
    #[error("cannot set up access to {bucket}: {cause}. Check `store_options` and the cloud's environment variables")]
    Setup { bucket: String, cause: String },
}

/// Clients for buckets, each made on first use. Clones share them.
#[derive(Clone, Default)]
pub struct Buckets {
    options: Arc<BTreeMap<String, String>>,
    clients: Arc<Mutex<HashMap<Bucket, Arc<dyn ObjectStore>>>>,
}

impl Buckets {
    /// `options` are `object_store`'s. Each applies to the clouds that know its name, and beats the environment.
    /// Names may be in any case, as Pulumi's docs turn `aws_region` into `awsRegion`.
    pub fn new(options: BTreeMap<String, String>) -> Result<Self, BucketError> {
        let mut known = BTreeMap::new();
        for (written, value) in options {
            let name = written.trim().to_snake_case();
            if name.parse::<AmazonS3ConfigKey>().is_err()
                && name.parse::<GoogleConfigKey>().is_err()
                && name.parse::<AzureConfigKey>().is_err()
            {
                return Err(BucketError::UnknownOption(written));
            }
            // A secret read with `file()` ends in a line break, and a variable that is left out is often "".
            let value = value.trim();
            if value.is_empty() {
                continue;
            } else if is_endpoint(&name) && !is_plain_url(value) {
                return Err(BucketError::Endpoint(name));
            }
            known.insert(name, value.to_owned());
        }
        let environment =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let environment =
            environment.filter(|(name, _)| ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|cloud| name.starts_with(cloud)));
        for (_, secret) in environment.chain(known.clone()).filter(|(name, _)| is_secret(name)) {
            secrets::remember(&secret);
        }
        Ok(Self { options: Arc::new(known), clients: Arc::default() })
    }

    /// The client for the bucket in `url`, and the path within it. Sends no request.
    pub fn open(&self, url: &str) -> Result<(Arc<dyn ObjectStore>, Path), BucketError> {
        let BucketUrl { bucket, path } = url.parse()?;
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&bucket) {
            return Ok((client.clone(), path));
        }
        let client = match bucket.cloud {
            Cloud::Amazon => self.amazon(&bucket),
            Cloud::Google => self.google(&bucket),
            Cloud::Azure => self.azure(&bucket),
        }
        .map_err(|error| BucketError::Setup { bucket: bucket.to_string(), cause: self.describe(&error) })?;
        clients.insert(bucket, client.clone());
        Ok((client, path))
    }

    /// `error` in one line, without the secrets that a server or a parser may have echoed.
    pub fn describe(&self, error: &object_store::Error) -> String {
        let mut text = without_document(&error.to_string());
        let mut cause: &dyn std::error::Error = error;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        // The library's own text stops short of "connection refused" and the like.
        if cause.is::<std::io::Error>() && !text.contains(&cause.to_string()) {
            text = format!("{text}: {cause}");
        }
        // The machine's own role is the last place that is asked for credentials.
        if text.contains("/latest/api/token") {
            text += ". No AWS credentials were found, and profiles in ~/.aws are not read. For a profile, run \
                     `eval \"$(aws configure export-credentials --format env)\"` first";
        }
        secrets::scrub(&text).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn amazon(&self, bucket: &Bucket) -> object_store::Result<Arc<dyn ObjectStore>> {
        use AmazonS3ConfigKey::{AccessKeyId, Client, Endpoint, S3Endpoint, SecretAccessKey, Token};
        let mut builder = self.configure(AmazonS3Builder::from_env(), AmazonS3Builder::with_config);
        if let Some(endpoint) = self.option(S3Endpoint).or_else(|| self.option(Endpoint)) {
            // AWS_ENDPOINT_URL_S3 would otherwise beat the option.
            builder = builder.with_config(S3Endpoint, endpoint.trim_end_matches('/'));
        }
        if let (Some(key_id), Some(secret_key)) = (self.option(AccessKeyId), self.option(SecretAccessKey)) {
            // AWS_SESSION_TOKEN belongs to the environment's key, not to this one.
            let credential = AwsCredential { key_id, secret_key, token: self.option(Token) };
            builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(credential)));
        }
        let setting = |key| builder.get_config_value(&key);
        if is_plain_http(setting(S3Endpoint).or_else(|| setting(Endpoint))) {
            // Without a key, credentials may have to be fetched over TLS.
            let needs_no_tls = setting(AccessKeyId).is_some() && setting(Client(ClientConfigKey::ProxyUrl)).is_none();
            builder = builder
                .with_allow_http(true)
                .with_config(Client(ClientConfigKey::NoSystemCertificates), needs_no_tls.to_string());
        }
        Ok(Arc::new(builder.with_bucket_name(&bucket.name).with_retry(short_retries()).build()?))
    }

    fn google(&self, bucket: &Bucket) -> object_store::Result<Arc<dyn ObjectStore>> {
        let mut builder = self.configure(GoogleCloudStorageBuilder::from_env(), GoogleCloudStorageBuilder::with_config);
        if is_plain_http(builder.get_config_value(&GoogleConfigKey::BaseUrl)) {
            builder = builder.with_config(GoogleConfigKey::Client(ClientConfigKey::AllowHttp), "true");
        }
        Ok(Arc::new(builder.with_bucket_name(&bucket.name).with_retry(short_retries()).build()?))
    }

    fn azure(&self, bucket: &Bucket) -> object_store::Result<Arc<dyn ObjectStore>> {
        let mut builder = self.configure(MicrosoftAzureBuilder::from_env(), MicrosoftAzureBuilder::with_config);
        let endpoint = builder.get_config_value(&AzureConfigKey::Endpoint);
        if let Some(host) = &bucket.account_host {
            builder = builder.with_account(host.split('.').next().unwrap_or(host));
            if endpoint.is_none() && host.contains('.') {
                // The client speaks the Blob API, also to a Data Lake account.
                builder = builder.with_endpoint(format!("https://{}", host.replacen(".dfs.", ".blob.", 1)));
            }
        }
        if is_plain_http(endpoint) {
            builder = builder.with_allow_http(true);
        }
        Ok(Arc::new(builder.with_container_name(&bucket.name).with_retry(short_retries()).build()?))
    }

    /// Applies our defaults, then those of the user's options that this cloud knows.
    fn configure<B, K: FromStr>(&self, builder: B, set: fn(B, K, String) -> B) -> B {
        // The library's 30 s for a whole request would cut off a large jar, so only silence ends a transfer.
        let defaults = [("timeout", "24h".into()), ("read_timeout", "60s".into()), ("user_agent", http::user_agent())];
        let options = self.options.iter().map(|(name, value)| (name.as_str(), value.clone()));
        defaults
            .into_iter()
            .chain(options)
            .filter_map(|(name, value)| Some((name.parse().ok()?, value)))
            .fold(builder, |builder, (key, value)| set(builder, key, value))
    }

    fn option(&self, key: AmazonS3ConfigKey) -> Option<String> {
        self.options.iter().find(|(name, _)| name.parse().ok() == Some(key)).map(|(_, value)| value.clone())
    }
}

impl fmt::Debug for Buckets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buckets").field("options", &self.options.keys()).finish_non_exhaustive()
    }
}

fn is_endpoint(option: &str) -> bool {
    option.ends_with("base_url") || option.contains("endpoint") && !option.ends_with("use_fabric_endpoint")
}

fn is_plain_url(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none())
}

fn is_secret(option: &str) -> bool {
    let option = option.to_ascii_lowercase();
    ["key", "key_id", "key_base64", "secret", "token", "proxy_url"].iter().any(|ending| option.ends_with(ending))
}

/// Keeps only the code and message of an error document. The rest may quote the request with its session token.
fn without_document(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    let start = ["<?xml", "<error", "<!doctype", "<html"].iter().filter_map(|opening| lower.find(opening)).min();
    let Some((before, document)) = start.map(|start| text.split_at(start)) else { return text.to_owned() };
    let element = |name: &str| document.split_once(&format!("<{name}>"))?.1.split('<').next();
    match element("Code") {
        Some(code) => format!("{before}{code}: {}", element("Message").unwrap_or_default().trim_end_matches('.')),
        None => format!("{before}a web page"),
    }
}

fn is_plain_http(endpoint: Option<String>) -> bool {
    endpoint.is_some_and(|endpoint| endpoint.to_ascii_lowercase().starts_with("http://"))
}

/// Rides out a hiccup, yet reports an unreachable bucket in seconds rather than the library's three minutes.
fn short_retries() -> RetryConfig {
    RetryConfig {
        backoff: BackoffConfig {
            init_backoff: Duration::from_millis(100),
            max_backoff: Duration::from_secs(1),
            base: 3.,
        },
        max_retries: 4,
        retry_timeout: Duration::from_secs(8),
    }
}

/// Whether `text` has the scheme of a bucket. The rest may still be malformed.
pub fn is_bucket_url(text: &str) -> bool {
    split_scheme(text).is_some()
}

fn split_scheme(text: &str) -> Option<(Cloud, &str)> {
    let (scheme, rest) = text.trim().split_once("://")?;
    let cloud = match scheme.to_ascii_lowercase().as_str() {
        "s3" | "s3a" | "s3p" => Cloud::Amazon,
        "gs" => Cloud::Google,
        "az" | "abfs" | "abfss" | "wasb" | "wasbs" => Cloud::Azure,
        _ => return None,
    };
    Some((cloud, rest))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Cloud {
    Amazon,
    Google,
    Azure,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Bucket {
    cloud: Cloud,
    name: String,
    /// What follows the `@` in `abfss://container@account.dfs.core.windows.net`.
    account_host: Option<String>,
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = match self.cloud {
            Cloud::Amazon => "s3",
            Cloud::Google => "gs",
            Cloud::Azure => "az",
        };
        write!(f, "{scheme}://{}", self.name)?;
        self.account_host.iter().try_for_each(|host| write!(f, "@{host}"))
    }
}

/// A well-formed bucket URL. As in the clouds' own tools the path is plain text: `%`, `?` and `#` mean nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BucketUrl {
    bucket: Bucket,
    path: Path,
}

impl BucketUrl {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl FromStr for BucketUrl {
    type Err = BucketError;

    fn from_str(text: &str) -> Result<Self, BucketError> {
        let (cloud, rest) = split_scheme(text).ok_or(BucketError::Url("has an unknown scheme"))?;
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        let (name, account_host) = match authority.split_once('@') {
            None => (authority, None),
            Some((container, host)) if cloud == Cloud::Azure => (container, Some(host.to_ascii_lowercase())),
            Some(_) => return Err(BucketError::Url("holds credentials, which belong in `store_options`")),
        };
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '$')
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._$".contains(c))
        };
        if !is_name(name) || !account_host.as_deref().is_none_or(is_name) {
            return Err(BucketError::Url("needs a bucket name made of letters, digits, `-`, `.` and `_`"));
        }
        // Flink's file systems also read a doubled slash as one.
        let segments: Vec<_> = key.split('/').filter(|segment| !segment.is_empty()).collect();
        let path = Path::parse(segments.join("/"))
            .map_err(|_| BucketError::Url("has `.`, `..` or a control character in its path"))?;
        Ok(Self { bucket: Bucket { cloud, name: name.to_owned(), account_host }, path })
    }
}

impl fmt::Display for BucketUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.bucket, self.path)
    }
}

#[cfg(test)]
mod tests {
    use object_store::ObjectStoreExt;

    use super::*;

    /// Built without the environment, whose credentials would be tried first.
    #[tokio::test]
    async fn without_credentials_the_error_says_that_profiles_are_not_read() -> anyhow::Result<()> {
        let closed = format!("http://127.0.0.1:{}", testbed::ports::reserve()?);
        let builder = AmazonS3Builder::new().with_endpoint(&closed).with_metadata_endpoint(&closed);
        let bucket = builder.with_bucket_name("jars").with_retry(short_retries()).build()?;
        let error = Buckets::default().describe(&bucket.head(&"job.jar".into()).await.unwrap_err());
        assert!(error.contains("profiles in ~/.aws are not read"), "{error}");
        Ok(())
    }
}
