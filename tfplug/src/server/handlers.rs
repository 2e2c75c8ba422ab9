//! Calls on one type: decode the request, run the typed handler, check and encode its answer.
//!
//! Each fills in its response as it goes, so that an error or a panic leaves a safe one behind.

use async_trait::async_trait;

use super::convert::{self, config, encode, identity, object};
use super::private;
use super::proto::*;
use crate::plan::with_defaults;
use crate::schema::{Dynamic, Schema, Typed};
use crate::{
    Context, CreatePlan, DataSource, Diagnostic, Failure, ListResource, Model, MoveSource, Path, Query, Resource,
    Result, Severity, UpdatePlan,
};

/// A [`Resource`] without its types.
#[async_trait]
pub trait ResourceHandler<D>: Send + Sync {
    fn schema(&self) -> Schema;
    fn validate(&self, cx: &Context, request: &ConfigRequest) -> Result<()>;
    fn upgrade(&self, cx: &Context, request: &UpgradeRequest, response: &mut StateResponse) -> Result<()>;
    fn upgrade_identity(&self, request: &UpgradeRequest, response: &mut UpgradeIdentityResponse) -> Result<()>;
    fn move_state(&self, cx: &Context, request: &MoveRequest, response: &mut MoveResponse) -> Result<()>;
    async fn import(&self, cx: &Context<D>, request: &ImportRequest, response: &mut ImportResponse) -> Result<()>;
    async fn read(&self, cx: &Context<D>, request: &ReadRequest, response: &mut ReadResponse) -> Result<()>;
    async fn plan(&self, cx: &Context<D>, request: &PlanRequest, response: &mut PlanResponse) -> Result<()>;
    async fn apply(&self, cx: &Context<D>, request: &ApplyRequest, response: &mut ApplyResponse) -> Result<()>;
}

#[async_trait]
impl<R: Resource> ResourceHandler<R::Data> for R {
    fn schema(&self) -> Schema {
        Schema::of::<R::Model>(R::VERSION)
    }

    fn validate(&self, cx: &Context, request: &ConfigRequest) -> Result<()> {
        validate(cx, &request.config, |config| Resource::validate(self, cx, config))
    }

    fn upgrade(&self, cx: &Context, request: &UpgradeRequest, response: &mut StateResponse) -> Result<()> {
        refuse_newer(request, "schema", R::VERSION)?;
        let mut state = convert::raw_state(&request.raw)?;
        if request.version < R::VERSION {
            Resource::upgrade(self, cx, request.version, &mut state)?;
        }
        response.state = encode(&R::Model::from_json(&state)?.to_dynamic());
        Ok(())
    }

    fn upgrade_identity(&self, request: &UpgradeRequest, response: &mut UpgradeIdentityResponse) -> Result<()> {
        refuse_newer(request, "identity", 0)?;
        let stored = R::Model::from_json(&convert::raw_state(&request.raw)?)?;
        response.identity = identity::<R::Model>(&stored.to_dynamic());
        Ok(())
    }

    fn move_state(&self, cx: &Context, request: &MoveRequest, response: &mut MoveResponse) -> Result<()> {
        let source = MoveSource {
            type_name: request.source_type_name.clone(),
            version: request.source_version,
            state: convert::raw_state(&request.source_state)?,
        };
        let mut cx = private::open(cx, &[]);
        let moved = Resource::move_state(self, &mut cx, &source)?.ok_or_else(|| {
            let (from, to) = (&source.type_name, R::NAME);
            let detail = format!("A `{from}` cannot become a `{to}`. Use a `removed` and an `import` block instead.");
            Diagnostic::error("This move is not supported", detail)
        })?;
        let state = known(&cx, &moved);
        (response.state, response.identity) = (encode(&state), identity::<R::Model>(&state));
        response.private = private::seal(&cx.private, false)?;
        Ok(())
    }

