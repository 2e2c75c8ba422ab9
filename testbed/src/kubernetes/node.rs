//! The cluster's one node, from which the API server fetches the logs of containers that have ended.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::{MAIN, text};

pub const NAME: &str = "testbed";
/// A kubelet puts no more of a log than this into a container's status.
const MESSAGE_BYTES: usize = 2048;

pub struct Node {
    port: u16,
    /// By the path at which a kubelet serves each.
    logs: Mutex<HashMap<String, String>>,
}

impl Node {
    pub fn start() -> Result<Arc<Self>> {
        let identity = rcgen::generate_simple_self_signed([NAME.to_owned()])?;
        let tls = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let tls = tls.with_safe_default_protocol_versions()?.with_no_client_auth();
        let tls = Arc::new(tls.with_single_cert(vec![identity.cert.into()], identity.signing_key.into())?);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let node = Arc::new(Self { port: listener.local_addr()?.port(), logs: Mutex::default() });
        let served = node.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|socket| drop(served.answer(&tls, socket))));
        Ok(node)
    }

    pub fn object(&self) -> Value {
        let addresses = json!([{ "type": "InternalIP", "address": "127.0.0.1" }]);
        let status = json!({ "addresses": addresses, "daemonEndpoints": { "kubeletEndpoint": { "Port": self.port } } });
        json!({ "metadata": { "name": NAME }, "status": status })
    }

    /// Keeps the log of the pod's main container, and returns the state of that container, which has failed.
    pub fn note_end(&self, pod: &Value, log: &str) -> Value {
        let [namespace, name] = ["namespace", "name"].map(|field| text(&pod["metadata"][field]));
        let mut logs = crate::lock(&self.logs);
        logs.insert(format!("/containerLogs/{namespace}/{name}/{MAIN}"), log.to_owned());
        let message = &log[log.ceil_char_boundary(log.len().saturating_sub(MESSAGE_BYTES))..];
        json!({ "terminated": { "exitCode": 1, "reason": "Error", "message": message } })
    }

    fn answer(&self, tls: &Arc<ServerConfig>, socket: TcpStream) -> Result<()> {
        let mut stream = StreamOwned::new(ServerConnection::new(tls.clone())?, socket);
        let head: Vec<_> =
            BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
        let target = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let query: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let log = crate::lock(&self.logs).get(path).cloned();
        let log = log.filter(|_| query.contains_key("previous")).unwrap_or_default();
        let (lines, most) = (log.lines().count(), query.get("tailLines").map_or(Ok(usize::MAX), |most| most.parse())?);
        let tail: String = log.split_inclusive('\n').skip(lines.saturating_sub(most)).collect();
        write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{tail}", tail.len())?;
        Ok(stream.flush()?)
    }
}
