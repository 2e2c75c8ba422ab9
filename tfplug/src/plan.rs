//! From a configuration and a prior state to a plan.

use crate::path::Step;
use crate::schema::{Attribute, Dynamic, Type, Typed};
use crate::{Diagnostic, Model, Path, Result};

/// The plan for a new object, or for the new half of a replacement.
///
/// It is made again just before the create, and whatever was known the first time must then come out the same.
pub struct CreatePlan<M> {
    /// What the user wrote.
    pub config: M,
    /// The configuration with defaults, and with the other computed values unknown. Those may be edited.
    pub planned: M,
}

impl<M: Model> CreatePlan<M> {
    /// The plan that the declarations give.
    pub fn new(config: M) -> Result<Self> {
        let planned = M::from_dynamic(&propose(&M::ty(), &config.to_dynamic(), &Dynamic::Null, Computed::Unknown))?;
        Ok(Self { config, planned })
    }
}

/// The plan for an existing object: no change, an update in place, or a replacement.
///
/// A replacement is then planned afresh, as a [`CreatePlan`].
pub struct UpdatePlan<M> {
    /// What the user wrote.
    pub config: M,
    /// The state, as last read.
    pub prior: M,
    /// The configuration with defaults. Computed values are the prior ones if nothing changed or they are stable, and
    /// otherwise unknown. They may be edited.
    pub planned: M,
    required: Vec<Path>,
    withdrawn: Vec<Path>,
}

impl<M: Model> UpdatePlan<M> {
    /// The plan that the declarations give.
    pub fn new(config: M, prior: M) -> Result<Self> {
        let mut plan = Self { config, prior, planned: M::default(), required: Vec::new(), withdrawn: Vec::new() };
        plan.planned = M::from_dynamic(&plan.proposal(Computed::Prior))?;
        if plan.changes() {
            plan.recompute();
        }
        Ok(plan)
    }

    /// Whether the planned model differs from the prior one.
    pub fn changes(&self) -> bool {
        self.planned.to_dynamic() != self.prior.to_dynamic()
    }

    /// Whether the plan, as it stands, replaces the object.
    pub fn replaces(&self) -> bool {
        !self.replace_paths().is_empty()
    }

    /// The changed attributes that force a replacement. Edits of `planned` count.
    pub fn replace_paths(&self) -> Vec<Path> {
        let (prior, planned) = (self.prior.to_dynamic(), self.planned.to_dynamic());
        let mut paths = declared_replacements(&M::attributes(), &prior, &planned, &Path::default());
        paths.retain(|path| !self.withdrawn.iter().any(|withdrawn| path.starts_with(withdrawn)));
        for path in &self.required {
            if !paths.contains(path) && at(&prior, path) != at(&planned, path) {
                paths.push(path.clone());
            }
        }
        paths
    }

    /// Makes a change of this attribute force a replacement. Without a change it does nothing.
    pub fn require_replace(&mut self, path: impl Into<Path>) {
        self.required.push(path.into());
    }

    /// Lets this attribute, and those inside it, change in place whatever was declared or required.
    pub fn allow_in_place(&mut self, path: impl Into<Path>) {
        let path = path.into();
        self.required.retain(|required| !required.starts_with(&path));
        self.withdrawn.push(path);
    }

    /// Replaces the object even if its configuration is unchanged.
    ///
    /// The CLIs replace only for an attribute that changes, so this plans `computed` as unknown and blames it. That must
    /// be a top-level computed attribute which the user has not set.
    pub fn force_replace(&mut self, computed: &str) {
        self.edit(|name, value| {
            if name == computed {
                *value = Dynamic::Unknown;
            }
        });
        self.require_replace(computed);
    }

    /// Plans the computed values that are not stable as unknown, for when an edit has made a change. Edits stay.
    pub fn recompute(&mut self) {
        self.switch(Computed::Prior, Computed::Unknown);
    }

    /// Plans the prior computed values after all, for a change that does not affect them. Edits stay.
    pub fn keep_computed(&mut self) {
        self.switch(Computed::Unknown, Computed::Prior);
    }

    /// Refuses a misspelt name, which would otherwise silently replace too much or too little.
    pub(crate) fn check_paths(&self) -> Result<()> {
        let ty = M::ty();
        match self.required.iter().chain(&self.withdrawn).find(|path| !declares(&ty, &path.0)) {
            Some(path) => Err(Diagnostic::bug(format!("The plan names `{path}`, which is not an attribute."))),
            None => Ok(()),
        }
    }

    fn proposal(&self, computed: Computed) -> Dynamic {
        propose(&M::ty(), &self.config.to_dynamic(), &self.prior.to_dynamic(), computed)
    }

    fn switch(&mut self, from: Computed, to: Computed) {
        let (from, to) = (self.proposal(from), self.proposal(to));
        self.edit(|name, value| {
            if value == from.field(name) {
                *value = to.field(name).clone();
            }
        });
    }

    /// Edits keep each attribute's type, so reading the model back succeeds.
    fn edit(&mut self, edit: impl Fn(&str, &mut Dynamic)) {
        let mut fields = Default::default();
        self.planned.write_fields(&mut fields);
        fields.iter_mut().for_each(|(name, value)| edit(name, value));
        if let Ok(planned) = M::read_fields(&fields) {
            self.planned = planned;
        }
    }
}

/// For configurations that are never planned: those of providers, data sources and lists.
pub(crate) fn with_defaults<M: Model>(config: &M) -> Result<M> {
    Ok(M::from_dynamic(&propose(&M::ty(), &config.to_dynamic(), &Dynamic::Null, Computed::Prior))?)
}

/// What becomes of computed values that are neither configured nor stable.
#[derive(Clone, Copy, PartialEq)]
enum Computed {
    Prior,
    /// Inside an attribute that forces a replacement, where an unknown would make every update one.
    Stable,
    Unknown,
}

fn propose(ty: &Type, config: &Dynamic, prior: &Dynamic, computed: Computed) -> Dynamic {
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

fn declared_replacements(attributes: &[Attribute], prior: &Dynamic, planned: &Dynamic, parent: &Path) -> Vec<Path> {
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

fn at<'a>(value: &'a Dynamic, path: &Path) -> &'a Dynamic {
    path.0.iter().fold(value, |value, step| match step {
        Step::Attribute(name) | Step::Key(name) => value.field(name),
        Step::Index(index) => value.item(*index),
    })
}

fn declares(ty: &Type, steps: &[Step]) -> bool {
    match (ty, steps) {
        (_, []) => true,
        (Type::Object(attributes), [Step::Attribute(name), rest @ ..]) => {
            attributes.iter().any(|attribute| attribute.name == name && declares(&attribute.ty, rest))
        }
        (Type::List(element), [Step::Index(_), rest @ ..]) | (Type::Map(element), [Step::Key(_), rest @ ..]) => {
            declares(element, rest)
        }
        _ => false,
    }
}
