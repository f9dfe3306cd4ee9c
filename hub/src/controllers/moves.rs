//! Moving apps between clusters.
//!
//! A move has two halves, and each is stored. First another cluster gains the app, and the old one
//! keeps an old copy. A deploy or a new label does that, and so does this module for a cluster that
//! is draining or lost. Then, once the app is healthy on its new clusters and the old one is within
//! reach, this module removes the old copy.

use std::convert::Infallible;
use std::time::Duration;

use nomadpaas_daemon::watchdog;
use nomadpaas_shared::wire::SILENCE;
use tokio::time::{Instant, sleep};

use crate::model::{Actor, World};
use crate::rules::moves::mover::Mover;
use crate::state::Hub;
use crate::state::fleet::moves::Reports;

/// Little beside the time that an app takes to start.
const TICK: Duration = Duration::from_secs(1);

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
