//! A web server that is not Flink.

use std::net::TcpListener;

use anyhow::Result;
use tokio::runtime::{Builder, Runtime};

/// Answers every request with 200 and the same text, until it is dropped.
pub struct Page {
    url: String,
    _runtime: Runtime,
}

impl Page {
    pub fn serve(text: &'static str) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}", listener.local_addr()?);
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let router = axum::Router::new().fallback(move || async move { text });
        runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await });
        Ok(Self { url, _runtime: runtime })
    }

    pub fn url(&self) -> &str {
        &self.url
    }
}
