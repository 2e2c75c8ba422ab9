//! Requests to web servers, with redirects followed by hand so that each address gets only its own headers.

use std::time::Duration;

use reqwest::header::{CONTENT_LENGTH, DATE, ETAG, LAST_MODIFIED, LOCATION};
use reqwest::{Client, Method, Response, StatusCode};
use tokio::sync::OnceCell;
use url::Url;

use super::digest_of_lines;
use super::error::Fault;
use super::headers::SourceHeaders;
use super::source::{public_part, web_url};
use crate::http::{self, is_loopback};

const MAX_REDIRECTS: usize = 10;
/// A download may take any time, as long as it moves.
const MAX_SILENCE: Duration = Duration::from_secs(60);

pub(super) struct Web {
    headers: SourceHeaders,
    secure: OnceCell<Client>,
    loopback: OnceCell<Client>,
}

impl Web {
    pub(super) fn new(headers: SourceHeaders) -> Self {
        Self { headers, secure: OnceCell::new(), loopback: OnceCell::new() }
    }

    /// A successful response whose body is still unread.
    pub(super) async fn request(&self, method: Method, url: &Url) -> Result<Response, Fault> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let request = self.client(&url).await?.request(method.clone(), url.clone());
            let response = request.headers(self.headers.for_url(&url)).send().await.map_err(interrupted)?;
            let status = response.status();
            let answer = format!("{} answered {status}", url.origin().ascii_serialization());
            match (status.as_u16(), response.headers().get(LOCATION)) {
                (200 | 203, _) => return Ok(response),
                (301..=303 | 307 | 308, Some(location)) => {
                    url = redirect(&url, &String::from_utf8_lossy(location.as_bytes()))?;
                }
                (404 | 410, _) => return Err(Fault::Absent),
                (401 | 403, _) => return Err(Fault::Denied(answer)),
                _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                    return Err(Fault::Interrupted(answer));
                }
                _ => return Err(Fault::Download(answer)),
            }
        }
        Err(Fault::Download(format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    async fn client(&self, url: &Url) -> Result<&Client, Fault> {
        let build = || async {
            let client = http::client_builder_for(url).read_timeout(MAX_SILENCE).build();
            client.map_err(|error| Fault::Download(http::describe(error)))
        };
        if url.scheme() == "http" { &self.loopback } else { &self.secure }.get_or_try_init(build).await
    }
}

pub(super) fn interrupted(error: reqwest::Error) -> Fault {
    // Having waited out one timeout, the user should not wait for more.
    if error.is_timeout() { Fault::Download(http::describe(error)) } else { Fault::Interrupted(http::describe(error)) }
}

fn redirect(from: &Url, location: &str) -> Result<Url, Fault> {
    let to = from.join(location).map_err(|_| Fault::Download("it redirects to an invalid address".into()))?;
    let downgrade = from.scheme() == "https" && to.scheme() != "https";
    if downgrade || web_url(to.as_str()).is_err() {
        return Err(Fault::Download(format!("it redirects to a {}:// address, which is not secure", to.scheme())));
    }
    if is_loopback(&to) && !is_loopback(from) {
        return Err(Fault::Download("it redirects to this machine".into()));
    }
    Ok(to)
}

/// Names the content of `response`, which answers a request for `source`, if the server gives enough to go by.
///
/// Revisions are compared here rather than by a conditional request: `If-Modified-Since` misses a return to an older
/// file, and `If-None-Match` misses a `latest` link that now leads to another file with the same tag.
pub(super) fn revision(source: &Url, response: &Response) -> Option<String> {
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    let modified = header(LAST_MODIFIED);
    // A file served in the second in which it was written may be written again within that second.
    let tag = header(ETAG).or(modified.filter(|_| modified != header(DATE)))?;
    // The query of the final address is left out, since it is often a signature that is new each time.
    let found_at = public_part(response.url());
    Some(digest_of_lines([source.as_str(), &found_at, tag, header(CONTENT_LENGTH).unwrap_or_default()]))
}
