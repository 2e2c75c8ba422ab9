//! What a back end can honour, so that a plan can refuse the rest by name.

use super::Scope;
use crate::ledger::{JobSettings, Policy};
use crate::problem::Result;

pub trait Rules: Send + Sync {
    /// Completes "not supported on".
    fn name(&self) -> &'static str;

    /// The scope of an application that names none. `None` makes `project` and `service_name` required.
    fn default_scope(&self) -> Option<Scope> {
        Some(Scope { project: "default".to_owned(), service_name: "default".to_owned() })
    }

    /// Whether the ledger outlives the process. If not, only what the service itself records is known next time.
    fn keeps_notes(&self) -> bool {
        true
    }

    /// Refuses a `project` or `service_name` that the back end cannot have.
    fn check_scope(&self, _: &Scope) -> Result<()> {
        Ok(())
    }

    /// Whether each job has pods of its own, as a deployment's `kubernetes` and a `local://` jar need.
    fn runs_pods(&self) -> bool {
        false
    }

    /// Why the back end cannot honour this attribute or resource type, and what to do instead.
    fn unsupported(&self, _name: &str) -> Option<&'static str> {
        None
    }

    /// Checks a deployment against the back end's own limits. During a plan, unknown values are left out.
    fn check(&self, job: &JobSettings, policy: &Policy) -> Result<()>;
}
