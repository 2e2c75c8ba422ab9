//! Between the crate's types and the protocol's.

use super::proto;
use crate::dynamic::unreadable;
use crate::path::Step;
use crate::schema::{Attribute, Dynamic, Nesting, Schema, Typed};
use crate::{Diagnostic, Model, Path, Result, Severity};

/// An absent value is null: Pulumi's bridge leaves out what Terraform sends as null.
pub fn decode(value: &Option<proto::DynamicValue>) -> Result<Dynamic> {
    match value {
        Some(value) if !value.msgpack.is_empty() => Dynamic::from_msgpack(&value.msgpack),
        Some(value) if !value.json.is_empty() => Ok(Dynamic::from_json(&json(&value.json)?)),
        _ => Ok(Dynamic::Null),
    }
}

/// A configuration. If it is null, so is each attribute.
pub fn config<M: Model>(value: &Option<proto::DynamicValue>) -> Result<M> {
    Ok(M::from_dynamic(&decode(value)?)?)
}

/// A state or a plan, which is null where there is no object.
pub fn object<M: Model>(value: &Option<proto::DynamicValue>) -> Result<Option<M>> {
    match decode(value)? {
        Dynamic::Null => Ok(None),
        value => Ok(Some(M::from_dynamic(&value)?)),
    }
}

pub fn raw_state(raw: &Option<proto::RawState>) -> Result<serde_json::Value> {
    json(raw.as_ref().map_or(&[], |raw| &raw.json))
}

fn json(bytes: &[u8]) -> Result<serde_json::Value> {
    serde_json::from_slice(bytes).map_err(|_| unreadable("JSON"))
}

pub fn encode(value: &Dynamic) -> Option<proto::DynamicValue> {
    Some(proto::DynamicValue { msgpack: value.to_msgpack(), json: Vec::new() })
}

/// The identity within a state, if the model has one and any of it is set.
pub fn identity<M: Model>(state: &Dynamic) -> Option<proto::IdentityData> {
    let schema = Schema::of::<M>(0);
    schema.identity().find(|part| *state.field(part.name) != Dynamic::Null)?;
    let parts = schema.identity().map(|part| (part.name.to_owned(), state.field(part.name).clone()));
    Some(proto::IdentityData { data: encode(&Dynamic::Map(parts.collect())) })
}

pub fn path(path: &Path) -> proto::AttributePath {
    let selector = |step: &Step| match step {
        Step::Attribute(name) => proto::Selector::Attribute(name.clone()),
        Step::Key(key) => proto::Selector::Key(key.clone()),
        Step::Index(index) => proto::Selector::Index(*index as i64),
    };
    proto::AttributePath { steps: path.0.iter().map(|step| proto::Step { selector: Some(selector(step)) }).collect() }
}

pub fn diagnostic(diagnostic: &Diagnostic, redact: fn(&str) -> String) -> proto::Diagnostic {
    proto::Diagnostic {
        severity: match diagnostic.severity {
            Severity::Error => proto::ERROR,
            Severity::Warning => proto::WARNING,
        },
        summary: redact(&diagnostic.summary),
        detail: redact(&diagnostic.detail),
        attribute: diagnostic.path.as_ref().map(path),
    }
}

pub fn schema(schema: &Schema) -> proto::Schema {
    proto::Schema { version: schema.version, block: Some(block(schema.description.to_owned(), schema.attributes)) }
}

fn block(description: String, members: &[Attribute]) -> proto::Block {
    let nested_block = |member: &Attribute| {
        let (_, inner) = member.ty.nested().filter(|_| member.block)?;
        let block = Some(block(member.description(), inner));
        Some(proto::NestedBlock { type_name: member.name.to_owned(), block, nesting: Nesting::Single as i32 })
    };
    proto::Block {
        attributes: members.iter().filter(|member| !member.block).map(attribute).collect(),
        block_types: members.iter().filter_map(nested_block).collect(),
        description,
        description_kind: proto::MARKDOWN,
    }
}

fn attribute(declared: &Attribute) -> proto::Attribute {
    let nested_type = declared.ty.nested().map(|(nesting, inner)| proto::Object {
        attributes: inner.iter().map(attribute).collect(),
        nesting: nesting as i32,
    });
    proto::Attribute {
        name: declared.name.to_owned(),
        ty: if nested_type.is_some() { Vec::new() } else { declared.ty.to_json().to_string().into() },
        description: declared.description(),
        required: declared.required,
        optional: declared.optional,
        computed: declared.computed,
        sensitive: declared.sensitive,
        description_kind: proto::MARKDOWN,
        nested_type,
    }
}

pub fn identity_schema(schema: &Schema) -> Option<proto::IdentitySchema> {
    let part = |part: &Attribute| proto::IdentityAttribute {
        name: part.name.to_owned(),
        ty: part.ty.to_json().to_string().into(),
        required_for_import: part.identity,
        optional_for_import: part.optional_identity,
        description: part.documentation.clone(),
    };
    schema.identity().next()?;
    Some(proto::IdentitySchema { attributes: schema.identity().map(part).collect() })
}
