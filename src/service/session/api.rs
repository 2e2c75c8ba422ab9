//! Requests to Flink, repeated where that is safe.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::Method;
use serde::de::DeserializeOwned;

use super::answers::{Answer, Noise, Refusal, interpret, not_flink, unusable};
use super::{Body, Request, Transport};
use crate::clock::{Pace, spell};
use crate::problem::{Problem, Result, indented};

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
                return Err(unusable(self.address(), &noise));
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
        self.look(path).await?.ok_or_else(|| not_flink(self.address(), "it has no such page"))
    }

    /// Reads something that may not exist, such as a part of a job.
    pub async fn look<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Option<T>> {
        let pace = Pace::new(Duration::from_millis(50), Duration::from_secs(1));
        loop {
            match self.call(Method::GET, path, None).await? {
                Ok(found) => return Ok(Some(found)),
                Err(refusal) if refusal.is_unknown_path() => {
                    return Err(not_flink(self.address(), "Flink does not know this path"));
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
        let cause = indented(&refusal.cause());
        Problem::new(
            "Flink refused a request",
            format!("{} answered {what} with:\n\n{cause}\n\nThe JobManager's log has the whole trace.", self.address()),
        )
    }
}
