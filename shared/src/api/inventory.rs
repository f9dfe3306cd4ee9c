//! The nodes, jobs and allocations of a cluster's Nomad, including unmanaged ones.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::capacity::Compute;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeView {
    pub id: String,
    pub name: String,
    pub address: String,
    pub datacenter: String,
    pub node_class: String,
    pub node_pool: String,
    /// Nomad's word, such as `ready` or `down`.
    pub status: String,
    /// Whether it takes new allocations.
    pub eligible: bool,
    pub draining: bool,
    /// The version of Nomad on the node.
    pub version: String,
    pub resources: Compute,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobView {
    pub id: String,
    pub namespace: String,
    /// `service`, `batch`, `system` or `sysbatch`.
    pub r#type: String,
    /// Nomad's word: `pending`, `running` or `dead`.
    pub status: String,
    /// Whether it is an app's, or a run of one.
    pub managed: bool,
    /// How many of its allocations are running.
    pub running: u32,
    pub submitted_at: DateTime<Utc>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AllocationView {
    pub id: String,
    pub namespace: String,
    pub job: String,
    pub group: String,
    pub node: String,
    /// Nomad's word, such as `pending`, `running`, `complete`, `failed` or `lost`.
    pub status: String,
    /// `run`, `stop` or `evict`.
    pub desired: String,
    pub created_at: DateTime<Utc>,
}
