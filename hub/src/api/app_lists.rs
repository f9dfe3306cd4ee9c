//! Apps, and the clusters of one app.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use nomadpaas_shared::api::{AppOnCluster, AppView, Page, Verdict};
use nomadpaas_shared::model::status::Phase;
use nomadpaas_shared::names::{AppId, AppName, ClusterName, EnvName, TenantName};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::api::HubState;
use crate::api::apps::id;
use crate::api::call::Call;
use crate::api::extract::Path;
use crate::api::filter::{AnyOf, Selector, Substring};
use crate::api::page::{Filtered, Listing, Paging, app_cursor};
use crate::model::{App, AppKind, Result, World};
use crate::state::Hub;

/// How many of its clusters an app shows by itself, and in a list.
const CLUSTERS_SHOWN: usize = 200;
pub const CLUSTERS_LISTED: usize = 20;

router! { list_all_apps; list_apps; list_app_clusters; list_verdicts }

/// An app's status, of a size that does not grow with the fleet.
pub fn show(hub: &Hub, world: &World, app: &App) -> AppView {
    let view = keep_worst_clusters(hub.fleet.view(world, |view| view.app(app)), CLUSTERS_SHOWN);
    AppView { placement: world.placement(app).verdicts(CLUSTERS_SHOWN), ..view }
}

/// Keeps the `most` clusters that are doing worst, in the order of their names.
pub fn keep_worst_clusters(mut view: AppView, most: usize) -> AppView {
    if view.clusters.len() > most {
        view.clusters.sort_by_key(|cluster| Reverse(cluster.phase));
        view.clusters.truncate(most);
        view.clusters.sort_by(|a, b| a.name.cmp(&b.name));
    }
    view
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct AppFilter {
    #[param(inline)]
    env: Option<EnvName>,
    /// Return only items whose name contains this text.
    #[param(value_type = Option<String>)]
    name: Substring,
    /// Return only apps with exactly this name.
    #[param(inline)]
    app: Option<AppName>,
    /// Return only items in one of these phases, separated by commas.
    #[param(value_type = Option<String>, example = "degraded,failed")]
    phase: AnyOf<Phase>,
    /// Return only apps that are placed on this cluster, and show only their status there.
    #[param(inline)]
    cluster: Option<ClusterName>,
    #[param(inline)]
    tenant: Option<TenantName>,
}

impl AppFilter {
    fn page<'a>(
        &self,
        hub: &Hub,
        world: &World,
        apps: impl Iterator<Item = &'a Arc<App>>,
        paging: &Paging,
    ) -> Page<AppView> {
        let apps = apps.filter(|app| self.admits(world, app)).map(|app| (app_cursor(&app.id), app));
        paging.filtered(apps, |app| {
            let mut view = hub.fleet.view(world, |view| view.app(app));
            let work = 1 + world.placement(app).candidates().count();
            view.clusters.retain(|it| self.cluster.as_ref().is_none_or(|name| *name == it.name));
            let item =
                self.phase.allows(&view.phase).then(|| keep_worst_clusters(view, CLUSTERS_LISTED));
            Filtered { item, work }
        })
    }

    fn admits(&self, world: &World, app: &App) -> bool {
        let AppId { tenant, env, name } = &app.id;
        app.kind() == AppKind::App
            && self.tenant.as_ref().is_none_or(|it| it == tenant)
            && self.env.as_ref().is_none_or(|it| it == env)
            && self.app.as_ref().is_none_or(|it| it == name)
            && self.name.is_in(name.as_str())
            && self.cluster.as_ref().is_none_or(|it| world.placement(app).includes(it))
    }
}

/// List the apps of every tenant and environment that the caller may see
#[utoipa::path(get, path = "/apps", params(AppFilter, Paging), responses((status = OK, body = Page<AppView>)))]
async fn list_all_apps(
    Call { hub, caller, .. }: Call,
    Listing(paging, filter): Listing<AppFilter>,
) -> Json<Page<AppView>> {
    let world = hub.state.world();
    let tenants = world.tenants.values().filter(|record| caller.sees(Some(record.tenant.id)));
    let apps = tenants.flat_map(|record| world.apps_of(&record.tenant.name));
    Json(filter.page(&hub, &world, apps, &paging))
}

