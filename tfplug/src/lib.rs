//! Terraform's plugin protocol 6 as a typed, async framework, for Terraform, OpenTofu and Pulumi.
//!
//! Declare attributes with [`Model`], implement [`Provider`] and a [`Resource`] for each type, and call [`serve`] from
//! `main`. `examples/notes.rs` is a whole provider.

#![warn(missing_docs)]

// Lets the derive macro's `::tfplug` paths resolve in this crate too.
extern crate self as tfplug;

mod context;
mod data_source;
mod diagnostic;
mod duration;
mod dynamic;
mod export;
mod list;
mod model;
mod path;
mod plan;
mod provider;
mod resource;
pub mod schema;
mod server;
mod timeouts;
mod typed;
pub mod validators;
mod value;

pub use async_trait::async_trait;
pub use context::Context;
pub use data_source::DataSource;
pub use diagnostic::{Diagnostic, Failure, Result, Severity};
pub use duration::{DurationError, parse_duration};
pub use export::schema_json;
pub use list::{ListResource, Listed, Query};
pub use model::Model;
pub use path::Path;
pub use plan::{CreatePlan, UpdatePlan};
pub use provider::{Provider, Registry};
pub use resource::{Call, MoveSource, Resource};
pub use server::{ServeError, launched_as_plugin, serve};
pub use tfplug_derive::Model;
pub use timeouts::Timeouts;
pub use value::{List, Map, Value};
