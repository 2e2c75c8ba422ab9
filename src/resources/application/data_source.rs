//! The `flink_jar_application` data source.

use tfplug::{Context, DataSource, Diagnostic, Model, Result, Value, async_trait};

use super::Facts;
use crate::problem::Problem;
use crate::resources::place::Place;
use crate::resources::text::plain_id;
use crate::resources::{Backend, Configured};
use crate::service::Application;

/// Finds an application by its name or its ID.
#[derive(Clone, Default, Model)]
pub struct Sought {
    /// The ID to import the application by.
    #[tf(computed)]
    id: Value<String>,
    /// Its project. Required on Aiven.
    #[tf(optional, computed)]
    project: Value<String>,
    /// Its service. Required on Aiven.
    #[tf(optional, computed)]
    service_name: Value<String>,
    /// Its name. Set this or `application_id`.
    #[tf(optional, computed)]
    name: Value<String>,
    /// Its ID. Set this or `name`.
    #[tf(optional, computed, validate(plain_id()))]
    application_id: Value<String>,
    #[tf(flatten)]
    facts: Facts,
}

pub struct ApplicationData;

#[async_trait]
impl DataSource for ApplicationData {
    const NAME: &'static str = "flink_jar_application";
    type Data = Configured;
    type Model = Sought;

    fn validate(&self, _: &Context, config: &Sought) -> Result<()> {
        match (&config.name, &config.application_id) {
            (Value::Null, Value::Null) | (Value::Known(_), Value::Known(_)) => {
                Err(Diagnostic::error("Which application?", "Set exactly one of `name` and `application_id`."))
            }
            _ => Ok(()),
        }
    }

    async fn read(&self, cx: &Context<Configured>, config: Sought) -> Result<Sought> {
        let backend = cx.data.backend()?;
        let mut place = Place::new(&config.project, &config.service_name);
        let app = match config.name.as_str() {
            Some(name) => by_name(backend, &place, name).await?,
            None => place.parent(backend, &config.application_id).await?,
        };
        place.settle(&app.key, None);
        let review = backend.handover.review(app).await?;
        Ok(Sought {
            id: place.id,
            project: place.project,
            service_name: place.service_name,
            name: review.app.name.clone().into(),
            application_id: config.application_id.or(review.app.key.id.clone().into()),
            facts: Facts::of(backend, &review).await,
        })
    }
}

async fn by_name(backend: &Backend, place: &Place, name: &str) -> Result<Application, Problem> {
    let problem = match <[_; 1]>::try_from(place.applications(backend, Some(name)).await?) {
        Ok([only]) => return Ok(only),
        Err(none) if none.is_empty() => Problem::new(
            "No application has this name",
            format!("There is none named {name:?}. Check the name's case and spaces, and the provider's settings."),
        ),
        Err(several) => {
            let ids: Vec<_> = several.iter().map(|app| app.key.id.as_str()).collect();
            Problem::new(
                "Several applications have this name",
                format!("Set `application_id` to one of {}.", ids.join(", ")),
            )
        }
    };
    Err(problem.at("name"))
}
