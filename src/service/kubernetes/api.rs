//! Requests to the API server: strict about fields, patient with outages, and clear about what is missing.

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use http::Method;
use http::header::CONTENT_TYPE;
use kube::client::AuthError;
use kube::core::{Status, WatchEvent};
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use url::form_urlencoded::Serializer;

use super::syntax;
use crate::clock::{Pace, spell};
use crate::problem::{Problem, Result};
use crate::secrets;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(45);
/// How long to keep trying a server that has answered before, and one that never has.
const PATIENCE: Duration = Duration::from_secs(120);
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
/// A watch ends after this long, so that its caller can look at what it does not cover.
const WATCH_TIME: Duration = Duration::from_secs(3);
/// A log only explains a failure, and the rollback is waiting.
const LOG_TIME: Duration = Duration::from_secs(10);
const LOG_LINES: u32 = 300;

pub const OPERATOR_API: &str = "flink.apache.org/v1beta1";
pub const ROLE_ADVICE: &str = "Grant the provider's user the Role in the provider's Kubernetes guide.";

/// A kind of object, and what the provider does with it.
#[derive(Clone, Copy)]
pub struct Kind {
    pub group: &'static str,
    pub plural: &'static str,
    pub verbs: &'static [&'static str],
}

const EVERYTHING: &[&str] = &["get", "list", "watch", "create", "update", "delete"];
pub const DEPLOYMENTS: Kind = Kind { group: "flink.apache.org", plural: "flinkdeployments", verbs: EVERYTHING };
pub const SNAPSHOTS: Kind = Kind { group: "flink.apache.org", plural: "flinkstatesnapshots", verbs: EVERYTHING };
pub const PODS: Kind = Kind { group: "", plural: "pods", verbs: &["list"] };
pub const EVENTS: Kind = Kind { group: "", plural: "events", verbs: &["list"] };

/// The server's own answer: the object, or its refusal.
pub type Answer = Result<Value, Box<Status>>;

pub struct Api {
    config: Config,
    /// Made at the first request, since making it may run the `exec` program.
    client: OnceCell<Client>,
    has_answered: AtomicBool,
}

/// The objects of one kind in one namespace.
pub struct Collection<'a> {
    api: &'a Api,
    path: String,
    kind: Kind,
}

impl Api {
    pub fn new(mut config: Config) -> Self {
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        config.headers.extend(crate::http::user_agent().parse().map(|agent| (http::header::USER_AGENT, agent)));
        Self { config, client: OnceCell::new(), has_answered: AtomicBool::new(false) }
    }

    /// The server's URL, without credentials, a default port or a trailing slash.
    pub fn address(&self) -> String {
        let url = url::Url::parse(&self.config.cluster_url.to_string());
        url.map(|url| url.origin().ascii_serialization() + url.path().trim_end_matches('/')).unwrap_or_default()
    }

