use std::collections::BTreeMap;
use std::fmt;
use std::process::ExitStatus;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;

/// The [`Output`] of a command that may have failed.
#[must_use = "follow with `succeeded` or `failed_with`"]
#[derive(Clone, Debug)]
pub struct Outcome(pub Output);

/// What a command reported. It displays as a person would have read it.
#[derive(Clone, Debug)]
pub struct Output {
    pub status: ExitStatus,
    /// Both output streams as they were written.
    pub raw: String,
    /// From commands run with `-json`, without the warning about development overrides.
    pub diagnostics: Vec<Diagnostic>,
    /// The planned action by address: `create`, `update`, `replace`, `delete`, `import` or `move`.
    pub changes: BTreeMap<String, String>,
    readable: String,
}

/// An error or a warning, exactly as the provider worded it.
#[derive(Clone, Debug, Deserialize)]
pub struct Diagnostic {
    pub severity: String,
    pub summary: String,
    #[serde(default)]
    pub detail: String,
    /// The resource that it is about.
    pub address: Option<String>,
}

impl Outcome {
    pub fn succeeded(self) -> Result<Output> {
        let Self(output) = self;
        ensure!(output.status.success(), "the command ended with {}:\n{output}", output.status);
        Ok(output)
    }

    /// Fails unless the command failed and its errors hold every phrase, however the lines were wrapped.
    pub fn failed_with(self, phrases: &[&str]) -> Result<Output> {
        let Self(output) = self;
        ensure!(!output.status.success(), "the command should have failed with {phrases:?}:\n{output}");
        // A command without `-json` has only its text.
        let errors = if output.diagnostics.is_empty() { output.readable.clone() } else { output.errors() };
        output.check_holds(&errors, phrases)
    }
}

impl Output {
    pub(super) fn parse(status: ExitStatus, raw: &str) -> Result<Self> {
        let (diagnostics, changes, readable) = Default::default();
        let mut output = Self { status, raw: raw.to_owned(), diagnostics, changes, readable };
        for line in raw.lines() {
            match serde_json::from_str::<Value>(line) {
                Ok(event) if event["@message"].is_string() => output.add(&event)?,
                _ => output.readable += &format!("{line}\n"),
            }
        }
        Ok(output)
    }

    fn add(&mut self, event: &Value) -> Result<()> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        if event["type"] == "diagnostic" {
            let diagnostic = Diagnostic::deserialize(&event["diagnostic"])?;
            if !diagnostic.summary.starts_with("Provider development overrides") {
                self.readable += &format!("{}\n{}\n", text(&event["@message"]), diagnostic.detail);
                self.diagnostics.push(diagnostic);
            }
            return Ok(());
        }
        if event["type"] == "planned_change" {
            self.changes.insert(text(&event["change"]["resource"]["addr"]), text(&event["change"]["action"]));
        }
        self.readable += &format!("{}\n", text(&event["@message"]));
        Ok(())
    }

    /// Fails unless the warnings hold every phrase.
    pub fn warned_of(self, phrases: &[&str]) -> Result<Self> {
        let warnings = self.warnings();
        self.check_holds(&warnings, phrases)
    }

    /// The planned action for an address, or `none`.
    pub fn action(&self, address: &str) -> &str {
        self.changes.get(address).map_or("none", String::as_str)
    }

    /// The summary and detail of every error.
    pub fn errors(&self) -> String {
        self.text_of("error")
    }

    /// The summary and detail of every warning.
    pub fn warnings(&self) -> String {
        self.text_of("warning")
    }

    fn text_of(&self, severity: &str) -> String {
        let matching = self.diagnostics.iter().filter(|diagnostic| diagnostic.severity == severity);
        matching.map(|diagnostic| format!("{}\n\n{}\n", diagnostic.summary, diagnostic.detail)).collect()
    }

    fn check_holds(self, text: &str, phrases: &[&str]) -> Result<Self> {
        let unwrap = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        for phrase in phrases {
            ensure!(unwrap(text).contains(&unwrap(phrase)), "expected to read {phrase:?}:\n{self}");
        }
        Ok(self)
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.readable)
    }
}
