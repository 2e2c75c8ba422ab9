//! The [`Transport`] to a real cluster, perhaps behind a proxy that wants credentials.

use std::collections::BTreeMap;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Client;
use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::multipart::{Form, Part};
use url::Url;

use super::{Body, Request, Response, Transport, tls};
use crate::problem::{Problem, Result};
use crate::{http, secrets};

/// The provider's `session` attribute, with the environment's values filled in.
#[derive(Default)]
pub struct Settings {
    pub endpoint: String,
    pub token: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub ca_certificate: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
}

pub struct Connection {
    client: Client,
    base: Url,
}

pub(super) fn invalid(attribute: &str, detail: &str) -> Problem {
    Problem::new(format!("Invalid session.{attribute}"), detail).at("session")
}

impl Connection {
    pub fn new(settings: &Settings) -> Result<Self> {
        let base = endpoint(&settings.endpoint)?;
        let mut builder = http::client_builder_for(&base).default_headers(headers(settings)?);
        if let Some(configuration) = tls::configuration(settings)? {
            if base.scheme() != "https" {
                return Err(invalid(
                    "endpoint",
                    "Certificates are set, which http:// would not use. Write https://, or remove them.",
                ));
            }
            builder = builder.tls_backend_preconfigured(configuration);
        }
        let client = builder.build().map_err(|error| {
            let detail = format!("{}. Check the certificates and the key in `session`.", http::describe(error));
            Problem::new("Cannot set up the connection to Flink", detail).at("session")
        })?;
        Ok(Self { client, base })
    }
}

/// Accepts what people paste: no scheme, a trailing slash, or a page of Flink's web UI.
fn endpoint(written: &str) -> Result<Url> {
    let written = written.trim();
    let spelled = if written.contains("://") { written.to_owned() } else { format!("http://{written}") };
    let expected = "Write the address of Flink's REST API, such as \"http://localhost:8081\".";
    let mut url =
        Url::parse(&spelled).map_err(|error| invalid("endpoint", &format!("It is not a URL: {error}. {expected}")))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(invalid("endpoint", &format!("It must start with http:// or https://. {expected}")));
    } else if !url.username().is_empty() || url.password().is_some() {
        return Err(invalid(
            "endpoint",
            "It holds credentials, which would be stored and shown. Use `username` and `password`.",
        ));
    } else if url.query().is_some() {
        return Err(invalid(
            "endpoint",
            "It has a query string. Remove that, and send any token in `token` or `headers`.",
        ));
    }
    if !written.contains("://") && !http::is_loopback(&url) {
        return Err(invalid("endpoint", &format!("It must start with http:// or https://. {expected}")));
    }
    url.set_fragment(None);
    let path = url.path().trim_end_matches('/').to_owned();
    url.set_path(&path);
    Ok(url)
}

fn headers(settings: &Settings) -> Result<HeaderMap> {
    let value = |attribute: &str, text: &str| {
        let value = HeaderValue::from_bytes(text.trim().as_bytes());
        let mut value = value.map_err(|_| invalid(attribute, "It holds a line break or another control character."))?;
        value.set_sensitive(true);
        Ok::<_, Problem>(value)
    };
    let mut headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json"))]);
    for (name, text) in &settings.headers {
        secrets::remember(text);
        text.split_once(' ').into_iter().for_each(|(_scheme, credential)| secrets::remember(credential));
        let parsed = HeaderName::from_bytes(name.trim().as_bytes());
        let parsed =
            parsed.map_err(|_| invalid("headers", "A header's name may hold only letters, digits and dashes."))?;
        headers.insert(parsed, value("headers", text)?);
    }
    let (attribute, scheme, credential) = match (&settings.token, &settings.username, &settings.password) {
        (None, None, None) => return Ok(headers),
        (Some(token), None, None) => ("token", "Bearer", http::bare_token(token, "Bearer").to_owned()),
        (None, Some(username), Some(password)) => {
            // A password read with `file()` ends in a line break.
            let password = password.trim_end_matches(['\r', '\n']);
            secrets::remember(password);
            ("password", "Basic", BASE64_STANDARD.encode(format!("{}:{password}", username.trim())))
        }
        (Some(_), _, _) => return Err(invalid("token", "Set either `token`, or `username` and `password`.")),
        _ => return Err(invalid("username", "Set both `username` and `password` (or FLINK_PASSWORD), or neither.")),
    };
    secrets::remember(&credential);
    match headers.insert(AUTHORIZATION, value(attribute, &format!("{scheme} {credential}"))?) {
        Some(_) => Err(invalid("headers", &format!("It sets Authorization, and so does `{attribute}`. Remove one."))),
        None => Ok(headers),
    }
}

#[async_trait]
impl Transport for Connection {
    fn address(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }

    async fn send(&self, request: Request) -> Result<Response, String> {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(&request.path);
        }
        url.set_query(request.query);
        let builder = self.client.request(request.method, url);
        let builder = match request.body {
            Body::Empty => builder,
            Body::Json(json) => builder.json(&json),
            Body::Jar { name, content } => {
                let part = Part::stream_with_length(reqwest::Body::wrap_stream(content.bytes), content.size);
                let part = part.file_name(name).mime_str("application/java-archive").map_err(http::describe)?;
                builder.multipart(Form::new().part("jarfile", part))
            }
        };
        let response = builder.send().await.map_err(http::describe)?;
        Ok(Response { status: response.status().as_u16(), body: response.bytes().await.map_err(http::describe)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(endpoint: &str) -> Result<String> {
        Connection::new(&Settings { endpoint: endpoint.into(), ..Settings::default() }).map(|c| c.address().to_owned())
    }

    #[test]
    fn spellings_of_one_endpoint_give_one_address() {
        for written in [
            " http://localhost:8081/\r\n",
            "HTTP://LocalHost:8081//",
            "localhost:8081",
            "http://localhost:8081/#/overview",
        ] {
            assert_eq!(address(written).unwrap(), "http://localhost:8081", "{written}");
        }
        assert_eq!(address("http://proxy:80/team a/flink/").unwrap(), "http://proxy/team%20a/flink");
    }

    #[test]
    fn an_endpoint_that_could_leak_or_is_ambiguous_is_refused_without_being_shown() {
        for written in
            ["http://me:hunter2@flink", "http://flink/?token=hunter2", "flink.example:8081", "ftp://flink", ""]
        {
            let problem = address(written).unwrap_err();
            assert_eq!(problem.summary, "Invalid session.endpoint", "{written}");
            assert!(!problem.detail.contains("hunter2"));
        }
    }
}