    pub fn collection(&self, kind: Kind, namespace: &str) -> Result<Collection<'_>> {
        check_namespace(namespace)?;
        let root = if kind.group.is_empty() { "api/v1".to_owned() } else { format!("apis/{OPERATOR_API}") };
        Ok(Collection { api: self, path: format!("/{root}/namespaces/{namespace}/{}", kind.plural), kind })
    }

    /// Whether the server says that the provider's user may not do this.
    pub async fn forbids(&self, verb: &str, kind: Kind, namespace: &str) -> Result<bool> {
        let asked = json!({ "verb": verb, "group": kind.group, "resource": kind.plural, "namespace": namespace });
        let review = json!({ "spec": { "resourceAttributes": asked } });
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        Ok(self.call(Method::POST, path, Some(&review)).await?.is_ok_and(|review| review["status"]["allowed"] == false))
    }

    async fn client(&self) -> Result<&Client> {
        let make = || async {
            let config = self.config.clone();
            let made = tokio::task::spawn_blocking(|| Client::try_from(config).map_err(|error| describe(&error))).await;
            made.unwrap_or_else(|error| Err(error.to_string())).map_err(|cause| {
                let detail = format!("{cause}\n\nCheck the credentials in `kubernetes`, or in the kubeconfig.");
                Problem::new("Cannot set up the connection to Kubernetes", detail)
            })
        };
        self.client.get_or_try_init(make).await
    }

    /// Repeats a request until the server answers. Every write is conditional, so a repeat at worst conflicts.
    async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Answer> {
        let (client, pace) = (self.client().await?, Pace::new(Duration::from_millis(100), Duration::from_secs(2)));
        loop {
            let sent = async { client.request::<Value>(request(method.clone(), path, body)?).await };
            let instead = match timeout(REQUEST_TIMEOUT, sent).await {
                Ok(Ok(object)) => {
                    self.has_answered.store(true, Ordering::Relaxed);
                    return Ok(Ok(object));
                }
                Ok(Err(kube::Error::Api(status))) if is_verdict(&status) => return Ok(Err(status)),
                Ok(Err(kube::Error::Api(status))) => format!("HTTP {}: {}", status.code, message(&status)),
                Ok(Err(error)) => describe(&error),
                Err(_) => format!("no answer within {}", spell(REQUEST_TIMEOUT)),
            };
            if pace.elapsed() >= if self.has_answered.load(Ordering::Relaxed) { PATIENCE } else { FIRST_PATIENCE } {
                let detail = format!(
                    "Asking {} gave:\n\n  {instead}\n\nCheck the provider's `kubernetes` settings, and that the cluster is up. \
                     If it is gone for good, destroy with FLINK_FORCE_DESTROY=1.",
                    self.address()
                );
                return Err(Problem::new("The Kubernetes API server cannot be reached", detail));
            }
            tracing::debug!(instead, "the API server did not answer; trying again");
            pace.pause().await;
        }
    }
}

impl Collection<'_> {
    /// `selector` is a `labelSelector` or a `fieldSelector`, and its value.
    pub async fn list(&self, selector: Option<(&str, &str)>) -> Result<Vec<Value>> {
        let path = format!("{}?{}", self.path, Serializer::new(String::new()).extend_pairs(selector).finish());
        let listing = self.api.call(Method::GET, &path, None).await?.map_err(|status| self.refused(&status))?;
        serde_json::from_value(listing["items"].clone()).map_err(|_| {
            Problem::new("The host is not Kubernetes", format!("{} answered with something else.", self.api.address()))
        })
    }

    pub async fn get(&self, name: &str) -> Result<Option<Value>> {
        match self.api.call(Method::GET, &format!("{}/{name}", self.path), None).await? {
            Ok(object) => Ok(Some(object)),
            Err(status) if is_absent(&status) => Ok(None),
            Err(status) => Err(self.refused(&status)),
        }
    }

    /// Without strict validation the server drops a misspelt field, which may be the savepoint's path.
    pub async fn create(&self, object: &Value, dry_run: bool) -> Result<Answer> {
        let path = format!("{}?fieldValidation=Strict{}", self.path, if dry_run { "&dryRun=All" } else { "" });
        self.api.call(Method::POST, &path, Some(object)).await
    }

    /// Conflicts unless the object's `resourceVersion` is still the newest.
    pub async fn replace(&self, object: &Value) -> Result<Answer> {
        let path = format!("{}/{}?fieldValidation=Strict", self.path, name_of(object));
        self.api.call(Method::PUT, &path, Some(object)).await
    }

    /// Deletes the object if it is exactly as given. False if it has changed.
    pub async fn delete(&self, object: &Value) -> Result<bool> {
        let metadata = &object["metadata"];
        let options =
            json!({ "preconditions": { "uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"] } });
        match self.api.call(Method::DELETE, &format!("{}/{}", self.path, name_of(object)), Some(&options)).await? {
            Err(status) if status.code == 409 => Ok(false),
            Err(status) if !is_absent(&status) => Err(self.refused(&status)),
            _ => Ok(true),
        }
    }

    /// The last lines that a pod's container logged before it was restarted, unless they cannot be had.
    pub async fn previous_log(&self, pod: &str, container: &str) -> Option<String> {
        let path = format!("{}/{pod}/log?container={container}&previous=true&tailLines={LOG_LINES}", self.path);
        let log = self.api.client().await.ok()?.request_text(request(Method::GET, &path, None).ok()?);
        timeout(LOG_TIME, log).await.ok()?.ok()
    }

    /// The object once it has changed, or as it is after a few seconds. `None` once it is gone.
    pub async fn next(&self, object: &Value) -> Result<Option<Value>> {
        let (name, metadata, client) = (name_of(object), &object["metadata"], self.api.client().await?);
        let version = metadata["resourceVersion"].as_str().unwrap_or_default();
        let path = format!("{}?watch=true&fieldSelector=metadata.name%3D{name}&resourceVersion={version}", self.path);
        let watch = async {
            let events = client.request_events::<Value>(request(Method::GET, &path, None)?).await?;
            std::pin::pin!(events).next().await.transpose()
        };
        // A watch that broke, or whose version has expired, must not turn the wait into a busy loop.
        if let Ok(Err(_) | Ok(None | Some(WatchEvent::Error(_)))) = timeout(WATCH_TIME, watch).await {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        Ok(self.get(name).await?.filter(|now| now["metadata"]["uid"] == metadata["uid"]))
    }

    pub fn refused(&self, status: &Status) -> Problem {
        let said = format!("{} answered:\n\n  {}", self.api.address(), message(status));
        match status.code {
            401 => Problem::new("Kubernetes did not accept the credentials", said)
                .and("Check the credentials in `kubernetes`, or in the kubeconfig."),
            403 if status.message.contains(" cannot ") => {
                Problem::new("A Kubernetes permission is lacking", said).and(ROLE_ADVICE)
            }
            404 if status.details.as_ref().is_some_and(|details| details.kind == "namespaces") => {
                Problem::new("The namespace does not exist", said).and("Create it, or correct `project`.")
            }
            404 if !self.kind.group.is_empty() && !is_absent(status) => Problem::new(
                "The Flink Kubernetes Operator is not installed",
                format!(
                    "{} has no CustomResourceDefinition {}.{}. Install version 1.10 or later of the operator, with its CRDs.",
                    self.api.address(),
                    self.kind.plural,
                    self.kind.group
                ),
            ),
            _ => Problem::new("Kubernetes refused a request", said),
        }
    }
}

