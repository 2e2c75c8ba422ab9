//! The `aiven` attribute.

use tfplug::{Model, Value};

use super::{filled, variable};
use crate::problem::{Problem, Result};
use crate::service::Service;
use crate::service::aiven::{Aiven, Client};

const AIVENS_OWN_URL: &str = "https://api.aiven.io";

#[derive(Clone, Default, Model)]
pub struct AivenSettings {
    /// A token with the permissions `service:data:write` and `project:services:read`. Defaults to `AIVEN_TOKEN`.
    #[tf(optional, sensitive)]
    api_token: Value<String>,
    /// The address of Aiven's API. Defaults to `AIVEN_WEB_URL`, and then to `https://api.aiven.io`.
    #[tf(optional)]
    url: Value<String>,
}

pub fn service(written: &AivenSettings) -> Result<Service> {
    let token = filled(&written.api_token).or_else(|| variable("AIVEN_TOKEN"));
    let missing = || Problem::new("No Aiven token is configured", "Set `aiven.api_token`, or AIVEN_TOKEN.").at("aiven");
    let url = filled(&written.url).or_else(|| variable("AIVEN_WEB_URL"));
    Client::new(url.as_deref().unwrap_or(AIVENS_OWN_URL), &token.ok_or_else(missing)?).map(Aiven::service)
}
