//! Frees the quota that an app holds for going back to a larger revision, cluster by cluster, as
//! its newest revision becomes healthy.

use std::convert::Infallible;
use std::time::Duration;

use nomadpaas_daemon::watchdog;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::Phase;
use nomadpaas_shared::names::ClusterName;
use tokio::time::sleep;

use crate::model::{Actor, App, World};
use crate::rules::quotas;
use crate::state::Hub;
use crate::state::fleet::View;

const TICK: Duration = Duration::from_secs(2);

pub async fn run(hub: &Hub) -> Infallible {
    loop {
        watchdog::waiting(sleep(TICK)).await;
        release(hub).await;
    }
}

/// A deploy calls this too, so that whoever has seen a smaller revision healthy can use the room.
pub async fn release(hub: &Hub) {
    let world = hub.state.world();
    let held =
        world.outcomes.values().flat_map(|it| it.fallbacks.keys().map(|name| (&it.id, name)));
    let held = held.filter_map(|(id, cluster)| Some((world.apps.get(id)?, cluster)));
    let spare: Vec<_> = hub.fleet.view(&world, |view| {
        held.filter(|(app, cluster)| !may_go_back(view, &world, app, cluster)).collect()
    });
    if spare.is_empty() {
        return;
    }
    let released = hub.state.change(Actor::hub(), |draft| {
        for (app, cluster) in &spare {
            quotas::release_fallback(draft, app, cluster);
        }
        Ok(())
    });
    if let Err(error) = Box::pin(released).await {
        tracing::error!("cannot free the quota of replaced revisions: {error}");
    }
}

fn may_go_back(view: View<'_>, world: &World, app: &App, cluster: &ClusterName) -> bool {
    let is_healthy = || {
        let status = view.app_on(app, &ObjectKey::App(app.id.clone()), cluster);
        let has_newest = world.placement(app).earlier(cluster).is_none();
        has_newest && status.is_some_and(|it| it.phase == Phase::Healthy)
    };
    world.placement(app).includes(cluster) && !is_healthy()
}
