//! `moved` blocks from the `aiven_flink_jar_*` types of Aiven's own provider.
//!
//! Its releases all have schema version 0 but differ in their attributes, and some write `""` or `[]` for null.

use serde_json::{Map, Value as Json};
use tfplug::{Model, MoveSource, Result};

use super::place::Place;

/// The state as a model of `type_name`, unless it is of another type than that one's counterpart.
///
/// `ids` names the parts of `id` after the project and the service, which old imports left out of their own attributes.
/// `configured` names the other attributes to take. The read that follows supplies the computed ones.
pub fn from_aiven<M: Model, const N: usize>(
    source: &MoveSource,
    type_name: &str,
    ids: [&str; N],
    configured: &[&str],
) -> Result<Option<M>> {
    if source.type_name.strip_prefix("aiven_") != Some(type_name) {
        return Ok(None);
    }
    let id = source.state["id"].as_str().unwrap_or_default();
    let (place, parts) = Place::import(id, ids)?;
    let names = ["project", "service_name"].into_iter().chain(ids);
    let values = [place.project, place.service_name].into_iter().chain(parts);
    let mut state: Map<_, _> = names.zip(values).map(|(name, value)| (name.to_owned(), value.get().into())).collect();
    for name in configured.iter().chain(&["id", "timeouts"]) {
        let value = &source.state[name];
        if *value != "" && *value != 0 && *value != Json::Array(Vec::new()) {
            state.insert((*name).to_owned(), value.clone());
        }
    }
    M::from_json(&state.into()).map(Some)
}
