//! Claims for resources.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use nomadpaas_shared::api::resources::ResourceView;
use nomadpaas_shared::api::{Deployment, Page};
use nomadpaas_shared::model::status::Phase;
use nomadpaas_shared::names::{AppName, ClassName, EnvName};
use nomadpaas_shared::oam::resource::ClaimFile;
use serde::Deserialize;
use utoipa::IntoParams;

use super::apps::{DeployQuery, InEnv, id, submit};
use super::call::Call;
use super::extract::{Path, Query, RawBody};
use super::filter::{AnyOf, Substring};
use super::page::{Filtered, Listing, Paging, app_cursor};
use super::{HubState, Reply};
use crate::model::{App, Draft, Object, Result, World};
use crate::rules::gitops::ownership;
use crate::rules::placement::FleetStatus;
use crate::rules::{apps, resources};
use crate::state::Hub;

router! { list_all_resources; list_resources, claim_resource; get_resource, delete_resource }

fn show(hub: &Hub, world: &World, claim: &App) -> ResourceView {
    hub.fleet.view(world, |view| view.resource(claim)).expect("it is a claim")
}

/// Create or update a claim for a resource
///
/// The claim is deployed like an app, using the current version of its class. If nothing has
/// changed, no new revision is made.
#[utoipa::path(
    post,
    path = "/tenants/{tenant}/resources",
    params(DeployQuery),
    request_body(description = "One Resource", content((String = "application/yaml"), (Object = "application/json"))),
    responses((status = ACCEPTED, body = Deployment), (status = OK, description = "The result of a dry run, which changed nothing", body = Deployment)),
)]
async fn claim_resource(
    call: Call,
    Path(tenant): Path<String>,
    Query(query): Query<DeployQuery>,
    RawBody(document): RawBody,
) -> Reply<Deployment> {
    let file = ClaimFile::parse(&document)?;
    let claim = |draft: &mut Draft, fleet_status: &FleetStatus| {
        resources::submit(draft, &call.hub.keys, fleet_status, (&tenant, &query.env), &file)
    };
    submit(&call, &query, claim).await
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ResourceFilter {
    #[param(inline)]
    env: Option<EnvName>,
    /// Return only items whose name contains this text.
    #[param(value_type = Option<String>)]
    name: Substring,
    #[param(inline)]
    class: Option<ClassName>,
    /// Return only items in one of these phases, separated by commas.
    #[param(value_type = Option<String>, example = "degraded,failed")]
    phase: AnyOf<Phase>,
}

impl ResourceFilter {
    fn page<'a>(
        &self,
        hub: &Hub,
        world: &World,
        apps: impl Iterator<Item = &'a Arc<App>>,
        paging: &Paging,
    ) -> Page<ResourceView> {
        let claims = apps.filter(|app| self.admits(app)).map(|app| (app_cursor(&app.id), app));
        paging.filtered(claims, |claim| {
            let view = show(hub, world, claim);
            let work = world.apps_of(&claim.id.tenant).count();
            Filtered { item: self.phase.allows(&view.phase).then_some(view), work }
        })
    }

    fn admits(&self, App { id, spec, .. }: &App) -> bool {
        spec.claim().is_some_and(|claim| self.class.as_ref().is_none_or(|it| *it == claim.class))
            && self.env.as_ref().is_none_or(|it| *it == id.env)
            && self.name.is_in(id.name.as_str())
    }
}

/// List the claims of every tenant and environment that the caller may see
#[utoipa::path(get, path = "/resources", params(ResourceFilter, Paging), responses((status = OK, body = Page<ResourceView>)))]
async fn list_all_resources(
    Call { hub, caller, .. }: Call,
    Listing(paging, filter): Listing<ResourceFilter>,
) -> Json<Page<ResourceView>> {
    let world = hub.state.world();
    let seen = world.tenants.iter().filter(|(_, record)| caller.sees(Some(record.tenant.id)));
    Json(filter.page(&hub, &world, seen.flat_map(|(name, _)| world.apps_of(name)), &paging))
}

/// List an environment's claims
///
/// The environment is `default` unless given.
#[utoipa::path(get, path = "/tenants/{tenant}/resources", params(ResourceFilter, Paging), responses((status = OK, body = Page<ResourceView>)))]
async fn list_resources(
    State(hub): HubState,
    Path(tenant): Path<String>,
    Listing(paging, mut filter): Listing<ResourceFilter>,
) -> Result<Json<Page<ResourceView>>> {
    filter.env.get_or_insert_default();
    let world = hub.state.world();
    let owner = world.tenant(&tenant)?;
    Ok(Json(filter.page(&hub, &world, world.apps_of(&owner.tenant.name), &paging)))
}

/// Read a claim's status
#[utoipa::path(get, path = "/tenants/{tenant}/resources/{resource}", params(InEnv), responses((status = OK, body = ResourceView)))]
async fn get_resource(
    State(hub): HubState,
    Path((tenant, resource)): Path<(String, AppName)>,
    Query(InEnv { env }): Query<InEnv>,
) -> Result<Json<ResourceView>> {
    let world = hub.state.world();
    let claim = world.claim(&id(&world, &tenant, &env, &resource)?)?;
    Ok(Json(show(&hub, &world, &claim)))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
struct DeleteQuery {
    #[param(inline)]
    env: EnvName,
    /// Delete the claim even if that exceeds the cluster's deletion budget, or a Git source owns
    /// it.
    force: bool,
}

/// Delete a claim
///
/// Its `deletionPolicy` decides whether its data is kept. Its phase is `deleting` until its cluster
/// has confirmed the removal or has been deleted.
#[utoipa::path(delete, path = "/tenants/{tenant}/resources/{resource}", params(DeleteQuery), responses((status = ACCEPTED, body = ResourceView)))]
async fn delete_resource(
    call: Call,
    Path((tenant, resource)): Path<(String, AppName)>,
    Query(DeleteQuery { env, force }): Query<DeleteQuery>,
) -> Reply<ResourceView> {
    let delete = |draft: &mut Draft| {
        let claim = resources::delete(draft, &id(draft, &tenant, &env, &resource)?)?;
        ownership::note_edit(draft, &Object::from(&*claim), force)?;
        if force {
            apps::force_removals(draft, &claim.id);
        }
        Ok(claim)
    };
    let claim = call.change(delete).await?;
    Ok((StatusCode::ACCEPTED, Json(show(&call.hub, &call.hub.state.world(), &claim))))
}
