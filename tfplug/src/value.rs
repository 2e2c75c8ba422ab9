//! Null, unknown and known.

use std::collections::BTreeMap;

use crate::schema::Typed;

/// The value of an attribute or of an element.
///
/// Unknown values occur in configurations and plans. A state has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Value<T> {
    /// Not set.
    #[default]
    Null,
    /// Known only after apply. It may yet turn out to be null.
    Unknown,
    /// Set, though its elements may be unknown.
    Known(T),
}

/// A list. Validation refuses null elements.
pub type List<T> = Vec<Value<T>>;

/// A map. A null element counts as left out.
pub type Map<T> = BTreeMap<String, Value<T>>;

impl<T> Value<T> {
    /// Whether this is [`Value::Null`].
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether this is [`Value::Unknown`].
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown)
    }

    /// Whether this is [`Value::Known`].
    pub fn is_known(&self) -> bool {
        matches!(self, Self::Known(_))
    }

    /// The value, unless it is null or unknown.
    pub fn known(&self) -> Option<&T> {
        self.as_ref().into_known()
    }

    /// The value, unless it is null or unknown.
    pub fn into_known(self) -> Option<T> {
        match self {
            Self::Known(value) => Some(value),
            _ => None,
        }
    }

    /// A copy of the value, unless it is null or unknown.
    pub fn get(&self) -> Option<T>
    where
        T: Clone,
    {
        self.known().cloned()
    }

    /// Borrows the content.
    pub fn as_ref(&self) -> Value<&T> {
        match self {
            Self::Null => Value::Null,
            Self::Unknown => Value::Unknown,
            Self::Known(value) => Value::Known(value),
        }
    }

    /// Converts a known value. Null and unknown stay as they are.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Value<U> {
        self.and_then(|value| Value::Known(convert(value)))
    }

    /// Looks inside a known value. Null and unknown stay as they are.
    pub fn and_then<U>(self, convert: impl FnOnce(T) -> Value<U>) -> Value<U> {
        match self {
            Self::Null => Value::Null,
            Self::Unknown => Value::Unknown,
            Self::Known(value) => convert(value),
        }
    }

    /// This value, or `other` if it is null.
    pub fn or(self, other: Self) -> Self {
        if self.is_null() { other } else { self }
    }

    /// Sets the value only if it is unknown, as an apply must keep whatever the plan knew.
    pub fn resolve(&mut self, value: impl Into<Self>) {
        if self.is_unknown() {
            *self = value.into();
        }
    }

    /// Whether this value, or anything inside it, is unknown.
    pub fn has_unknown(&self) -> bool
    where
        T: Typed,
    {
        self.to_dynamic().find_unknown().is_some()
    }
}

impl Value<String> {
    /// The text, unless it is null or unknown.
    pub fn as_str(&self) -> Option<&str> {
        self.known().map(String::as_str)
    }
}

impl Value<bool> {
    /// Whether this is known to be true.
    pub fn is_true(&self) -> bool {
        *self == Self::Known(true)
    }
}

impl<T> Value<List<T>> {
    /// The known elements. A null or unknown list has none; see [`Value::has_unknown`].
    pub fn items(&self) -> impl Iterator<Item = &T> {
        self.known().into_iter().flatten().filter_map(Value::known)
    }
}

impl<T> Value<Map<T>> {
    /// The entries with known values. A null or unknown map has none; see [`Value::has_unknown`].
    pub fn entries(&self) -> impl Iterator<Item = (&String, &T)> {
        self.known().into_iter().flatten().filter_map(|(key, value)| Some((key, value.known()?)))
    }
}

impl<T> From<T> for Value<T> {
    fn from(value: T) -> Self {
        Self::Known(value)
    }
}

impl<T> From<Option<T>> for Value<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Self::Known)
    }
}

impl From<&str> for Value<String> {
    fn from(text: &str) -> Self {
        Self::Known(text.to_owned())
    }
}

impl<T> FromIterator<T> for Value<List<T>> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::Known(items.into_iter().map(Value::Known).collect())
    }
}

impl<T> FromIterator<(String, T)> for Value<Map<T>> {
    fn from_iter<I: IntoIterator<Item = (String, T)>>(entries: I) -> Self {
        Self::Known(entries.into_iter().map(|(key, value)| (key, Value::Known(value))).collect())
    }
}
