//! The usual `timeouts` block.

use std::time::Duration;

use crate::schema::{Attribute, Fields, Mismatch, Typed, read_field};
use crate::{Model, Value, parse_duration, validators};

const OPERATIONS: [&str; 4] = ["create", "read", "update", "delete"];

/// `timeouts { create, read, update, delete }`, declared as `#[tf(block)] timeouts: Value<Timeouts>`.
///
/// The handler enforces it, as only the handler knows where giving up is safe.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timeouts<const DEFAULT_MINUTES: u64 = 20>([Value<String>; 4]);

impl<const DEFAULT_MINUTES: u64> Value<Timeouts<DEFAULT_MINUTES>> {
    /// The time allowed for a create.
    pub fn create(&self) -> Duration {
        self.limit(0)
    }

    /// The time allowed for a read.
    pub fn read(&self) -> Duration {
        self.limit(1)
    }

    /// The time allowed for an update.
    pub fn update(&self) -> Duration {
        self.limit(2)
    }

    /// The time allowed for a delete.
    pub fn delete(&self) -> Duration {
        self.limit(3)
    }

    fn limit(&self, operation: usize) -> Duration {
        let written = self.known().and_then(|timeouts| parse_duration(timeouts.0[operation].as_str()?).ok());
        written.unwrap_or(Duration::from_secs(DEFAULT_MINUTES * 60))
    }
}

impl<const DEFAULT_MINUTES: u64> Model for Timeouts<DEFAULT_MINUTES> {
    const DESCRIPTION: &'static str = "How long each operation may take.";

    fn declare() -> Vec<Attribute> {
        let declare = |name| {
            let documentation = format!("The time allowed to {name} the resource, by default `{DEFAULT_MINUTES}m`.");
            Value::<String>::declare(name, &documentation).optional().validate(validators::duration()).finish()
        };
        OPERATIONS.map(declare).into()
    }

    fn read_fields(fields: &Fields) -> Result<Self, Mismatch> {
        let [create, read, update, delete] = OPERATIONS.map(|name| read_field(fields, name));
        Ok(Self([create?, read?, update?, delete?]))
    }

    fn write_fields(&self, fields: &mut Fields) {
        fields.extend(OPERATIONS.iter().zip(&self.0).map(|(name, value)| (name.to_string(), value.to_dynamic())));
    }
}
