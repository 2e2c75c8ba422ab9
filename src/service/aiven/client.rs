//! Requests to Aiven's API: its address, the token, and its JSON.

use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use url::Url;

use super::failure::{Answer, Failure, Repeat, persist};
use crate::problem::{Problem, Result};
use crate::service::{ApplicationKey, Scope};
use crate::{http, secrets};

const ANSWER_TIME: Duration = Duration::from_secs(60);

pub struct Client {
    http: reqwest::Client,
    base: Url,
}

/// The segments of a path below a service.
#[derive(Clone)]
pub(super) struct Path(Vec<String>);

impl Path {
    pub fn service(scope: &Scope) -> Self {
        Self(Vec::new()).join(["v1", "project", &scope.project, "service", &scope.service_name])
    }

    pub fn applications(scope: &Scope) -> Self {
        Self::service(scope).join(["flink", "jar_application"])
    }

    pub fn application(key: &ApplicationKey) -> Self {
        Self::applications(&key.scope).join([&key.id])
    }

    pub fn join<const N: usize>(mut self, segments: [&str; N]) -> Self {
        self.0.extend(segments.map(str::to_owned));
        self
    }
}

/// Whether what is sent to `url` stays private on the way.
pub(super) fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && http::is_loopback(url))
}

fn invalid(attribute: &str, detail: &str) -> Problem {
    Problem::new(format!("Invalid aiven.{attribute}"), detail).at("aiven")
}

fn base_url(written: &str) -> Result<Url> {
    let written = written.trim();
    let spelled = if written.contains("://") { written.to_owned() } else { format!("https://{written}") };
    let mut url = Url::parse(&spelled).map_err(|error| invalid("url", &format!("It is not a URL: {error}.")))?;
    if !is_private(&url) {
        return Err(invalid("url", "It must start with https://, or the token would travel in the clear."));
    } else if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err(invalid("url", "It holds credentials or a query string. Remove them, and use `api_token`."));
    }
    url.set_fragment(None);
    let path = url.path().trim_end_matches('/').trim_end_matches("/v1").to_owned();
    url.set_path(&path);
    Ok(url)
}

fn authorization(written: &str) -> Result<HeaderValue> {
    let token = http::bare_token(written, "aivenv1");
    secrets::remember(token);
    let mut value = HeaderValue::from_str(&format!("aivenv1 {token}"))
        .map_err(|_| invalid("api_token", "It holds a line break or another control character."))?;
    value.set_sensitive(true);
    Ok(value)
}

impl Client {
    pub fn new(url: &str, token: &str) -> Result<Self> {
        let base = base_url(url)?;
        let json = HeaderValue::from_static("application/json");
        let headers = HeaderMap::from_iter([(AUTHORIZATION, authorization(token)?), (CONTENT_TYPE, json)]);
        let http = http::client_builder_for(&base).default_headers(headers).timeout(ANSWER_TIME).build();
        let unusable = |error| Problem::new("Cannot set up the connection to Aiven", http::describe(error) + ".");
        Ok(Self { http: http.map_err(unusable)?, base })
    }

    pub(super) fn address(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &Path) -> Answer<T> {
        self.send(Method::GET, path, None, Repeat::Freely).await
    }

    pub(super) async fn put<T: DeserializeOwned>(&self, path: &Path, body: &Value) -> Answer<T> {
        self.send(Method::PUT, path, Some(body), Repeat::Freely).await
    }

    /// Aiven has no idempotency keys, so after a failure that is in doubt the caller must look before it tries again.
    pub(super) async fn create<T: DeserializeOwned>(&self, path: &Path, body: Option<&Value>) -> Answer<T> {
        self.send(Method::POST, path, body, Repeat::IfUndone).await
    }

    /// A stop or a cancel, which is refused if it is repeated.
    pub(super) async fn order(&self, path: &Path) -> Answer<()> {
        self.send(Method::POST, path, None, Repeat::Freely).await.map(|IgnoredAny| ())
    }

