//! An app's running instances, reached through its clusters' agents.

mod actions;
mod exec;
mod logs;

use axum::Json;
use axum::extract::State;
use nomadpaas_shared::api::instances::{
    Instance, InstanceId, InstanceState, Instances, Unreachable,
};
use nomadpaas_shared::names::{AppName, ClusterName, ComponentName, EnvName};
use nomadpaas_shared::wire::{AppRequest, Selector};
use serde::Deserialize;
use utoipa::IntoParams;

use super::HubState;
use super::extract::{Path, Query};
use crate::link::ask::{self, AT_ONCE};
use crate::model::{Refusal, Result};
use crate::rules::scope::Scope;
use crate::state::Hub;

router! {
    list_instances;
    logs::read_logs;
    exec::exec_command;
    actions::restart_app;
    actions::scale_app;
    actions::run_cron_task;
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
    /// The `next` of the page before.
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
            let detail = format!("{} instances start with {id}; give more of it", items.len());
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
        (Some(Unreachable { cluster, message }), _) => Refusal::Unavailable
            .because(format!("{missing} within reach; the cluster {cluster}: {message}")),
        (None, Some(_)) => Refusal::NotFound
            .because(format!("{missing} on its first {AT_ONCE} clusters; name the cluster")),
        (None, None) => Refusal::NotFound.because(missing),
    })
}
