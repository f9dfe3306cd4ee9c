//! Restart, scale and run. The hub stores only an event, and each cluster stores the action.

use axum::Json;
use axum::http::StatusCode;
use chrono::Utc;
use nomadpaas_shared::api::instances::{ClusterOutcome, Outcomes, Rescale, Restart, Run};
use nomadpaas_shared::wire::{AppRequest, Order};
use tracing::Instrument;

use super::locate;
use crate::api::Reply;
use crate::api::apps::{AppPath, AppRef, InEnv};
use crate::api::call::Call;
use crate::api::extract::{self, RawBody};
use crate::link::ask;
use crate::model::{EventKind, Refusal};
use crate::rules::scope::{Orders, Scope};

/// Restart an app's instances
///
/// They are replaced as a deploy would replace them, by the component's update strategy.
#[utoipa::path(post, path = "/tenants/{tenant}/apps/{app}/restart", params(InEnv, AppPath), request_body = Restart, responses((status = ACCEPTED, body = Outcomes)))]
pub(super) async fn restart_app(
    call: Call,
    AppRef(tenant, env, app): AppRef,
    RawBody(body): RawBody,
) -> Reply<Outcomes> {
    let Restart { component, cluster, instance } = extract::json(&body)?;
    let scope = Scope::new(call.hub.state.world(), (&tenant, env, app), cluster, component)?;
    let orders = match instance {
        Some(id) => {
            let cluster = locate(&call.hub, &scope, Some(id.clone())).await?.cluster;
            vec![(cluster, Order::RestartInstance(id))]
        }
        None => scope.restart()?,
    };
    dispatch(call, EventKind::AppRestart, scope, orders).await
}

/// Set how many replicas a component has on each cluster
///
/// It holds, over an autoscaler too, until it is reset or a deploy changes the component's scaler.
#[utoipa::path(post, path = "/tenants/{tenant}/apps/{app}/scale", params(InEnv, AppPath), request_body = Rescale, responses((status = ACCEPTED, body = Outcomes)))]
pub(super) async fn scale_app(
    call: Call,
    AppRef(tenant, env, app): AppRef,
    RawBody(body): RawBody,
) -> Reply<Outcomes> {
    let Rescale { component, cluster, replicas } = extract::json(&body)?;
    let scope = Scope::new(call.hub.state.world(), (&tenant, env, app), cluster, component)?;
    let orders = scope.scale(replicas)?;
    dispatch(call, EventKind::AppScale, scope, orders).await
}

/// Run a cron-task now
#[utoipa::path(post, path = "/tenants/{tenant}/apps/{app}/run", params(InEnv, AppPath), request_body = Run, responses((status = ACCEPTED, body = Outcomes)))]
pub(super) async fn run_cron_task(
    call: Call,
    AppRef(tenant, env, app): AppRef,
    RawBody(body): RawBody,
) -> Reply<Outcomes> {
    let Run { component, cluster } = extract::json(&body)?;
    let scope = Scope::new(call.hub.state.world(), (&tenant, env, app), cluster, component)?;
    let orders = scope.run()?;
    dispatch(call, EventKind::AppRun, scope, orders).await
}

async fn dispatch(call: Call, event: EventKind, scope: Scope, orders: Orders) -> Reply<Outcomes> {
    // The body may have taken long enough for the caller's key to be revoked.
    call.caller.check_current(&call.hub.state.world(), Utc::now())?;
    let dispatching = async move {
        let requests =
            orders.into_iter().map(|(to, it)| (to, scope.request(AppRequest::Order(it))));
        let mut answers = ask::each::<String>(&call.hub, requests.collect()).await;
        let mut accepted = answers.iter().filter_map(|(to, it)| Some((to, it.as_ref().ok()?)));
        let Some((cluster, what)) = accepted.next() else {
            return Err(answers.swap_remove(0).1.expect_err("no cluster accepted"));
        };
        let message = match accepted.count() {
            0 => format!("{what} (on {cluster})"),
            others => format!("{what} (on {cluster} and {others} more)"),
        };
        call.record(event, scope.app(), &message).await?;

        let outcomes = answers.into_iter().map(|(cluster, answer)| ClusterOutcome {
            accepted: answer.is_ok(),
            message: answer.unwrap_or_else(|error| ask::reason(&cluster, &error)),
            cluster,
        });
        Ok((StatusCode::ACCEPTED, Json(Outcomes { clusters: outcomes.collect() })))
    };
    // Spawned, so that the event is stored even if the caller hangs up.
    let dispatched = tokio::spawn(dispatching.in_current_span()).await;
    dispatched.map_err(|error| Refusal::Unavailable.because(error.to_string()))?
}
