//! One request to Flink and its answer. This is the seam at which a simulated Flink takes the place of a real one.

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::Method;

use crate::store::JarStream;

#[async_trait]
pub trait Transport: Send + Sync {
    /// The cluster's URL, without credentials or a trailing slash.
    fn address(&self) -> &str;

    /// Sends the request once. An error is why no answer came; the request may have arrived all the same.
    async fn send(&self, request: Request) -> Result<Response, String>;
}

pub struct Request {
    pub method: Method,
    /// The path's segments, not yet escaped.
    pub path: Vec<String>,
    pub query: Option<&'static str>,
    pub body: Body,
}

pub enum Body {
    Empty,
    Json(serde_json::Value),
    Jar { name: String, content: JarStream },
}

pub struct Response {
    pub status: u16,
    pub body: Bytes,
}

impl Request {
    pub fn new(method: Method, path: &[&str], body: Body) -> Self {
        Self { method, path: path.iter().map(|&segment| segment.to_owned()).collect(), query: None, body }
    }
}
