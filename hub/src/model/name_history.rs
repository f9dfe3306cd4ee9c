//! The history of each tenant name, so that a new tenant inherits nothing from a deleted one.

use std::collections::BTreeMap;

use nomadpaas_shared::model::intent::TenantHistory;
use nomadpaas_shared::names::{ClusterName, TenantName};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::World;

/// The tenants that have had one name. The record outlives them. A tenant that release 0.1.0
/// created has none until it needs one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NameHistory {
    pub name: TenantName,
    /// The id of the tenant that has the name, or had it last.
    pub id: Uuid,
    pub lineage: TenantHistory,
    /// The clusters that have a different tenant of this name, each with that tenant's id. A
    /// restore can cause this. The hub leaves that tenant alone, and sends those clusters nothing
    /// of its own tenant.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[serde(rename = "namesakes")]
    pub name_conflicts: BTreeMap<ClusterName, Uuid>,
}

impl World {
    /// The id of the tenant that has the name, or had it last.
    pub fn owner_id(&self, name: &TenantName) -> Option<Uuid> {
        let live = self.tenants.get(name).map(|record| record.tenant.id);
        live.or_else(|| self.name_histories.get(name).map(|it| it.id))
    }

    pub fn conflicting_tenant(&self, name: &TenantName, cluster: &ClusterName) -> Option<Uuid> {
        self.name_histories.get(name)?.name_conflicts.get(cluster).copied()
    }

    /// Whether the tenant is the first of its name. Only then does the name alone identify it.
    pub fn is_first_of_its_name(&self, name: &TenantName) -> bool {
        self.name_histories
            .get(name)
            .is_none_or(|it| it.lineage.deleted.iter().all(|id| *id == it.id))
    }
}
