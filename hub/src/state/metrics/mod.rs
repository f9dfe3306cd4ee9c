//! What the hub counts and times, for Prometheus. [`Metrics::new`] lists the counters and
//! histograms, and [`FleetGauges`] has the rest.
//!
//! No label holds a name that a user chose. So the number of series does not grow with the fleet,
//! and a scrape, which needs no key, reveals no tenant.

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::http::{Method, StatusCode};
use chrono::Utc;
use futures_util::StreamExt;
use nomadpaas_shared::api::ClusterState;
use nomadpaas_shared::api::fleet::{ClusterTally, FleetSummary};
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::Phase;
use nomadpaas_shared::model::{Generation, Version};
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Metric, Registry};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::model::World;
use crate::state::store::Commit;
use crate::state::{Hub, State};

const PREFIX: &str = "nomadpaas_hub";

static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type Labels<const N: usize> = [(&'static str, String); N];

struct Metrics {
    requests: Family<Labels<3>, Counter>,
    request_seconds: Family<Labels<2>, Histogram>,
    deploys: Family<Labels<1>, Counter>,
    events: Family<Labels<1>, Counter>,
    commits: Family<Labels<1>, Counter>,
    commit_seconds: Histogram,
    intents: Counter,
    propagation_seconds: Histogram,
    registry: Registry,
}

impl Metrics {
    fn new() -> Self {
        let mut registry = Registry::with_prefix(PREFIX);
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("build", "Always 1, with the hub's release as its label", version);
        let it = &mut registry;
        Self {
            requests: add(
                it,
                "http_requests",
                "HTTP requests answered. `route` is the template that the path matched, or `other`",
                Family::default(),
            ),
            request_seconds: add(
                it,
                "http_request_duration_seconds",
                "Time until the hub starts to answer an HTTP request",
                Family::new_with_constructor(seconds as fn() -> Histogram),
            ),
            deploys: add(
                it,
                "deploys",
                "Deploys, promotions and rollbacks",
                outcomes(["accepted", "refused", "failed"]),
            ),
            events: add(
                it,
                "events",
                "Events of the whole fleet. All types that start with `node.` count as `node`",
                Family::default(),
            ),
            commits: add(
                it,
                "store_commits",
                "Transactions sent to the store",
                outcomes(["done", "conflict", "failed"]),
            ),
            commit_seconds: add(
                it,
                "store_commit_duration_seconds",
                "Time that a transaction in the store takes",
                seconds(),
            ),
            intents: add(
                it,
                "intents_sent",
                "Intents that agents have received and answered",
                Counter::default(),
            ),
            propagation_seconds: add(
                it,
                "propagation_seconds",
                "Time from a change until a connected agent has it on disk. It leaves out intents \
                 that waited for a connection, but includes the wait for the second wave of a \
                 rollout with no soak",
                seconds(),
            ),
            registry,
        }
    }
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn seconds() -> Histogram {
    Histogram::new([0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 15.0, 60.0])
}

/// Each starts at zero, since Prometheus sees no increase in a series that first appears at one.
fn outcomes(all: [&str; 3]) -> Family<Labels<1>, Counter> {
    let family = Family::default();
    for outcome in all {
        family.get_or_create_owned(&[("outcome", outcome.to_owned())]);
    }
    family
}

/// `route` is the template that the request matched.
pub fn answered(method: &Method, route: Option<&str>, status: StatusCode, took: Duration) {
    let route = route.unwrap_or("other");
    let known = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
    let method = known.into_iter().find(|it| method == it).unwrap_or("other");
    let [by_method, by_route] = [("method", method.to_owned()), ("route", route.to_owned())];
    let timed = [by_method.clone(), by_route.clone()];
    METRICS.request_seconds.get_or_create(&timed).observe(took.as_secs_f64());
    let counted = [by_method, by_route, ("status", status.as_str().to_owned())];
    METRICS.requests.get_or_create(&counted).inc();

    let deploys = ["/apps", "/deployments", "/resources", "/{app}/promote", "/{app}/rollback"];
    if method == "POST" && deploys.iter().any(|end| route.ends_with(end)) {
        let outcome = match status.as_u16() {
            202 => "accepted",
            400..500 => "refused",
            500.. => "failed",
            _dry_run => return,
        };
        METRICS.deploys.get_or_create(&[("outcome", outcome.to_owned())]).inc();
    }
}

pub fn committed<E>(commit: &Result<Commit, E>, took: Duration) {
    let outcome = match commit {
        Ok(Commit::Done) => "done",
        Ok(Commit::Conflict) => "conflict",
        Err(_) => "failed",
    };
    METRICS.commits.get_or_create(&[("outcome", outcome.to_owned())]).inc();
    METRICS.commit_seconds.observe(took.as_secs_f64());
}

/// Counts the intents that an agent has answered, and times each from its generation, which is
/// the time of its change. Those from before `idle_at`, when the agent last had everything, are
/// not timed: they waited for the agent to connect, or for their wave.
pub fn delivered(batch: &[(ObjectKey, Version)], idle_at: Option<Generation>) {
    /// A change that is this much older than `idle_at` may still have been on its way to disk.
    const COMMIT_MICROS: u64 = 1_000_000;

    METRICS.intents.inc_by(batch.len() as u64);
    let since = idle_at.map_or(u64::MAX, |it| it.0.saturating_sub(COMMIT_MICROS));
    let now = Generation::at(Utc::now()).0;
    for change in batch.iter().map(|(_, version)| version.latest().0).filter(|it| *it >= since) {
        let took = Duration::from_micros(now.saturating_sub(change));
        METRICS.propagation_seconds.observe(took.as_secs_f64());
    }
}

pub async fn count_events(state: &State) -> Infallible {
    loop {
        // The stream ends for a reader that has fallen behind.
        let mut events = std::pin::pin!(state.live_events());
        while let Some(event) = events.next().await {
            // An agent chooses what follows `node.`.
            let kind = if event.r#type.starts_with("node.") { "node".into() } else { event.r#type };
            METRICS.events.get_or_create(&[("type", kind)]).inc();
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// In the OpenMetrics format.
pub fn render(fleet: &Registry) -> String {
    let mut page = String::new();
    text::encode_registry(&mut page, fleet)
        .and_then(|()| text::encode(&mut page, &METRICS.registry))
        .expect("a string takes any text");
    page
}

/// A count is kept for this many times as long as it took, so that scrapes, which anyone may send,
/// get at most a fiftieth of a core.
const KEPT_FOR: u32 = 50;

/// The fleet's state as gauges, counted when Prometheus asks.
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
    gauges(&world, &total, &phases)
}

/// `phases` has the phase of each app.
fn gauges(world: &World, total: &ClusterTally, phases: &[Phase]) -> Registry {
    let states = [
        (ClusterState::Pending, total.pending),
        (ClusterState::Online, total.online),
        (ClusterState::Degraded, total.degraded),
        (ClusterState::Offline, total.offline),
    ];
    let apps = Phase::ALL.map(|phase| (phase, phases.iter().filter(|it| **it == phase).count()));
    let awaited: usize = world.tombstones.values().map(|it| it.unconfirmed().count()).sum();

    let mut registry = Registry::with_prefix(PREFIX);
    registry.register("clusters", "Clusters of the whole fleet", by("state", states));
    registry.register("apps", "Apps of the whole fleet", by("phase", apps));
    for (name, help, gauge) in [
        ("agents_connected", "Agents of the whole fleet that are connected", gauge(total.agents)),
        ("tenants", "Tenants of the whole fleet", gauge(world.tenants.len())),
        (
            "tombstones",
            "Deleted objects of the whole fleet that the hub still remembers",
            gauge(world.tombstones.len()),
        ),
        (
            "removals_unconfirmed",
            "Removals of the whole fleet that a cluster has yet to confirm",
            gauge(awaited),
        ),
    ] {
        registry.register(name, help, gauge);
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reference_page_of_metrics_is_current() {
        answered(&Method::GET, None, StatusCode::OK, Duration::ZERO);
        METRICS.events.get_or_create(&[("type", "node".into())]).inc();
        let fleet = gauges(&World::default(), &ClusterTally::default(), &[]);
        nomadpaas_reference::metrics::check_hub(&render(&fleet));
    }

    #[test]
    fn a_deploy_is_counted_whichever_route_its_file_goes_to() {
        let accepted = METRICS.deploys.get_or_create_owned(&[("outcome", "accepted".to_owned())]);
        for end in ["apps", "deployments", "resources"] {
            let (route, before) = (format!("/api/v1/tenants/{{tenant}}/{end}"), accepted.get());
            answered(&Method::POST, Some(&route), StatusCode::ACCEPTED, Duration::ZERO);
            assert!(accepted.get() > before, "{end}");
        }
    }
}
