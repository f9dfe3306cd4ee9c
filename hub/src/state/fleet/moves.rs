//! The agents' reports, in the form that the rules for moves ask for.

use std::sync::OnceLock;

use nomadpaas_shared::api::{ClusterState, CordonView, Occupant};
use nomadpaas_shared::model::app::Strategy;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::Condition;
use nomadpaas_shared::names::ClusterName;

use super::Fleet;
use crate::model::{App, Cluster, World};
use crate::rules::moves::decide::Reports;
use crate::rules::moves::explain::{describe, explain, unknown_condition};
use crate::rules::placement::FleetStatus;
use crate::state::Hub;

/// The cluster's cordon, with what each app waits for if it is draining.
pub fn progress(hub: &Hub, world: &World, cluster: &Cluster) -> Option<CordonView> {
    explain(world, &LiveReports::on(&hub.fleet, world, *hub.strategy.load()), cluster)
}

/// The apps that have an old copy on the cluster, with what each waits for. A draining cluster
/// lists them under its cordon instead.
pub fn leaving(hub: &Hub, world: &World, cluster: &Cluster) -> Vec<Occupant> {
    let apps = world.apps.values().filter(|app| !app.deleting && !cluster.is_draining());
    let apps = apps.filter(|app| world.placement(app).old_copy(&cluster.name).is_some());
    describe(world, &LiveReports::on(&hub.fleet, world, *hub.strategy.load()), cluster, apps)
}

pub struct LiveReports<'a> {
    fleet: &'a Fleet,
    world: &'a World,
    strategy: Strategy,
    fleet_status: OnceLock<FleetStatus>,
}

impl<'a> LiveReports<'a> {
    pub fn on(fleet: &'a Fleet, world: &'a World, strategy: Strategy) -> Self {
        Self { fleet, world, strategy, fleet_status: OnceLock::new() }
    }
}

impl Reports for LiveReports<'_> {
    fn condition(&self, app: &App, cluster: &ClusterName) -> Condition {
        let key = ObjectKey::App(app.id.clone());
        self.fleet
            .view(self.world, |view| view.app_on(app, &key, cluster))
            .map_or_else(unknown_condition, |it| Condition::new(it.phase, it.message))
    }

    fn is_offline(&self, cluster: &ClusterName) -> bool {
        let state = |cluster| self.fleet.view(self.world, |view| view.cluster_state(cluster).0);
        self.world.clusters.get(cluster).is_some_and(|it| state(it) == ClusterState::Offline)
    }

    fn fleet_status(&self) -> &FleetStatus {
        self.fleet_status.get_or_init(|| self.fleet.fleet_status(self.world, self.strategy))
    }
}
