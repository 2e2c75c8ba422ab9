//! Fills a configuration in with its defaults and its computed values.

use crate::schema::{Attribute, Dynamic, Type, Typed};
use crate::{Model, Result};

/// For configurations that are never planned: those of providers, data sources and lists.
pub(crate) fn with_defaults<M: Model>(config: &M) -> Result<M> {
    Ok(M::from_dynamic(&propose(&M::ty(), &config.to_dynamic(), &Dynamic::Null, Computed::Prior))?)
}

/// What becomes of computed values that are neither configured nor stable.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Computed {
    Prior,
    /// Inside an attribute that forces a replacement, where an unknown would make every update one.
    Stable,
    Unknown,
}

pub(super) fn propose(ty: &Type, config: &Dynamic, prior: &Dynamic, computed: Computed) -> Dynamic {
    match (ty, config) {
        (Type::Object(attributes), Dynamic::Map(_)) => {
            let propose_one = |attribute: &Attribute| {
                let computed = match computed {
                    Computed::Unknown if attribute.forces_replacement => Computed::Stable,
                    other => other,
                };
                let stable = (attribute.stable || computed == Computed::Stable) && *prior != Dynamic::Null;
                let (config, prior) = (config.field(attribute.name), prior.field(attribute.name));
                let value = match (config, &attribute.default) {
                    (Dynamic::Null, Some(default)) => propose(&attribute.ty, default, prior, computed),
                    (Dynamic::Null, None) if !attribute.computed => Dynamic::Null,
                    (Dynamic::Null, None) if stable || computed == Computed::Prior => prior.clone(),
                    (Dynamic::Null, None) => Dynamic::Unknown,
                    _ => propose(&attribute.ty, config, prior, computed),
                };
                (attribute.name.to_owned(), value)
            };
            Dynamic::Map(attributes.iter().map(propose_one).collect())
        }
        (Type::List(element), Dynamic::List(items)) => Dynamic::List(
            items.iter().enumerate().map(|(index, item)| propose(element, item, prior.item(index), computed)).collect(),
        ),
        (Type::Map(element), Dynamic::Map(entries)) => Dynamic::Map(
            entries
                .iter()
                .map(|(key, entry)| (key.clone(), propose(element, entry, prior.field(key), computed)))
                .collect(),
        ),
        _ => config.clone(),
    }
}
