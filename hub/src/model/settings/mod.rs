//! The tables of the hub's config file. `state::config` reads the file.

pub mod api;
mod oidc;
pub mod webhooks;

use std::path::PathBuf;

pub use api::ApiSettings;
pub use oidc::{OidcSettings, is_local};
use serde::Deserialize;
pub use webhooks::WebhookSettings;

use crate::model::git_url::Prefix;

#[derive(Debug, Clone, PartialEq)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// The `[gitops]` table of the hub's config file.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct GitopsSettings {
    /// The URL prefixes that sources may use, such as `https://git.example/{tenant}/`, where
    /// `{tenant}` stands for the source's tenant. Whoever names a URL makes the hub connect to it,
    /// so list only your Git servers. Default: `[]`.
    pub allowed_urls: Vec<Prefix>,
}
