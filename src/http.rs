//! The one place where HTTP clients are configured.

use std::error::Error;
use std::time::Duration;

use reqwest::ClientBuilder;
use reqwest::redirect::Policy;
use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Our User-Agent, a connect timeout, the environment's proxies and no redirects.
///
/// Building the client reads the system's root certificates, and fails on a machine that has none. Prefer
/// [`client_builder_for`] when the client will talk to one server.
pub fn client_builder() -> ClientBuilder {
    reqwest::Client::builder().user_agent(user_agent()).connect_timeout(CONNECT_TIMEOUT).redirect(Policy::none())
}

/// Like [`client_builder`], but leaves the root certificates unread when reaching `server` involves no TLS. Plain HTTP
/// to this machine never goes through a proxy, which would read the credentials and then ask its own `localhost`.
pub fn client_builder_for(server: &Url) -> ClientBuilder {
    match server.scheme() {
        "http" if is_loopback(server) => client_builder().tls_certs_only([]).no_proxy(),
        "http" if !plain_requests_use_tls_proxy() => client_builder().tls_certs_only([]),
        _ => client_builder(),
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// A token without the `scheme` that was pasted along with it.
pub fn bare_token<'a>(written: &'a str, scheme: &str) -> &'a str {
    let pasted = written.trim().split_once(' ').filter(|(word, _)| word.eq_ignore_ascii_case(scheme));
    pasted.map_or(written, |(_, token)| token).trim()
}

/// PEM text without the indentation that a heredoc adds, or what is wrong with it.
pub fn tidy_pem(written: &str) -> Result<String, &'static str> {
    if !written.contains("-----BEGIN") {
        return Err("It is not PEM text. To read it from a file, write file(\"<path>\").");
    }
    Ok(written.trim_start_matches('\u{feff}').lines().flat_map(|line| [line.trim(), "\n"]).collect())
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
    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    let causes: Vec<_> = causes.map(ToString::to_string).collect();
    let root = causes.last().map(|root| root.split_whitespace().collect::<Vec<_>>().join(" ")).unwrap_or_default();
    if causes.iter().any(|cause| cause.starts_with("tunnel error")) {
        return format!("the proxy in HTTPS_PROXY failed: {root}");
    } else if root.contains("InvalidContentType") {
        return "the server does not speak TLS, so its address may need http:// for https://".into();
    }
    root
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_is_appended_the_user_agent_is_one_line() {
        assert!(user_agent_with(" ci/7\r\n team\0a ").ends_with(concat!(env!("CARGO_PKG_VERSION"), " ci/7 team a")));
    }
}
