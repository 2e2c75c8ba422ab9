//! Errors and warnings, as the user sees them.

use std::fmt;

use crate::Path;

/// The result of a handler. Implement `From<YourError> for Diagnostic` to use `?`.
pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// Whether a [`Diagnostic`] fails the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The call failed.
    Error,
    /// The call went on.
    Warning,
}

/// A message for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// Error or warning.
    pub severity: Severity,
    /// A short title.
    pub summary: String,
    /// The cause and the remedy.
    pub detail: String,
    /// The attribute whose line the CLI shows.
    pub path: Option<Path>,
}

impl Diagnostic {
    /// An error.
    pub fn error(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { severity: Severity::Error, summary: summary.into(), detail: detail.into(), path: None }
    }

    /// A warning, for [`Context::report`](crate::Context::report).
    pub fn warning(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(summary, detail) }
    }

    /// Points at an attribute.
    pub fn at(self, path: impl Into<Path>) -> Self {
        Self { path: Some(path.into()), ..self }
    }

    /// Fails a create or an update, but records `state`. Its unknown values become null.
    pub fn with_state<M>(self, state: M) -> Failure<M> {
        Failure { diagnostic: self, state: Some(Box::new(state)) }
    }

    /// `problem` continues a sentence that starts with the attribute's name.
    pub(crate) fn invalid(path: &Path, problem: &str) -> Self {
        let detail = format!("`{path}` {}.", problem.trim_end_matches('.'));
        Self::error(format!("Invalid value for {path}"), detail).at(path.clone())
    }

    pub(crate) fn bug(what: impl fmt::Display) -> Self {
        Self::error("Bug in the provider", format!("{what}\n\nPlease report this to the provider's developers."))
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.summary, self.detail)
    }
}

impl std::error::Error for Diagnostic {}

/// A failed create or update. `?` makes one without a state; [`Diagnostic::with_state`] makes one with.
#[derive(Clone, Debug)]
pub struct Failure<M> {
    /// What went wrong.
    pub diagnostic: Diagnostic,
    /// What exists now. After a create the CLI marks it as tainted, and Pulumi discards it.
    pub state: Option<Box<M>>,
}

impl<M, E: Into<Diagnostic>> From<E> for Failure<M> {
    fn from(error: E) -> Self {
        Self { diagnostic: error.into(), state: None }
    }
}
