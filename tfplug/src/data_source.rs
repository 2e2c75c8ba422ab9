//! Data sources.

use async_trait::async_trait;

use crate::{Context, Model, Result};

/// A data source.
#[async_trait]
pub trait DataSource: Send + Sync + 'static {
    /// The full type name, such as `notes_note`.
    const NAME: &'static str;

    /// The provider's [`Data`](crate::Provider::Data).
    type Data: Send + Sync + 'static;
    /// The attributes.
    type Model: Model;

    /// As [`Resource::validate`](crate::Resource::validate).
    fn validate(&self, _cx: &Context, _config: &Self::Model) -> Result<()> {
        Ok(())
    }

    /// Fills in the computed attributes. The configuration is known, and has its defaults.
    async fn read(&self, cx: &Context<Self::Data>, config: Self::Model) -> Result<Self::Model>;
}
