//! Deletes old events, tombstones and idempotency receipts.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_daemon::watchdog;
use nomadpaas_shared::api::ClusterState;
use nomadpaas_shared::model::Generation;
use tokio::time::sleep;
use uuid::Uuid;

use super::Controller;
use crate::model::settings::ApiSettings;
use crate::model::{EventIndex, Result, World};
use crate::rules::readiness::{CaughtUpClusters, Readiness};
use crate::rules::{journal, retention};
use crate::state::State;
use crate::state::fleet::{Fleet, View};

const PERIOD: Duration = Duration::from_mins(10);

/// How many records one commit changes, so that no deploy waits long behind it.
const BATCH: usize = 200;

/// How many of its agents' events are kept for each cluster, so that no cluster fills the store.
const MAX_AGENT_EVENTS: usize = 10_000;

pub struct Retention<'a> {
    state: &'a State,
    fleet: &'a Fleet,
    settings: &'a Snapshot<ApiSettings>,
    caught_up: CaughtUpClusters,
    /// The world as of the last time that the agents' events were all trimmed.
    trimmed: World,
}

impl Controller for Retention<'_> {
    const NAME: &'static str = "retention";

    async fn wait(&mut self) {
        sleep(PERIOD).await;
    }

    async fn reconcile(&mut self, _: Readiness) -> Result<()> {
        // Reading a long log may take longer than the watchdog allows. Each read has a deadline.
        if let Err(error) = watchdog::waiting(self.sweep()).await {
            tracing::error!("cannot delete old records: {error}");
        }
        watchdog::waiting(self.trim_events()).await
    }
}

impl<'a> Retention<'a> {
    pub fn new(state: &'a State, fleet: &'a Fleet, settings: &'a Snapshot<ApiSettings>) -> Self {
        Self {
            state,
            fleet,
            settings,
            caught_up: CaughtUpClusters::default(),
            trimmed: World::default(),
        }
    }

    async fn sweep(&mut self) -> Result<()> {
        let online = self.fleet.view(&self.state.world(), Self::online_clusters);
        let caught_up = self.caught_up.among(online);
        let (now, settings) = (self.state.trusted_now().await, self.settings.load());
        let lead = (Utc::now() - now).num_days();
        if lead > 1 {
            tracing::warn!(
                "the clock is {lead} days ahead of the time that this hub has measured itself, so \
                 old records are deleted as if it were {now}"
            );
        }
        let ago = |age| now.checked_sub_signed(TimeDelta::from_std(age).ok()?);
        if let Some(cutoff) = ago(settings.keep_events) {
            self.state.drop_events(cutoff).await?;
        }
        if let Some(cutoff) = ago(settings.keep_removals) {
            self.drop_tombstones(&caught_up, Generation::at(cutoff)).await?;
        }
        self.state.drop_receipts(now).await?;
        Ok(self.state.save_trusted_time().await?)
    }

    async fn trim_events(&mut self) -> Result<()> {
        let world = self.state.world();
        for cluster in journal::heard_since(&world, &self.trimmed) {
            let surplus = journal::surplus(&cluster, MAX_AGENT_EVENTS);
            self.state.trim_events(&EventIndex::Cluster(cluster), surplus).await?;
        }
        self.trimmed = world;
        Ok(())
    }

    fn online_clusters(view: View<'_>) -> BTreeSet<Uuid> {
        let all = view.world.clusters.values();
        all.filter(|it| view.cluster_state(it).0 == ClusterState::Online).map(|it| it.id).collect()
    }

    async fn drop_tombstones(&self, caught_up: &BTreeSet<Uuid>, cutoff: Generation) -> Result<()> {
        let (state, world) = (self.state, self.state.world());
        let expired: Vec<_> = retention::expired(&world, cutoff).collect();
        let awaited = expired.iter().flat_map(|tombstone| {
            tombstone.clusters.keys().filter(|name| retention::awaits(&world, tombstone, name))
        });
        let awaited: BTreeSet<_> = awaited.map(|name| world.clusters[name].id).collect();
        for ids in Vec::from_iter(&awaited & caught_up).chunks(BATCH) {
            state
                .update(|it| ids.iter().for_each(|id| retention::advance(it, *id, cutoff)))
                .await?;
        }
        for all in expired.chunks(BATCH) {
            state
                .update(|it| all.iter().for_each(|old| retention::forget(it, &old.key, cutoff)))
                .await?;
        }
        Ok(())
    }
}
