//! The `session` attribute.

use std::sync::Arc;

use tfplug::{Map, Model, Value};

use super::{filled, owned, variable};
use crate::buckets::Buckets;
use crate::problem::{Problem, Result};
use crate::service::Service;
use crate::service::flink::Mounted;
use crate::service::session::{Connection, Session, Settings};
use crate::store::Store;

#[derive(Clone, Default, Model)]
pub struct SessionSettings {
    /// The address of Flink's REST API, with any path prefix of a proxy. Defaults to `FLINK_ENDPOINT`.
    #[tf(optional)]
    endpoint: Value<String>,
    /// A bearer token for a proxy in front of Flink. Defaults to `FLINK_TOKEN`.
    #[tf(optional, sensitive)]
    token: Value<String>,
    /// The user for basic authentication.
    #[tf(optional)]
    username: Value<String>,
    /// The password for basic authentication. Defaults to `FLINK_PASSWORD`.
    #[tf(optional, sensitive)]
    password: Value<String>,
    /// More headers to send with every request.
    #[tf(optional, sensitive)]
    headers: Value<Map<String>>,
    /// Certificates of private authorities to trust besides the system's, as PEM text.
    #[tf(optional)]
    ca_certificate: Value<String>,
    /// A client certificate, as PEM text.
    #[tf(optional)]
    client_certificate: Value<String>,
    /// The client certificate's private key, as PEM text.
    #[tf(optional, sensitive)]
    client_key: Value<String>,
}

pub fn service(written: &SessionSettings, store: Arc<Store>, buckets: &Buckets) -> Result<Service> {
    let endpoint = written.endpoint.get().or_else(|| variable("FLINK_ENDPOINT"));
    let username = filled(&written.username);
    let headers = owned(written.headers.entries());
    let has_other_credentials =
        username.is_some() || headers.keys().any(|name| name.trim().eq_ignore_ascii_case("authorization"));
    let settings = Settings {
        endpoint: endpoint.ok_or_else(|| {
            Problem::new("No endpoint is configured", "Set `session.endpoint`, or FLINK_ENDPOINT.").at("session")
        })?,
        token: filled(&written.token).or_else(|| variable("FLINK_TOKEN").filter(|_| !has_other_credentials)),
        password: filled(&written.password).or_else(|| variable("FLINK_PASSWORD").filter(|_| username.is_some())),
        username,
        headers,
        ca_certificate: filled(&written.ca_certificate),
        client_certificate: filled(&written.client_certificate),
        client_key: filled(&written.client_key),
    };
    Ok(Session::new(Arc::new(Connection::new(&settings)?), store, Arc::new(Mounted(buckets.clone()))).into_service())
}
