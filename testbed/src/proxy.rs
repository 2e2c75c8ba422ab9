//! A loopback HTTP proxy that logs requests, and holds, drops, delays or falsifies them as a test says.
//!
//! ```no_run
//! # use testbed::proxy::*;
//! # fn main() -> anyhow::Result<()> {
//! let proxy = Proxy::before("http://127.0.0.1:8081")?;
//! let gate = Gate::default();
//! proxy.once(|request| request.is("POST", "/jars/*/run"), Fault::HoldAnswer(gate.clone()));
//! // Start an apply against `proxy.url()`. Then:
//! gate.await_reached()?;
//! // Flink has started the job, and the provider has not heard of it.
//! gate.open();
//! # Ok(()) }
//! ```

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{self, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio::sync::watch;
use ureq::Agent;

use crate::web::{self, Server, broken_connection};
use crate::{lock, wait};

/// A request as it arrived.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    /// Empty unless it is JSON, so that the log keeps no jars.
    pub body: String,
}

impl Request {
    /// Whether it has this method and path, where `*` stands for one segment. The query is ignored.
    pub fn is(&self, method: &str, pattern: &str) -> bool {
        let path = self.path.split('?').next().unwrap_or_default();
        let (wanted, found) = (pattern.split('/'), path.split('/'));
        self.method == method
            && wanted.clone().count() == found.clone().count()
            && wanted.zip(found).all(|(wanted, found)| wanted == "*" || wanted == found)
    }
}

/// What happens to one request. Whatever is passed on arrives even if the client has hung up by then.
#[derive(Clone)]
pub enum Fault {
    /// The connection breaks, and the upstream hears nothing.
    DropRequest,
    /// The upstream acts, and then the connection breaks.
    DropAnswer,
    /// The proxy answers with this status and body, and the upstream hears nothing.
    Refuse(u16, String),
    /// The upstream acts, and the client gets this status and body.
    ReplaceAnswer(u16, String),
    /// The upstream acts, and the client gets its answer this much later.
    DelayAnswer(Duration),
    /// The request waits at the gate before the upstream hears of it.
    HoldRequest(Gate),
    /// The upstream acts, and its answer waits at the gate.
    HoldAnswer(Gate),
}

/// Where requests or answers wait until a test decides their fate.
#[derive(Clone, Default)]
pub struct Gate {
    reached: watch::Sender<bool>,
    passable: watch::Sender<Option<bool>>,
}

impl Gate {
    pub fn is_reached(&self) -> bool {
        *self.reached.borrow()
    }

    pub fn await_reached(&self) -> Result<()> {
        let reached = || Ok(self.is_reached().then_some(()));
        wait::polling_every(Duration::from_millis(5), "a request to reach the gate", reached)
    }

    /// Lets through what waits here, and all that follows.
    pub fn open(&self) {
        self.passable.send_replace(Some(true));
    }

    /// Drops what waits here, and all that follows.
    pub fn discard(&self) {
        self.passable.send_replace(Some(false));
    }

    async fn pass(&self) -> Option<()> {
        self.reached.send_replace(true);
        let passable = *self.passable.subscribe().wait_for(Option::is_some).await.ok()?;
        passable?.then_some(())
    }
}

type Rule = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

#[derive(Default)]
struct Script {
    log: Vec<Request>,
    rules: Vec<Rule>,
    latency: Duration,
}

struct Shared {
    upstream: String,
    agent: Agent,
    script: Mutex<Script>,
}

/// Serves until it is dropped.
pub struct Proxy {
    server: Server,
    shared: Arc<Shared>,
}

impl Proxy {
    /// Passes every request on to `upstream`, an `http://` URL.
    pub fn before(upstream: &str) -> Result<Self> {
        // No idle connections, as the upstream may be restarted.
        let agent = web::client().http_status_as_error(false).max_redirects(0).max_idle_connections(0).build().into();
        let upstream = upstream.trim_end_matches('/').to_owned();
        let shared = Arc::new(Shared { upstream, agent, script: Mutex::default() });
        Ok(Self { server: Server::start(Router::new().fallback(handle).with_state(shared.clone()))?, shared })
    }

    pub fn url(&self) -> &str {
        self.server.url()
    }

    /// The requests since the last call, oldest first.
    pub fn take_log(&self) -> Vec<Request> {
        std::mem::take(&mut lock(&self.shared.script).log)
    }

    /// Delays every request, as a round trip to a distant server would.
    pub fn set_latency(&self, latency: Duration) {
        lock(&self.shared.script).latency = latency;
    }

    /// Adds a rule. Each request is shown to the rules, oldest first, until one returns a fault.
    pub fn intercept(&self, rule: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        lock(&self.shared.script).rules.push(Box::new(rule));
    }

    /// Adds a rule for the next request that matches.
    pub fn once(&self, mut matches: impl FnMut(&Request) -> bool + Send + 'static, fault: Fault) {
        let mut fault = Some(fault);
        self.intercept(move |request| fault.take_if(|_| matches(request)));
    }

