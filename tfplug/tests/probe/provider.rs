//! A provider with every kind of attribute, which misbehaves on request and reports what it sees as warnings.

use serde::{Deserialize, Serialize};
use tfplug::{
    Call, Context, CreatePlan, Diagnostic, Failure, List, ListResource, Listed, Map, Model, MoveSource, Path, Provider,
    Query, Registry, Resource, Result, Timeouts, UpdatePlan, Value, async_trait,
};

const SECRET: &str = "hunter2";

fn main() -> Result<(), tfplug::ServeError> {
    if tfplug::launched_as_plugin() {
        return tfplug::serve(Probe);
    }
    println!("{}", tfplug::schema_json(&Probe));
    Ok(())
}

struct Probe;

#[derive(Clone, Default, Model)]
struct Settings {
    /// What each read finds.
    #[tf(default = "healthy")]
    health: Value<String>,
}

#[async_trait]
impl Provider for Probe {
    type Config = Settings;
    type Data = Settings;

    fn register(&self, registry: &mut Registry<Self>) {
        registry.resource(Things).list(Things);
    }

    async fn configure(&self, _cx: &Context, config: Settings, _cli_version: &str) -> Result<Settings> {
        tracing::warn!(token = SECRET, "own line with {SECRET}");
        tracing::warn!(target: "probe_library", "foreign line");
        Ok(config)
    }

    fn redact(text: &str) -> String {
        text.replace(SECRET, "(redacted)")
    }
}

/// A thing.
#[derive(Clone, Default, Model)]
struct Thing {
    /// The ID.
    #[tf(computed, stable, identity)]
    id: Value<String>,
    #[tf(computed, stable, optional_identity)]
    region: Value<String>,
    #[tf(computed)]
    health: Value<String>,
    /// How to misbehave.
    #[tf(optional)]
    fault: Value<String>,
    #[tf(optional, forces_replacement)]
    kind: Value<String>,
    #[tf(default = 1, validate(range(1..)))]
    size: Value<i64>,
    #[tf(optional, sensitive, validate(each(length(..=8))))]
    words: Value<List<String>>,
    #[tf(optional)]
    tables: Value<Map<Map<String>>>,
    #[tf(optional)]
    main: Value<Part>,
    #[tf(optional)]
    parts: Value<List<Part>>,
    #[tf(optional)]
    spares: Value<Map<Part>>,
    #[tf(block)]
    timeouts: Value<Timeouts>,
}

#[derive(Clone, Default, Model)]
struct Part {
    #[tf(required)]
    label: Value<String>,
    #[tf(default = true)]
    enabled: Value<bool>,
    #[tf(optional, forces_replacement)]
    shape: Value<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Trail {
    written_by: String,
}

struct Things;

#[async_trait]
impl Resource for Things {
    const NAME: &'static str = "probe_thing";
    const VERSION: i64 = 1;
    type Data = Settings;
    type Model = Thing;
    type Private = Trail;

    fn validate(&self, _cx: &Context, config: &Thing) -> Result<()> {
        match config.fault.as_str() {
            Some("invalid") => Err(Diagnostic::error("Refused", "").at(Path::from("tables").key("a"))),
            _ => Ok(()),
        }
    }

    async fn plan_create(&self, cx: &mut Call<Self>, _plan: &mut CreatePlan<Thing>) -> Result<()> {
        cx.private.written_by = "plan_create".to_owned();
        Ok(())
    }

    async fn plan_update(&self, _cx: &mut Call<Self>, plan: &mut UpdatePlan<Thing>) -> Result<()> {
        if plan.prior.health.as_str() == Some("broken") {
            plan.force_replace("health");
        }
        Ok(())
    }

    async fn plan_destroy(&self, cx: &mut Call<Self>, _prior: &Thing) -> Result<()> {
        cx.private.written_by = "plan_destroy".to_owned();
        Ok(())
    }

    async fn create(&self, cx: &mut Call<Self>, mut thing: Thing) -> Result<Thing, Failure<Thing>> {
        cx.warn("Created", format!("within {:?}", thing.timeouts.create()));
        cx.private.written_by = "create".to_owned();
        thing.id = format!("thing-{}", std::process::id()).into();
        thing.region = "north".into();
        match thing.fault.as_str() {
            Some("panic") => panic!("lost {SECRET}"),
            Some("fail") => return Err(Diagnostic::error("Nothing made", SECRET).into()),
            Some("taint") => return Err(Diagnostic::error("Half made", "").with_state(thing)),
            Some("unknown") => return Ok(thing),
            Some("wait") => {
                std::fs::write("waiting", std::process::id().to_string()).expect("the directory is writable");
                cx.stop.cancelled().await;
                cx.warn("Stopped", "");
            }
            _ => {}
        }
        Ok(Thing { health: "healthy".into(), ..thing })
    }

    async fn read(&self, cx: &mut Call<Self>, state: Thing) -> Result<Option<Thing>> {
        cx.warn("Read", format!("import: {}, private: {}", cx.follows_import(), cx.private.written_by));
        let (size, region) = (state.size.or(1.into()), "north".into());
        Ok(Some(Thing { health: cx.data.health.clone(), size, region, ..state }))
    }

    async fn update(&self, _cx: &mut Call<Self>, _prior: Thing, planned: Thing) -> Result<Thing, Failure<Thing>> {
        match planned.fault.as_str() {
            Some("panic") => panic!("lost"),
            Some("fail") => Err(Diagnostic::error("Nothing changed", "").into()),
            _ => Ok(Thing { health: "healthy".into(), ..planned }),
        }
    }

    async fn delete(&self, cx: &mut Call<Self>, state: Thing) -> Result<()> {
        cx.warn("Deleted", format!("private: {}", cx.private.written_by));
        if state.fault.as_str() == Some("stay") { Err(Diagnostic::error("Still there", "")) } else { Ok(()) }
    }

    async fn import(&self, _cx: &mut Call<Self>, id: &str) -> Result<Thing> {
        Ok(Thing { id: id.into(), ..Thing::default() })
    }

    fn upgrade(&self, _cx: &Context, _version: i64, state: &mut serde_json::Value) -> Result<()> {
        state["kind"] = state["sort"].take();
        Ok(())
    }

    fn move_state(&self, cx: &mut Context<(), Trail>, source: &MoveSource) -> Result<Option<Thing>> {
        cx.private.written_by = "move_state".to_owned();
        let kind = source.state["text"].as_str().map(str::to_owned).into();
        let moved = Thing { kind, size: Value::Null, ..Thing::from_json(&source.state)? };
        Ok((source.type_name == "notes_note").then_some(moved))
    }
}

#[derive(Clone, Default, Model)]
struct Filter {
    #[tf(default = 3, validate(range(0..)))]
    found: Value<i64>,
}

#[async_trait]
impl ListResource for Things {
    type Filter = Filter;

    async fn list(&self, cx: &Context<Settings>, query: Query<Filter>) -> Result<Vec<Listed<Thing>>> {
        let found = query.filter.found.get().filter(|found| *found > 0);
        let found = found.ok_or_else(|| Diagnostic::error("Nothing to list", ""))?;
        cx.warn("Listed", "");
        let listed = |index| Listed {
            display_name: format!("Thing {index}"),
            state: Thing { id: format!("listed-{index}").into(), ..Thing::default() },
        };
        Ok((0..found).map(listed).collect())
    }
}
