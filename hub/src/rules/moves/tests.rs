//! Moves on a hub with no agents: each test says what the clusters report.

mod deploys;
mod drains;
mod failovers;
mod labels;
mod properties;
mod restores;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nomadpaas_shared::api::{CordonStage, CordonView, Departure};
use nomadpaas_shared::model::app::{Component, Strategy};
use nomadpaas_shared::model::intent::{Body, Intent, ObjectKey};
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{AppId, ClusterName};
use nomadpaas_shared::wire::IDLE_TIMEOUT;

use super::decide::Reports;
use super::explain::explain;
use super::mover::Mover;
use crate::model::{App, Draft, Keys, World};
use crate::rules::fixtures::{
    self, cluster, confirm_all, deploy_to, document, label, refused, selector, shop, wanted,
    with_policies,
};
use crate::rules::placement::FleetStatus;
use crate::rules::readiness::Readiness;
use crate::rules::{clusters, cordons, intents};

/// A hub with the clusters `aws`, `gcp` and `hetzner`, in order of age.
struct Scene {
    hub: Draft,
    fleet: Reported,
    keys: Keys,
    mover: Mover,
    readiness: Readiness,
}

/// A cluster reports one phase for all of its apps, and by default that they are healthy.
#[derive(Default)]
struct Reported {
    phases: BTreeMap<ClusterName, Phase>,
    fleet_status: FleetStatus,
    /// How often it was asked whether a cluster is offline.
    lookups: Cell<u32>,
}

impl Reports for Reported {
    fn condition(&self, _: &App, cluster: &ClusterName) -> Condition {
        Condition::new(self.phases.get(cluster).copied().unwrap_or(Phase::Unknown), "as told")
    }

    fn is_offline(&self, cluster: &ClusterName) -> bool {
        self.lookups.update(|count| count + 1);
        self.phases.get(cluster) == Some(&Phase::Unknown)
    }

    fn fleet_status(&self) -> &FleetStatus {
        &self.fleet_status
    }
}

const CLUSTERS: [&str; 3] = ["aws", "gcp", "hetzner"];

const FAILOVER: &str = "{type: failover, properties: {after: 1m}}";

const VOLUME: &str =
    "traits: [{type: volume, properties: {type: host, source: data, mountPath: /data}}]";

impl Scene {
    fn new() -> Self {
        let mut hub = fixtures::draft();
        fixtures::add_enrolled_cluster(&mut hub, "hetzner");
        Self::around(hub)
    }

    /// A process that has just started.
    fn around(hub: Draft) -> Self {
        let (fleet, mover) = Default::default();
        let readiness = Readiness { listened: IDLE_TIMEOUT, ..Readiness::default() };
        let mut scene = Self { hub, fleet, keys: Keys::for_tests(), mover, readiness };
        for name in CLUSTERS {
            scene.report(name, Phase::Healthy);
        }
        scene
    }

    /// `shop`, on `aws` unless its policies say otherwise.
    fn with_shop(policies: &str) -> Self {
        let mut scene = Self::new();
        scene.deploy(&with_policies("shop", "", policies));
        scene
    }

    fn deploy(&mut self, file: &str) {
        deploy_to(&mut self.hub, "default", file).unwrap();
    }

    /// `Unknown` takes the cluster offline.
    fn report(&mut self, name: &str, phase: Phase) {
        self.fleet.phases.insert(cluster(name), phase);
        if phase == Phase::Unknown {
            self.fleet.fleet_status.online.remove(&cluster(name));
        } else {
            self.fleet.fleet_status.online.insert(cluster(name), None);
        }
    }

    fn wait(&mut self, seconds: u32) {
        for _ in 0..seconds {
            if let Some(round) = self.mover.round(&self.hub, &self.fleet, self.readiness) {
                let visits = self.mover.decide(&round, &mut self.hub, &self.keys, &self.fleet);
                self.mover.remember(visits);
            }
            self.readiness.listened += Duration::from_secs(1);
        }
    }

    fn drain(&mut self, name: &str) {
        cordons::drain(&mut self.hub, name).unwrap();
    }

    /// The clusters that are sent `app`.
    fn homes(&self, app: &str) -> Vec<&str> {
        let app = &self.hub.apps[&format!("acme/default/{app}").parse::<AppId>().unwrap()];
        self.hub.placement(app).clusters().into_iter().map(ClusterName::as_str).collect()
    }

    /// What each cluster is sent of `shop`, as `component=image` in the order of their names.
    fn sent(&self) -> [String; 3] {
        CLUSTERS.map(|name| {
            let Some(Body::App(app)) = self.intent(name).map(|it| it.body) else {
                return "-".to_owned();
            };
            let image = |it: &Component| it.tasks[0].runtime.image().unwrap().name.to_string();
            let parts = app.components.iter().map(|it| format!("{}={}", it.name, image(it)));
            Vec::from_iter(parts.collect::<BTreeSet<_>>()).join(" ")
        })
    }

    fn intent(&self, name: &str) -> Option<Intent> {
        let (key, name) = (ObjectKey::App(shop()), cluster(name));
        Some(intents::wanted(&self.hub, &name, &key)?.intent(&self.keys, &self.hub, &key, &name))
    }

    fn cordon(&self, name: &str) -> CordonView {
        explain(&self.hub, &self.fleet, &self.hub.clusters[&cluster(name)]).unwrap()
    }

    /// What the drain of `name` says of each app, as `state: message`.
    fn remarks(&self, name: &str) -> Vec<String> {
        self.cordon(name).apps.iter().map(|it| format!("{}: {}", it.state, it.message)).collect()
    }
}
