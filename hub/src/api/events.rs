//! The event log, as a list or as a live stream.

use std::future::ready;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use nomadpaas_shared::api::{Event, Page};
use nomadpaas_shared::names::{AppName, ClusterName, EnvName, TenantName};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::HubState;
use super::extract::Query;
use super::page::Limit;
use crate::Hub;
use crate::error::Result;

pub fn routes() -> OpenApiRouter<Arc<Hub>> {
    OpenApiRouter::new().routes(routes!(list_events))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct EventQuery {
    r#type: Option<String>,
    tenant: Option<TenantName>,
    env: Option<EnvName>,
    app: Option<AppName>,
    cluster: Option<ClusterName>,
    #[serde(default)]
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    limit: Limit,
    /// The `next` of the page before.
    cursor: Option<u64>,
}

impl EventQuery {
    fn matches(&self, event: &Event) -> bool {
        self.r#type.as_ref().is_none_or(|it| *it == event.r#type)
            && (self.tenant.is_none() || self.tenant == event.tenant)
            && (self.env.is_none() || self.env == event.env)
            && (self.app.is_none() || self.app == event.app)
            && (self.cluster.is_none() || self.cluster == event.cluster)
    }
}

/// List events, newest first
///
/// With `Accept: text/event-stream`, sends each new event as it happens instead.
#[utoipa::path(
    get,
    path = "/events",
    params(EventQuery),
    responses((status = OK, content((Page<Event> = "application/json"), (String = "text/event-stream")))),
)]
async fn list_events(
    State(hub): HubState,
    Query(query): Query<EventQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let accepted = headers.get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if accepted.contains("text/event-stream") {
        let events = hub.state.live_events().filter(move |event| ready(query.matches(event)));
        let events =
            events.map(|event| sse::Event::default().id(event.id.to_string()).json_data(event));
        // Some proxies hold the headers back until there is a body.
        let opening = stream::once(ready(Ok(sse::Event::default().comment("listening"))));
        return Ok(Sse::new(opening.chain(events))
            .keep_alive(KeepAlive::default())
            .into_response());
    }
    let before = query.cursor.unwrap_or(u64::MAX);
    let page = hub.state.events(before, query.limit.0, |event| query.matches(event)).await?;
    Ok(Json(page).into_response())
}