    async fn import(
        &self,
        cx: &Context<R::Data>,
        request: &ImportRequest,
        response: &mut ImportResponse,
    ) -> Result<()> {
        let mut cx = private::open(cx, &[]);
        let given = request.identity.as_ref().map(|identity| object(&identity.data)).transpose()?.flatten();
        let imported = match given {
            Some(given) if request.id.is_empty() => self.import_identity(&mut cx, given).await?,
            _ => Resource::import(self, &mut cx, &request.id).await?,
        };
        let state = known(&cx, &imported);
        response.imported.push(Imported {
            type_name: R::NAME.to_owned(),
            state: encode(&state),
            private: private::seal(&cx.private, true)?,
            identity: identity::<R::Model>(&state),
        });
        Ok(())
    }

    async fn read(&self, cx: &Context<R::Data>, request: &ReadRequest, response: &mut ReadResponse) -> Result<()> {
        (response.state, response.identity) = (request.state.clone(), request.identity.clone());
        response.private = request.private.clone();
        let Some(prior) = object(&request.state)? else { return Ok(()) };
        let mut cx = private::open(cx, &request.private);
        let state = Resource::read(self, &mut cx, prior).await?.map_or(Dynamic::Null, |state| known(&cx, &state));
        (response.state, response.identity) = (encode(&state), identity::<R::Model>(&state));
        response.private = private::seal(&cx.private, false)?;
        Ok(())
    }

    async fn plan(&self, cx: &Context<R::Data>, request: &PlanRequest, response: &mut PlanResponse) -> Result<()> {
        let mut cx = private::open(cx, &request.private);
        let wanted = convert::decode(&request.proposed)? != Dynamic::Null;
        let planned = match (object(&request.prior)?, wanted) {
            (None, false) => Dynamic::Null,
            (Some(prior), false) => {
                self.plan_destroy(&mut cx, &prior).await?;
                Dynamic::Null
            }
            (None, true) => {
                let mut plan = CreatePlan::new(config(&request.config)?)?;
                self.plan_create(&mut cx, &mut plan).await?;
                plan.planned.to_dynamic()
            }
            (Some(prior), true) => {
                let mut plan = UpdatePlan::new(config(&request.config)?, prior)?;
                self.plan_update(&mut cx, &mut plan).await?;
                plan.check_paths()?;
                response.requires_replace = plan.replace_paths().iter().map(convert::path).collect();
                response.identity = request.identity.clone();
                plan.planned.to_dynamic()
            }
        };
        response.planned = encode(&planned);
        response.private = private::seal(&cx.private, false)?;
        Ok(())
    }

    async fn apply(&self, cx: &Context<R::Data>, request: &ApplyRequest, response: &mut ApplyResponse) -> Result<()> {
        let mut answer = |state: &Dynamic| {
            (response.state, response.identity) = (encode(state), identity::<R::Model>(state));
        };
        response.private = request.private.clone();
        let prior: Option<R::Model> = object(&request.prior)?;
        answer(&prior.as_ref().map_or(Dynamic::Null, Typed::to_dynamic));
        let mut cx = private::open(cx, &request.private);
        let outcome = match (prior, object(&request.planned)?) {
            (None, None) => Ok(None),
            (None, Some(planned)) => self.create(&mut cx, planned).await.map(Some),
            (Some(prior), Some(planned)) => self.update(&mut cx, prior, planned).await.map(Some),
            (Some(prior), None) => self.delete(&mut cx, prior).await.map(|()| None).map_err(Failure::from),
        };
        match outcome {
            Ok(state) => answer(&state.map_or(Dynamic::Null, |state| known(&cx, &state))),
            Err(Failure { diagnostic, state }) => {
                cx.report(as_error(diagnostic));
                if let Some(state) = state {
                    answer(&state.to_dynamic().unknowns_as_null());
                }
            }
        }
        response.private = private::seal(&cx.private, false)?;
        Ok(())
    }
}

/// A [`DataSource`] without its types.
#[async_trait]
pub trait DataSourceHandler<D>: Send + Sync {
    fn schema(&self) -> Schema;
    fn validate(&self, cx: &Context, request: &ConfigRequest) -> Result<()>;
    async fn read(&self, cx: &Context<D>, request: &ConfigRequest, response: &mut StateResponse) -> Result<()>;
}

