//! Limits on configured values, for `#[tf(validate(...))]`. Each also describes itself in the docs.
//!
//! They see known values only: the CLI validates again once an unknown becomes known. Their messages never quote the
//! value, which may be a secret.

use std::ops::{Bound, RangeBounds, RangeInclusive};

use crate::schema::{Dynamic, Typed};
use crate::{Diagnostic, List, Map, Path, Value, parse_duration};

type Check<T> = Box<dyn Fn(&T, &Path, &mut Vec<Diagnostic>) + Send + Sync>;

/// A rule for values of type `T`.
pub struct Validator<T> {
    /// Completes "Must".
    pub(crate) rule: String,
    pub(crate) check: Check<T>,
}

impl<T: Typed> Validator<T> {
    pub(crate) fn untyped(self) -> Validator<Dynamic> {
        let check: Check<Dynamic> = Box::new(move |value, path, problems| {
            if let Ok(Value::Known(value)) = Value::from_dynamic(value) {
                (self.check)(&value, path, problems);
            }
        });
        Validator { rule: self.rule, check }
    }
}

/// A rule of your own. `rule` completes "Must", as "be an absolute URL" does, and `check` says what is wrong, as "it
/// has no scheme" does.
pub fn custom<T>(
    rule: impl Into<String>,
    check: impl Fn(&T) -> Result<(), String> + Send + Sync + 'static,
) -> Validator<T> {
    let rule = rule.into();
    let demand = format!("must {rule}");
    let check: Check<T> = Box::new(move |value, path, problems| match check(value) {
        Ok(()) => {}
        Err(cause) if cause.is_empty() => problems.push(Diagnostic::invalid(path, &demand)),
        Err(cause) => problems.push(Diagnostic::invalid(path, &format!("{demand}, but {cause}"))),
    });
    Validator { rule, check }
}

/// Limits the length of a string, in Unicode characters.
pub fn length(limits: impl RangeBounds<i64>) -> Validator<String> {
    counted(limits, "character", |text: &String| text.chars().count())
}

/// Limits the number of elements in a list or a map.
pub fn items<C: Collection>(limits: impl RangeBounds<i64>) -> Validator<C> {
    counted(limits, "item", |collection: &C| collection.elements(&Path::default()).count())
}

/// Limits a number.
pub fn range(limits: impl RangeBounds<i64>) -> Validator<i64> {
    let limits = inclusive(limits);
    custom(format!("be {}", describe(&limits)), move |number| ensure(limits.contains(number), String::new))
}

/// Allows only these strings.
pub fn one_of(choices: impl IntoIterator<Item = impl ToString>) -> Validator<String> {
    let choices: Vec<String> = choices.into_iter().map(|choice| choice.to_string()).collect();
    custom(format!("be one of `{}`", choices.join("`, `")), move |text: &String| {
        ensure(choices.contains(text), || {
            let near = choices.iter().any(|choice| choice.eq_ignore_ascii_case(text.trim()));
            if near { "it differs in case or spaces".to_owned() } else { String::new() }
        })
    })
}

/// Allows what [`parse_duration`] does.
pub fn duration() -> Validator<String> {
    custom("be a duration such as `90s` or `1h30m`", |text: &String| {
        parse_duration(text).map(drop).map_err(|error| error.to_string())
    })
}

/// Applies a validator to each known element of a list or a map.
pub fn each<C: Collection>(validator: Validator<C::Element>) -> Validator<C> {
    let rule = format!("have items that each {}", plural(&validator.rule));
    let check: Check<C> = Box::new(move |collection, path, problems| {
        for (path, element) in collection.elements(path) {
            if let Value::Known(element) = element {
                (validator.check)(element, &path, problems);
            }
        }
    });
    Validator { rule, check }
}

/// A [`List`] or a [`Map`].
pub trait Collection: 'static {
    /// The type of the elements.
    type Element: 'static;

    /// The elements, with their places under `path`.
    fn elements(&self, path: &Path) -> impl Iterator<Item = (Path, &Value<Self::Element>)>;
}

impl<T: 'static> Collection for List<T> {
    type Element = T;

    fn elements(&self, path: &Path) -> impl Iterator<Item = (Path, &Value<T>)> {
        self.iter().enumerate().map(|(index, element)| (path.index(index), element))
    }
}

