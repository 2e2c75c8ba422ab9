//! Private data: a resource's own, and the mark that an import leaves for its read.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Context, Diagnostic, Result};

/// The names are unusual so that another framework's data is not taken for ours.
#[derive(Default, Serialize, Deserialize)]
struct Envelope<P> {
    #[serde(rename = "tfplug_private")]
    private: P,
    #[serde(rename = "tfplug_imported", default, skip_serializing_if = "std::ops::Not::not")]
    imported: bool,
}

/// The context of the same call, with the private data in `bytes`.
pub fn open<D, P: DeserializeOwned + Default>(cx: &Context<D>, bytes: &[u8]) -> Context<D, P> {
    let Envelope { private, imported } = serde_json::from_slice(bytes).unwrap_or_default();
    let mut cx = cx.with(cx.data.clone(), private);
    cx.follows_import = imported;
    cx
}

pub fn seal<P: Serialize>(private: &P, imported: bool) -> Result<Vec<u8>> {
    serde_json::to_vec(&Envelope { private, imported })
        .map_err(|error| Diagnostic::bug(format!("The private data cannot be written as JSON: {error}.")))
}
