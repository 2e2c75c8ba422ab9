//! The struct that declares a resource's attributes and holds their values.

use std::any::TypeId;
use std::collections::BTreeMap;

use parking_lot::RwLock;

use crate::Result;
use crate::schema::{Attribute, Dynamic, Fields, Mismatch, Typed};

/// A set of attributes: the configuration and state of a resource, or a nested object. Derive it.
///
/// Each field is a [`Value`](crate::Value) of `String`, `bool`, `i64`, another model, or a [`List`](crate::List) or
/// [`Map`](crate::Map) of these. Its doc comment is its description, to which its limits, default and replace rule are
/// added.
///
/// ```
/// use tfplug::{List, Model, Timeouts, Value};
///
/// /// A message queue.
/// #[derive(Clone, Default, Model)]
/// struct Queue {
///     /// The queue's ID.
///     #[tf(computed, stable, identity)]
///     id: Value<String>,
///     /// The queue's name.
///     #[tf(required, forces_replacement, validate(length(1..=64)))]
///     name: Value<String>,
///     /// How long a message is kept.
///     #[tf(default = "24h", validate(duration()))]
///     retention: Value<String>,
///     /// Who may read.
///     #[tf(optional, validate(items(..=8), each(length(1..))))]
///     readers: Value<List<String>>,
///     #[tf(block)]
///     timeouts: Value<Timeouts>,
/// }
/// ```
///
/// | In `#[tf(...)]` | Meaning |
/// |---|---|
/// | `required`, `optional` | The user must, or may, set it |
/// | `computed` | The provider sets it; with `optional`, only when the user does not |
/// | `default = EXPR` | Optional, with this value when the user sets none |
/// | `sensitive` | The CLI hides it |
/// | `forces_replacement` | A change replaces the object. Whatever is computed in it is also `stable` |
/// | `stable` | An update in place keeps the computed value, even a null, instead of planning it as unknown |
/// | `validate(...)` | [Validators](crate::validators), which are in scope there |
/// | `identity`, `optional_identity` | Part of the resource's identity, which an import must, or may, give |
/// | `block` | A nested model written `x { }` rather than `x = { }` |
/// | `name = "..."` | The attribute's name, if not the field's |
/// | `flatten` | The field is a bare model, whose attributes become this one's |
pub trait Model: Clone + Default + Send + Sync + 'static {
    /// The struct's doc comment.
    const DESCRIPTION: &'static str;

    /// The declarations, in the order of the fields.
    fn declare() -> Vec<Attribute>;

    /// The same, built once. Every call of the protocol needs them several times.
    fn attributes() -> &'static [Attribute] {
        static BUILT: RwLock<BTreeMap<TypeId, &[Attribute]>> = RwLock::new(BTreeMap::new());
        let built = BUILT.read().get(&TypeId::of::<Self>()).copied();
        built.unwrap_or_else(|| {
            // Not under the lock, since nested models come here too.
            let declared = Self::declare();
            *BUILT.write().entry(TypeId::of::<Self>()).or_insert_with(|| declared.leak())
        })
    }

    /// Reads the model. Absent attributes are null, and undeclared ones are dropped.
    fn read_fields(fields: &Fields) -> Result<Self, Mismatch>;

    /// Writes every attribute.
    fn write_fields(&self, fields: &mut Fields);

    /// Reads a state in JSON. Absent attributes are null, and undeclared ones are dropped.
    fn from_json(json: &serde_json::Value) -> Result<Self> {
        Ok(Self::from_dynamic(&Dynamic::from_json(json))?)
    }
}

/// No attributes.
impl Model for () {
    const DESCRIPTION: &'static str = "";

    fn declare() -> Vec<Attribute> {
        Vec::new()
    }

    fn read_fields(_: &Fields) -> Result<Self, Mismatch> {
        Ok(())
    }

    fn write_fields(&self, _: &mut Fields) {}
}
