//! The moves to check. The list is made once for each change of the world, not on every pass.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nomadpaas_shared::names::{AppId, ClusterName};

use crate::model::World;
use crate::rules::cordons;

/// An app, and a cluster that it is to leave.
pub type Case = (AppId, ClusterName);

#[derive(Default)]
pub struct Worklist {
    /// What this was made from.
    world: World,
    /// Apps on draining clusters.
    pub departures: BTreeSet<Case>,
    pub old_copies: BTreeSet<Case>,
    /// Draining clusters with nothing left.
    pub emptied: Vec<ClusterName>,
    /// The apps that have asked for failover, by their cluster, each with its grace period.
    pub with_failover: BTreeMap<ClusterName, Vec<(AppId, Duration)>>,
}

impl Worklist {
    pub fn of(world: &World) -> Self {
        let mut worklist = Self { world: world.clone(), ..Self::default() };
        for cluster in world.clusters.values().filter(|cluster| cluster.is_draining()) {
            let occupants = cordons::occupants(world, cluster);
            if occupants.is_empty() {
                worklist.emptied.push(cluster.name.clone());
            }
            worklist
                .departures
                .extend(occupants.iter().map(|it| (it.id.clone(), cluster.name.clone())));
        }
        for app in world.apps.values().filter(|app| !app.deleting) {
            let left = app.old_copies.clusters();
            worklist.old_copies.extend(left.map(|name| (app.id.clone(), name.clone())));
            if let Some((choice, policy)) = app.chosen.as_ref().zip(app.spec.delivery.failover) {
                let apps = worklist.with_failover.entry(choice.cluster.clone()).or_default();
                apps.push((app.id.clone(), policy.after));
            }
        }
        worklist
    }

    pub fn is_of(&self, world: &World) -> bool {
        let World { clusters, apps, tombstones, .. } = &self.world;
        clusters.ptr_eq(&world.clusters)
            && apps.ptr_eq(&world.apps)
            && tombstones.ptr_eq(&world.tombstones)
    }
}
