//! Tenants. `{tenant}` is a name or an id.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use nomadpaas_shared::api::{NewTenant, Page, TenantPatch, TenantView};
use nomadpaas_shared::model::status::Phase;
use serde::Deserialize;
use utoipa::IntoParams;

use super::call::Call;
use super::extract::{self, Body, Path, Query, RawBody};
use super::filter::{AnyOf, Substring};
use super::page::{Filtered, Listing, Paging};
use super::{Force, ForcePatch, HubState, Reply};
use crate::model::{Draft, Object, Result, TenantRecord, World};
use crate::rules::gitops::ownership;
use crate::rules::{clusters, tenant_names, tenants};
use crate::state::Hub;

router! { create_tenant, list_tenants; get_tenant, patch_tenant, delete_tenant; merge_tenant }

fn show(hub: &Hub, record: &TenantRecord) -> Json<TenantView> {
    Json(hub.fleet.view(&hub.state.world(), |view| view.tenant(record)))
}

/// Create a tenant
#[utoipa::path(post, path = "/tenants", request_body = NewTenant, responses((status = CREATED, body = TenantView)))]
async fn create_tenant(call: Call, Body(new): Body<NewTenant>) -> Reply<TenantView> {
    let record = call.change(|draft| tenants::create(draft, &new)).await?;
    Ok((StatusCode::CREATED, show(&call.hub, &record)))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct TenantFilter {
    /// Return only items whose name contains this text.
    #[param(value_type = Option<String>)]
    name: Substring,
    /// Return only items in one of these phases, separated by commas.
    #[param(value_type = Option<String>, example = "degraded,failed")]
    phase: AnyOf<Phase>,
}

/// List the tenants that the caller has a role in
#[utoipa::path(get, path = "/tenants", params(TenantFilter, Paging), responses((status = OK, body = Page<TenantView>)))]
async fn list_tenants(
    Call { hub, caller, .. }: Call,
    Listing(paging, filter): Listing<TenantFilter>,
) -> Json<Page<TenantView>> {
    let world = hub.state.world();
    let tenants = world.tenants.iter().filter(|(_, record)| caller.sees(Some(record.tenant.id)));
    let tenants = tenants.map(|(name, record)| (name.as_str(), record));
    Json(paging.filtered(tenants.filter(|(name, _)| filter.name.is_in(name)), |record| {
        let view = hub.fleet.view(&world, |view| view.tenant(record));
        let item = filter.phase.allows(&view.phase).then_some(view);
        // Working out a tenant's usage takes the placement of each of its apps.
        let apps = world.apps_of(&record.tenant.name);
        let placed: usize = apps.map(|app| world.placement(app).candidates().count()).sum();
        Filtered { item, work: world.clusters.len() + placed }
    }))
}

/// Read a tenant
#[utoipa::path(get, path = "/tenants/{tenant}", responses((status = OK, body = TenantView)))]
async fn get_tenant(State(hub): HubState, Path(tenant): Path<String>) -> Result<Json<TenantView>> {
    Ok(show(&hub, &*hub.state.world().tenant(&tenant)?))
}

/// Change a tenant
#[utoipa::path(patch, path = "/tenants/{tenant}", params(ForcePatch), request_body = TenantPatch, responses((status = OK, body = TenantView)))]
async fn patch_tenant(
    call: Call,
    Path(tenant): Path<String>,
    Query(ForcePatch { force }): Query<ForcePatch>,
    RawBody(body): RawBody,
) -> Result<Json<TenantView>> {
    let patch: TenantPatch = extract::json(&body)?;
    let change = |draft: &mut Draft| {
        let before = World::clone(draft);
        let (old, new) = (draft.tenant(&tenant)?, tenants::patch(draft, &tenant, &patch)?);
        if new != old {
            ownership::note_edit(draft, &Object::Tenant(new.tenant.name.clone()), force)?;
        }
        Ok((new, clusters::review(draft, &before, force)?))
    };
    let (record, leaving) = call.change(change).await?;
    Ok(Json(TenantView { leaving, ..show(&call.hub, &record).0 }))
}

/// Delete a tenant, with its apps and volumes
///
/// The tenant's phase is `deleting` until every cluster has confirmed the removal or has been
/// deleted.
#[utoipa::path(delete, path = "/tenants/{tenant}", params(Force), responses((status = ACCEPTED, body = TenantView)))]
async fn delete_tenant(
    call: Call,
    Path(tenant): Path<String>,
    Query(Force { force }): Query<Force>,
) -> Reply<TenantView> {
    let delete = |draft: &mut Draft| {
        let record = tenants::delete(draft, &tenant, force)?;
        ownership::note_edit(draft, &Object::Tenant(record.tenant.name.clone()), force)?;
        Ok(record)
    };
    let record = call.change(delete).await?;
    Ok((StatusCode::ACCEPTED, show(&call.hub, &record)))
}

/// Merge tenants that have the same name after a restore
///
/// A cluster may reconnect with a tenant whose name has since been given to a new tenant. Merging
/// declares them the same: the hub's tenant gets the other's apps, secrets and data.
#[utoipa::path(post, path = "/tenants/{tenant}/merge", responses((status = OK, body = TenantView)))]
async fn merge_tenant(call: Call, Path(tenant): Path<String>) -> Result<Json<TenantView>> {
    call.change(|draft| tenant_names::merge(draft, &tenant)).await?;
    Ok(show(&call.hub, &*call.hub.state.world().tenant(&tenant)?))
}
