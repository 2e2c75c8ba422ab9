//! What the provider tells its user when something is wrong: an error or, where the work went on, a warning.

use std::fmt;

/// The result of everything that can end in a diagnostic.
pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// One diagnostic. The detail says what happened and what to do next, a paragraph for each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub summary: String,
    pub detail: String,
    /// The attribute of the resource at hand that is at fault.
    pub attribute: Option<&'static str>,
}

impl Problem {
    pub fn new(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { summary: summary.into(), detail: detail.into(), attribute: None }
    }

    pub fn at(self, attribute: &'static str) -> Self {
        Self { attribute: Some(attribute), ..self }
    }

    /// Whether the detail has these words, which are given in lower case, so that advice need not be repeated.
    pub fn mentions(&self, words: &str) -> bool {
        self.detail.to_lowercase().contains(words)
    }

    /// Adds a paragraph to the detail.
    pub fn and(self, paragraph: impl fmt::Display) -> Self {
        Self { detail: format!("{}\n\n{paragraph}", self.detail), ..self }
    }
}

/// Sets text off from the prose, which also keeps Terraform from wrapping it.
pub fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.summary, self.detail)
    }
}

impl std::error::Error for Problem {}
