//! Requests that Terraform and OpenTofu never send, though Pulumi's bridge may.

use std::sync::Arc;

use prost::Message;
use tonic::Streaming;
use tonic::codec::Codec;
use tonic::codegen::http;
use tonic_prost::ProstCodec;

use super::convert::decode;
use super::plugin::Plugin;
use super::proto::*;
use crate::{Call, Context, Failure, Model, Provider, Registry, Resource, Result, UpdatePlan, Value, async_trait};

struct Echo;

#[derive(Clone, Default, Model)]
struct Word {
    #[tf(default = "hello")]
    text: Value<String>,
}

#[async_trait]
impl Provider for Echo {
    type Config = Word;
    type Data = Word;

    fn register(&self, registry: &mut Registry<Self>) {
        registry.resource(Echo);
    }

    async fn configure(&self, _: &Context, config: Word, _: &str) -> Result<Word> {
        Ok(config)
    }
}

#[async_trait]
impl Resource for Echo {
    const NAME: &'static str = "echo";
    type Data = Word;
    type Model = Word;
    type Private = u8;

    async fn plan_update(&self, _: &mut Call<Self>, plan: &mut UpdatePlan<Word>) -> Result<()> {
        plan.force_replace("txet");
        Ok(())
    }

    async fn create(&self, _: &mut Call<Self>, planned: Word) -> Result<Word, Failure<Word>> {
        Ok(planned)
    }

    async fn read(&self, _: &mut Call<Self>, state: Word) -> Result<Option<Word>> {
        Ok(Some(state))
    }

    async fn update(&self, _: &mut Call<Self>, _: Word, planned: Word) -> Result<Word, Failure<Word>> {
        Ok(planned)
    }

    async fn delete(&self, cx: &mut Call<Self>, state: Word) -> Result<()> {
        cx.warn("Deleted", format!("{:?} {:?} {}", cx.data.text, state.text, cx.private));
        Ok(())
    }
}

/// Fails on a gRPC error status.
async fn call<A: Message + Default + 'static>(plugin: &Arc<Plugin<Echo>>, method: &str, request: impl Message) -> A {
    let frame = [vec![0], (request.encoded_len() as u32).to_be_bytes().into(), request.encode_to_vec()].concat();
    let body = tonic::body::Body::new(http_body_util::Full::new(prost::bytes::Bytes::from(frame)));
    let request = http::Request::post(format!("/tfplugin6.Provider/{method}")).body(body).unwrap();
    let body = plugin.clone().route(request).await.into_body();
    let mut answers = Streaming::new_request(ProstCodec::<(), A>::default().decoder(), body, None, None);
    answers.message().await.unwrap().unwrap()
}

async fn configured() -> Arc<Plugin<Echo>> {
    let plugin = Arc::new(Plugin::new(Echo));
    let response: DiagnosticsResponse = call(&plugin, "ConfigureProvider", ConfigureRequest::default()).await;
    assert_eq!(response.diagnostics, []);
    plugin
}

fn json(text: &str) -> Option<DynamicValue> {
    Some(DynamicValue { msgpack: Vec::new(), json: text.into() })
}

fn delete(type_name: &str, prior: &str) -> ApplyRequest {
    ApplyRequest { type_name: type_name.to_owned(), prior: json(prior), planned: None, private: vec![0xff] }
}

#[tokio::test]
async fn absent_values_are_null_and_foreign_private_data_is_the_default() {
    let response: ApplyResponse = call(&configured().await, "ApplyResourceChange", delete("echo", "{}")).await;
    assert_eq!(response.diagnostics[0].detail, r#"Known("hello") Null 0"#);
    assert_eq!(decode(&response.state), Ok(crate::schema::Dynamic::Null));
}

#[tokio::test]
async fn calls_that_cannot_be_served_get_a_diagnostic() {
    for (plugin, request, summary) in [
        (Arc::new(Plugin::new(Echo)), delete("echo", "{}"), "The provider is not configured"),
        (configured().await, delete("other", "{}"), "Unknown type"),
        (configured().await, delete("echo", "{"), "Unreadable value"),
    ] {
        let response: ApplyResponse = call(&plugin, "ApplyResourceChange", request).await;
        assert_eq!((response.diagnostics[0].severity, response.diagnostics[0].summary.as_str()), (ERROR, summary));
    }
}

#[tokio::test]
async fn a_misspelt_replace_path_is_reported() {
    let request =
        PlanRequest { type_name: "echo".into(), prior: json("{}"), proposed: json("{}"), ..Default::default() };
    let response: PlanResponse = call(&configured().await, "PlanResourceChange", request).await;
    assert!(response.diagnostics[0].detail.contains("`txet`, which is not an attribute"));
}

#[tokio::test]
async fn metadata_names_the_types() {
    let response: MetadataResponse = call(&Arc::new(Plugin::new(Echo)), "GetMetadata", ()).await;
    assert_eq!(response.resources, [TypeName { type_name: "echo".to_owned() }]);
}
