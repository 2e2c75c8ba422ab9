//! Which changes force a replacement, going by the declarations.

use crate::Path;
use crate::schema::{Attribute, Dynamic, Type};

pub(super) fn declared_replacements(
    attributes: &[Attribute],
    prior: &Dynamic,
    planned: &Dynamic,
    parent: &Path,
) -> Vec<Path> {
    let paths_of = |attribute: &Attribute| {
        let (prior, planned) = (prior.field(attribute.name), planned.field(attribute.name));
        let path = parent.attribute(attribute.name);
        match (&attribute.ty, prior, planned) {
            (Type::Object(inner), Dynamic::Map(_), Dynamic::Map(_)) if !attribute.forces_replacement => {
                declared_replacements(inner, prior, planned, &path)
            }
            _ if forces(attribute, prior, planned) => vec![path],
            _ => Vec::new(),
        }
    };
    attributes.iter().flat_map(paths_of).collect()
}

/// Whether this change of an attribute forces a replacement, by its own declaration or by one inside it.
fn forces(attribute: &Attribute, prior: &Dynamic, planned: &Dynamic) -> bool {
    prior != planned && (attribute.forces_replacement || forces_inside(&attribute.ty, prior, planned))
}

fn forces_inside(ty: &Type, prior: &Dynamic, planned: &Dynamic) -> bool {
    match ty {
        Type::Object(attributes) => {
            attributes.iter().any(|inner| forces(inner, prior.field(inner.name), planned.field(inner.name)))
        }
        Type::List(element) | Type::Map(element) => [prior, planned].into_iter().any(|side| match side {
            Dynamic::List(items) => {
                (0..items.len()).any(|index| forces_inside(element, prior.item(index), planned.item(index)))
            }
            Dynamic::Map(entries) => {
                entries.keys().any(|key| forces_inside(element, prior.field(key), planned.field(key)))
            }
            Dynamic::Unknown => forces_inside(element, &Dynamic::Null, side),
            _ => false,
        }),
        _ => false,
    }
}
