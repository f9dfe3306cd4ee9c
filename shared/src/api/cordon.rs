//! Keeping apps off a cluster, and moving them away from it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::names::displayed_as_serialized;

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

displayed_as_serialized!(CordonStage, Departure);