    /// Removes all rules. What waits at a gate stays there.
    pub fn heal(&self) {
        lock(&self.shared.script).rules.clear();
    }
}

async fn handle(State(shared): State<Arc<Shared>>, head: Parts, body: Bytes) -> Response {
    // A task of its own outlives a client that hangs up.
    tokio::spawn(relay(shared, head, body)).await.ok().flatten().unwrap_or_else(broken_connection)
}

async fn relay(shared: Arc<Shared>, head: Parts, body: Bytes) -> Option<Response> {
    let is_json = body.starts_with(b"{");
    let request = Request {
        method: head.method.to_string(),
        path: head.uri.path_and_query()?.to_string(),
        body: if is_json { String::from_utf8_lossy(&body).into_owned() } else { String::new() },
    };
    let (fault, latency) = {
        let mut script = lock(&shared.script);
        script.log.push(request.clone());
        (script.rules.iter_mut().find_map(|rule| rule(&request)), script.latency)
    };
    pause(latency).await;

    match &fault {
        Some(Fault::DropRequest) => return None,
        Some(Fault::Refuse(status, body)) => return invented(*status, body),
        Some(Fault::HoldRequest(gate)) => gate.pass().await?,
        _ => {}
    }
    let answer = tokio::task::spawn_blocking(move || forward(&shared, &request.path, head, &body)).await;
    match &fault {
        Some(Fault::DropAnswer) => return None,
        Some(Fault::ReplaceAnswer(status, body)) => return invented(*status, body),
        Some(Fault::DelayAnswer(delay)) => pause(*delay).await,
        Some(Fault::HoldAnswer(gate)) => gate.pass().await?,
        _ => {}
    }
    answer.ok()?.ok()
}

/// Even an empty sleep would last until the timer's next tick.
async fn pause(duration: Duration) {
    if !duration.is_zero() {
        tokio::time::sleep(duration).await;
    }
}

fn forward(shared: &Shared, path: &str, mut head: Parts, body: &[u8]) -> Result<Response> {
    head.uri = format!("{}{path}", shared.upstream).parse()?;
    for name in [header::TRANSFER_ENCODING, header::CONTENT_LENGTH] {
        head.headers.remove(name);
    }
    let answer = match head.method {
        http::Method::GET | http::Method::HEAD => shared.agent.run(http::Request::from_parts(head, ()))?,
        _ => shared.agent.run(http::Request::from_parts(head, body))?,
    };
    let (mut head, body) = answer.into_parts();
    head.headers.remove(header::TRANSFER_ENCODING);
    Ok(Response::from_parts(head, body.into_with_config().read_to_vec()?.into()))
}

fn invented(status: u16, body: &str) -> Option<Response> {
    Some((StatusCode::from_u16(status).ok()?, body.to_owned()).into_response())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::flink::Rest;
    use crate::web::Page;

    #[test]
    fn each_fault_reaches_the_side_that_it_should() -> Result<()> {
        let page = Page::serve("1")?;
        let upstream = Proxy::before(page.url())?;
        let proxy = Proxy::before(upstream.url())?;
        let client = Rest::new(proxy.url());
        let (open, shut) = (Gate::default(), Gate::default());
        open.open();
        shut.discard();

        for (fault, arrives, answer) in [
            (Fault::DropRequest, false, None),
            (Fault::DropAnswer, true, None),
            (Fault::Refuse(200, "2".into()), false, Some(2)),
            (Fault::ReplaceAnswer(200, "3".into()), true, Some(3)),
            (Fault::DelayAnswer(Duration::from_millis(1)), true, Some(1)),
            (Fault::HoldRequest(shut.clone()), false, None),
            (Fault::HoldAnswer(shut), true, None),
            (Fault::HoldAnswer(open), true, Some(1)),
        ] {
            proxy.once(|request| request.is("POST", "/jobs/*/stop"), fault);
            assert_eq!(client.get("/jobs/a/stop")?, 1);
            assert_eq!(client.post("/jobs/a/stop?b=c", &json!({})).ok(), answer.map(Into::into));
            assert_eq!(upstream.take_log().len(), 1 + usize::from(arrives));
        }
        Ok(())
    }

    #[test]
    fn a_held_request_arrives_after_its_client_has_gone() -> Result<()> {
        let page = Page::serve("1")?;
        let upstream = Proxy::before(page.url())?;
        let (proxy, gate) = (Proxy::before(upstream.url())?, Gate::default());
        proxy.once(|_| true, Fault::HoldRequest(gate.clone()));

        let mut client = std::net::TcpStream::connect(proxy.url().trim_start_matches("http://"))?;
        std::io::Write::write_all(&mut client, b"POST /late HTTP/1.1\r\ncontent-length: 2\r\n\r\n{}")?;
        gate.await_reached()?;
        drop(client);
        assert!(upstream.take_log().is_empty());

        gate.open();
        let late = wait::for_value("the request", || Ok(upstream.take_log().pop()))?;
        assert_eq!((late.path.as_str(), late.body.as_str()), ("/late", "{}"));
        Ok(())
    }
}
