//! What the attribute's texts may be, and the one spelling of each.

use tfplug::schema::Typed;
use tfplug::validators::{Validator, custom};
use tfplug::{Map, Value};

use crate::resources::text::folded;
use crate::service::kubernetes::syntax;

pub const SERVICE_TYPES: [&str; 4] = ["ClusterIP", "NodePort", "LoadBalancer", "Headless_ClusterIP"];
pub const GPU_VENDORS: [&str; 2] = ["nvidia", "amd"];

pub fn rule<T: 'static>(rule: &str, check: fn(&str) -> Result<T, String>) -> Validator<String> {
    custom(rule, move |text: &String| check(text.trim()).map(drop))
}

pub fn object_name() -> Validator<String> {
    rule("be a name of lower-case letters, digits, `-` and `.`", syntax::object_name)
}

pub fn size() -> Validator<String> {
    rule("be a quantity such as `512Mi` or `2Gi`", syntax::mebibytes)
}

pub fn image() -> Validator<String> {
    rule("be an image such as `flink:1.20`", |text| match text {
        "" => Err("it is blank".to_owned()),
        _ if text.contains("://") => Err("it has a scheme".to_owned()),
        _ => text.chars().find(|c| !c.is_ascii_graphic()).map_or(Ok(()), |other| Err(format!("it holds {other:?}"))),
    })
}

pub fn word(words: &'static [&'static str]) -> Validator<String> {
    let rule = format!("be one of `{}`", words.join("`, `"));
    custom(rule, |text: &String| spelled(words, &text.as_str().into()).map(drop).ok_or_else(String::new))
}

pub fn spelled(words: &[&str], written: &Value<String>) -> Option<String> {
    let written = folded(written)?;
    words.iter().find(|word| word.eq_ignore_ascii_case(&written)).map(|word| (*word).to_owned())
}

fn keys<T: Typed>(rule: &str, check: fn(&str) -> Result<(), String>) -> Validator<Map<T>> {
    custom(rule, move |map: &Map<T>| {
        map.keys().try_for_each(|key| check(key.trim()).map_err(|why| format!("for {key:?} {why}")))
    })
}

pub fn variable_names<T: Typed>() -> Validator<Map<T>> {
    keys("have names of letters, digits, `-`, `_` and `.`", syntax::variable)
}

pub fn annotation_keys() -> Validator<Map<String>> {
    keys("have keys such as `team` or `example.com/team`", own_key)
}

pub fn label_keys() -> Validator<Map<String>> {
    keys("have keys such as `team` or `example.com/team`", |key| match key {
        "app" | "component" | "type" => Err("Flink sets that label, and finds its pods by it".to_owned()),
        _ => own_key(key),
    })
}

fn own_key(key: &str) -> Result<(), String> {
    if key.starts_with("terraform-provider-flink/") {
        Err("the prefix is the provider's".to_owned())
    } else {
        syntax::key(key)
    }
}

pub fn mount_path(text: &str) -> Result<String, String> {
    let parts: Vec<_> = text.split('/').filter(|part| !part.is_empty()).collect();
    match parts[..] {
        _ if !text.starts_with('/') || parts.contains(&"..") => Err("it is relative".to_owned()),
        [] | ["opt"] | ["opt", "flink"] | ["opt", "flink", "bin" | "conf" | "lib"] => {
            Err("it would hide Flink".to_owned())
        }
        _ => Ok(format!("/{}", parts.join("/"))),
    }
}

pub fn overrides(text: &str) -> Result<serde_json::Value, String> {
    let parsed: serde_json::Value =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| error.to_string())?;
    if parsed.is_object() { Ok(parsed) } else { Err("it is another kind of value".to_owned()) }
}
