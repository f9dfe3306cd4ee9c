//! The fleet's state as gauges, counted when Prometheus asks.

use std::sync::Arc;

use nomadpaas_shared::api::ClusterState;
use nomadpaas_shared::api::fleet::FleetSummary;
use nomadpaas_shared::model::status::Phase;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Labels, PREFIX};
use crate::state::Hub;

/// A count is kept for this many times as long as it took, so that scrapes, which anyone may send,
/// get at most a fiftieth of a core.
const KEPT_FOR: u32 = 50;

#[derive(Default)]
pub struct FleetGauges(Arc<Mutex<Option<Count>>>);

struct Count {
    gauges: Arc<Registry>,
    stale_at: Instant,
}

impl FleetGauges {
    pub async fn take(&self, hub: Arc<Hub>) -> Arc<Registry> {
        let mut last = Arc::clone(&self.0).lock_owned().await;
        if let Some(count) = last.as_ref().filter(|count| Instant::now() < count.stale_at) {
            return Arc::clone(&count.gauges);
        }
        // The thread has the lock, so a caller who hangs up starts no second count.
        let counting = tokio::task::spawn_blocking(move || {
            let started = Instant::now();
            let gauges = Arc::new(count(&hub));
            let stale_at = started + started.elapsed() * KEPT_FOR;
            Arc::clone(&last.insert(Count { gauges, stale_at }).gauges)
        });
        counting.await.unwrap_or_default()
    }
}

fn count(hub: &Hub) -> Registry {
    let world = hub.state.world();
    let (FleetSummary { total, .. }, phases) = hub.fleet.view(&world, |view| {
        let phases: Vec<_> = world.apps.values().map(|app| view.app(app).phase).collect();
        (world.clusters.values().map(|cluster| view.cluster(cluster)).collect(), phases)
    });
    let states = [
        (ClusterState::Pending, total.pending),
        (ClusterState::Online, total.online),
        (ClusterState::Degraded, total.degraded),
        (ClusterState::Offline, total.offline),
    ];
    let apps = Phase::ALL.map(|phase| (phase, phases.iter().filter(|it| **it == phase).count()));
    let awaited: usize = world.tombstones.values().map(|it| it.unconfirmed().count()).sum();

    let mut registry = Registry::with_prefix(PREFIX);
    registry.register("clusters", "Clusters by state", by("state", states));
    registry.register("apps", "Apps by phase", by("phase", apps));
    registry.register("agents_connected", "Agents with a link to any replica", gauge(total.agents));
    registry.register("tenants", "Tenants", gauge(world.tenants.len()));
    registry.register("tombstones", "Objects whose removal is kept", gauge(world.tombstones.len()));
    registry.register("removals_unconfirmed", "Removals that a cluster owes", gauge(awaited));
    registry
}

fn by<const N: usize>(
    label: &'static str,
    counts: [(impl ToString, impl TryInto<i64>); N],
) -> Family<Labels<1>, Gauge> {
    let family = Family::<Labels<1>, Gauge>::default();
    for (value, count) in counts {
        family.get_or_create(&[(label, value.to_string())]).set(gauge(count).get());
    }
    family
}

fn gauge(count: impl TryInto<i64>) -> Gauge {
    let gauge = Gauge::default();
    gauge.set(count.try_into().unwrap_or(i64::MAX));
    gauge
}
