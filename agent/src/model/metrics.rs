//! What the agent counts and times, for Prometheus. No label holds a name that someone chose.
//!
//! Nothing is counted unless the agent serves its metrics.

use std::sync::OnceLock;
use std::time::Duration;

use axum::http::StatusCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

/// The kinds of thing that the agent repairs, as its journal names them.
const REPAIRED: [&str; 6] = ["app", "cluster", "firewall", "mesh", "secret", "tenant"];

static METRICS: OnceLock<Metrics> = OnceLock::new();

/// The labels of every metric. They share one type, since each further type enlarges the binary.
pub type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    pub calls: Family<Labels, Counter>,
    pub call_seconds: Family<Labels, Histogram>,
    pub links: Counter,
    pub registrations: Counter,
    pub render_seconds: Histogram,
    pub repairs: Family<Labels, Counter>,
}

fn seconds() -> Histogram {
    Histogram::new([0.001, 0.005, 0.025, 0.1, 0.5, 2.0, 10.0])
}

fn count(record: impl FnOnce(&Metrics)) {
    if let Some(metrics) = METRICS.get() {
        record(metrics);
    }
}

/// Counts a call to a server. `status` is `None` if there was no answer, and `took` is `None` for a
/// blocking query.
pub fn count_call(server: &str, status: Option<StatusCode>, took: Option<Duration>) {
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

pub fn count_link() {
    count(|metrics| _ = metrics.links.inc());
}

pub fn count_registration() {
    count(|metrics| _ = metrics.registrations.inc());
}

pub fn time_render(took: Duration) {
    count(|metrics| metrics.render_seconds.observe(took.as_secs_f64()));
}

/// Counts a journal entry of this `kind`, if it is about a repair.
pub fn count_event(kind: &str) {
    if let Some(kind) = kind.strip_suffix(".drift") {
        count(|metrics| _ = metrics.repairs.get_or_create(&vec![("kind", kind.into())]).inc());
    }
}

/// Starts counting.
pub fn enable() -> &'static Metrics {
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
    metrics
}
