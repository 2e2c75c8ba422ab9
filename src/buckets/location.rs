//! The URLs of buckets, in the clouds' spellings and in Flink's.

use std::fmt;
use std::str::FromStr;

use object_store::path::Path;

use super::BucketError;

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
pub(super) enum Cloud {
    Amazon,
    Google,
    Azure,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Bucket {
    pub cloud: Cloud,
    pub name: String,
    /// What follows the `@` in `abfss://container@account.dfs.core.windows.net`.
    pub account_host: Option<String>,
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
    pub(super) bucket: Bucket,
    pub(super) path: Path,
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
