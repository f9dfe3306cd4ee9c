//! Serves the agent's [metrics](crate::model::metrics) to Prometheus.

use std::convert::Infallible;
use std::future::pending;
use std::net::SocketAddr;

use anyhow::Context;
use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use nomadpaas_shared::model::status::{Phase, Subject};
use prometheus_client::encoding::text;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::model::metrics::{self, Labels, Metrics};
use crate::store::status::{NodeStatus, StatusReporter};

const PREFIX: &str = "nomadpaas_agent";

pub struct Exporter(Option<(TcpListener, &'static Metrics)>);

impl Exporter {
    pub async fn bind(address: Option<SocketAddr>) -> anyhow::Result<Self> {
        let Some(address) = address else { return Ok(Self(None)) };
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("cannot serve metrics on {address}"))?;
        tracing::info!("serving metrics at http://{}/metrics", listener.local_addr()?);
        Ok(Self(Some((listener, metrics::enable()))))
    }

    pub async fn serve(self, reporter: &StatusReporter) -> Infallible {
        if let Some((listener, metrics)) = self.0 {
            let latest = reporter.watch();
            let scrape = async move || {
                let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
                ([(CONTENT_TYPE, media_type)], render(metrics, &latest.borrow()))
            };
            let ended = axum::serve(listener, Router::new().route("/metrics", get(scrape))).await;
            reporter.report("metrics", ended);
        }
        pending().await
    }
}

fn render(
    metrics: &Metrics,
    NodeStatus { health, statuses, refusals, link }: &NodeStatus,
) -> String {
    let mut registry = Registry::with_prefix(PREFIX);
    let Metrics { calls, call_seconds, links, registrations, render_seconds, repairs } = metrics;
    let version = Info::new(vec![("version", env!("CARGO_PKG_VERSION").to_owned())]);
    registry.register("build", "Always 1, with the agent's release as its label", version);
    registry.register(
        "calls",
        "Calls to servers. `denied` is status 401 or 403, and `failed` is 429 or 5xx",
        calls.clone(),
    );
    registry.register(
        "call_duration_seconds",
        "Time until a server starts to answer, without blocking queries and streams",
        call_seconds.clone(),
    );
    registry.register("link_connections", "Connections that the hub accepted", links.clone());
    registry.register("job_registrations", "Jobs registered in Nomad", registrations.clone());
    registry.register(
        "render_duration_seconds",
        "Time to render the edge's routes",
        render_seconds.clone(),
    );
    registry.register(
        "drift_repairs",
        "Changes by others that the agent undid, or for a `resource` may only have reported",
        repairs.clone(),
    );

    let level = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
    for (name, help, value) in [
        (
            "link_up",
            "1 while the agent is connected to the hub",
            matches!(link, Some(Ok(_))).into(),
        ),
        ("writer", "1 while the agent is its cluster's writer", health.writer.into()),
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
    registry.register(
        "objects",
        "The writer's tenants, secrets, certificates, apps and removals",
        objects,
    );

    let mut page = String::new();
    text::encode(&mut page, &registry).expect("a string takes any text");
    page
}
