//! HTTP on loopback: what the testbed's own servers and clients share, and a web server that is not Flink.

use std::net::TcpListener;

use anyhow::Result;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::DefaultBodyLimit;
use axum::response::{IntoResponse, Response};
use tokio::runtime::{Builder, Runtime};
use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::typestate::AgentScope;

use crate::wait;

/// Answers every request with 200 and the same text, until it is dropped.
pub struct Page(Server);

impl Page {
    pub fn serve(text: &'static str) -> Result<Self> {
        Server::start(Router::new().fallback(move || async move { text })).map(Self)
    }

    pub fn url(&self) -> &str {
        self.0.url()
    }
}

/// Serves on a free port and a thread of its own, until it is dropped. Bodies may have any size.
pub(crate) struct Server {
    url: String,
    runtime: Option<Runtime>,
}

impl Server {
    pub fn start(router: Router) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}", listener.local_addr()?);
        let router = router.layer(DefaultBodyLimit::disable());
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await });
        Ok(Self { url, runtime: Some(runtime) })
    }

    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A handler may be blocked on something that the test will never do.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// A response that makes the server break the connection.
pub(crate) fn broken_connection() -> Response {
    Body::from_stream(futures::stream::iter([Err::<Bytes, _>(std::io::Error::other("dropped"))])).into_response()
}

/// A client that ignores the environment's proxies, and waits as long as everything else here does.
pub(crate) fn client() -> ConfigBuilder<AgentScope> {
    Agent::config_builder().proxy(None).timeout_global(Some(wait::LIMIT))
}