#[async_trait]
impl<S: DataSource> DataSourceHandler<S::Data> for S {
    fn schema(&self) -> Schema {
        Schema::of::<S::Model>(0)
    }

    fn validate(&self, cx: &Context, request: &ConfigRequest) -> Result<()> {
        validate(cx, &request.config, |config| DataSource::validate(self, cx, config))
    }

    async fn read(&self, cx: &Context<S::Data>, request: &ConfigRequest, response: &mut StateResponse) -> Result<()> {
        let state = DataSource::read(self, cx, with_defaults(&config(&request.config)?)?).await?;
        response.state = encode(&known(cx, &state));
        Ok(())
    }
}

/// A [`ListResource`] without its types.
#[async_trait]
pub trait ListHandler<D>: Send + Sync {
    fn schema(&self) -> Schema;
    fn validate(&self, cx: &Context, request: &ConfigRequest) -> Result<()>;
    async fn list(&self, cx: &Context<D>, request: &ListRequest, events: &mut Vec<ListEvent>) -> Result<()>;
}

#[async_trait]
impl<L: ListResource> ListHandler<L::Data> for L {
    fn schema(&self) -> Schema {
        Schema::of::<L::Filter>(0)
    }

    fn validate(&self, cx: &Context, request: &ConfigRequest) -> Result<()> {
        validate::<L::Filter>(cx, &request.config, |_| Ok(()))
    }

    async fn list(&self, cx: &Context<L::Data>, request: &ListRequest, events: &mut Vec<ListEvent>) -> Result<()> {
        let limit = usize::try_from(request.limit).ok().filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        let include_state = request.include_resource_object;
        let query = Query { filter: with_defaults(&config(&request.config)?)?, limit, include_state };
        for found in ListResource::list(self, cx, query).await?.into_iter().take(limit) {
            let state = known(cx, &found.state);
            let identity = identity::<L::Model>(&state)
                .ok_or_else(|| Diagnostic::bug(format!("A listed `{}` has no identity.", L::NAME)))?;
            events.push(ListEvent {
                identity: Some(identity),
                display_name: found.display_name,
                resource_object: include_state.then(|| encode(&state)).flatten(),
                diagnostics: Vec::new(),
            });
        }
        Ok(())
    }
}

/// Checks the declarations and then, if they hold, `further`.
pub fn validate<M: Model>(
    cx: &Context,
    value: &Option<DynamicValue>,
    further: impl FnOnce(&M) -> Result<()>,
) -> Result<()> {
    let config: M = config(value)?;
    let mut problems = Vec::new();
    M::ty().validate(&config.to_dynamic(), &Path::default(), &mut problems);
    if problems.is_empty() {
        return further(&config);
    }
    problems.into_iter().for_each(|problem| cx.report(problem));
    Ok(())
}

/// A handler that gave up has failed, even if it said so with a warning.
pub fn as_error(diagnostic: Diagnostic) -> Diagnostic {
    Diagnostic { severity: Severity::Error, ..diagnostic }
}

/// A state has no unknowns. One that does is reported, but still saved, since the object exists.
fn known<D, P>(cx: &Context<D, P>, state: &impl Model) -> Dynamic {
    let state = state.to_dynamic();
    let Some(path) = state.find_unknown() else { return state };
    cx.report(Diagnostic::bug(format!("The operation succeeded, but left `{path}` unknown. It is recorded as null.")));
    state.unknowns_as_null()
}

fn refuse_newer(request: &UpgradeRequest, what: &str, supported: i64) -> Result<()> {
    let UpgradeRequest { type_name, version, .. } = request;
    if *version <= supported {
        return Ok(());
    }
    let detail = format!(
        "This `{type_name}` was saved with {what} version {version}, and this release of the provider reads up to \
         version {supported}. Upgrade the provider."
    );
    Err(Diagnostic::error("The state is from a newer provider", detail))
}
