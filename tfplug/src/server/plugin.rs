//! The provider's side of each call, by name.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;

use super::convert;
use super::grpc::{self, HttpRequest, HttpResponse};
use super::handlers::{ResourceHandler, as_error, validate};
use super::proto::*;
use crate::plan::with_defaults;
use crate::schema::Schema;
use crate::{Context, Diagnostic, Provider, Registry, Result};

const CAPABILITIES: ServerCapabilities =
    ServerCapabilities { plan_destroy: true, get_provider_schema_optional: true, move_resource_state: true };

pub struct Plugin<P: Provider> {
    provider: P,
    registry: Registry<P>,
    data: RwLock<Option<Arc<P::Data>>>,
    /// Asks handlers to wind down.
    pub stop: CancellationToken,
    /// Ends the process.
    pub shutdown: CancellationToken,
}

type Handler<P, Q, A> = for<'a> fn(&'a Plugin<P>, &'a Context, &'a Q, &'a mut A) -> BoxFuture<'a, Result<()>>;

impl<P: Provider> Plugin<P> {
    pub fn new(provider: P) -> Self {
        let registry = Registry::of(&provider);
        Self { provider, registry, data: RwLock::default(), stop: Default::default(), shutdown: Default::default() }
    }

    pub async fn route(self: Arc<Self>, http: HttpRequest) -> HttpResponse {
        let path = http.uri().path();
        if path == "/plugin.GRPCController/Shutdown" {
            return grpc::unary(http, move |(): ()| async move { self.shutdown.cancel() }).await;
        }
        let method = path.strip_prefix("/tfplugin6.Provider/").unwrap_or_default().to_owned();
        macro_rules! serve {
            ($kind:ident, |$plugin:ident, $cx:tt, $request:tt: $ty:ty, $response:tt: $reply:ty| $body:expr) => {{
                let handler: Handler<P, $ty, $reply> = |$plugin, $cx, $request, $response| Box::pin(async move { $body });
                grpc::$kind(http, move |request| self.call(method, request, handler)).await
            }};
            ($($closure:tt)*) => {
                serve!(unary, $($closure)*)
            };
        }
        match method.as_str() {
            "StopProvider" => grpc::unary(http, move |(): ()| async move { self.stop.cancel() }).await,
            "GetMetadata" => serve!(|plugin, _, _: (), response: MetadataResponse| {
                *response = plugin.metadata();
                Ok(())
            }),
            "GetProviderSchema" => serve!(|plugin, _, _: (), response: SchemaResponse| {
                *response = plugin.schemas();
                Ok(())
            }),
            "GetResourceIdentitySchemas" => serve!(|plugin, _, _: (), response: IdentitySchemasResponse| {
                response.schemas = plugin.identity_schemas();
                Ok(())
            }),
            "ValidateProviderConfig" => {
                serve!(|plugin, cx, request: ValidateProviderRequest, _: ValidateProviderResponse| {
                    validate(cx, &request.config, |config| plugin.provider.validate(cx, config))
                })
            }
            "ConfigureProvider" => serve!(|plugin, cx, request: ConfigureRequest, _: DiagnosticsResponse| {
                plugin.configure(cx, request).await
            }),
            "ValidateResourceConfig" => serve!(|plugin, cx, request: ConfigRequest, _: DiagnosticsResponse| {
                plugin.resource(&request.type_name)?.validate(cx, request)
            }),
            "UpgradeResourceState" => serve!(|plugin, cx, request: UpgradeRequest, response: StateResponse| {
                plugin.resource(&request.type_name)?.upgrade(cx, request, response)
            }),
            "UpgradeResourceIdentity" => {
                serve!(|plugin, _, request: UpgradeRequest, response: UpgradeIdentityResponse| {
                    plugin.resource(&request.type_name)?.upgrade_identity(request, response)
                })
            }
            "MoveResourceState" => serve!(|plugin, cx, request: MoveRequest, response: MoveResponse| {
                plugin.resource(&request.type_name)?.move_state(cx, request, response)
            }),
            "ImportResourceState" => serve!(|plugin, cx, request: ImportRequest, response: ImportResponse| {
                plugin.resource(&request.type_name)?.import(&plugin.configured(cx)?, request, response).await
            }),
            "ReadResource" => serve!(|plugin, cx, request: ReadRequest, response: ReadResponse| {
                plugin.resource(&request.type_name)?.read(&plugin.configured(cx)?, request, response).await
            }),
            "PlanResourceChange" => serve!(|plugin, cx, request: PlanRequest, response: PlanResponse| {
                plugin.resource(&request.type_name)?.plan(&plugin.configured(cx)?, request, response).await
            }),
            "ApplyResourceChange" => serve!(|plugin, cx, request: ApplyRequest, response: ApplyResponse| {
                plugin.resource(&request.type_name)?.apply(&plugin.configured(cx)?, request, response).await
            }),
            "ValidateDataResourceConfig" => serve!(|plugin, cx, request: ConfigRequest, _: DiagnosticsResponse| {
                find(&plugin.registry.data_sources, &request.type_name)?.validate(cx, request)
            }),
            "ReadDataSource" => serve!(|plugin, cx, request: ConfigRequest, response: StateResponse| {
                let data_source = find(&plugin.registry.data_sources, &request.type_name)?;
                data_source.read(&plugin.configured(cx)?, request, response).await
            }),
            "ValidateListResourceConfig" => serve!(|plugin, cx, request: ConfigRequest, _: DiagnosticsResponse| {
                find(&plugin.registry.lists, &request.type_name)?.validate(cx, request)
            }),
            "ListResource" => serve!(streaming, |plugin, cx, request: ListRequest, events: Vec<ListEvent>| {
                find(&plugin.registry.lists, &request.type_name)?.list(&plugin.configured(cx)?, request, events).await
            }),
            _ => grpc::unimplemented(),
        }
    }

