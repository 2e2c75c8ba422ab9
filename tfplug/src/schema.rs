//! What `#[derive(Model)]` expands to. A provider needs this module only to implement [`Model`] by hand.

use std::marker::PhantomData;

use serde_json::{Value as Json, json};

pub use crate::dynamic::{Dynamic, Fields};
use crate::path::Step;
pub use crate::typed::{Mismatch, Typed, read_field};
use crate::validators::Validator;
use crate::{Diagnostic, Model, Path, Value};

/// A Terraform type.
pub enum Type {
    /// `string`.
    String,
    /// `bool`.
    Bool,
    /// `number`, limited to whole numbers.
    Integer,
    /// `list(...)`.
    List(Box<Type>),
    /// `map(...)`.
    Map(Box<Type>),
    /// Nested attributes.
    Object(&'static [Attribute]),
}

/// How an attribute holds nested attributes. The numbers are the protocol's.
#[derive(Clone, Copy)]
pub(crate) enum Nesting {
    Single = 1,
    List = 2,
    Map = 4,
}

impl Type {
    /// The type in Terraform's JSON notation.
    pub(crate) fn to_json(&self) -> Json {
        match self {
            Self::String => json!("string"),
            Self::Bool => json!("bool"),
            Self::Integer => json!("number"),
            Self::List(element) => json!(["list", element.to_json()]),
            Self::Map(element) => json!(["map", element.to_json()]),
            Self::Object(attributes) => {
                json!(["object", attributes.iter().map(|field| (field.name, field.ty.to_json())).collect::<Json>()])
            }
        }
    }

    pub(crate) fn nested(&self) -> Option<(Nesting, &[Attribute])> {
        let (nesting, object) = match self {
            Self::List(element) => (Nesting::List, &**element),
            Self::Map(element) => (Nesting::Map, &**element),
            other => (Nesting::Single, other),
        };
        let Self::Object(attributes) = object else { return None };
        Some((nesting, attributes))
    }

    /// Whether these steps lead to something inside this type.
    pub(crate) fn declares(&self, steps: &[Step]) -> bool {
        match (self, steps) {
            (_, []) => true,
            (Self::Object(attributes), [Step::Attribute(name), rest @ ..]) => {
                attributes.iter().any(|attribute| attribute.name == name && attribute.ty.declares(rest))
            }
            (Self::List(element), [Step::Index(_), rest @ ..]) | (Self::Map(element), [Step::Key(_), rest @ ..]) => {
                element.declares(rest)
            }
            _ => false,
        }
    }

    /// Checks a configured value against the declarations inside this type. Unknown parts pass.
    pub(crate) fn validate(&self, value: &Dynamic, path: &Path, problems: &mut Vec<Diagnostic>) {
        match (self, value) {
            (Self::Object(attributes), Dynamic::Map(_)) => {
                for attribute in *attributes {
                    attribute.validate(value.field(attribute.name), &path.attribute(attribute.name), problems);
                }
            }
            (Self::List(element), Dynamic::List(items)) => {
                for (index, item) in items.iter().enumerate() {
                    if *item == Dynamic::Null {
                        let problem = "must not be null; leave it out of the list";
                        problems.push(Diagnostic::invalid(&path.index(index), problem));
                    }
                    element.validate(item, &path.index(index), problems);
                }
            }
            (Self::Map(element), Dynamic::Map(entries)) => {
                entries.iter().for_each(|(key, entry)| element.validate(entry, &path.key(key), problems));
            }
            _ => {}
        }
    }
}

/// Everything that is declared about one attribute.
pub struct Attribute {
    pub(crate) name: &'static str,
    pub(crate) ty: Type,
    pub(crate) documentation: String,
    pub(crate) required: bool,
    pub(crate) optional: bool,
    pub(crate) computed: bool,
    pub(crate) sensitive: bool,
    pub(crate) forces_replacement: bool,
    pub(crate) stable: bool,
    pub(crate) identity: bool,
    pub(crate) optional_identity: bool,
    pub(crate) block: bool,
    pub(crate) default: Option<Dynamic>,
    validators: Vec<Validator<Dynamic>>,
}

impl Attribute {
    /// The attribute's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The doc comment, followed by the limits, the default and the replace rule.
    pub fn description(&self) -> String {
        let limits = self.validators.iter().map(|validator| format!("Must {}.", validator.rule));
        let default = self.default.as_ref().map(|default| match default {
            Dynamic::String(text) if !text.is_empty() => format!("Defaults to `{text}`."),
            other => format!("Defaults to `{}`.", other.to_json()),
        });
        let change = if self.required || self.optional { "Changing it" } else { "A change" };
        let replacement = self.forces_replacement.then(|| format!("{change} forces a replacement."));
        let rules = limits.chain(default).chain(replacement).collect::<Vec<_>>().join(" ");
        // After a list or several paragraphs, the rules would seem to belong to the last one only.
        let gap = if self.documentation.contains('\n') { "\n\n" } else { " " };
        [self.documentation.as_str(), &rules].join(gap).trim().to_owned()
    }

