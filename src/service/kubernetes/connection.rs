//! From the provider's settings to the configuration of a client. Nothing here sends a request.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use serde_json::json;
use url::Url;

use crate::problem::{Problem, Result};
use crate::{http, secrets};

/// The provider's `kubernetes` attribute.
#[derive(Default)]
pub struct Settings {
    pub config_path: Option<String>,
    pub config_context: Option<String>,
    pub host: Option<String>,
    pub token: Option<String>,
    pub cluster_ca_certificate: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
    pub exec: Option<Exec>,
}

/// A program that prints credentials.
pub struct Exec {
    pub api_version: String,
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
}

fn invalid(attribute: &str, detail: impl Into<String>) -> Problem {
    Problem::new(format!("Invalid kubernetes.{attribute}"), detail).at("kubernetes")
}

impl Settings {
    /// Unlike `kubectl`, this never falls back to `~/.kube/config`, whose current context may be any cluster.
    pub async fn load(&self) -> Result<Config> {
        let certificates = [&self.cluster_ca_certificate, &self.client_certificate, &self.client_key];
        let has_credentials = self.token.is_some() || self.exec.is_some() || certificates.iter().any(|it| it.is_some());
        let kubeconfig = match (&self.host, &self.config_path) {
            (Some(host), None) if self.config_context.is_none() => self.spelled_out(host)?,
            (Some(_), _) => return Err(invalid("host", "Set either `host`, or `config_path` and `config_context`.")),
            _ if has_credentials => {
                return Err(invalid("host", "A token, certificates and `exec` need `host`. A kubeconfig has its own."));
            }
            (None, Some(path)) => Kubeconfig::read_from(in_home(path.trim())).map_err(unusable)?,
            (None, None) => match from_environment().map_err(unusable)? {
                Some(kubeconfig) => kubeconfig,
                None => return self.in_cluster(),
            },
        };
        let context = self.config_context.as_ref().map(|context| context.trim().to_owned());
        let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(unusable)
    }

    fn in_cluster(&self) -> Result<Config> {
        self.config_context.is_none().then(Config::incluster).and_then(Result::ok).ok_or_else(|| {
            let detail = "Set KUBECONFIG, or `host`, or name a kubeconfig in the provider block:\n\n  \
                          kubernetes = { config_path = \"~/.kube/config\", config_context = \"production\" }";
            Problem::new("No Kubernetes cluster is configured", detail).at("kubernetes")
        })
    }

    fn spelled_out(&self, host: &str) -> Result<Kubeconfig> {
        if self.client_certificate.is_some() != self.client_key.is_some() {
            return Err(invalid("client_key", "Set both `client_certificate` and `client_key`, or neither."));
        } else if self.token.is_some() && self.exec.is_some() {
            return Err(invalid("token", "Set either `token` or `exec`."));
        }
        self.token.iter().chain(&self.client_key).for_each(|secret| secrets::remember(secret));
        let exec = self.exec.as_ref().map(|Exec { api_version, command, args, env }| {
            let env: Vec<_> = env.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect();
            json!({ "apiVersion": api_version, "command": command, "args": args, "env": env, "interactiveMode": "Never" })
        });
        let kubeconfig = json!({
            "current-context": "provider",
            "contexts": [{ "name": "provider", "context": { "cluster": "provider", "user": "provider" } }],
            "clusters": [{ "name": "provider", "cluster": {
                "server": server(host)?,
                "certificate-authority-data": pem("cluster_ca_certificate", &self.cluster_ca_certificate)?,
            } }],
            "users": [{ "name": "provider", "user": {
                "token": self.token.as_deref().map(str::trim),
                "client-certificate-data": pem("client_certificate", &self.client_certificate)?,
                "client-key-data": pem("client_key", &self.client_key)?,
                "exec": exec,
            } }],
        });
        serde_json::from_value(kubeconfig).map_err(|_| invalid("host", "These settings make no kubeconfig."))
    }
}

/// The files in `KUBECONFIG`, merged. As for `kubectl`, some of them may be missing.
fn from_environment() -> Result<Option<Kubeconfig>, KubeconfigError> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let mut files: Vec<_> = std::env::split_paths(&listed).filter(|file| !file.as_os_str().is_empty()).collect();
    if files.iter().any(|file| file.exists()) {
        files.retain(|file| file.exists());
    }
    files.iter().map(Kubeconfig::read_from).reduce(|merged, next| merged?.merge(next?)).transpose()
}

/// The clouds' providers give an endpoint with or without its scheme.
fn server(host: &str) -> Result<String> {
    let host = host.trim();
    let url = Url::parse(&if host.contains("://") { host.to_owned() } else { format!("https://{host}") }).ok();
    let is_plain = |url: &Url| url.username().is_empty() && url.password().is_none() && url.query().is_none();
    let url = url.filter(|url| matches!(url.scheme(), "https" | "http") && is_plain(url));
    let expected = "Write the API server's address, without credentials, such as \"https://kubernetes.example:6443\".";
    url.map(|url| url.as_str().trim_end_matches('/').to_owned()).ok_or_else(|| invalid("host", expected))
}

/// A kubeconfig holds PEM text in base64, which is also how the clouds' providers give it.
fn pem(attribute: &str, written: &Option<String>) -> Result<Option<String>> {
    let Some(written) = written else { return Ok(None) };
    let decoded = BASE64_STANDARD.decode(written.trim()).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let text = http::tidy_pem(decoded.as_deref().unwrap_or(written)).map_err(|why| invalid(attribute, why))?;
    Ok(Some(BASE64_STANDARD.encode(text)))
}

fn in_home(path: &str) -> PathBuf {
    let path = PathBuf::from(path);
    path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or(path)
}

fn unusable(error: KubeconfigError) -> Problem {
    let cause = match error {
        // The parser quotes the file, which holds credentials.
        KubeconfigError::Parse(_) => "it is not a kubeconfig in YAML".to_owned(),
        other => other.to_string(),
    };
    let detail = format!("Loading it failed:\n\n  {cause}\n\nCheck `config_path` or KUBECONFIG, and `config_context`.");
    Problem::new("The kubeconfig cannot be used", detail).at("kubernetes")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn spellings_of_one_host_give_one_address() {
        for host in ["127.0.0.1:6443", " HTTPS://127.0.0.1:6443/\r\n"] {
            let config = Settings { host: Some(host.into()), ..Settings::default() }.load().await.unwrap();
            assert_eq!(config.cluster_url, "https://127.0.0.1:6443/");
        }
    }

    #[tokio::test]
    async fn a_damaged_kubeconfig_is_not_quoted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "users:\n- user: { token: marker-3c1a: [ }\n").unwrap();
        let settings = Settings { config_path: Some(file.path().display().to_string()), ..Settings::default() };
        let problem = settings.load().await.unwrap_err().to_string();
        assert!(problem.contains("not a kubeconfig") && !problem.contains("marker-3c1a"), "{problem}");
    }
}
