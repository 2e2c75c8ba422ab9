//! `tracing` events as the JSON lines that `TF_LOG` shows.

use std::fmt::Debug;
use std::io::{Write, stderr};

use serde_json::{Map, Value as Json};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Context, SubscriberExt};

use crate::Provider;

pub fn install<P: Provider>() {
    let setting = ["TF_LOG_PROVIDER", "TF_LOG"].into_iter().find_map(super::variable);
    // Like the CLIs, take any other word, such as JSON, for TRACE.
    let level = setting.map_or(LevelFilter::OFF, |word| match word.parse() {
        Ok(level) if word.chars().all(char::is_alphabetic) => level,
        _ => LevelFilter::TRACE,
    });
    let targets = [P::log_targets(), vec!["tfplug"]].concat();
    let filter = filter_fn(move |metadata| {
        let inside = |target| {
            metadata.target().strip_prefix(target).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
        };
        *metadata.level() <= level && targets.iter().copied().any(inside)
    });
    let subscriber = tracing_subscriber::registry().with(JsonLines(P::redact)).with(filter.with_max_level_hint(level));
    // This fails only if the provider has installed a subscriber of its own.
    let _ = tracing::subscriber::set_global_default(subscriber);
    // The standard hook would print the message unredacted.
    std::panic::set_hook(Box::new(|panic| drop(writeln!(stderr(), "[ERROR] {}", P::redact(&panic.to_string())))));
}

struct JsonLines(fn(&str) -> String);

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line { members: Map::new(), redact: self.0 };
        event.record(&mut line);
        let metadata = event.metadata();
        let standard = [
            ("@level", metadata.level().as_str().to_lowercase()),
            ("@module", metadata.target().to_owned()),
            // The CLIs parse a line only if it has exactly six fractional digits.
            ("@timestamp", format!("{:.6}", jiff::Timestamp::now())),
        ];
        line.members.extend(standard.map(|(key, value)| (key.to_owned(), value.into())));
        let _ = stderr().write_all(format!("{}\n", Json::Object(line.members)).as_bytes());
    }
}

struct Line {
    members: Map<String, Json>,
    redact: fn(&str) -> String,
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        let key = if field.name() == "message" { "@message" } else { field.name() };
        self.members.insert(key.to_owned(), (self.redact)(value).into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
