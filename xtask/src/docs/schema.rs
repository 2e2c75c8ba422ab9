//! One provider's entry in `terraform providers schema -json`, as far as the pages need it.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Provider {
    pub provider: Schema,
    #[serde(default)]
    pub resource_schemas: BTreeMap<String, Schema>,
    #[serde(default)]
    pub data_source_schemas: BTreeMap<String, Schema>,
    #[serde(default)]
    pub list_resource_schemas: BTreeMap<String, Schema>,
}

#[derive(Deserialize)]
pub struct Schema {
    pub block: Block,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Block {
    pub description: String,
    pub attributes: BTreeMap<String, Attribute>,
    pub block_types: BTreeMap<String, Schema>,
}

#[derive(Deserialize)]
pub struct Attribute {
    #[serde(flatten)]
    pub shape: Shape,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub required: bool,
    #[serde(default)]
    pub optional: bool,
    #[serde(default)]
    pub sensitive: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    Type(Type),
    NestedType(Nested),
}

#[derive(Deserialize)]
pub struct Nested {
    pub nesting_mode: String,
    #[serde(flatten)]
    pub block: Block,
}

/// `"string"`, `["list", "string"]` or `["object", {"name": "string"}]`.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Type {
    Primitive(String),
    Collection(String, Box<Type>),
    Object(serde::de::IgnoredAny, BTreeMap<String, Type>),
}
