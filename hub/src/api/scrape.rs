//! The page that Prometheus reads.

use std::sync::LazyLock;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::HubState;
use crate::state::metrics::{self, FleetGauges};

router! { get_metrics }

/// Metrics for Prometheus
#[utoipa::path(
    get, path = "/metrics", tag = "health", security(()),
    responses((status = OK, body = String, content_type = "application/openmetrics-text")),
)]
async fn get_metrics(State(hub): HubState) -> impl IntoResponse {
    static GAUGES: LazyLock<FleetGauges> = LazyLock::new(FleetGauges::default);

    let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(CONTENT_TYPE, media_type)], metrics::render(&*GAUGES.take(hub).await))
}
