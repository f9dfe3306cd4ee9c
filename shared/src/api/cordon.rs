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

/// How far a cordon or a drain has come. In every stage, the cluster takes no new apps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum CordonStage {
    /// The apps that are on the cluster stay there, and still get their updates.
    Cordoned,
    /// The hub is moving the cluster's apps away. Each is removed once it is healthy elsewhere.
    Draining,
    /// No app is left on the cluster. It stays cordoned until you run `nomadpaas cluster uncordon`.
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

/// How far an app has come in leaving a cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Departure {
    /// The move is under way and needs no action. The old copy keeps running until the app is
    /// healthy on another cluster.
    Moving,
    /// The app cannot move until someone changes it or the fleet, for example because its file
    /// names this cluster or it has a volume here. The message says what to do.
    Blocked,
    /// The hub has told the cluster to remove the app, and the cluster has not confirmed that yet.
    Removing,
}

displayed_as_serialized!(CordonStage, Departure);
