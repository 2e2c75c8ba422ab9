//! Conversions between Rust types and the values that travel.

use crate::path::{Path, Step};
use crate::schema::{Dynamic, Fields, Type};
use crate::{Diagnostic, List, Map, Model, Result, Value};

/// A Rust type that stands for a Terraform type.
pub trait Typed: Sized + 'static {
    /// The Terraform type.
    fn ty() -> Type;

    /// Converts from the wire's form.
    fn from_dynamic(value: &Dynamic) -> Result<Self, Mismatch>;

    /// Converts to the wire's form.
    fn to_dynamic(&self) -> Dynamic;
}

/// A value that does not fit its Rust type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    path: Path,
    expected: &'static str,
}

impl Mismatch {
    /// `expected` completes "must be", as "a string" does.
    pub fn expected(expected: &'static str) -> Self {
        Self { path: Path::default(), expected }
    }

    fn under(self, parent: Step) -> Self {
        Self { path: self.path.under(parent), ..self }
    }
}

impl From<Mismatch> for Diagnostic {
    fn from(Mismatch { path, expected }: Mismatch) -> Self {
        if path.0.is_empty() {
            return Self::error("Invalid value", format!("The value must be {expected}."));
        }
        Self::invalid(&path, &format!("must be {expected}"))
    }
}

/// Reads one attribute, which is null if absent.
pub fn read_field<T: Typed>(fields: &Fields, name: &str) -> Result<Value<T>, Mismatch> {
    Value::from_dynamic(fields.get(name).unwrap_or(&Dynamic::Null))
        .map_err(|mismatch| mismatch.under(Step::Attribute(name.to_owned())))
}

impl<M: Model> Typed for M {
    fn ty() -> Type {
        Type::Object(M::attributes())
    }

    fn from_dynamic(value: &Dynamic) -> Result<Self, Mismatch> {
        match value {
            Dynamic::Map(fields) => M::read_fields(fields),
            Dynamic::Null => M::read_fields(&Fields::new()),
            _ => Err(Mismatch::expected("an object")),
        }
    }

    fn to_dynamic(&self) -> Dynamic {
        let mut fields = Fields::new();
        self.write_fields(&mut fields);
        Dynamic::Map(fields)
    }
}

impl<T: Typed> Typed for Value<T> {
    fn ty() -> Type {
        T::ty()
    }

    fn from_dynamic(value: &Dynamic) -> Result<Self, Mismatch> {
        match value {
            Dynamic::Null => Ok(Self::Null),
            Dynamic::Unknown => Ok(Self::Unknown),
            known => T::from_dynamic(known).map(Self::Known),
        }
    }

    fn to_dynamic(&self) -> Dynamic {
        match self {
            Self::Null => Dynamic::Null,
            Self::Unknown => Dynamic::Unknown,
            Self::Known(value) => value.to_dynamic(),
        }
    }
}

impl Typed for String {
    fn ty() -> Type {
        Type::String
    }

    fn from_dynamic(value: &Dynamic) -> Result<Self, Mismatch> {
        match value {
            Dynamic::String(text) => Ok(text.clone()),
            _ => Err(Mismatch::expected("a string")),
        }
    }

    fn to_dynamic(&self) -> Dynamic {
        Dynamic::String(self.clone())
    }
}

impl Typed for bool {
    fn ty() -> Type {
        Type::Bool
    }

    fn from_dynamic(value: &Dynamic) -> Result<Self, Mismatch> {
        match value {
            Dynamic::Bool(value) => Ok(*value),
            _ => Err(Mismatch::expected("true or false")),
        }
    }

    fn to_dynamic(&self) -> Dynamic {
        Dynamic::Bool(*self)
    }
}

impl Typed for i64 {
    fn ty() -> Type {
        Type::Integer
    }

    fn from_dynamic(value: &Dynamic) -> Result<Self, Mismatch> {
        const RANGE: std::ops::Range<f64> = i64::MIN as f64..i64::MAX as f64;
        let whole = match value {
            Dynamic::Integer(number) => Some(*number),
            Dynamic::Float(number) if number.fract() == 0.0 && RANGE.contains(number) => Some(*number as i64),
            Dynamic::String(digits) => digits.parse().ok(),
            _ => None,
        };
        whole.ok_or(Mismatch::expected("a whole number that fits in 64 bits"))
    }

    fn to_dynamic(&self) -> Dynamic {
        Dynamic::Integer(*self)
    }
}

impl<T: Typed> Typed for List<T> {
    fn ty() -> Type {
        Type::List(Box::new(T::ty()))
    }

    fn from_dynamic(value: &Dynamic) -> Result<Self, Mismatch> {
        let Dynamic::List(items) = value else { return Err(Mismatch::expected("a list")) };
        let read = |(index, item)| Value::from_dynamic(item).map_err(|mismatch| mismatch.under(Step::Index(index)));
        items.iter().enumerate().map(read).collect()
    }

    fn to_dynamic(&self) -> Dynamic {
        Dynamic::List(self.iter().map(Typed::to_dynamic).collect())
    }
}

impl<T: Typed> Typed for Map<T> {
    fn ty() -> Type {
        Type::Map(Box::new(T::ty()))
    }

    fn from_dynamic(value: &Dynamic) -> Result<Self, Mismatch> {
        let Dynamic::Map(fields) = value else { return Err(Mismatch::expected("a map")) };
        let read = |(key, value): (&String, _)| match Value::from_dynamic(value) {
            Ok(value) => Ok((key.clone(), value)),
            Err(mismatch) => Err(mismatch.under(Step::Key(key.clone()))),
        };
        fields.iter().map(read).collect()
    }

    fn to_dynamic(&self) -> Dynamic {
        Dynamic::Map(self.iter().map(|(key, value)| (key.clone(), value.to_dynamic())).collect())
    }
}