/// List an environment's apps
///
/// The environment is `default` unless given.
#[utoipa::path(get, path = "/tenants/{tenant}/apps", params(AppFilter, Paging), responses((status = OK, body = Page<AppView>)))]
async fn list_apps(
    State(hub): HubState,
    Path(tenant): Path<String>,
    Listing(paging, mut filter): Listing<AppFilter>,
) -> Result<Json<Page<AppView>>> {
    let world = hub.state.world();
    let record = world.tenant(&tenant)?;
    filter.env.get_or_insert_default();
    Ok(Json(filter.page(&hub, &world, world.apps_of(&record.tenant.name), &paging)))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct StatusFilter {
    #[param(inline)]
    env: EnvName,
    /// Return only clusters whose name contains this text.
    #[param(value_type = Option<String>)]
    name: Substring,
    /// Return only clusters whose labels match all of these terms, separated by commas:
    /// `key=value`, `key!=value`, `key` or `!key`.
    #[param(value_type = Option<String>, example = "cloud=aws")]
    label: Selector,
    /// Return only items in one of these phases, separated by commas.
    #[param(value_type = Option<String>, example = "degraded,failed")]
    phase: AnyOf<Phase>,
    /// Return only clusters whose last report was about this revision.
    revision: Option<u32>,
}

/// List an app's status on each of its clusters
#[utoipa::path(get, path = "/tenants/{tenant}/apps/{app}/clusters", params(StatusFilter, Paging), responses((status = OK, body = Page<AppOnCluster>)))]
async fn list_app_clusters(
    State(hub): HubState,
    Path((tenant, app)): Path<(String, AppName)>,
    Listing(paging, filter): Listing<StatusFilter>,
) -> Result<Json<Page<AppOnCluster>>> {
    let StatusFilter { env, name, label, phase, revision } = filter;
    let world = hub.state.world();
    let app = world.app(&id(&world, &tenant, &env, &app)?)?;
    let statuses = hub.fleet.view(&world, |view| view.app(&app)).clusters;
    let statuses = statuses.into_iter().filter(|it| {
        name.is_in(it.name.as_str())
            && phase.allows(&it.phase)
            && (revision.is_none() || revision == it.revision)
            && world.clusters.get(&it.name).is_some_and(|cluster| label.selects(&cluster.labels))
    });
    Ok(Json(paging.of(statuses.map(|it| (it.name.to_string(), it)), |it| it)))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct VerdictFilter {
    #[param(inline)]
    env: EnvName,
    /// Return only clusters whose name contains this text.
    #[param(value_type = Option<String>)]
    name: Substring,
    /// Return only clusters that were picked, or with `false` only those that were not.
    picked: Option<bool>,
}

/// List why each cluster that the tenant may use was or was not picked for an app
#[utoipa::path(get, path = "/tenants/{tenant}/apps/{app}/placement", params(VerdictFilter, Paging), responses((status = OK, body = Page<Verdict>)))]
async fn list_verdicts(
    State(hub): HubState,
    Path((tenant, app)): Path<(String, AppName)>,
    Listing(paging, VerdictFilter { env, name, picked }): Listing<VerdictFilter>,
) -> Result<Json<Page<Verdict>>> {
    let world = hub.state.world();
    let app = world.app(&id(&world, &tenant, &env, &app)?)?;
    let placement = world.placement(&app);
    let clusters = placement.open_to_tenant().filter(|it| name.is_in(it.name.as_str()));
    Ok(Json(paging.filtered(clusters.map(|it| (it.name.as_str(), it)), |cluster| {
        let verdict = placement.verdict(cluster);
        Filtered { item: picked.is_none_or(|it| it == verdict.picked).then_some(verdict), work: 1 }
    })))
}
