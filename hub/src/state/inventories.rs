//! The data that each cluster last reported, kept for while it is offline.

use std::collections::BTreeSet;

use nomadpaas_shared::api::volumes::VolumeView;
use nomadpaas_shared::model::app::{Source, Task};
use nomadpaas_shared::model::inventory::Inventory;
use nomadpaas_shared::names::{AppId, ClusterName, TenantName, VolumeName};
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
    pub fn volumes_of(&self, tenant: &TenantName) -> Vec<VolumeView> {
        let clusters =
            self.clusters.values().filter(|it| self.namesake(tenant, &it.name).is_none());
        let inventories = clusters
            .filter_map(|it| Some((&it.name, self.inventories.get(&it.id)?.inventory.as_ref()?)));
        let mut views = Vec::new();
        for (cluster, inventory) in inventories {
            for (app, volumes) in inventory.volumes.iter().filter(|it| it.0.tenant == *tenant) {
                let mounted = self.mounted(app, cluster);
                views.extend(volumes.iter().map(|(volume, node)| VolumeView {
                    name: format!("{}--{volume}", app.name),
                    env: app.env.clone(),
                    app: app.name.clone(),
                    cluster: cluster.clone(),
                    node: node.clone(),
                    retained: !mounted.contains(volume),
                }));
            }
        }
        views.sort_by_key(VolumeView::key);
        views
    }

    /// The host volumes that some revision of the app may be using on the cluster.
    fn mounted(&self, id: &AppId, cluster: &ClusterName) -> BTreeSet<&VolumeName> {
        let app = self.apps.get(id).filter(|app| !app.deleting);
        let app = app.filter(|app| self.placement(app).includes(cluster));
        let tasks =
            app.into_iter().flat_map(|app| app.lineups().flatten()).flat_map(|it| &it.tasks);
        let mounts = tasks.flat_map(|task: &Task| task.mounts.values());
        let names = mounts.filter_map(|mount| match &mount.source {
            Source::Host { name } => Some(name),
            _ => None,
        });
        names.collect()
    }

    /// The enrolled clusters that have not said what data they have.
    pub fn unreported(&self) -> impl Iterator<Item = &Cluster> {
        let clusters = self.clusters.values().map(AsRef::as_ref);
        clusters.filter(|it| it.enrolled && !self.inventories.contains_key(&it.id))
    }
}
