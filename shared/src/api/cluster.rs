//! Clusters, their agents and join tokens.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CordonView, Labels, Occupant};
use crate::model::capacity::Capacity;
use crate::model::status::RefusedService;
use crate::names::{ClusterName, NodeName, displayed_as_serialized};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCluster {
    pub name: ClusterName,
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, String>)]
    pub labels: Labels,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ClusterPatch {
    /// Merged into the labels; null removes one.
    #[serde(default)]
    pub labels: BTreeMap<String, Option<String>>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterView {
    pub name: ClusterName,
    #[schema(value_type = BTreeMap<String, String>)]
    pub labels: Labels,
    pub state: ClusterState,
    /// Why the state is not `online`.
    pub message: String,
    pub last_seen: Option<DateTime<Utc>>,
    /// The agents heard from lately.
    pub agents: Vec<AgentView>,
    /// As its writer reports it; null while none is connected.
    pub capacity: Option<Capacity>,
    /// Null while the cluster takes new apps.
    pub cordon: Option<CordonView>,
    /// The first 100 apps that keep an old copy here until they are healthy elsewhere. In the
    /// answer to a change of labels, all apps that the change moves. Lists of clusters leave it out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leaving: Vec<Occupant>,
    pub created_at: DateTime<Utc>,
}

/// Whether the hub is in touch with a cluster's agents, and whether they are working.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum ClusterState {
    /// The cluster has been created, and no agent has joined it yet.
    Pending,
    /// Its writer is connected to the hub, and no agent reports a problem.
    Online,
    /// Something needs attention, and the message says what. For example, an agent reports a
    /// problem, no connected agent is the writer, or the hub has just started and is waiting for
    /// the agents.
    Degraded,
    /// The hub has heard from none of its agents for 15 seconds. Its apps keep running, and it gets
    /// new changes when an agent reconnects.
    Offline,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentView {
    pub node: NodeName,
    pub writer: bool,
    pub version: String,
    pub skew: Skew,
    pub last_seen: DateTime<Utc>,
    pub problems: Vec<String>,
    /// Unmanaged services that this node's edge leaves out in whole or in part; the first 50.
    pub refused_services: Vec<RefusedService>,
}

/// How an agent's release compares with the hub's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Skew {
    /// The agent runs the same release as the hub.
    None,
    /// The agent runs an older release than the hub.
    Behind,
    /// The agent runs a newer release than the hub.
    Ahead,
    /// The agent's version is not a release number, so it cannot be compared.
    Unknown,
}

displayed_as_serialized!(ClusterState, Skew);

/// The removals that a cluster is now to carry out whatever its deletion budget.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ConfirmedRemovals {
    /// Such as `app/acme/default/shop`.
    pub objects: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewJoinToken {
    /// One hour unless given.
    #[serde(default, with = "humantime_serde")]
    #[schema(value_type = Option<String>, example = "1h")]
    pub ttl: Option<Duration>,
    /// How many agents may enrol with it; any number unless given.
    pub uses: Option<u32>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct IssuedJoinToken {
    pub token: String,
    pub expires_at: DateTime<Utc>,
}
