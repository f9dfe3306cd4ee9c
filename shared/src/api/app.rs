//! An app's status, and the answer to a deploy.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{FieldNote, plan, rollout, source};
use crate::model::status::{Endpoint, Phase};
use crate::names::{AppName, ClusterName, ComponentName, EnvName, TenantName};

#[serde_with::skip_serializing_none]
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
    pub resources: Vec<AppName>,
    pub cluster_count: usize,
    /// How many of its clusters are in each phase.
    #[schema(value_type = BTreeMap<String, usize>)]
    pub phases: BTreeMap<Phase, usize>,
    /// The app's status on up to 200 clusters, or 20 in a list of apps. The healthiest are left out
    /// first.
    pub clusters: Vec<AppOnCluster>,
    /// Up to 200 of the clusters that the tenant may use. Lists of apps leave this out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub placement: Vec<Verdict>,
    /// Absent if the newest revision went to all of its clusters at once.
    pub rollout: Option<rollout::RolloutView>,
    /// Absent unless a Git source owns the app.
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
    /// False if the deploy changed nothing.
    pub changed: bool,
    pub warnings: Vec<FieldNote>,
    /// What the deploy would do. Only a dry run has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<plan::Plan>,
}

/// Apps and claims to deploy in one transaction.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Documents {
    /// Each is one Application or one Resource, as YAML or JSON text.
    pub documents: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Deployments {
    /// One for each document, in the same order.
    pub deployments: Vec<Deployment>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Submission {
    pub component: ComponentName,
    pub cluster: ClusterName,
}
