//! Between the text that users write and the values that it stands for.

use std::time::Duration;

use tfplug::Value;
use tfplug::validators::{Validator, custom};

use crate::ledger::{SavepointFormat, UpgradeMode};

/// A value that is written as one of a few words, in any case. Pulumi's docs turn `last_state` into `lastState`.
pub trait Word: Copy + PartialEq + 'static {
    const WORDS: &'static [(&'static str, Self)];

    fn parse(written: &Value<String>) -> Option<Self> {
        let word = written.as_str()?.trim().to_lowercase().replace(['-', '_'], "");
        Self::WORDS.iter().find(|(known, _)| known.replace('_', "") == word).map(|(_, value)| *value)
    }

    fn spell(self) -> Value<String> {
        Self::WORDS.iter().find(|(_, value)| *value == self).map(|(word, _)| (*word).to_owned()).into()
    }

    fn validator() -> Validator<String> {
        let words: Vec<_> = Self::WORDS.iter().map(|(word, _)| *word).collect();
        custom(format!("be one of `{}`", words.join("`, `")), |text: &String| {
            Self::parse(&text.as_str().into()).map(drop).ok_or_else(String::new)
        })
    }
}

impl Word for UpgradeMode {
    const WORDS: &'static [(&'static str, Self)] =
        &[("savepoint", Self::Savepoint), ("last_state", Self::LastState), ("stateless", Self::Stateless)];
}

impl Word for SavepointFormat {
    const WORDS: &'static [(&'static str, Self)] = &[("native", Self::Native), ("canonical", Self::Canonical)];
}

pub fn trimmed(written: &Value<String>) -> Option<String> {
    written.as_str().map(|text| text.trim().to_owned())
}

/// An ID or a checksum, in which neither case nor surrounding space counts.
pub fn folded(written: &Value<String>) -> Option<String> {
    written.as_str().map(|text| text.trim().to_ascii_lowercase())
}

pub fn duration(written: &Value<String>) -> Option<Duration> {
    tfplug::parse_duration(written.as_str()?).ok()
}

/// A Go duration, spelled as the defaults are.
pub fn spell_duration(duration: Duration) -> Value<String> {
    match (duration.as_secs(), duration.subsec_nanos()) {
        (seconds @ 60.., 0) if seconds % 60 == 0 => format!("{}m", seconds / 60),
        _ => format!("{}s", duration.as_secs_f64()),
    }
    .into()
}

/// One line that is not blank. Flink takes an empty savepoint path to mean "start without state".
pub fn one_line() -> Validator<String> {
    custom("be one line of text", |text: &String| match text.trim() {
        "" => Err("it is blank. To leave it out, write `null`".to_owned()),
        line if line.contains(char::is_control) => Err("it holds a line break or another control character".to_owned()),
        _ => Ok(()),
    })
}

pub fn hexadecimal(digits: usize) -> Validator<String> {
    custom(format!("be {digits} hexadecimal digits"), move |text: &String| match text.trim() {
        hex if !hex.chars().all(|c| c.is_ascii_hexdigit()) => Err("it holds other characters".to_owned()),
        hex if hex.len() != digits => Err(format!("it has {}", hex.len())),
        _ => Ok(()),
    })
}

/// A relative path would depend on where each Flink process happened to be started.
pub fn directory() -> Validator<String> {
    custom("be an absolute path or a URL such as `s3://bucket/savepoints`", |text: &String| {
        let text = text.trim();
        let path = text.split_once(':').filter(|(scheme, _)| !scheme.contains('/')).map_or(text, |(_, path)| path);
        let has_host = text.to_lowercase().strip_prefix("file://").is_some_and(|rest| !rest.starts_with('/'));
        match path.trim_end_matches('/') {
            _ if has_host => Err("a `file:` URL needs three slashes".to_owned()),
            "" => Err("it names no directory".to_owned()),
            path if path.starts_with('/') => Ok(()),
            _ => Err("it is relative".to_owned()),
        }
    })
}

/// An ID of the catalog, as opposed to the composite `id` that holds it.
pub fn plain_id() -> Validator<String> {
    custom("be an ID of at most 36 characters", |text: &String| match text.trim() {
        "" => Err("it is blank".to_owned()),
        id if id.contains('/') => {
            Err("it holds a `/`. Refer to the attribute that ends in `_id`, not to `id`".to_owned())
        }
        id if id.chars().count() > 36 => Err(format!("it has {}", id.chars().count())),
        _ => Ok(()),
    })
}
