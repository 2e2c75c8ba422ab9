//! The schema as the CLIs print it.

use serde_json::{Value as Json, json};

use crate::schema::{Attribute, Nesting, Schema};
use crate::{Provider, Registry};

/// The whole schema, in the shape of one provider's entry in `terraform providers schema -json`.
pub fn schema_json<P: Provider>(provider: &P) -> Json {
    let Registry { resources, data_sources, lists } = Registry::of(provider);
    let identities = resources.iter().filter_map(|(name, resource)| Some((*name, identity(&resource.schema())?)));
    without_empty([
        ("provider", schema(&Schema::of::<P::Config>(0))),
        ("resource_schemas", resources.iter().map(|(name, handler)| (*name, schema(&handler.schema()))).collect()),
        (
            "data_source_schemas",
            data_sources.iter().map(|(name, handler)| (*name, schema(&handler.schema()))).collect(),
        ),
        ("list_resource_schemas", lists.iter().map(|(name, handler)| (*name, schema(&handler.schema()))).collect()),
        ("resource_identity_schemas", identities.collect()),
    ])
}

fn schema(schema: &Schema) -> Json {
    json!({ "version": schema.version, "block": block(schema.description, schema.attributes) })
}

fn block(description: &str, members: &[Attribute]) -> Json {
    let nested_block = |member: &Attribute| {
        let (_, inner) = member.ty.nested().filter(|_| member.block)?;
        Some((member.name, json!({ "nesting_mode": "single", "block": block(&member.description(), inner) })))
    };
    without_empty([
        ("attributes", members.iter().filter(|member| !member.block).map(attribute).collect()),
        ("block_types", members.iter().filter_map(nested_block).collect()),
        ("description", description.into()),
        ("description_kind", "markdown".into()),
    ])
}

fn attribute(declared: &Attribute) -> (&'static str, Json) {
    let ty = match declared.ty.nested() {
        None => ("type", declared.ty.to_json()),
        Some((nesting, inner)) => {
            let mode = match nesting {
                Nesting::Single => "single",
                Nesting::List => "list",
                Nesting::Map => "map",
            };
            (
                "nested_type",
                json!({ "attributes": inner.iter().map(attribute).collect::<Json>(), "nesting_mode": mode }),
            )
        }
    };
    let members = [
        ty,
        ("description", declared.description().into()),
        ("description_kind", "markdown".into()),
        ("required", declared.required.into()),
        ("optional", declared.optional.into()),
        ("computed", declared.computed.into()),
        ("sensitive", declared.sensitive.into()),
    ];
    (declared.name, without_empty(members))
}

fn identity(schema: &Schema) -> Option<Json> {
    let part = |part: &Attribute| {
        let members = [
            ("type", part.ty.to_json()),
            ("description", part.documentation.as_str().into()),
            ("required_for_import", part.identity.into()),
            ("optional_for_import", part.optional_identity.into()),
        ];
        (part.name, without_empty(members))
    };
    schema.identity().next()?;
    Some(json!({ "version": 0, "attributes": schema.identity().map(part).collect::<Json>() }))
}

/// The CLIs leave out what is false or empty.
fn without_empty<const N: usize>(members: [(&str, Json); N]) -> Json {
    members.into_iter().filter(|(_, value)| ![json!(false), json!(""), json!({})].contains(value)).collect()
}
