//! Tells Flink's own answers from everything else that a network sends, and repeats what is safe to repeat.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Body, Request, Response, Transport, causes};
use crate::clock::{Pace, spell};
use crate::problem::{Problem, Result};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to keep trying a cluster that has answered before: long enough for a JobManager to fail over.
const PATIENCE: Duration = Duration::from_secs(120);
/// An address that has never answered is more likely wrong than restarting.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);

pub struct Api {
    transport: Arc<dyn Transport>,
    has_answered: AtomicBool,
    has_lost_answers: AtomicBool,
}

/// Flink's own answer: what was asked for, or its refusal.
pub type Answer<T> = Result<T, Refusal>;

#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: u16,
    /// Java stack traces, which may quote secrets. Show only [`Refusal::cause`].
    text: String,
}

/// What came instead of Flink's answer. The request may have been carried out all the same.
#[derive(Clone, Debug)]
pub enum Noise {
    Silence(String),
    Denied(u16),
    Redirect(u16),
    WebPage(u16),
    Other(u16),
    /// Flink itself, unable to say.
    Busy(Refusal),
}

impl Refusal {
    pub fn says(&self, words: &str) -> bool {
        self.text.contains(words)
    }

    pub fn cause(&self) -> String {
        causes::root_cause(&self.text)
    }

    pub fn is_unknown_job(&self) -> bool {
        self.says("FlinkJobNotFoundException") || (self.status == 404 && !self.is_unknown_path())
    }

    pub fn is_unknown_path(&self) -> bool {
        self.status == 404 && self.text.starts_with("Not found")
    }
}

impl Api {
    pub fn new(transport: Arc<dyn Transport>) -> Self {
        Self { transport, has_answered: AtomicBool::new(false), has_lost_answers: AtomicBool::new(false) }
    }

    pub fn address(&self) -> &str {
        self.transport.address()
    }

    /// Whether any request has been repeated, and so may have been carried out twice.
    pub fn has_lost_answers(&self) -> bool {
        self.has_lost_answers.load(Ordering::Relaxed)
    }

    /// Sends a request once.
    pub async fn send<T: DeserializeOwned>(&self, request: Request, timeout: Duration) -> Result<Answer<T>, Noise> {
        let what = format!("{} /{}", request.method, request.path.join("/"));
        let response = tokio::time::timeout(timeout, self.transport.send(request)).await;
        let response = response.unwrap_or_else(|_| Err(format!("no answer within {}", spell(timeout))));
        tracing::trace!(request = what, status = response.as_ref().map(|response| response.status).ok());
        let answer = interpret(&response.map_err(Noise::Silence)?)?;
        self.has_answered.fetch_or(answer.is_ok(), Ordering::Relaxed);
        Ok(answer)
    }

    /// Sends a request that is safe to repeat, until Flink answers it.
    pub async fn repeat<T: DeserializeOwned, F: Future<Output = Result<Request>>>(
        &self,
        timeout: Duration,
        request: impl Fn() -> F,
    ) -> Result<Answer<T>> {
        let pace = Pace::new(Duration::from_millis(50), Duration::from_secs(2));
        let mut failures = 0;
        loop {
            let noise = match self.send(request().await?, timeout).await {
                Ok(answer) => return Ok(answer),
                Err(noise) => noise,
            };
            failures += 1;
            self.has_lost_answers.store(true, Ordering::Relaxed);
            let may_pass = !matches!(noise, Noise::Denied(_) | Noise::Redirect(_) | Noise::Other(413));
            let has_answered = self.has_answered.load(Ordering::Relaxed);
            let patience = if has_answered && may_pass { PATIENCE } else { FIRST_PATIENCE };
            if (pace.elapsed() >= patience && (failures > 1 || !has_answered)) || (!may_pass && failures > 2) {
                return Err(self.unusable(&noise));
            }
            tracing::debug!(instead = %noise, "Flink did not answer; trying again");
            pace.pause().await;
        }
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        body: Option<&serde_json::Value>,
    ) -> Result<Answer<T>> {
        let request = || {
            std::future::ready(Ok(Request::new(method.clone(), path, body.cloned().map_or(Body::Empty, Body::Json))))
        };
        self.repeat(REQUEST_TIMEOUT, request).await
    }

    pub async fn cancel(&self, job_id: &str) -> Result<Answer<serde::de::IgnoredAny>> {
        let request =
            || Request { query: Some("mode=cancel"), ..Request::new(Method::PATCH, &["jobs", job_id], Body::Empty) };
        self.repeat(REQUEST_TIMEOUT, || std::future::ready(Ok(request()))).await
    }

