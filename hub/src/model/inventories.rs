//! The volumes and retained data that each cluster last reported, kept for while it is offline.

use nomadpaas_shared::model::inventory::Inventory;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Cluster, World};

/// Backups leave these out, so a restored hub can tell which clusters it has yet to hear from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClusterInventory {
    pub cluster: Uuid,
    /// `None` while the writer is of release 0.1.0, which reports none.
    pub inventory: Option<Inventory>,
}

impl ClusterInventory {
    pub fn is_key(key: &str) -> bool {
        key.starts_with(<Self as super::world::Record>::PREFIX)
    }
}

impl World {
    /// The enrolled clusters that have not said what data they have.
    pub fn unreported(&self) -> impl Iterator<Item = &Cluster> {
        let clusters = self.clusters.values().map(AsRef::as_ref);
        clusters.filter(|it| it.enrolled && !self.inventories.contains_key(&it.id))
    }
}
