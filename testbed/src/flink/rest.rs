use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use ureq::unversioned::multipart::Form;
use ureq::{Agent, Body, http::Response};

use crate::{wait, web};

/// A small client for Flink's REST API that shares no code with the provider, so that it can check on it.
#[derive(Clone)]
pub struct Rest {
    endpoint: String,
    agent: Agent,
}

/// A row of `/jobs/overview`.
#[derive(Clone, Debug, Deserialize)]
pub struct Job {
    #[serde(rename = "jid")]
    pub id: String,
    pub name: String,
    pub state: String,
}

impl Job {
    pub fn has_ended(&self) -> bool {
        matches!(self.state.as_str(), "FINISHED" | "CANCELED" | "FAILED")
    }
}

impl Rest {
    pub fn new(endpoint: &str) -> Self {
        Self { endpoint: endpoint.to_owned(), agent: web::client().http_status_as_error(false).build().into() }
    }

    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        answer(path, self.agent.get(self.url(path)).call())
    }

    pub fn post(&self, path: &str, body: &Value) -> Result<Value> {
        answer(path, self.agent.post(self.url(path)).content_type("application/json").send(body.to_string()))
    }

    pub fn delete(&self, path: &str) -> Result<Value> {
        answer(path, self.agent.delete(self.url(path)).call())
    }

    /// Every job that the cluster remembers, ended or not.
    pub fn jobs(&self) -> Result<Vec<Job>> {
        Ok(serde_json::from_value(self.get("/jobs/overview")?["jobs"].take())?)
    }

    pub fn live_jobs(&self) -> Result<Vec<Job>> {
        Ok(self.jobs()?.into_iter().filter(|job| !job.has_ended()).collect())
    }

    pub fn job(&self, id: &str) -> Result<Job> {
        self.jobs()?.into_iter().find(|job| job.id == id).with_context(|| format!("the cluster has no job {id}"))
    }

    pub fn await_state(&self, id: &str, state: &str) -> Result<()> {
        wait::until(&format!("job {id} to be {state}"), || {
            let job = self.job(id)?;
            ensure!(job.state == state || !job.has_ended(), "it is {}", job.state);
            Ok(job.state == state)
        })
    }

    /// Cancels a job and waits until it has ended.
    pub fn cancel(&self, id: &str) -> Result<()> {
        let path = format!("/jobs/{id}?mode=cancel");
        answer(&path, self.agent.patch(self.url(&path)).send_empty())?;
        wait::until(&format!("job {id} to end"), || Ok(self.job(id)?.has_ended()))
    }

    /// Stops a job with a savepoint, and returns the savepoint's path. `request` is the body of `/stop`.
    pub fn stop(&self, id: &str, request: &Value) -> Result<String> {
        let trigger = text(&self.post(&format!("/jobs/{id}/stop"), request)?["request-id"])?;
        let outcome = wait::polling_every(std::time::Duration::from_millis(10), "the savepoint", || {
            let mut progress = self.get(&format!("/jobs/{id}/savepoints/{trigger}"))?;
            Ok((progress["status"]["id"] == "COMPLETED").then(|| progress["operation"].take()))
        })?;
        text(&outcome["location"]).with_context(|| format!("the stop failed: {outcome}"))
    }

    /// The IDs of the uploaded jars.
    pub fn jars(&self) -> Result<Vec<String>> {
        let listing = self.get("/jars")?;
        listing["files"].as_array().context("no list of jars")?.iter().map(|file| text(&file["id"])).collect()
    }

    /// Uploads a jar and returns its ID.
    pub fn upload(&self, jar: &Path) -> Result<String> {
        let path = "/jars/upload";
        let uploaded = answer(path, self.agent.post(self.url(path)).send(Form::new().file("jarfile", jar)?))?;
        Ok(text(&uploaded["filename"])?.rsplit('/').next().unwrap_or_default().to_owned())
    }

    /// Runs an uploaded jar and returns the job's ID. `request` is the body of `/run`.
    pub fn run(&self, jar_id: &str, request: &Value) -> Result<String> {
        text(&self.post(&format!("/jars/{jar_id}/run"), request)?["jobid"])
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.endpoint)
    }
}

fn answer(path: &str, response: Result<Response<Body>, ureq::Error>) -> Result<Value> {
    let mut response = response.with_context(|| format!("no answer from Flink to {path}"))?;
    let body = response.body_mut().read_to_string()?;
    ensure!(response.status().is_success(), "Flink answered {path} with {}: {body}", response.status());
    Ok(serde_json::from_str(&body)?)
}

fn text(value: &Value) -> Result<String> {
    Ok(value.as_str().with_context(|| format!("expected a string, not {value}"))?.to_owned())
}
