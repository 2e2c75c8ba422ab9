//! Values without a Rust type, and their two encodings.

use std::collections::BTreeMap;

use rmpv::Value as Packed;
use serde_json::Value as Json;

use crate::path::{Path, Step};
use crate::{Diagnostic, Result};

/// The attributes of an object, or the elements of a map.
pub type Fields = BTreeMap<String, Dynamic>;

/// A value as it travels, before a schema gives it a type.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Dynamic {
    /// Not set.
    #[default]
    Null,
    /// Known only after apply.
    Unknown,
    /// A boolean.
    Bool(bool),
    /// A whole number.
    Integer(i64),
    /// Any other number.
    Float(f64),
    /// Text, or a number that fits neither 64-bit type.
    String(String),
    /// A list.
    List(Vec<Dynamic>),
    /// A map or an object.
    Map(Fields),
}

impl Dynamic {
    pub(crate) fn from_msgpack(mut bytes: &[u8]) -> Result<Self> {
        let packed = rmpv::decode::read_value(&mut bytes).ok();
        packed.and_then(Self::unpack).ok_or_else(|| unreadable("msgpack"))
    }

    fn unpack(packed: Packed) -> Option<Self> {
        Some(match packed {
            Packed::Nil => Self::Null,
            // Type 0 is a bare unknown; the others add refinements, which may be ignored.
            Packed::Ext(..) => Self::Unknown,
            Packed::Boolean(value) => Self::Bool(value),
            Packed::Integer(value) => value.as_i64().map(Self::Integer).or(value.as_f64().map(Self::Float))?,
            Packed::F32(value) => Self::Float(value.into()),
            Packed::F64(value) => Self::Float(value),
            Packed::String(text) => Self::String(text.into_str()?),
            Packed::Binary(_) => return None,
            Packed::Array(items) => Self::List(items.into_iter().map(Self::unpack).collect::<Option<_>>()?),
            Packed::Map(entries) => {
                let unpack = |(key, value): (Packed, _)| Some((key.as_str()?.to_owned(), Self::unpack(value)?));
                Self::Map(entries.into_iter().map(unpack).collect::<Option<_>>()?)
            }
        })
    }

    pub(crate) fn to_msgpack(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        // Writing to a vector cannot fail.
        let _ = rmpv::encode::write_value(&mut bytes, &self.pack());
        bytes
    }

    fn pack(&self) -> Packed {
        match self {
            Self::Null => Packed::Nil,
            Self::Unknown => Packed::Ext(0, vec![0]),
            Self::Bool(value) => (*value).into(),
            Self::Integer(value) => (*value).into(),
            Self::Float(value) => (*value).into(),
            Self::String(text) => text.as_str().into(),
            Self::List(items) => items.iter().map(Self::pack).collect(),
            Self::Map(fields) => {
                Packed::Map(fields.iter().map(|(key, value)| (key.as_str().into(), value.pack())).collect())
            }
        }
    }

    pub(crate) fn from_json(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(number) => {
                number.as_i64().map_or_else(|| Self::Float(number.as_f64().unwrap_or(f64::NAN)), Self::Integer)
            }
            Json::String(text) => Self::String(text.clone()),
            Json::Array(items) => Self::List(items.iter().map(Self::from_json).collect()),
            Json::Object(fields) => {
                Self::Map(fields.iter().map(|(key, value)| (key.clone(), Self::from_json(value))).collect())
            }
        }
    }

    /// JSON has no unknown, so that becomes null.
    pub(crate) fn to_json(&self) -> Json {
        match self {
            Self::Null | Self::Unknown => Json::Null,
            Self::Bool(value) => (*value).into(),
            Self::Integer(value) => (*value).into(),
            Self::Float(value) => (*value).into(),
            Self::String(text) => text.as_str().into(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(fields) => fields.iter().map(|(key, value)| (key.clone(), value.to_json())).collect(),
        }
    }

    pub(crate) fn unknowns_as_null(&self) -> Self {
        Self::from_json(&self.to_json())
    }

    /// Whatever is inside an unknown is unknown, and whatever is absent is null.
    pub(crate) fn field(&self, name: &str) -> &Self {
        match self {
            Self::Map(fields) => fields.get(name).unwrap_or(&Self::Null),
            Self::Unknown => &Self::Unknown,
            _ => &Self::Null,
        }
    }

    /// Like [`Self::field`], for a list.
    pub(crate) fn item(&self, index: usize) -> &Self {
        match self {
            Self::List(items) => items.get(index).unwrap_or(&Self::Null),
            Self::Unknown => &Self::Unknown,
            _ => &Self::Null,
        }
    }

    /// Like [`Self::field`], at any depth.
    pub(crate) fn at(&self, path: &Path) -> &Self {
        path.0.iter().fold(self, |value, step| match step {
            Step::Attribute(name) | Step::Key(name) => value.field(name),
            Step::Index(index) => value.item(*index),
        })
    }

    /// The place of the first unknown. With no schema at hand, map keys appear in it as attributes.
    pub(crate) fn find_unknown(&self) -> Option<Path> {
        match self {
            Self::Unknown => Some(Path::default()),
            Self::List(items) => {
                items.iter().enumerate().find_map(|(index, item)| Some(item.find_unknown()?.under(Step::Index(index))))
            }
            Self::Map(fields) => {
                fields.iter().find_map(|(key, value)| Some(value.find_unknown()?.under(Step::Attribute(key.clone()))))
            }
            _ => None,
        }
    }
}

/// Quotes nothing, as the value may be a secret.
pub(crate) fn unreadable(encoding: &str) -> Diagnostic {
    Diagnostic::error("Unreadable value", format!("The provider was sent a value that is not valid {encoding}."))
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn values() -> impl Strategy<Value = Dynamic> {
        let leaf = prop_oneof![
            Just(Dynamic::Null),
            Just(Dynamic::Unknown),
            any::<bool>().prop_map(Dynamic::Bool),
            any::<i64>().prop_map(Dynamic::Integer),
            proptest::num::f64::NORMAL.prop_map(Dynamic::Float),
            any::<String>().prop_map(Dynamic::String),
        ];
        leaf.prop_recursive(4, 40, 6, |inner| {
            prop_oneof![
                vec(inner.clone(), 0..6).prop_map(Dynamic::List),
                btree_map(any::<String>(), inner, 0..6).prop_map(Dynamic::Map),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn msgpack_round_trips(value in values()) {
            prop_assert_eq!(Dynamic::from_msgpack(&value.to_msgpack())?, value);
        }

        #[test]
        fn json_loses_only_unknowns(value in values()) {
            let known = value.unknowns_as_null();
            prop_assert_eq!(known.find_unknown(), None);
            prop_assert_eq!(known == value, value.find_unknown().is_none());
        }

        #[test]
        fn cut_msgpack_is_refused(value in values(), cut: prop::sample::Index) {
            let bytes = value.to_msgpack();
            prop_assert!(Dynamic::from_msgpack(&bytes[..cut.index(bytes.len())]).is_err());
        }

        #[test]
        fn any_extension_is_unknown(kind: u8, payload in vec(any::<u8>(), 0..20)) {
            let list_of_one = [&[0x91, 0xc7, payload.len() as u8, kind], payload.as_slice()].concat();
            prop_assert_eq!(Dynamic::from_msgpack(&list_of_one)?, Dynamic::List(vec![Dynamic::Unknown]));
        }
    }
}
