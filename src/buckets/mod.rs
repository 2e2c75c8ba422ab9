//! Clients for S3, Google Cloud Storage and Azure.

mod errors;
mod location;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use heck::ToSnakeCase;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::path::Path;
use object_store::{BackoffConfig, ClientConfigKey, ObjectStore, RetryConfig, StaticCredentialProvider};
use parking_lot::Mutex;
use url::Url;

pub use self::errors::{BucketError, describe};
use self::location::{Bucket, Cloud};
pub use self::location::{BucketUrl, is_bucket_url};
use crate::{http, secrets};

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
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(&bucket) {
            return Ok((client.clone(), path));
        }
        let client = match bucket.cloud {
            Cloud::Amazon => self.amazon(&bucket),
            Cloud::Google => self.google(&bucket),
            Cloud::Azure => self.azure(&bucket),
        }
        .map_err(|error| BucketError::Setup { bucket: bucket.to_string(), cause: describe(&error) })?;
        clients.insert(bucket, client.clone());
        Ok((client, path))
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
        let error = describe(&bucket.head(&"job.jar".into()).await.unwrap_err());
        assert!(error.contains("profiles in ~/.aws are not read"), "{error}");
        Ok(())
    }
}
