//! Tenants.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::app::Strategy;
use super::chain::TenantChain;
use super::quota::Quotas;
use crate::names::{ClusterName, Hostname, TenantName};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tenant {
    /// Tells this tenant from an earlier one of the same name.
    pub id: Uuid,
    pub name: TenantName,
    /// The tenant owns this name and every name under it.
    pub domain: Hostname,
    pub quotas: Quotas,
    #[serde(default)]
    pub placement: PlacementRules,
    #[serde(flatten)]
    pub chain: TenantChain,
    pub created_at: DateTime<Utc>,
}

/// Where a tenant's apps may go, and how the hub chooses for them.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PlacementRules {
    /// The hub's own unless given. An app may name another.
    pub strategy: Option<Strategy>,
    /// Every cluster unless given.
    pub clusters: Option<BTreeSet<ClusterName>>,
}

impl PlacementRules {
    pub fn allows(&self, cluster: &ClusterName) -> bool {
        self.clusters.as_ref().is_none_or(|clusters| clusters.contains(cluster))
    }
}
