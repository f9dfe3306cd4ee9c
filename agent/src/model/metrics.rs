//! What the agent counts and times, for Prometheus. No label holds a name that someone chose.
//!
//! Nothing is counted unless the agent serves its metrics.

use std::convert::Infallible;
use std::future::pending;
use std::net::SocketAddr;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use nomadpaas_shared::model::status::{Phase, Subject};
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::Agent;
use crate::store::status::Posted;

const PREFIX: &str = "nomadpaas_agent";

/// The kinds of thing that the agent repairs, as its journal names them.
const REPAIRED: [&str; 6] = ["app", "cluster", "firewall", "mesh", "secret", "tenant"];

static METRICS: OnceLock<Metrics> = OnceLock::new();

/// One type for all, since each further one is more code in memory.
type Labels = Vec<(&'static str, String)>;

struct Metrics {
    calls: Family<Labels, Counter>,
    call_seconds: Family<Labels, Histogram>,
    links: Counter,
    registrations: Counter,
    render_seconds: Histogram,
    repairs: Family<Labels, Counter>,
}

fn seconds() -> Histogram {
    Histogram::new([0.001, 0.005, 0.025, 0.1, 0.5, 2.0, 10.0])
}

fn count(record: impl FnOnce(&Metrics)) {
    if let Some(metrics) = METRICS.get() {
        record(metrics);
    }
}

/// `status` is `None` with no answer, and `took` for a call that waits on purpose.
pub fn called(server: &str, status: Option<StatusCode>, took: Option<Duration>) {
    count(|metrics| {
        let outcome = match status.map(|it| it.as_u16()) {
            None => "unreachable",
            Some(401 | 403) => "denied",
            Some(429 | 500..) => "failed",
            Some(_) => "answered",
        };
        let server = ("server", server.to_ascii_lowercase());
        if let Some(took) = took {
            metrics.call_seconds.get_or_create(&vec![server.clone()]).observe(took.as_secs_f64());
        }
        metrics.calls.get_or_create(&vec![server, ("outcome", outcome.into())]).inc();
    });
}

pub fn linked() {
    count(|metrics| _ = metrics.links.inc());
}

pub fn registered() {
    count(|metrics| _ = metrics.registrations.inc());
}

pub fn rendered(took: Duration) {
    count(|metrics| metrics.render_seconds.observe(took.as_secs_f64()));
}

/// Counts a journal's entry if it tells of a repair.
pub fn noted(kind: &str) {
    if let Some(kind) = kind.strip_suffix(".drift") {
        count(|metrics| _ = metrics.repairs.get_or_create(&vec![("kind", kind.into())]).inc());
    }
}

pub struct Exporter(Option<TcpListener>);

impl Exporter {
    pub async fn bind(address: Option<SocketAddr>) -> anyhow::Result<Self> {
        let Some(address) = address else { return Ok(Self(None)) };
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("cannot serve metrics on {address}"))?;
        tracing::info!("serving metrics at http://{}/metrics", listener.local_addr()?);
        let metrics = METRICS.get_or_init(|| Metrics {
            calls: Family::default(),
            call_seconds: Family::new_with_constructor(seconds),
            links: Counter::default(),
            registrations: Counter::default(),
            render_seconds: seconds(),
            repairs: Family::default(),
        });
        // Prometheus sees no increase in a series that first appears at one.
        for kind in REPAIRED {
            metrics.repairs.get_or_create_owned(&vec![("kind", kind.into())]);
        }
        Ok(Self(Some(listener)))
    }

    pub async fn serve(self, agent: &Agent) -> Infallible {
        if let (Some(listener), Some(metrics)) = (self.0, METRICS.get()) {
            let board = agent.board.watch();
            let scrape = async move || {
                let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
                ([(CONTENT_TYPE, media_type)], render(metrics, &board.borrow()))
            };
            let ended = axum::serve(listener, Router::new().route("/metrics", get(scrape))).await;
            agent.board.outcome("metrics", ended);
        }
        pending().await
    }
}

fn render(metrics: &Metrics, Posted { health, statuses, refusals, link }: &Posted) -> String {
    let mut registry = Registry::with_prefix(PREFIX);
    let Metrics { calls, call_seconds, links, registrations, render_seconds, repairs } = metrics;
    let version = Info::new(vec![("version", env!("CARGO_PKG_VERSION").to_owned())]);
    registry.register("build", "The agent's release", version);
    registry.register("calls", "Calls to Nomad, Consul, Vault and Caddy", calls.clone());
    registry.register("call_duration_seconds", "Time until an answer's head", call_seconds.clone());
    registry.register("link_connections", "Connections that the hub took", links.clone());
    registry.register("job_registrations", "Jobs registered in Nomad", registrations.clone());
    registry.register("render_duration_seconds", "Renders of the routes", render_seconds.clone());
    registry.register("drift_repairs", "Changes by others that were undone", repairs.clone());

    let level = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
    for (name, help, value) in [
        ("link_up", "Whether it is connected to the hub", matches!(link, Some(Ok(_))).into()),
        ("writer", "Whether it is its cluster's writer", health.writer.into()),
        ("problems", "Parts of the agent that report a problem", level(health.problems.len())),
        ("refused_services", "Unmanaged services that the edge refuses", level(refusals.len())),
    ] {
        let gauge = Gauge::<i64>::default();
        gauge.set(value);
        registry.register(name, help, gauge);
    }
    let objects = Family::<Labels, Gauge>::default();
    for phase in Phase::ALL {
        let own = statuses.iter().filter(|(subject, _)| matches!(subject, Subject::Object(_)));
        let count = own.filter(|(_, status)| status.condition.phase == phase).count();
        objects.get_or_create(&vec![("phase", phase.to_string())]).set(level(count));
    }
    registry.register("objects", "What the writer looks after, by phase", objects);

    let mut page = String::new();
    text::encode(&mut page, &registry).expect("a string takes any text");
    page
}
