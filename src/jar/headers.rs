//! The provider's `source_headers`: which HTTP headers go with which URL.

use std::collections::BTreeMap;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::source::{SourceError, public_part, web_url};

#[derive(Debug, thiserror::Error)]
pub enum HeadersError {
    #[error("each key must be a URL prefix such as https://repo.example.com/releases, and one is not: {0}")]
    Prefix(#[from] SourceError),
    #[error("the prefix {0} has credentials, a query or a fragment. Leave them out: only host and path are matched")]
    NotJustAPrefix(String),
    #[error("the prefix {0} is there twice, spelled differently. Merge the two")]
    Repeated(String),
    /// The name is left out: it may be a whole `Name: value` line.
    #[error("a header name for {0} is not valid. Write the name alone, without a colon or spaces")]
    Name(String),
    #[error("the value of the header {name} for {prefix} holds a line break or another control character. Remove it")]
    Value { prefix: String, name: HeaderName },
}

#[derive(Default)]
pub(super) struct SourceHeaders {
    /// By prefix. Each prefix ends in a slash, so that it matches whole hosts and whole path segments only.
    rules: BTreeMap<String, HeaderMap>,
}

impl SourceHeaders {
    pub(super) fn new(configured: BTreeMap<String, BTreeMap<String, String>>) -> Result<Self, HeadersError> {
        let mut rules = BTreeMap::new();
        for (prefix, headers) in configured {
            let url = web_url(&prefix)?;
            let prefix = public_part(&url);
            if prefix != url.as_str() {
                return Err(HeadersError::NotJustAPrefix(prefix));
            }
            let headers = headers.iter().map(|(name, value)| header(&prefix, name, value)).collect::<Result<_, _>>()?;
            if rules.insert(with_final_slash(&url), headers).is_some() {
                return Err(HeadersError::Repeated(prefix));
            }
        }
        Ok(Self { rules })
    }

    /// The headers of the longest prefix of `url`.
    pub(super) fn for_url(&self, url: &Url) -> HeaderMap {
        let address = with_final_slash(url);
        // Of the prefixes of one text, the longest sorts last.
        let rule = self.rules.iter().rfind(|(prefix, _)| address.starts_with(*prefix));
        rule.map(|(_, headers)| headers.clone()).unwrap_or_default()
    }
}

fn with_final_slash(url: &Url) -> String {
    format!("{}/", public_part(url).trim_end_matches('/'))
}

fn header(prefix: &str, name: &str, value: &str) -> Result<(HeaderName, HeaderValue), HeadersError> {
    let name: HeaderName = name.trim().parse().map_err(|_| HeadersError::Name(prefix.to_owned()))?;
    let Ok(mut value) = HeaderValue::from_str(value.trim()) else {
        return Err(HeadersError::Value { prefix: prefix.to_owned(), name });
    };
    value.set_sensitive(true);
    Ok((name, value))
}
