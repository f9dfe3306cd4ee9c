//! Deletes what the hub has kept for long enough.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use nomadpaas_shared::api::ClusterState;
use nomadpaas_shared::model::Generation;
use tokio::time::sleep;
use uuid::Uuid;

use crate::model::{Actor, Draft, Result, Shelf, World};
use crate::rules::{journal, retention};
use crate::state::Hub;

const PERIOD: Duration = Duration::from_mins(10);

/// How many records one commit changes, so that no deploy waits long behind it.
const AT_ONCE: usize = 200;

/// Of the events that one cluster's agents report, so that no cluster fills the store.
const AGENTS_EVENTS: usize = 10_000;

/// How long each kind of record is kept.
#[derive(Clone, Copy, PartialEq)]
pub struct Retention {
    pub events: Duration,
    pub removals: Duration,
}

impl Retention {
    /// Each step is decided anew in its commit, so replicas may sweep side by side.
    pub async fn enforce(self, hub: &Hub) -> Infallible {
        let (mut online, mut trimmed) = (BTreeSet::new(), World::default());
        loop {
            sleep(PERIOD).await;
            // A cluster that has only just connected may still be handing back what the hub lost.
            let before = std::mem::replace(&mut online, online_clusters(hub));
            let now = hub.state.trusted_now().await;
            let lead = (Utc::now() - now).num_days();
            if lead > 1 {
                tracing::warn!(
                    "the clock is {lead} days ahead of the time that this hub has seen pass, so \
                     old records are deleted as if it were {now}"
                );
            }
            if let Err(error) = self.sweep(hub, &(&before & &online), now).await {
                tracing::error!("cannot delete old records: {error}");
            }
            if let Err(error) = trim_events(hub, &mut trimmed).await {
                tracing::error!("cannot delete the agents' oldest events: {error}");
            }
        }
    }

    async fn sweep(self, hub: &Hub, in_step: &BTreeSet<Uuid>, now: DateTime<Utc>) -> Result<()> {
        let ago = |age| now.checked_sub_signed(TimeDelta::from_std(age).ok()?);
        if let Some(cutoff) = ago(self.events) {
            hub.state.drop_events(cutoff).await?;
        }
        if let Some(cutoff) = ago(self.removals) {
            drop_removals(hub, in_step, Generation::at(cutoff)).await?;
        }
        hub.state.drop_receipts(now).await?;
        Ok(hub.state.save_trusted_time().await?)
    }
}

/// `trimmed` is the world as of the last time that this got to its end.
async fn trim_events(hub: &Hub, trimmed: &mut World) -> Result<()> {
    let world = hub.state.world();
    for cluster in journal::heard_since(&world, trimmed) {
        let surplus = journal::surplus(&cluster, AGENTS_EVENTS);
        hub.state.trim_events(&Shelf::Cluster(cluster), surplus).await?;
    }
    *trimmed = world;
    Ok(())
}

fn online_clusters(hub: &Hub) -> BTreeSet<Uuid> {
    let world = hub.state.world();
    hub.fleet.view(&world, |view| {
        let clusters = world.clusters.values();
        clusters
            .filter(|it| view.cluster_state(it).0 == ClusterState::Online)
            .map(|it| it.id)
            .collect()
    })
}

async fn drop_removals(hub: &Hub, in_step: &BTreeSet<Uuid>, cutoff: Generation) -> Result<()> {
    let world = hub.state.world();
    let expired: Vec<_> = retention::expired(&world, cutoff).collect();
    let awaited = expired.iter().flat_map(|tombstone| {
        tombstone.clusters.keys().filter(|name| retention::awaits(&world, tombstone, name))
    });
    let awaited: BTreeSet<_> = awaited.map(|name| world.clusters[name].id).collect();
    for clusters in Vec::from_iter(&awaited & in_step).chunks(AT_ONCE) {
        let advance = |draft: &mut Draft| {
            for cluster in clusters {
                retention::advance(draft, *cluster, cutoff);
            }
            Ok(())
        };
        hub.state.change(Actor::hub(), advance).await?;
    }
    for tombstones in expired.chunks(AT_ONCE) {
        let forget = |draft: &mut Draft| {
            for tombstone in tombstones {
                retention::forget(draft, &tombstone.key, cutoff);
            }
            Ok(())
        };
        hub.state.change(Actor::hub(), forget).await?;
    }
    Ok(())
}
