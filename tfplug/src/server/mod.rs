//! The plugin process: from the handshake to the exit.

mod convert;
mod grpc;
pub(crate) mod handlers;
mod logging;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;
mod plugin;
mod private;
mod proto;
#[cfg(test)]
mod tests;
mod tls;

use std::convert::Infallible;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use tonic::transport::Server;

use self::platform::Listener;
use self::plugin::Plugin;
use self::tls::Tls;
use crate::Provider;

const MAGIC_COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";

/// How long blocking work may delay the exit. The CLIs kill a plugin two seconds after asking it to go.
const EXIT_GRACE: Duration = Duration::from_millis(500);

/// Why the plugin could not be served.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// See [`launched_as_plugin`].
    #[error("this program is a plugin, which Terraform, OpenTofu or Pulumi starts when it needs it")]
    RunByHand,
    /// The CLI is too old.
    #[error("this provider needs plugin protocol 6, which came with Terraform 1.0")]
    UnsupportedProtocol,
    /// The CLI gave no certificate, and TLS was not turned off.
    #[error("PLUGIN_CLIENT_CERT is not set; to serve without TLS, set TF_DISABLE_PLUGIN_TLS=1")]
    NoClientCertificate,
    /// The CLI's certificate is unreadable, or ours could not be made.
    #[error("cannot set up TLS with PLUGIN_CLIENT_CERT: {0}")]
    Tls(Box<dyn std::error::Error + Send + Sync>),
    /// The socket, the runtime or the handshake line failed.
    #[error("cannot start the plugin: {0}")]
    Io(#[from] io::Error),
    /// The gRPC server failed.
    #[error("the plugin's server failed: {0}")]
    Transport(Box<dyn std::error::Error + Send + Sync>),
}

/// Whether a CLI started this process. If not, a person did, and `main` should say what the program is.
pub fn launched_as_plugin() -> bool {
    variable("TF_PLUGIN_MAGIC_COOKIE").as_deref() == Some(MAGIC_COOKIE)
}

/// Serves the provider until the CLI dismisses it or dies. Call it from a plain `main`: it starts its own runtime.
///
/// It takes over standard output, the `tracing` subscriber and the panic hook. SIGINT is ignored, and SIGTERM only
/// cancels [`Context::stop`](crate::Context::stop), since the CLI gets both too and then waits for running calls.
pub fn serve<P: Provider>(provider: P) -> Result<(), ServeError> {
    if !launched_as_plugin() {
        return Err(ServeError::RunByHand);
    }
    if variable("PLUGIN_PROTOCOL_VERSIONS").is_some_and(|offered| !offered.split(',').any(|version| version == "6")) {
        return Err(ServeError::UnsupportedProtocol);
    }
    let tls = match variable("PLUGIN_CLIENT_CERT") {
        Some(pem) => Some(Tls::new(&pem).map_err(ServeError::Tls)?),
        None if variable("TF_DISABLE_PLUGIN_TLS").is_some() => None,
        None => return Err(ServeError::NoClientCertificate),
    };
    logging::install::<P>();
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(run(Arc::new(Plugin::new(provider)), tls));
    runtime.shutdown_timeout(EXIT_GRACE);
    outcome
}

async fn run<P: Provider>(plugin: Arc<Plugin<P>>, tls: Option<Tls>) -> Result<(), ServeError> {
    let orphaned = platform::orphaned();
    platform::outlive_signals(plugin.stop.clone())?;
    let listener = Listener::bind().await?;
    let certificate = tls.as_ref().map(|tls| BASE64_STANDARD_NO_PAD.encode(&tls.certificate)).unwrap_or_default();
    writeln!(io::stdout(), "1|6|{}|grpc|{certificate}", listener.address)?;

    let shutdown = plugin.shutdown.clone();
    let service = grpc::ServiceFn(move |request| plugin.clone().route(request).map(Ok::<_, Infallible>));
    let connections = stream::repeat(()).then(|()| listener.accept());
    let server = async {
        let Some(tls) = tls else { return Server::builder().serve_with_incoming(service, connections).await };
        // Handshakes run side by side, so a client that stalls or is refused holds up no other.
        let secured = connections.map_ok(|stream| tls.acceptor.accept(stream)).try_buffer_unordered(usize::MAX);
        let accepted = secured
            .inspect_err(|error| tracing::warn!(%error, "refused a connection"))
            .filter(|stream| future::ready(stream.is_ok()));
        Server::builder().serve_with_incoming(service, accepted).await
    };
    tokio::select! {
        outcome = server => outcome.map_err(|error| ServeError::Transport(error.into()))?,
        () = shutdown.cancelled() => {}
        () = orphaned => {}
    }
    Ok(())
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
