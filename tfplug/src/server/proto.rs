//! The messages of `tfplugin6.proto` that are used here, with the fields that are used. The numbers are the published
//! ones; the names are shortened, and messages of the same shape are written once.

use std::collections::BTreeMap;

use prost::{Message, Oneof};

pub const MARKDOWN: i32 = 1;
pub const ERROR: i32 = 1;
pub const WARNING: i32 = 2;

/// Declares messages as `tag name: Type [prost's kind]`.
macro_rules! messages {
    ($($message:ident { $($tag:literal $field:ident: $ty:ty [$($kind:tt)*])* })*) => {$(
        #[derive(Clone, PartialEq, Message)]
        pub struct $message {
            $(#[prost($($kind)*, tag = $tag)] pub $field: $ty,)*
        }
    )*};
}

#[derive(Clone, PartialEq, Message)]
pub struct Step {
    #[prost(oneof = "Selector", tags = "1, 2, 3")]
    pub selector: Option<Selector>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Selector {
    #[prost(string, tag = "1")]
    Attribute(String),
    #[prost(string, tag = "2")]
    Key(String),
    #[prost(int64, tag = "3")]
    Index(i64),
}

messages! {
    DynamicValue {
        1 msgpack: Vec<u8> [bytes]
        2 json: Vec<u8> [bytes]
    }
    RawState {
        1 json: Vec<u8> [bytes]
    }
    IdentityData {
        1 data: Option<DynamicValue> [message]
    }
    AttributePath {
        1 steps: Vec<Step> [message, repeated]
    }
    Diagnostic {
        1 severity: i32 [int32]
        2 summary: String [string]
        3 detail: String [string]
        4 attribute: Option<AttributePath> [message]
    }

    Schema {
        1 version: i64 [int64]
        2 block: Option<Block> [message]
    }
    Block {
        2 attributes: Vec<Attribute> [message, repeated]
        3 block_types: Vec<NestedBlock> [message, repeated]
        4 description: String [string]
        5 description_kind: i32 [int32]
    }
    Attribute {
        1 name: String [string]
        2 ty: Vec<u8> [bytes]
        3 description: String [string]
        4 required: bool [bool]
        5 optional: bool [bool]
        6 computed: bool [bool]
        7 sensitive: bool [bool]
        8 description_kind: i32 [int32]
        10 nested_type: Option<Object> [message]
    }
    NestedBlock {
        1 type_name: String [string]
        2 block: Option<Block> [message]
        3 nesting: i32 [int32]
    }
    Object {
        1 attributes: Vec<Attribute> [message, repeated]
        3 nesting: i32 [int32]
    }
    IdentitySchema {
        2 attributes: Vec<IdentityAttribute> [message, repeated]
    }
    IdentityAttribute {
        1 name: String [string]
        2 ty: Vec<u8> [bytes]
        3 required_for_import: bool [bool]
        4 optional_for_import: bool [bool]
        5 description: String [string]
    }
    ServerCapabilities {
        1 plan_destroy: bool [bool]
        2 get_provider_schema_optional: bool [bool]
        3 move_resource_state: bool [bool]
    }
    TypeName {
        1 type_name: String [string]
    }

    MetadataResponse {
        1 server_capabilities: Option<ServerCapabilities> [message]
        2 diagnostics: Vec<Diagnostic> [message, repeated]
        3 data_sources: Vec<TypeName> [message, repeated]
        4 resources: Vec<TypeName> [message, repeated]
        7 list_resources: Vec<TypeName> [message, repeated]
    }
    SchemaResponse {
        1 provider: Option<Schema> [message]
        2 resources: BTreeMap<String, Schema> [btree_map = "string, message"]
        3 data_sources: BTreeMap<String, Schema> [btree_map = "string, message"]
        4 diagnostics: Vec<Diagnostic> [message, repeated]
        6 server_capabilities: Option<ServerCapabilities> [message]
        9 list_resources: BTreeMap<String, Schema> [btree_map = "string, message"]
    }
    IdentitySchemasResponse {
        1 schemas: BTreeMap<String, IdentitySchema> [btree_map = "string, message"]
        2 diagnostics: Vec<Diagnostic> [message, repeated]
    }
    ValidateProviderRequest {
        1 config: Option<DynamicValue> [message]
    }
    ValidateProviderResponse {
        2 diagnostics: Vec<Diagnostic> [message, repeated]
    }
    ConfigureRequest {
        1 terraform_version: String [string]
        2 config: Option<DynamicValue> [message]
    }
    // The request of ReadDataSource and of the three other validations.
    ConfigRequest {
        1 type_name: String [string]
        2 config: Option<DynamicValue> [message]
    }
    // The response of ConfigureProvider and of those validations.
    DiagnosticsResponse {
        1 diagnostics: Vec<Diagnostic> [message, repeated]
    }
    // The request of UpgradeResourceState and UpgradeResourceIdentity.
    UpgradeRequest {
        1 type_name: String [string]
        2 version: i64 [int64]
        3 raw: Option<RawState> [message]
    }
    // The response of UpgradeResourceState and ReadDataSource.
    StateResponse {
        1 state: Option<DynamicValue> [message]
        2 diagnostics: Vec<Diagnostic> [message, repeated]
    }
    UpgradeIdentityResponse {
        1 identity: Option<IdentityData> [message]
        2 diagnostics: Vec<Diagnostic> [message, repeated]
    }
    ReadRequest {
        1 type_name: String [string]
        2 state: Option<DynamicValue> [message]
        3 private: Vec<u8> [bytes]
        6 identity: Option<IdentityData> [message]
    }
    ReadResponse {
        1 state: Option<DynamicValue> [message]
        2 diagnostics: Vec<Diagnostic> [message, repeated]
        3 private: Vec<u8> [bytes]
        5 identity: Option<IdentityData> [message]
    }
    PlanRequest {
        1 type_name: String [string]
        2 prior: Option<DynamicValue> [message]
        3 proposed: Option<DynamicValue> [message]
        4 config: Option<DynamicValue> [message]
        5 private: Vec<u8> [bytes]
        8 identity: Option<IdentityData> [message]
    }
    PlanResponse {
        1 planned: Option<DynamicValue> [message]
        2 requires_replace: Vec<AttributePath> [message, repeated]
        3 private: Vec<u8> [bytes]
        4 diagnostics: Vec<Diagnostic> [message, repeated]
        7 identity: Option<IdentityData> [message]
    }
    ApplyRequest {
        1 type_name: String [string]
        2 prior: Option<DynamicValue> [message]
        3 planned: Option<DynamicValue> [message]
        5 private: Vec<u8> [bytes]
    }
    ApplyResponse {
        1 state: Option<DynamicValue> [message]
        2 private: Vec<u8> [bytes]
        3 diagnostics: Vec<Diagnostic> [message, repeated]
        5 identity: Option<IdentityData> [message]
    }
    ImportRequest {
        1 type_name: String [string]
        2 id: String [string]
        4 identity: Option<IdentityData> [message]
    }
    Imported {
        1 type_name: String [string]
        2 state: Option<DynamicValue> [message]
        3 private: Vec<u8> [bytes]
        4 identity: Option<IdentityData> [message]
    }
    ImportResponse {
        1 imported: Vec<Imported> [message, repeated]
        2 diagnostics: Vec<Diagnostic> [message, repeated]
    }
    MoveRequest {
        2 source_type_name: String [string]
        3 source_version: i64 [int64]
        4 source_state: Option<RawState> [message]
        5 type_name: String [string]
    }
    MoveResponse {
        1 state: Option<DynamicValue> [message]
        2 diagnostics: Vec<Diagnostic> [message, repeated]
        3 private: Vec<u8> [bytes]
        4 identity: Option<IdentityData> [message]
    }
    ListRequest {
        1 type_name: String [string]
        2 config: Option<DynamicValue> [message]
        3 include_resource_object: bool [bool]
        4 limit: i64 [int64]
    }
    ListEvent {
        1 identity: Option<IdentityData> [message]
        2 display_name: String [string]
        3 resource_object: Option<DynamicValue> [message]
        4 diagnostics: Vec<Diagnostic> [message, repeated]
    }
}

/// The answer to a call, which can carry diagnostics.
pub trait Reply: Default + Send + 'static {
    fn set_diagnostics(&mut self, diagnostics: Vec<Diagnostic>);
}

macro_rules! replies {
    ($($message:ident)*) => {$(
        impl Reply for $message {
            fn set_diagnostics(&mut self, diagnostics: Vec<Diagnostic>) {
                self.diagnostics = diagnostics;
            }
        }
    )*};
}

replies! {
    MetadataResponse SchemaResponse IdentitySchemasResponse ValidateProviderResponse DiagnosticsResponse StateResponse
    UpgradeIdentityResponse ReadResponse PlanResponse ApplyResponse ImportResponse MoveResponse
}

impl Reply for Vec<ListEvent> {
    /// Diagnostics ride on the first event, because Terraform stops reading once it has as many as it asked for.
    fn set_diagnostics(&mut self, diagnostics: Vec<Diagnostic>) {
        match self.first_mut() {
            Some(first) => first.diagnostics = diagnostics,
            None if diagnostics.is_empty() => {}
            None => self.push(ListEvent { diagnostics, ..ListEvent::default() }),
        }
    }
}
