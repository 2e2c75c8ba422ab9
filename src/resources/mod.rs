//! The resources, data sources and lists: their schemas, their plan rules, and how they map to the layers below.

mod application;
mod backend;
mod deployment;
mod moved;
mod place;
mod savepoint;
mod text;
mod version;

pub use backend::{Backend, Configured};
use tfplug::{Context, Diagnostic, Provider, Registry, Severity};

use crate::problem::Problem;

pub fn register<P: Provider<Data = Configured>>(registry: &mut Registry<P>) {
    registry.resource(application::Applications).list(application::Applications);
    registry.resource(version::Versions).list(version::Versions);
    registry.resource(deployment::Deployments).list(deployment::Deployments);
    registry.resource(savepoint::Savepoints);
    registry.data_source(application::ApplicationData).data_source(deployment::DeploymentData);
}

impl From<Problem> for Diagnostic {
    fn from(Problem { summary, detail, attribute }: Problem) -> Self {
        Diagnostic { path: attribute.map(Into::into), ..Diagnostic::error(summary, detail) }
    }
}

fn warn<D, P>(cx: &Context<D, P>, warnings: impl IntoIterator<Item = Problem>) {
    for warning in warnings {
        cx.report(Diagnostic { severity: Severity::Warning, ..warning.into() });
    }
}
