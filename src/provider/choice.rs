//! Which back end a `provider` block means.

use tfplug::Value;
use tfplug::schema::Typed;

use super::settings::Settings;
use super::variable;
use crate::problem::{Problem, Result};

#[derive(Clone, Copy)]
pub enum Kind {
    Session,
    Aiven,
    Kubernetes,
}

struct Candidate {
    kind: Kind,
    attribute: &'static str,
    /// The environment variable that chooses it where the block names no back end.
    variable: Option<&'static str>,
    example: &'static str,
    /// Null, unknown if any part of it is, or known.
    written: Value<()>,
}

fn candidates(settings: &Settings) -> Vec<Candidate> {
    vec![
        Candidate {
            kind: Kind::Session,
            attribute: "session",
            variable: Some("FLINK_ENDPOINT"),
            example: r#"{ endpoint = "http://localhost:8081" }"#,
            written: outline(&settings.session),
        },
        Candidate {
            kind: Kind::Aiven,
            attribute: "aiven",
            variable: Some("AIVEN_TOKEN"),
            example: "{ api_token = var.aiven_token }",
            written: outline(&settings.aiven),
        },
        Candidate {
            kind: Kind::Kubernetes,
            attribute: "kubernetes",
            variable: None,
            example: r#"{ config_path = "~/.kube/config" }"#,
            written: outline(&settings.kubernetes),
        },
    ]
}

fn outline<T: Typed>(value: &Value<T>) -> Value<()> {
    if value.has_unknown() { Value::Unknown } else { value.as_ref().map(drop) }
}

/// `None` while a setting that decides it is unknown.
pub fn choose(settings: &Settings) -> Result<Option<Kind>> {
    let all = candidates(settings);
    if all.iter().any(|candidate| candidate.written.is_unknown()) {
        return Ok(None);
    }
    let written: Vec<_> = all.iter().filter(|candidate| candidate.written.is_known()).collect();
    let implied: Vec<_> = all.iter().filter(|candidate| candidate.variable.and_then(variable).is_some()).collect();
    match (&written[..], &implied[..]) {
        ([only], _) | ([], [only]) => Ok(Some(only.kind)),
        ([], []) => {
            let detail = format!(
                "Set {}, or write one of these in the provider block:\n\n{}",
                variables(&all).join(" or "),
                examples(&all)
            );
            Err(Problem::new("No back end is configured", detail))
        }
        ([], _) => {
            let detail = format!(
                "Both {} are set. Unset one, or write one of these in the provider block:\n\n{}",
                variables(implied.iter().copied()).join(" and "),
                examples(implied)
            );
            Err(Problem::new("The environment names more than one back end", detail))
        }
        ([_, second, ..], _) => {
            let names: Vec<_> = written.iter().map(|candidate| candidate.attribute).collect();
            let detail = format!(
                "This provider block sets `{}`. Keep one, and give each other back end a provider block with an `alias`.",
                names.join("` and `")
            );
            Err(Problem::new("More than one back end is configured", detail).at(second.attribute))
        }
    }
}

fn variables<'a>(candidates: impl IntoIterator<Item = &'a Candidate>) -> Vec<&'static str> {
    candidates.into_iter().filter_map(|candidate| candidate.variable).collect()
}

fn examples<'a>(candidates: impl IntoIterator<Item = &'a Candidate>) -> String {
    let lines = candidates.into_iter().map(|candidate| format!("  {} = {}", candidate.attribute, candidate.example));
    lines.collect::<Vec<_>>().join("\n")
}
