//! How the hub queries and shows a cluster's local decisions, such as overrides.

use std::fmt;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Blob, Hash, Version};
use crate::names::{AppId, AppName, EnvName, TenantName};

/// Who made a hold or an override, when and why.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Note {
    pub by: String,
    /// By that node's clock, so nothing is ordered by it.
    pub at: DateTime<Utc>,
    pub why: String,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = self.at.to_rfc3339_opts(SecondsFormat::Secs, true);
        write!(f, "by {} at {at}", self.by)?;
        if self.why.is_empty() { Ok(()) } else { write!(f, " ({})", self.why) }
    }
}

/// What a cluster's operator runs in place of the hub's revision of an app.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverrideView {
    pub tenant: TenantName,
    pub env: EnvName,
    pub app: AppName,
    #[serde(flatten)]
    pub note: Note,
    /// The revision that it goes back to; null for a file.
    pub rollback_to: Option<u32>,
    /// What its containers run.
    pub images: Vec<String>,
}

/// The hub's requests about a cluster's local decisions. Each comment starts with the reply.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SiteRequest {
    /// A list of [`OverrideView`].
    Overrides,
    /// A [`Proposal`].
    Proposal(AppId),
    /// `()`. The override with this `id` has become the hub's `version`, and ends when that arrives.
    Accept { app: AppId, id: Hash, version: Version },
    /// `()`. The override ends now.
    Revert { app: AppId, by: String },
    /// `()`. The revision that failed is tried again.
    Retry { app: AppId, by: String },
}

/// An override, as the agent hands it to the hub to become a new revision.
#[derive(Debug, Serialize, Deserialize)]
pub struct Proposal {
    /// Identifies this override, so that the hub does not accept one that has replaced it since.
    pub id: Hash,
    pub note: Note,
    pub document: Document,
}

/// What an override runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Document {
    /// The operator's file, encrypted with the cluster's key.
    File(Blob),
    /// The document of an earlier revision, which only the hub can decrypt.
    Revision(Blob),
}

/// What is inside a [`Document::File`]. It may hold inline secrets.
#[derive(Serialize, Deserialize)]
pub struct File(pub String);

impl crate::format::Stored for File {}
