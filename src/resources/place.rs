//! Which service and application an object belongs to, and the composite IDs that say so.

use tfplug::validators::{Validator, custom};
use tfplug::{Model, Value};

use super::Backend;
use super::text::{folded, trimmed};
use crate::problem::{Problem, Result};
use crate::service::{Application, ApplicationKey, Scope};

/// The attributes that every resource has.
#[derive(Clone, Default, Model)]
pub struct Place {
    /// The ID to import this object by.
    #[tf(computed, stable)]
    pub id: Value<String>,
    /// On Aiven, the project, which is required. On Kubernetes, the namespace. On a session cluster, a label. It defaults
    /// to `default` for an application, and to the application's for the other resources.
    #[tf(optional, computed, forces_replacement, optional_identity, validate(length(1..=128), part_of_id()))]
    pub project: Value<String>,
    /// On Aiven, the Flink service, which is required. Elsewhere a label, with the same default as `project`.
    #[tf(optional, computed, forces_replacement, optional_identity, validate(length(1..=128), part_of_id()))]
    pub service_name: Value<String>,
}

/// Finds existing objects for `terraform query`, so that they can be imported. It needs Terraform 1.14 or later.
///
/// The attributes below go in the `list` block's `config`, and narrow the search.
#[derive(Clone, Default, Model)]
pub struct Filter {
    /// Only objects of this project. Required on Aiven.
    #[tf(optional)]
    project: Value<String>,
    /// Only objects of this service. Required on Aiven.
    #[tf(optional)]
    service_name: Value<String>,
    /// Only objects of the application with this name.
    #[tf(optional)]
    name: Value<String>,
}

fn part_of_id() -> Validator<String> {
    custom("not hold a `/`", |text: &String| if text.contains('/') { Err(String::new()) } else { Ok(()) })
}

impl Place {
    pub fn new(project: &Value<String>, service_name: &Value<String>) -> Self {
        Self { id: Value::Null, project: project.clone(), service_name: service_name.clone() }
    }

    /// Splits an import ID that has the parts `PROJECT/SERVICE_NAME/` and `rest`.
    pub fn import<const N: usize>(id: &str, rest: [&str; N]) -> Result<(Self, [Value<String>; N])> {
        let parts: Vec<_> = id.trim().trim_end_matches('/').split('/').map(str::trim).collect();
        if parts.len() != N + 2 || parts.contains(&"") {
            let detail = format!(
                "{id:?} does not have the form:\n\n  PROJECT/SERVICE_NAME/{}\n\nWhere no project and service were set, each \
                 is `default`.",
                rest.join("/")
            );
            return Err(Problem::new("Malformed import ID", detail));
        }
        let ids = std::array::from_fn(|index| parts[index + 2].to_ascii_lowercase().into());
        Ok((Self::new(&parts[0].into(), &parts[1].into()), ids))
    }

    pub fn scope(&self, backend: &Backend) -> Result<Scope> {
        let default = backend.rules().default_scope();
        let part = |written: &Value<String>, default: Option<&String>, name: &'static str| {
            trimmed(written).or(default.cloned()).ok_or_else(|| {
                let detail =
                    format!("On {}, `project` and `service_name` say where an object lives.", backend.rules().name());
                Problem::new(format!("`{name}` is required"), detail).at(name)
            })
        };
        Ok(Scope {
            project: part(&self.project, default.as_ref().map(|scope| &scope.project), "project")?,
            service_name: part(&self.service_name, default.as_ref().map(|scope| &scope.service_name), "service_name")?,
        })
    }

    /// The scope that a configuration names, unless that is still unknown.
    pub fn planned_scope(&self, backend: &Backend) -> Result<Option<Scope>> {
        if self.project.is_unknown() || self.service_name.is_unknown() {
            Ok(None)
        } else {
            let scope = self.scope(backend)?;
            backend.rules().check_scope(&scope).map(|()| Some(scope))
        }
    }

    pub fn key(&self, backend: &Backend, application_id: &Value<String>) -> Result<ApplicationKey> {
        Ok(ApplicationKey { scope: self.scope(backend)?, id: folded(application_id).unwrap_or_default() })
    }

    /// The application that an object is to be created in.
    pub async fn parent(&self, backend: &Backend, application_id: &Value<String>) -> Result<Application> {
        let app = backend.application(&self.key(backend, application_id)?).await?;
        let Scope { project, service_name } = &app.key.scope;
        for (name, written, actual) in
            [("project", &self.project, project), ("service_name", &self.service_name, service_name)]
        {
            if trimmed(written).is_some_and(|written| written != *actual) {
                let detail =
                    format!("That of application {:?} is {actual:?}. Write the same, or leave it out.", app.name);
                return Err(Problem::new(format!("`{name}` differs from the application's"), detail).at(name));
            }
        }
        Ok(app)
    }

    /// Fills in where the object is, keeping the user's spelling.
    pub fn settle(&mut self, key: &ApplicationKey, own_id: Option<&str>) {
        for (written, actual) in
            [(&mut self.project, &key.scope.project), (&mut self.service_name, &key.scope.service_name)]
        {
            if trimmed(written).as_ref() != Some(actual) {
                *written = actual.clone().into();
            }
        }
        self.id = own_id.map_or_else(|| key.to_string(), |own| format!("{key}/{own}")).into();
    }

    /// The applications here, or those of one name.
    pub async fn applications(&self, backend: &Backend, name: Option<&str>) -> Result<Vec<Application>> {
        let mut found = backend.catalog().applications(&self.scope(backend)?, name).await?;
        let fits = |written: &Value<String>, actual: &str| trimmed(written).is_none_or(|written| written == actual);
        found.retain(|app| {
            fits(&self.project, &app.key.scope.project) && fits(&self.service_name, &app.key.scope.service_name)
        });
        found.sort_by(|a, b| (&a.name, &a.key.id).cmp(&(&b.name, &b.key.id)));
        Ok(found)
    }
}

impl Filter {
    pub async fn applications(&self, backend: &Backend) -> Result<Vec<Application>> {
        Place::new(&self.project, &self.service_name).applications(backend, self.name.as_str()).await
    }
}
