//! What a handler has besides its arguments.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::Diagnostic;

/// The surroundings of one call. Calls that can come before the provider is configured have `()` as their data.
pub struct Context<Data = (), Private = ()> {
    /// What [`Provider::configure`](crate::Provider::configure) returned.
    pub data: Arc<Data>,
    /// The object's private data. Changes are sent back to the CLI, also by a create, update or delete that fails.
    pub private: Private,
    /// Cancelled when the user interrupts the run. The CLI still waits for the handler and saves its result.
    pub stop: CancellationToken,
    pub(crate) follows_import: bool,
    diagnostics: Arc<Mutex<Vec<Diagnostic>>>,
}

impl<Data, Private> Context<Data, Private> {
    /// A context with no diagnostics yet, with which a test can call a handler.
    pub fn new(data: Arc<Data>, private: Private, stop: CancellationToken) -> Self {
        Self { data, private, stop, follows_import: false, diagnostics: Arc::default() }
    }

    /// Adds a warning.
    pub fn warn(&self, summary: impl Into<String>, detail: impl Into<String>) {
        self.report(Diagnostic::warning(summary, detail));
    }

    /// Adds a warning or an error, and goes on. An error fails the call whatever the handler returns.
    pub fn report(&self, diagnostic: impl Into<Diagnostic>) {
        self.diagnostics.lock().push(diagnostic.into());
    }

    /// What has been reported so far.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        self.diagnostics.lock().clone()
    }

    /// Whether this is the read that completes an import.
    pub fn follows_import(&self) -> bool {
        self.follows_import
    }

    /// A context for the same call, which shares its diagnostics.
    pub(crate) fn with<D, P>(&self, data: Arc<D>, private: P) -> Context<D, P> {
        Context { diagnostics: self.diagnostics.clone(), ..Context::new(data, private, self.stop.clone()) }
    }
}
