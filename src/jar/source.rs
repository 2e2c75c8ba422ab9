//! Where a jar is.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use url::Url;

use crate::buckets::{BucketError, BucketUrl, is_bucket_url};
use crate::http::is_loopback;

const MAX_LENGTH: usize = 16_384;

/// A jar's location. Parsing checks the syntax and touches neither disk nor network. `Display` and `Debug` leave out a
/// URL's credentials and query string.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Source {
    File(PathBuf),
    Web(Url),
    Bucket(BucketUrl),
    /// A `local://` URL: a jar in a Kubernetes image, which is never read.
    Image(String),
}

/// The text is left out of these messages: a malformed URL may hold credentials.
#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error("it is empty. Give a jar's path, or an https://, s3://, gs:// or az:// URL")]
    Empty,
    #[error("it is longer than {MAX_LENGTH} bytes. Give the jar's location, not its content")]
    TooLong,
    #[error("it holds a line break or another control character. In a Windows path, write `/` or `\\\\` for `\\`")]
    ControlCharacter,
    #[error("jars cannot be read from {0}:// URLs. Give a path, or an https://, s3://, gs:// or az:// URL")]
    UnknownScheme(String),
    #[error("`{0}:` must be followed by `//`")]
    MissingSlashes(String),
    #[error("it is not a valid URL: {0}. Write it as https://HOST/PATH")]
    Url(#[from] url::ParseError),
    #[error("anyone on the network could read or alter a download over plain http://. Use https://")]
    PlainHttp,
    #[error("a {0}:// URL needs an absolute path, and so three slashes, as in {0}:///opt/flink/usrlib/job.jar")]
    NotAbsolute(&'static str),
    #[error("it starts with `~`, but the home directory is unknown. Give the full path")]
    NoHome,
    #[error("it names a bucket but no jar. Add the jar's path")]
    NoObject,
    #[error(transparent)]
    Bucket(#[from] BucketError),
}

impl FromStr for Source {
    type Err = SourceError;

    fn from_str(text: &str) -> Result<Self, SourceError> {
        let text = text.trim();
        if text.is_empty() {
            return Err(SourceError::Empty);
        } else if text.len() > MAX_LENGTH {
            return Err(SourceError::TooLong);
        } else if text.contains(char::is_control) {
            return Err(SourceError::ControlCharacter);
        }
        let Some((scheme, rest)) = split_scheme(text) else { return file_path(text) };
        match scheme.as_str() {
            "file" => file_url(rest),
            "local" => image_url(rest),
            "http" | "https" if rest.starts_with("//") => Ok(Self::Web(web_url(text)?)),
            _ if is_bucket_url(text) => match text.parse::<BucketUrl>()? {
                url if url.path().is_root() => Err(SourceError::NoObject),
                url => Ok(Self::Bucket(url)),
            },
            _ if rest.starts_with("//") => Err(SourceError::UnknownScheme(scheme)),
            "http" | "https" | "s3" | "gs" | "az" => Err(SourceError::MissingSlashes(scheme)),
            _ => file_path(text),
        }
    }
}

/// A single letter before the colon is a Windows drive, not a scheme.
fn split_scheme(text: &str) -> Option<(String, &str)> {
    let (scheme, rest) = text.split_once(':')?;
    let is_scheme = scheme.len() > 1
        && scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    is_scheme.then(|| (scheme.to_ascii_lowercase(), rest))
}

fn file_path(text: &str) -> Result<Source, SourceError> {
    let mut path = PathBuf::from(text);
    if let Ok(in_home) = path.strip_prefix("~") {
        path = std::env::home_dir().ok_or(SourceError::NoHome)?.join(in_home);
    }
    Ok(Source::File(path.components().collect()))
}

fn file_url(rest: &str) -> Result<Source, SourceError> {
    // In "file://${path.cwd}/job.jar" nobody has escaped these.
    let url = Url::parse(&format!("file:{}", rest.replace('#', "%23").replace('?', "%3F")));
    match url.ok().filter(|_| rest.starts_with('/')).and_then(|url| url.to_file_path().ok()) {
        Some(path) => Ok(Source::File(path.components().collect())),
        None => Err(SourceError::NotAbsolute("file")),
    }
}

fn image_url(rest: &str) -> Result<Source, SourceError> {
    match rest.strip_prefix("//").unwrap_or(rest).trim_end_matches('/') {
        path if path.starts_with('/') => Ok(Source::Image(format!("local://{path}"))),
        _ => Err(SourceError::NotAbsolute("local")),
    }
}

/// An `https://` URL, or an `http://` URL on this machine.
pub(super) fn web_url(text: &str) -> Result<Url, SourceError> {
    let url = Url::parse(text)?;
    match url.scheme() {
        "https" => Ok(url),
        "http" if is_loopback(&url) => Ok(url),
        "http" => Err(SourceError::PlainHttp),
        other => Err(SourceError::UnknownScheme(other.to_owned())),
    }
}

/// `url` without the parts that may hold credentials.
pub(super) fn public_part(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "{}", path.display()),
            Self::Web(url) => f.write_str(&public_part(url)),
            Self::Bucket(url) => write!(f, "{url}"),
            Self::Image(url) => f.write_str(url),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Source({self})")
    }
}
