//! From a configuration and a prior state to a plan.

mod proposal;
mod replacement;

pub(crate) use self::proposal::with_defaults;
use self::proposal::{Computed, propose};
use self::replacement::declared_replacements;
use crate::schema::{Dynamic, Typed};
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
        let mut paths = declared_replacements(M::attributes(), &prior, &planned, &Path::default());
        paths.retain(|path| !self.withdrawn.iter().any(|withdrawn| path.starts_with(withdrawn)));
        for path in &self.required {
            if !paths.contains(path) && prior.at(path) != planned.at(path) {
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
        match self.required.iter().chain(&self.withdrawn).find(|path| !ty.declares(&path.0)) {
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