    pub(super) async fn delete(&self, path: &Path) -> Answer<()> {
        self.send(Method::DELETE, path, None, Repeat::Freely).await.map(|IgnoredAny| ())
    }

    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &Path,
        body: Option<&Value>,
        repeat: Repeat,
    ) -> Answer<T> {
        let url = self.url(path)?;
        persist(repeat, || {
            tracing::debug!(%method, path = url.path(), "request to Aiven");
            let request = self.http.request(method.clone(), url.clone());
            exchange(match body {
                Some(body) => request.json(body),
                // Some gateways refuse a POST of unstated length.
                None if method == Method::POST => request.header(CONTENT_LENGTH, 0),
                None => request,
            })
        })
        .await
    }

    fn url(&self, Path(segments): &Path) -> Answer<Url> {
        // No URL can hold these as text, and leaving one out would name another object.
        if let Some(segment) = segments.iter().find(|segment| matches!(segment.as_str(), "" | "." | "..")) {
            return Err(Failure::answered(400, &HeaderMap::new(), format!("{segment:?} is not a name or an ID")));
        }
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        Ok(url)
    }
}

async fn exchange<T: DeserializeOwned>(request: RequestBuilder) -> Answer<T> {
    let response = request.send().await.map_err(Failure::unanswered)?;
    let (status, headers) = (response.status(), response.headers().clone());
    let body = response.bytes().await.map_err(Failure::unanswered)?;
    let failure = |message| Failure::answered(status.as_u16(), &headers, message);
    if !status.is_success() {
        return Err(failure(message(&body).unwrap_or_else(|| status.canonical_reason().unwrap_or("?").to_owned())));
    }
    // The parser's own message could quote the answer, and with it a credential.
    serde_json::from_slice(if body.is_empty() { b"null" } else { &body })
        .map_err(|error| failure(format!("it is not what Aiven's API describes, at column {}", error.column())))
}

/// What an error body says, if it is Aiven's own.
fn message(body: &[u8]) -> Option<String> {
    let body: Value = serde_json::from_slice(body).ok()?;
    let entries = std::iter::once(&body).chain(body["errors"].as_array().into_iter().flatten());
    let mut messages: Vec<_> = entries.filter_map(|entry| entry["message"].as_str()).collect();
    messages.dedup();
    messages.extend(body["errors"].as_array().into_iter().flatten().filter_map(|entry| entry["error_code"].as_str()));
    (!messages.is_empty()).then(|| secrets::scrub(&messages.join("; ")).chars().take(1000).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_url_and_token_are_the_same() {
        for written in [" https://api.example/\r\n", "HTTPS://Api.Example//", "api.example", "https://api.example/v1/"]
        {
            assert_eq!(base_url(written).unwrap().as_str(), "https://api.example/", "{written}");
        }
        for written in ["t0k3n/a+b==", " t0k3n/a+b==\r\n", "aivenv1 t0k3n/a+b=="] {
            assert_eq!(authorization(written).unwrap(), "aivenv1 t0k3n/a+b==");
        }
    }

    #[test]
    fn a_url_that_could_leak_is_refused_without_being_shown() {
        for written in ["http://api.example", "https://me:hunter2@api.example", "https://api.example/?t=hunter2", ""] {
            let problem = base_url(written).unwrap_err();
            assert!(problem.summary == "Invalid aiven.url" && !problem.detail.contains("hunter2"), "{problem}");
        }
    }

    #[test]
    fn names_stay_text_in_a_path() {
        let client = Client::new("http://127.0.0.1:1", "token-5e1f").unwrap();
        let url =
            |project: &str| client.url(&Path::service(&Scope { project: project.into(), service_name: "s".into() }));
        assert_eq!(url("a/b?c#%41 é").unwrap().path(), "/v1/project/a%2Fb%3Fc%23%2541%20%C3%A9/service/s");
        assert!(url("..").is_err() && url("").is_err());
    }
}