pub fn check_namespace(namespace: &str) -> Result<()> {
    syntax::namespace(namespace).map_err(|why| {
        let detail = format!("On Kubernetes it is a namespace: lower-case letters, digits and `-`. But {why}.");
        Problem::new("Invalid project", detail).at("project")
    })
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

fn request(method: Method, path: &str, body: Option<&Value>) -> kube::Result<http::Request<Vec<u8>>> {
    let request = http::Request::builder().method(method).uri(path).header(CONTENT_TYPE, "application/json");
    request.body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default()).map_err(kube::Error::HttpError)
}

/// The operator's webhook turns a spec down with a status of 500.
fn is_verdict(status: &Status) -> bool {
    !matches!(status.code, 408 | 429 | 500..) || status.message.contains("denied the request")
}

/// A missing CRD or a proxy gives a 404 too, but names no object.
fn is_absent(status: &Status) -> bool {
    status.code == 404 && status.details.as_ref().is_some_and(|details| !details.name.is_empty())
}

fn message(status: &Status) -> String {
    secrets::scrub(&status.message).split_whitespace().collect::<Vec<_>>().join(" ").chars().take(1500).collect()
}

fn describe(error: &kube::Error) -> String {
    let mut cause: &(dyn Error + 'static) = error;
    loop {
        // The library's own text holds the program's environment and output, and so perhaps a token.
        match (cause.downcast_ref(), cause.source()) {
            (Some(AuthError::AuthExecRun { out, .. }), _) => {
                let complaint = String::from_utf8_lossy(&out.stderr);
                return format!("The `exec` program ended with {}: {}", out.status, complaint.trim());
            }
            (Some(AuthError::AuthExecStart(why)), _) => return format!("The `exec` program cannot be run: {why}"),
            (Some(AuthError::AuthExecParse(_)), _) => return "The `exec` program printed no ExecCredential".to_owned(),
            (_, Some(deeper)) => cause = deeper,
            (_, None) => return cause.to_string(),
        }
    }
}
