//! The bodies of the hub's HTTP API.

pub mod access;
pub mod catalog;
pub mod components;
pub mod consul_token;
mod cordon;
mod event;
pub mod exec;
pub mod fleet;
pub mod instances;
pub mod inventory;
pub mod logs;
pub mod plan;
pub mod resources;
pub mod rollout;
mod secret;
pub mod sign_in;
pub mod site;
pub mod source;
mod trust;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use chrono::{DateTime, Utc};
pub use cordon::{CordonStage, CordonView, Departure, Occupant};
pub use event::Event;
pub use secret::SecretView;
use serde::{Deserialize, Serialize};
pub use trust::{AuthorityPatch, AuthorityView, EnrolledAgent, Retirement, RevokedAgent, Rotation};
use utoipa::ToSchema;

use crate::model::capacity::Capacity;
use crate::model::chain::{CircuitBreaker, RateLimit, SecurityHeaders};
use crate::model::quota::{Quotas, Usage};
use crate::model::status::{Endpoint, Phase, RefusedService};
use crate::model::tenant::{PlacementRules, Tenant};
use crate::names::{AppName, ClusterName, ComponentName, EnvName, Hostname, NodeName, TenantName};
use crate::oam::{Diagnostic, Location};

pub type Labels = BTreeMap<String, String>;

/// One page of a list.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` for the next page; null on the last.
    pub next: Option<String>,
}

/// An RFC 9457 problem document.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub r#type: String,
    pub title: String,
    pub status: u16,
    pub detail: String,
    pub errors: Vec<FieldNote>,
}

/// An error or a warning about one field of a request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FieldNote {
    /// A JSON pointer into the request's body; empty for the request as a whole.
    pub pointer: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    pub detail: String,
}

impl From<Diagnostic> for FieldNote {
    fn from(Diagnostic { location, detail }: Diagnostic) -> Self {
        Self { pointer: location.pointer, line: location.line, detail }
    }
}

impl From<FieldNote> for Diagnostic {
    fn from(FieldNote { pointer, line, detail }: FieldNote) -> Self {
        Self { location: Location { line, pointer }, detail }
    }
}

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
    pub created_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum ClusterState {
    /// No agent has enrolled yet.
    Pending,
    Online,
    Degraded,
    Offline,
}

impl fmt::Display for ClusterState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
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

/// How an agent's release compares with that of the hub which answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Skew {
    None,
    Behind,
    Ahead,
    /// Its version is no release number.
    Unknown,
}

impl fmt::Display for Skew {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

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

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewTenant {
    pub name: TenantName,
    pub domain: Hostname,
    pub quotas: Option<Quotas>,
    pub placement: Option<PlacementRules>,
    pub rate_limit: Option<RateLimit>,
    pub security_headers: Option<SecurityHeaders>,
    pub circuit_breaker: Option<CircuitBreaker>,
}

impl NewTenant {
    pub fn new(name: TenantName, domain: Hostname) -> Self {
        Self {
            name,
            domain,
            quotas: None,
            placement: None,
            rate_limit: None,
            security_headers: None,
            circuit_breaker: None,
        }
    }
}

/// Each field that is given replaces the tenant's.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TenantPatch {
    pub domain: Option<Hostname>,
    pub quotas: Option<Quotas>,
    pub placement: Option<PlacementRules>,
    pub rate_limit: Option<RateLimit>,
    pub security_headers: Option<SecurityHeaders>,
    pub circuit_breaker: Option<CircuitBreaker>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TenantView {
    #[serde(flatten)]
    pub tenant: Tenant,
    /// What counts against the quotas.
    pub usage: Usage,
    pub phase: Phase,
    pub message: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AppView {
    pub name: AppName,
    pub tenant: TenantName,
    pub env: EnvName,
    pub revision: u32,
    pub phase: Phase,
    pub message: String,
    pub urls: Vec<String>,
    /// The claims of its environment that it is bound to.
    #[serde(default)]
    pub resources: Vec<AppName>,
    pub cluster_count: usize,
    /// How many of its clusters are in each phase.
    #[schema(value_type = BTreeMap<String, usize>)]
    pub phases: BTreeMap<Phase, usize>,
    /// The 200 that are doing worst; 20 in a list of apps.
    pub clusters: Vec<AppOnCluster>,
    /// Up to 200 of the clusters that the tenant may use. Lists of apps leave this out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub placement: Vec<Verdict>,
    /// Absent if the newest revision went to all of its clusters at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<rollout::RolloutView>,
    /// Absent unless a Git source owns the app.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<source::Provenance>,
    pub updated_at: DateTime<Utc>,
}

/// Why a cluster was or was not picked for an app.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Verdict {
    pub cluster: ClusterName,
    pub picked: bool,
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AppOnCluster {
    pub name: ClusterName,
    /// The revision that the cluster last reported on.
    pub revision: Option<u32>,
    pub phase: Phase,
    pub message: String,
    pub observed_at: Option<DateTime<Utc>>,
    pub endpoints: Vec<Endpoint>,
}

impl AppOnCluster {
    pub fn count_phases(clusters: &[Self]) -> BTreeMap<Phase, usize> {
        let mut phases = BTreeMap::new();
        for cluster in clusters {
            *phases.entry(cluster.phase).or_default() += 1;
        }
        phases
    }
}

/// What a deploy did, or with `dryRun` what it would do.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Deployment {
    pub app: AppView,
    pub submitted: Vec<Submission>,
    /// False when the app was already just so.
    pub changed: bool,
    pub warnings: Vec<FieldNote>,
    /// Only of a dry run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<plan::Plan>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Submission {
    pub component: ComponentName,
    pub cluster: ClusterName,
}