    /// Reads something that every cluster has.
    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.look(path).await?.ok_or_else(|| self.not_flink("it has no such page"))
    }

    /// Reads something that may not exist, such as a part of a job.
    pub async fn look<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Option<T>> {
        let pace = Pace::new(Duration::from_millis(50), Duration::from_secs(1));
        loop {
            match self.call(Method::GET, path, None).await? {
                Ok(found) => return Ok(Some(found)),
                Err(refusal) if refusal.is_unknown_path() => {
                    return Err(self.not_flink("Flink does not know this path"));
                }
                Err(refusal) if refusal.is_unknown_job() => return Ok(None),
                Err(refusal) if pace.elapsed() >= FIRST_PATIENCE => {
                    return Err(self.refused(&format!("GET /{}", path.join("/")), &refusal));
                }
                Err(_) => pace.pause().await,
            }
        }
    }

    pub fn refused(&self, what: &str, refusal: &Refusal) -> Problem {
        let cause = refusal.cause().replace('\n', "\n  ");
        Problem::new(
            "Flink refused a request",
            format!(
                "{} answered {what} with:\n\n  {cause}\n\nThe JobManager's log has the whole trace.",
                self.address()
            ),
        )
    }

    fn not_flink(&self, why: &str) -> Problem {
        let detail = format!(
            "{} does not answer as Flink's REST API does: {why}. Set `session.endpoint` to the address at which Flink's web UI \
             opens, with any path prefix of a proxy and nothing after it.",
            self.address()
        );
        Problem::new("The endpoint is not Flink", detail)
    }

    fn unusable(&self, noise: &Noise) -> Problem {
        let address = self.address();
        let credentials =
            "Check `token`, or `username` and `password`, `headers` and the client certificate in `session`.";
        match noise {
            Noise::Denied(_) => {
                Problem::new("Access to Flink was denied", format!("{address} answered {noise}. {credentials}"))
            }
            Noise::Redirect(_) | Noise::WebPage(200) => Problem::new(
                "The endpoint is not Flink, or wants a login",
                format!("{address} answered {noise}, as a login page does. Check `session.endpoint`. {credentials}"),
            ),
            Noise::Other(413) | Noise::WebPage(413) => Problem::new(
                "The request is too large for the cluster",
                format!(
                    "{address} answered HTTP 413. Raise the proxy's limit on request bodies, or Flink's `rest.server.max-content-length`."
                ),
            ),
            Noise::WebPage(400) => Problem::new(
                "The proxy in front of Flink refused the request",
                format!(
                    "{address} answered {noise}. Check whether it needs https://, or a client certificate, in `session`."
                ),
            ),
            Noise::WebPage(..500) | Noise::Other(..429) => self.not_flink(&format!("it answered {noise}")),
            _ => {
                let is_tls = matches!(noise, Noise::Silence(why) if why.to_lowercase().contains("certificate"));
                let advice = if is_tls {
                    "Set `session.ca_certificate` for a private CA, and `client_certificate` and `client_key` if the server wants them."
                } else {
                    "Check `session.endpoint`, and that the cluster is up. If it is gone for good, destroy with FLINK_FORCE_DESTROY=1."
                };
                Problem::new(
                    "The Flink cluster cannot be reached",
                    format!("Asking {address} gave:\n\n  {noise}\n\n{advice}"),
                )
            }
        }
    }
}

fn interpret<T: DeserializeOwned>(Response { status, body }: &Response) -> Result<Answer<T>, Noise> {
    #[derive(Deserialize)]
    struct Errors {
        errors: Vec<String>,
    }
    let status = *status;
    let foreign =
        || if body.trim_ascii_start().starts_with(b"<") { Noise::WebPage(status) } else { Noise::Other(status) };
    match status {
        200..300 => serde_json::from_slice(body).map(Ok).map_err(|_| foreign()),
        300..=399 => Err(Noise::Redirect(status)),
        401 | 403 | 407 => Err(Noise::Denied(status)),
        413 => Err(Noise::Other(status)),
        _ => {
            let Errors { errors } = serde_json::from_slice(body).map_err(|_| foreign())?;
            let refusal = Refusal { status, text: errors.join("\n") };
            // A 500 is Flink's verdict only with a stack trace, and not when Flink gave up waiting for itself.
            let is_verdict =
                refusal.says("Exception") && !refusal.says("AskTimeoutException") && !refusal.says("Fencing");
            match status {
                408 | 429 | 501.. => Err(Noise::Busy(refusal)),
                500 if !is_verdict => Err(Noise::Busy(refusal)),
                _ => Ok(Err(refusal)),
            }
        }
    }
}

impl std::fmt::Display for Noise {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Noise::Silence(why) => f.write_str(why),
            Noise::Denied(status) | Noise::Other(status) => write!(f, "HTTP {status}"),
            Noise::Redirect(status) => write!(f, "HTTP {status}, a redirect"),
            Noise::WebPage(status) => write!(f, "HTTP {status} with an HTML page"),
            Noise::Busy(refusal) => write!(f, "HTTP {}: {}", refusal.status, refusal.cause()),
        }
    }
}