impl<T: 'static> Collection for Map<T> {
    type Element = T;

    fn elements(&self, path: &Path) -> impl Iterator<Item = (Path, &Value<T>)> {
        self.iter().filter(|(_, element)| !element.is_null()).map(|(key, element)| (path.key(key), element))
    }
}

/// The rule for several things: "be" becomes "are", and other verbs stay.
fn plural(rule: &str) -> String {
    rule.strip_prefix("be ").map_or_else(|| rule.to_owned(), |rest| format!("are {rest}"))
}

fn counted<T: 'static>(limits: impl RangeBounds<i64>, unit: &str, count: fn(&T) -> usize) -> Validator<T> {
    let limits = inclusive(limits);
    let last_named = if *limits.end() == i64::MAX { limits.start() } else { limits.end() };
    let ending = if *last_named == 1 { "" } else { "s" };
    custom(format!("have {} {unit}{ending}", describe(&limits)), move |value| {
        let count = count(value);
        ensure(limits.contains(&(count as i64)), || format!("it has {count}"))
    })
}

fn ensure(holds: bool, cause: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(cause()) }
}

fn inclusive(limits: impl RangeBounds<i64>) -> RangeInclusive<i64> {
    let close = |bound: Bound<&i64>, inwards, open| match bound {
        Bound::Included(limit) => *limit,
        Bound::Excluded(limit) => limit.saturating_add(inwards),
        Bound::Unbounded => open,
    };
    close(limits.start_bound(), 1, i64::MIN)..=close(limits.end_bound(), -1, i64::MAX)
}

fn describe(limits: &RangeInclusive<i64>) -> String {
    match (*limits.start(), *limits.end()) {
        (least, i64::MAX) => format!("at least {least}"),
        (i64::MIN, most) => format!("at most {most}"),
        (least, most) if least == most => format!("exactly {least}"),
        (least, most) => format!("between {least} and {most}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::Model;

    #[derive(Clone, Default, Model)]
    struct Limited {
        #[tf(optional, validate(length(2..=3)))]
        text: Value<String>,
        #[tf(optional, validate(range(..10)))]
        number: Value<i64>,
        #[tf(optional, validate(one_of(["on", "off"])))]
        mode: Value<String>,
        #[tf(optional, validate(items(..=1), each(duration())))]
        waits: Value<Map<String>>,
        #[tf(optional)]
        parts: Value<List<Part>>,
    }

    #[derive(Clone, Default, Model)]
    struct Part {
        #[tf(required)]
        name: Value<String>,
    }

    fn problems(config: &Limited) -> Vec<String> {
        let mut problems = Vec::new();
        Limited::ty().validate(&config.to_dynamic(), &Path::default(), &mut problems);
        problems.into_iter().map(|problem| problem.detail).collect()
    }

    fn problems_in(json: Json) -> Vec<String> {
        problems(&Limited::from_json(&json).unwrap())
    }

    #[test]
    fn values_at_the_limits_and_unknown_ones_pass() {
        let limits = json!({ "text": "計計計", "number": 9, "mode": "on", "waits": { "a": "1s", "b": null } });
        assert_eq!(problems_in(limits), [""; 0]);
        let unknown = Limited { text: Value::Unknown, parts: vec![Value::Unknown].into(), ..Limited::default() };
        assert_eq!(problems(&unknown), [""; 0]);
    }

    #[test]
    fn every_problem_is_reported_with_its_place() {
        let waits = json!({ "a": "1s", "b.c": "5" });
        assert_eq!(
            problems_in(json!({ "text": "計", "number": 10, "mode": "On ", "waits": waits, "parts": [null, {}] })),
            [
                "`text` must have between 2 and 3 characters, but it has 1.",
                "`number` must be at most 9.",
                "`mode` must be one of `on`, `off`, but it differs in case or spaces.",
                "`waits` must have at most 1 item, but it has 2.",
                "`waits[\"b.c\"]` must be a duration such as `90s` or `1h30m`, but a number has no unit (ns, us, ms, s, \
                 m or h).",
                "`parts[0]` must not be null; leave it out of the list.",
                "`parts[1].name` is required, and must not be null.",
            ]
        );
    }
}
