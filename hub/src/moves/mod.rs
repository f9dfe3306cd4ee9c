//! Moving apps off clusters that are being drained or have been lost.
//!
//! A move has two halves, and each is stored. First another cluster gains the app. Then, once it is
//! healthy there and the old cluster is within reach, the old cluster loses it.

mod absence;
mod agenda;
mod decide;
mod mover;

use std::convert::Infallible;
use std::sync::OnceLock;
use std::time::Duration;

use decide::Sight;
use mover::Mover;
use nomadpaas_daemon::watchdog;
use nomadpaas_shared::api::{ClusterState, CordonView, Departure, Occupant};
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::wire::SILENCE;
use tokio::time::{Instant, sleep};

use crate::Hub;
use crate::placement::Outlook;
use crate::service::cordons;
use crate::state::{Actor, App, Cluster, World};

/// Little beside the time that an app takes to start.
const TICK: Duration = Duration::from_secs(1);

/// Enough to see what holds a drain up. Each may take a search of the fleet.
const OCCUPANTS_SHOWN: usize = 100;

pub async fn run(hub: &Hub) -> Infallible {
    // Agents have yet to connect, and to show a restored hub the moves that it has lost.
    sleep(SILENCE).await;
    let mut mover = Mover::default();
    loop {
        let world = hub.state.world();
        if let Some(round) = mover.round(&world, &Reports::on(hub, &world), Instant::now()) {
            let played = hub.state.change(Actor::hub(), |draft| {
                let before = World::clone(draft);
                Ok(mover.play(&round, draft, &hub.keys, &Reports::on(hub, &before)))
            });
            match played.await {
                Ok(visits) => mover.remember(visits),
                Err(error) => tracing::error!("cannot move apps between clusters: {error}"),
            }
        }
        watchdog::waiting(sleep(TICK)).await;
    }
}

/// The cluster's cordon, with what each app waits for if it is draining.
pub fn progress(hub: &Hub, world: &World, cluster: &Cluster) -> Option<CordonView> {
    explain(world, &Reports::on(hub, world), cluster)
}

fn explain(world: &World, sight: &impl Sight, cluster: &Cluster) -> Option<CordonView> {
    let mut view = cluster.cordon.as_ref()?.view();
    if cluster.is_draining() {
        let occupants = cordons::occupants(world, cluster);
        view.remaining = Some(occupants.len());
        view.apps.extend(occupants.into_iter().take(OCCUPANTS_SHOWN).map(|app| {
            let (state, message) = match decide::next(world, sight, app, &cluster.name) {
                Ok(step) => (Departure::Moving, step.to_string()),
                Err(wait) => (wait.departure(), wait.to_string()),
            };
            Occupant { app: app.id.to_string(), state, message }
        }));
    }
    Some(view)
}

struct Reports<'a> {
    hub: &'a Hub,
    world: &'a World,
    outlook: OnceLock<Outlook>,
}

impl<'a> Reports<'a> {
    fn on(hub: &'a Hub, world: &'a World) -> Self {
        Self { hub, world, outlook: OnceLock::new() }
    }
}

impl Sight for Reports<'_> {
    fn condition(&self, app: &App, cluster: &ClusterName) -> Condition {
        let key = ObjectKey::App(app.id.clone());
        self.hub.fleet.view(self.world, |view| view.app_on(app, &key, cluster)).map_or_else(
            || Condition::new(Phase::Unknown, "the hub has no word of it"),
            |it| Condition::new(it.phase, it.message),
        )
    }

    fn is_offline(&self, cluster: &ClusterName) -> bool {
        let state = |cluster| self.hub.fleet.view(self.world, |view| view.cluster_state(cluster).0);
        self.world.clusters.get(cluster).is_some_and(|it| state(it) == ClusterState::Offline)
    }

    fn outlook(&self) -> &Outlook {
        self.outlook.get_or_init(|| self.hub.outlook())
    }
}

#[cfg(test)]
mod tests;
