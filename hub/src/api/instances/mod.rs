//! An app's running instances, reached through its clusters' agents.

mod exec;
mod logs;
mod status_watch;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use chrono::Utc;
use nomadpaas_shared::api::instances::{
    ClusterOutcome, Instance, InstanceId, InstanceState, Instances, Outcomes, Rescale, Restart,
    Run, Unreachable,
};
use nomadpaas_shared::names::{AppName, ClusterName, ComponentName, EnvName};
use nomadpaas_shared::wire::{AppAction, AppRequest, Selector};
use serde::Deserialize;
use status_watch::StatusWatch;
use tracing::Instrument;
use utoipa::IntoParams;

use super::HubState;
use super::extract::{Path, Query};
use crate::api::Reply;
use crate::api::apps::{AppPath, AppRef, InEnv};
use crate::api::call::Call;
use crate::api::extract::{self, RawBody};
use crate::link::ask::{self, AT_ONCE};
use crate::model::{EventKind, Refusal, Result};
use crate::rules::scope::{Actions, Scope};
use crate::state::Hub;

router! {
    list_instances;
    logs::read_logs;
    exec::exec_command;
    restart_app;
    scale_app;
    run_cron_task;
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
struct InstanceQuery {
    #[param(inline)]
    env: EnvName,
    #[param(inline)]
    cluster: Option<ClusterName>,
    #[param(inline)]
    component: Option<ComponentName>,
    /// Where to continue: the `next` field of the previous page.
    cursor: Option<String>,
}

/// List an app's instances
///
/// Those that have ended are listed for as long as Nomad keeps them.
#[utoipa::path(get, path = "/tenants/{tenant}/apps/{app}/instances", params(InstanceQuery), responses((status = OK, body = Instances)))]
async fn list_instances(
    State(hub): HubState,
    Path((tenant, app)): Path<(String, AppName)>,
    Query(InstanceQuery { env, cluster, component, cursor }): Query<InstanceQuery>,
) -> Result<Json<Instances>> {
    let scope = Scope::new(hub.state.world(), (&tenant, env, app), cluster, component)?;
    Ok(Json(gather(&hub, &scope, None, &cursor.unwrap_or_default()).await))
}

async fn gather(hub: &Hub, scope: &Scope, instance: Option<InstanceId>, after: &str) -> Instances {
    let mut clusters = scope.clusters();
    clusters.retain(|name| name.as_str() > after);
    let next = (clusters.len() > AT_ONCE).then(|| clusters[AT_ONCE - 1].to_string());
    let request = AppRequest::Instances(Selector { component: scope.component.clone(), instance });
    let requests =
        clusters.into_iter().take(AT_ONCE).map(|it| (it, scope.request(request.clone())));

    let mut page = Instances { items: Vec::new(), unreachable: Vec::new(), next };
    for (cluster, answer) in ask::each::<Vec<Instance>>(hub, requests.collect()).await {
        match answer {
            // An agent is trusted only about its own cluster.
            Ok(all) => page.items.extend(all.into_iter().filter(|it| it.cluster == cluster)),
            Err(error) => {
                page.unreachable
                    .push(Unreachable { message: ask::reason(&cluster, &error), cluster });
            }
        }
    }
    page
}

/// The instance that `id` names, or with `None` any that is running.
async fn locate(hub: &Hub, scope: &Scope, id: Option<InstanceId>) -> Result<Instance> {
    let Instances { mut items, unreachable, next } = gather(hub, scope, id.clone(), "").await;
    let what = match &id {
        Some(id) if items.len() > 1 => {
            let detail = format!("{} instances start with {id}; give more of the id", items.len());
            return Err(Refusal::Invalid.because(detail));
        }
        Some(id) => format!("no instance {id}"),
        None => {
            items.retain(|it| it.state == InstanceState::Running);
            "no running instance".to_owned()
        }
    };
    let missing = format!("{} has {what}", scope.app());
    items.into_iter().next().ok_or_else(|| match (unreachable.first(), next) {
        (Some(Unreachable { cluster, message }), _) => Refusal::Unavailable.because(format!(
            "{missing} within reach; cannot ask the cluster {cluster}: {message}"
        )),
        (None, Some(_)) => Refusal::NotFound.because(format!(
            "{missing} on its first {AT_ONCE} clusters; name the cluster with --cluster"
        )),
        (None, None) => Refusal::NotFound.because(missing),
    })
}

/// Restart an app's instances
///
/// They are replaced as a deploy would replace them, by the component's update strategy.
#[utoipa::path(post, path = "/tenants/{tenant}/apps/{app}/restart", params(InEnv, AppPath), request_body = Restart, responses((status = ACCEPTED, body = Outcomes)))]
async fn restart_app(
    call: Call,
    AppRef(tenant, env, app): AppRef,
    RawBody(body): RawBody,
) -> Reply<Outcomes> {
    let Restart { component, cluster, instance } = extract::json(&body)?;
    let scope = Scope::new(call.hub.state.world(), (&tenant, env, app), cluster, component)?;
    let actions = match instance {
        Some(id) => {
            let cluster = locate(&call.hub, &scope, Some(id.clone())).await?.cluster;
            vec![(cluster, AppAction::RestartInstance(id))]
        }
        None => scope.restart()?,
    };
    dispatch(call, EventKind::AppRestart, scope, actions).await
}

/// Set how many replicas a component has on each cluster
///
/// The number overrides the app file and any autoscaler, until it is reset or a deploy changes the
/// component's `scaler` trait.
#[utoipa::path(post, path = "/tenants/{tenant}/apps/{app}/scale", params(InEnv, AppPath), request_body = Rescale, responses((status = ACCEPTED, body = Outcomes)))]
async fn scale_app(
    call: Call,
    AppRef(tenant, env, app): AppRef,
    RawBody(body): RawBody,
) -> Reply<Outcomes> {
    let Rescale { component, cluster, replicas } = extract::json(&body)?;
    let scope = Scope::new(call.hub.state.world(), (&tenant, env, app), cluster, component)?;
    let actions = scope.scale(replicas)?;
    dispatch(call, EventKind::AppScale, scope, actions).await
}

/// Run a cron-task now
#[utoipa::path(post, path = "/tenants/{tenant}/apps/{app}/run", params(InEnv, AppPath), request_body = Run, responses((status = ACCEPTED, body = Outcomes)))]
async fn run_cron_task(
    call: Call,
    AppRef(tenant, env, app): AppRef,
    RawBody(body): RawBody,
) -> Reply<Outcomes> {
    let Run { component, cluster } = extract::json(&body)?;
    let scope = Scope::new(call.hub.state.world(), (&tenant, env, app), cluster, component)?;
    let actions = scope.run()?;
    dispatch(call, EventKind::AppRun, scope, actions).await
}

/// Sends each cluster its action. The hub stores only an event, and each cluster stores the action.
async fn dispatch(call: Call, event: EventKind, scope: Scope, actions: Actions) -> Reply<Outcomes> {
    // The body may have taken long enough for the caller's key to be revoked.
    call.caller.check_current(&call.hub.state.world(), Utc::now())?;
    // A run of a cron-task leaves the app's status as it is.
    let changes_status = event != EventKind::AppRun;
    let dispatching = async move {
        let before = StatusWatch::new(&call.hub, scope.app(), actions.iter().map(|(to, _)| to));
        let requests =
            actions.into_iter().map(|(to, it)| (to, scope.request(AppRequest::Action(it))));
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
        if changes_status {
            before.changed(answers.iter().filter(|(_, it)| it.is_ok()).map(|(to, _)| to)).await;
        }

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
