//! Keeping apps off a cluster, and moving them away from it.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct CordonView {
    pub stage: CordonStage,
    /// When the cluster was cordoned.
    pub since: DateTime<Utc>,
    /// How many apps have yet to leave. Only while draining, and not in lists of clusters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remaining: Option<usize>,
    /// The first 100 of those.
    pub apps: Vec<Occupant>,
}

/// In each of these, the cluster takes no new app.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum CordonStage {
    Cordoned,
    Draining,
    Drained,
}

impl fmt::Display for CordonStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// An app that has yet to leave a cluster that is draining, or that no longer suits it.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Occupant {
    #[schema(example = "acme/default/shop")]
    pub app: String,
    pub state: Departure,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Departure {
    Moving,
    /// It stays until someone changes the app or the fleet.
    Blocked,
    /// The cluster has yet to confirm its removal.
    Removing,
}

impl fmt::Display for Departure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