    /// Runs a handler. Errors and panics become diagnostics, because Pulumi takes a gRPC error for a success.
    async fn call<Q, A: Reply>(self: Arc<Self>, method: String, request: Q, handler: Handler<P, Q, A>) -> A {
        tracing::trace!(method, "call started");
        let cx = Context::new(Arc::new(()), (), self.stop.child_token());
        let mut response = A::default();
        match AssertUnwindSafe(handler(&self, &cx, &request, &mut response)).catch_unwind().await {
            Ok(Ok(())) => {}
            Ok(Err(diagnostic)) => cx.report(as_error(diagnostic)),
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                let text = text.unwrap_or("no message");
                let caution = "Whatever it was doing may be partly done.";
                cx.report(Diagnostic::bug(format!("The provider panicked in {method}: {text}\n\n{caution}")));
            }
        }
        let diagnostics = cx.diagnostics();
        tracing::debug!(method, diagnostics = diagnostics.len(), "call finished");
        response.set_diagnostics(diagnostics.iter().map(|each| convert::diagnostic(each, P::redact)).collect());
        response
    }

    fn metadata(&self) -> MetadataResponse {
        fn names<H>(handlers: &BTreeMap<&str, H>) -> Vec<TypeName> {
            handlers.keys().map(|name| TypeName { type_name: name.to_string() }).collect()
        }
        MetadataResponse {
            server_capabilities: Some(CAPABILITIES),
            diagnostics: Vec::new(),
            data_sources: names(&self.registry.data_sources),
            resources: names(&self.registry.resources),
            list_resources: names(&self.registry.lists),
        }
    }

    fn schemas(&self) -> SchemaResponse {
        let Registry { resources, data_sources, lists } = &self.registry;
        let entry = |name: &str, schema: Schema| (name.to_owned(), convert::schema(&schema));
        SchemaResponse {
            provider: Some(convert::schema(&Schema::of::<P::Config>(0))),
            resources: resources.iter().map(|(name, handler)| entry(name, handler.schema())).collect(),
            data_sources: data_sources.iter().map(|(name, handler)| entry(name, handler.schema())).collect(),
            diagnostics: Vec::new(),
            server_capabilities: Some(CAPABILITIES),
            list_resources: lists.iter().map(|(name, handler)| entry(name, handler.schema())).collect(),
        }
    }

    fn identity_schemas(&self) -> BTreeMap<String, IdentitySchema> {
        let resources = self.registry.resources.iter();
        resources.filter_map(|(name, it)| Some((name.to_string(), convert::identity_schema(&it.schema())?))).collect()
    }

    async fn configure(&self, cx: &Context, request: &ConfigureRequest) -> Result<()> {
        let config = with_defaults(&convert::config(&request.config)?)?;
        let data = self.provider.configure(cx, config, &request.terraform_version).await?;
        *self.data.write() = Some(Arc::new(data));
        Ok(())
    }

    fn configured(&self, cx: &Context) -> Result<Context<P::Data>> {
        let data = self.data.read().clone();
        let detail = "This operation needs the provider's settings, but configuring the provider failed or was \
                      skipped. Check the provider's configuration and any earlier error.";
        Ok(cx.with(data.ok_or_else(|| Diagnostic::error("The provider is not configured", detail))?, ()))
    }

    fn resource(&self, name: &str) -> Result<&dyn ResourceHandler<P::Data>> {
        find(&self.registry.resources, name)
    }
}

fn find<'a, H: ?Sized>(handlers: &'a BTreeMap<&'static str, Box<H>>, name: &str) -> Result<&'a H> {
    let missing = || Diagnostic::error("Unknown type", format!("This release of the provider has no `{name}`."));
    handlers.get(name).map(Box::as_ref).ok_or_else(missing)
}
