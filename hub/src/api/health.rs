//! The public routes for health probes and Prometheus.

use std::sync::LazyLock;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use tokio::sync::Mutex;

use super::HubState;
use crate::model::Result;
use crate::state::metrics::{self, FleetGauges};

router! { healthz; readyz; get_metrics }

/// Check that the hub is running
#[utoipa::path(get, path = "/healthz", tag = "health", security(()), responses((status = OK, description = "The process is running")))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Check that the hub can reach its store
#[utoipa::path(get, path = "/readyz", tag = "health", security(()), responses((status = OK, description = "The hub can reach its store")))]
async fn readyz(State(hub): HubState) -> Result<&'static str> {
    /// The route is public, so a flood of probes must not fill the store's queue.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

    let _guard = ONE_AT_A_TIME.lock().await;
    hub.state.check_store().await?;
    Ok("ok\n")
}

/// Read the hub's Prometheus metrics
#[utoipa::path(
    get, path = "/metrics", tag = "health", security(()),
    responses((status = OK, body = String, content_type = "application/openmetrics-text")),
)]
async fn get_metrics(State(hub): HubState) -> impl IntoResponse {
    static GAUGES: LazyLock<FleetGauges> = LazyLock::new(FleetGauges::default);

    let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(CONTENT_TYPE, media_type)], metrics::render(&*GAUGES.take(hub).await))
}
