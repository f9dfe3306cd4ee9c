//! The event log, as a list or as a live stream.

use std::future::ready;
use std::ops::Range;

use axum::Json;
use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use chrono::{DateTime, Utc};
use futures_util::{StreamExt, stream};
use nomadpaas_shared::api::{Event, Page};
use nomadpaas_shared::names::{AppName, ClusterName, EnvName, TenantName};
use serde::Deserialize;
use utoipa::IntoParams;

use super::call::Call;
use super::extract::Query;
use super::filter::AnyOf;
use super::page::Limit;
use crate::model::{Caller, EventIndex, Result, World, first_event_at};

router! { list_events }

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct EventQuery {
    /// Return only events of these types, separated by commas. A trailing `*` matches every type
    /// that starts that way.
    #[param(value_type = Option<String>, example = "app.deploy,cluster.*")]
    r#type: AnyOf<String>,
    /// Return only events caused by this caller, such as `key:acme/ci`.
    actor: Option<String>,
    /// Return only events caused by the request with this `X-Request-Id`.
    request_id: Option<String>,
    /// Return only events recorded at or after this time.
    since: Option<DateTime<Utc>>,
    /// Return only events recorded before this time.
    until: Option<DateTime<Utc>>,
    tenant: Option<TenantName>,
    env: Option<EnvName>,
    app: Option<AppName>,
    cluster: Option<ClusterName>,
    /// The most events to return in one page. Defaults to 200.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    limit: Limit,
    /// Where to continue: the `next` field of the previous page.
    cursor: Option<u64>,
}

impl EventQuery {
    fn matches(&self, event: &Event, caller: &Caller) -> bool {
        let is_its_type = |pattern: &String| match pattern.strip_suffix('*') {
            Some(start) => event.r#type.starts_with(start),
            None => event.r#type == *pattern,
        };
        caller.sees(event.tenant_id)
            && self.ids().contains(&event.id)
            && self.r#type.any(is_its_type)
            && self.actor.as_ref().is_none_or(|it| *it == event.actor)
            && (self.request_id.is_none() || self.request_id == event.request_id)
            && (self.tenant.is_none() || self.tenant == event.tenant)
            && (self.env.is_none() || self.env == event.env)
            && (self.app.is_none() || self.app == event.app)
            && (self.cluster.is_none() || self.cluster == event.cluster)
    }

    fn ids(&self) -> Range<u64> {
        let until = self.until.map_or(u64::MAX, first_event_at);
        self.since.map_or(0, first_event_at)..until.min(self.cursor.unwrap_or(u64::MAX))
    }

    /// The narrowest index that holds every match.
    fn index(&self, caller: &Caller, world: &World) -> EventIndex {
        let only_tenant = match caller.grants[..] {
            [grant] => grant.tenant.and_then(|id| world.tenant(&id.to_string()).ok()),
            _ => None,
        };
        // Prefer the caller's own tenant, or the `next` cursor would reveal how busy another is.
        let tenant = only_tenant.map(|it| it.tenant.name.clone()).or_else(|| self.tenant.clone());
        let cluster = || self.cluster.clone().map(EventIndex::Cluster);
        tenant.map(EventIndex::Tenant).or_else(cluster).unwrap_or(EventIndex::All)
    }
}

/// List events, newest first
///
/// A tenant's keys see only that tenant's. With `Accept: text/event-stream`, sends each new event
/// as it happens instead, until the caller's key expires or is revoked.
#[utoipa::path(
    get,
    path = "/events",
    params(EventQuery),
    responses((status = OK, content((Page<Event> = "application/json"), (String = "text/event-stream")))),
)]
async fn list_events(
    Call { hub, caller, .. }: Call,
    Query(query): Query<EventQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let accepted = headers.get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if accepted.contains("text/event-stream") {
        let events = hub
            .state
            .live_events()
            .take_until(caller.clone().revoked_or_expired(hub.state.watch()));
        let events = events.filter(move |event| ready(query.matches(event, &caller)));
        let events =
            events.map(|event| sse::Event::default().id(event.id.to_string()).json_data(event));
        // Some proxies hold the headers back until there is a body.
        let opening = stream::once(ready(Ok(sse::Event::default().comment("listening"))));
        return Ok(Sse::new(opening.chain(events))
            .keep_alive(KeepAlive::default())
            .into_response());
    }
    let index = query.index(&caller, &hub.state.world());
    let matches = |event: &Event| query.matches(event, &caller);
    let page = hub.state.events(&index, query.ids(), query.limit.0, matches).await?;
    Ok(Json(page).into_response())
}