    fn validate(&self, value: &Dynamic, path: &Path, problems: &mut Vec<Diagnostic>) {
        if self.required && *value == Dynamic::Null {
            problems.push(Diagnostic::invalid(path, "is required, and must not be null"));
        }
        self.validators.iter().for_each(|validator| (validator.check)(value, path, problems));
        self.ty.validate(value, path, problems);
    }
}

/// An [`Attribute`] in the making, which knows the Rust type of its default and its validators.
pub struct Declaration<T>(Attribute, PhantomData<T>);

impl<T: Typed> Value<T> {
    /// Starts the declaration of an attribute of this type.
    pub fn declare(name: &'static str, documentation: &str) -> Declaration<T> {
        let attribute = Attribute {
            name,
            ty: T::ty(),
            documentation: documentation.to_owned(),
            required: false,
            optional: false,
            computed: false,
            sensitive: false,
            forces_replacement: false,
            stable: false,
            identity: false,
            optional_identity: false,
            block: false,
            default: None,
            validators: Vec::new(),
        };
        Declaration(attribute, PhantomData)
    }
}

macro_rules! flags {
    ($($flag:ident),*) => {$(
        #[doc = concat!("`#[tf(", stringify!($flag), ")]`; see [`Model`].")]
        pub fn $flag(mut self) -> Self {
            self.0.$flag = true;
            self
        }
    )*};
}

impl<T: Typed> Declaration<T> {
    flags!(required, optional, computed, sensitive, forces_replacement, stable, identity, optional_identity);

    /// `#[tf(block)]`; see [`Model`].
    pub fn block(mut self) -> Self
    where
        T: Model,
    {
        self.0.block = true;
        if self.0.documentation.is_empty() {
            self.0.documentation = T::DESCRIPTION.to_owned();
        }
        self
    }

    /// `#[tf(default = ...)]`; see [`Model`].
    pub fn default(mut self, value: impl Into<T>) -> Self {
        self.0.default = Some(value.into().to_dynamic());
        // A plan may depart from the configuration only in computed attributes.
        self.optional().computed()
    }

    /// `#[tf(validate(...))]`; see [`Model`].
    pub fn validate(mut self, validator: Validator<T>) -> Self {
        self.0.validators.push(validator.untyped());
        self
    }

    /// The finished attribute.
    pub fn finish(self) -> Attribute {
        self.0
    }
}

/// The schema of a provider, a resource, a data source or a list.
pub(crate) struct Schema {
    pub version: i64,
    pub description: &'static str,
    pub attributes: &'static [Attribute],
}

impl Schema {
    pub fn of<M: Model>(version: i64) -> Self {
        Self { version, description: M::DESCRIPTION, attributes: M::attributes() }
    }

    pub fn identity(&self) -> impl Iterator<Item = &Attribute> {
        self.attributes.iter().filter(|attribute| attribute.identity || attribute.optional_identity)
    }
}
