//! The one place where HTTP clients are configured.

use std::error::Error;
use std::time::Duration;

use reqwest::ClientBuilder;
use reqwest::redirect::Policy;
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Our User-Agent, a connect timeout, the environment's proxies and no redirects.
///
/// Building the client reads the system's root certificates, and fails on a machine that has none. Prefer
/// [`client_builder_for`] when the client will talk to one server.
pub fn client_builder() -> ClientBuilder {
    reqwest::Client::builder().user_agent(user_agent()).connect_timeout(CONNECT_TIMEOUT).redirect(Policy::none())
}

/// Like [`client_builder`], but leaves the root certificates unread when reaching `server` involves no TLS.
pub fn client_builder_for(server: &Url) -> ClientBuilder {
    if server.scheme() == "http" && !plain_requests_use_tls_proxy() {
        client_builder().tls_certs_only([])
    } else {
        client_builder()
    }
}

fn plain_requests_use_tls_proxy() -> bool {
    ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok())
        .any(|proxy| proxy.trim().to_ascii_lowercase().starts_with("https:"))
}

/// `terraform-provider-flink/<version>`, followed by `TF_APPEND_USER_AGENT`. Always a valid header value.
pub fn user_agent() -> String {
    user_agent_with(&std::env::var("TF_APPEND_USER_AGENT").unwrap_or_default())
}

fn user_agent_with(appended: &str) -> String {
    let product = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
    let words = appended.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    std::iter::once(product).chain(words).collect::<Vec<_>>().join(" ")
}

/// The root cause of `error` in one line. Never the URL, which may hold credentials.
pub fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return if error.is_connect() { "timed out while connecting" } else { "timed out waiting for an answer" }
            .into();
    }
    let error = error.without_url();
    let mut cause: &dyn Error = &error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
}
