//! Moving apps between clusters.
//!
//! A move has two halves, and each is stored. First another cluster gains the app, and the old one
//! keeps an old copy. A deploy or a new label does that, and so does this module for a cluster that
//! is draining or lost. Then, once the app is healthy on its new clusters and the old one is within
//! reach, this module removes the old copy.

mod absence;
mod agenda;
mod decide;
mod gate;
mod mover;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use decide::{Sight, Step};
use gate::MoveGate;
use mover::Mover;
use nomadpaas_daemon::watchdog;
use nomadpaas_shared::api::{AppOnCluster, ClusterState, CordonView, Departure, Occupant};
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::wire::SILENCE;
use tokio::time::{Instant, sleep};

use crate::Hub;
use crate::placement::Outlook;
use crate::rollout::some_of;
use crate::service::cordons;
use crate::state::{Actor, App, Cluster, World};

/// Little beside the time that an app takes to start.
const TICK: Duration = Duration::from_secs(1);

/// Enough to see what holds a drain up. Each may take a search of the fleet.
const OCCUPANTS_SHOWN: usize = 100;

pub async fn run(hub: &Hub) -> Infallible {
    // Agents have yet to connect, and to show a restored hub the moves that it has lost.
    let mut mover = Mover::starting_at(Instant::now() + SILENCE);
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

/// The apps that have an old copy on the cluster, with what each waits for. A draining cluster
/// lists them under its cordon instead.
pub fn leaving(hub: &Hub, world: &World, cluster: &Cluster) -> Vec<Occupant> {
    let apps = world.apps.values().filter(|app| !app.deleting && !cluster.is_draining());
    let apps = apps.filter(|app| world.placement(app).old_copy(&cluster.name).is_some());
    describe(world, &Reports::on(hub, world), cluster, apps)
}

/// Says, in the status of each of the app's `clusters` that has an old copy, what that waits for.
pub fn explain_old_copies(world: &World, app: &App, clusters: &mut [AppOnCluster]) {
    if app.deleting || app.old_copies.is_empty() {
        return;
    }
    let conditions: BTreeMap<_, _> = clusters
        .iter()
        .map(|it| (it.name.clone(), Condition::new(it.phase, &it.message)))
        .collect();
    let placement = world.placement(app);
    let mut gate =
        MoveGate::new(placement, |name| conditions.get(name).cloned().unwrap_or_else(unheard));
    for status in clusters {
        let Some(copy) = placement.old_copy(&status.name) else { continue };
        let names = some_of(copy.share.intent.components.iter().map(|it| &it.name), ", ");
        let of = if copy.is_whole || names.is_empty() { "the app" } else { &names };
        let next = match gate.of_old_copy(&status.name) {
            Ok(()) => Step::Leave.to_string(),
            Err(wait) => wait.to_string(),
        };
        let message = format!("keeping the old copy of {of} ({next}); {}", status.message);
        status.message = Condition::new(status.phase, message).message;
    }
}

fn unheard() -> Condition {
    Condition::new(Phase::Unknown, "the hub has no word of it")
}

fn explain(world: &World, sight: &impl Sight, cluster: &Cluster) -> Option<CordonView> {
    let mut view = cluster.cordon.as_ref()?.view();
    if cluster.is_draining() {
        let occupants = cordons::occupants(world, cluster);
        view.remaining = Some(occupants.len());
        view.apps = describe(world, sight, cluster, occupants);
    }
    Some(view)
}

/// What each of the first few `apps` waits for before it leaves `cluster`.
fn describe<'a>(
    world: &World,
    sight: &impl Sight,
    cluster: &Cluster,
    apps: impl IntoIterator<Item = &'a Arc<App>>,
) -> Vec<Occupant> {
    let describe = |app: &Arc<App>| {
        let (state, message) = match decide::next(world, sight, app, &cluster.name) {
            Ok(step) => (Departure::Moving, step.to_string()),
            Err(wait) => (wait.departure(), wait.to_string()),
        };
        Occupant { app: app.id.to_string(), state, message }
    };
    apps.into_iter().take(OCCUPANTS_SHOWN).map(describe).collect()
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
        self.hub
            .fleet
            .view(self.world, |view| view.app_on(app, &key, cluster))
            .map_or_else(unheard, |it| Condition::new(it.phase, it.message))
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
