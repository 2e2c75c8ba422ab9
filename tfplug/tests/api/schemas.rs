use serde_json::json;
use tfplug::{List, Model, Timeouts, Value};

#[derive(Clone, Default, Model)]
struct Shared {
    #[tf(optional, name = "for")]
    owner: Value<String>,
}

/// A queue,
/// of messages.
#[derive(Clone, Default, Model)]
struct Queue {
    #[tf(flatten)]
    shared: Shared,
    /// The order:
    /// - `fifo`
    ///   is strict.
    #[tf(default = "fifo", forces_replacement, validate(one_of(["fifo", "any"])))]
    r#type: Value<String>,
    /// Who may read.
    #[tf(optional, validate(items(1..9), each(length(1..))))]
    readers: Value<List<String>>,
    #[tf(block)]
    timeouts: Value<Timeouts<5>>,
}

#[test]
fn declarations_become_descriptions() {
    assert_eq!(Queue::DESCRIPTION, "A queue, of messages.");
    let described: Vec<_> =
        Queue::attributes().iter().map(|it| format!("{}: {}", it.name(), it.description())).collect();
    let expected = [
        "for: ",
        "type: The order:\n- `fifo` is strict.\n\nMust be one of `fifo`, `any`. Defaults to `fifo`. Changing it forces \
         a replacement.",
        "readers: Who may read. Must have between 1 and 8 items. Must have items that each have at least 1 character.",
        "timeouts: How long each operation may take.",
    ];
    assert_eq!(described, expected);
}

#[test]
fn json_fills_the_model() {
    let queue = Queue::from_json(&json!({ "for": "me", "retired": 1, "timeouts": { "update": "90s" } })).unwrap();
    assert_eq!((queue.shared.owner.as_str(), queue.r#type), (Some("me"), Value::Null));
    assert_eq!((queue.timeouts.update().as_secs(), queue.timeouts.delete().as_secs()), (90, 300));
    let error = Queue::from_json(&json!({ "readers": ["a", 1] })).err().unwrap();
    assert_eq!(error.detail, "`readers[1]` must be a string.");
}
