//! Git sources: each tenant's under that tenant, and the fleet's under `/sources`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use nomadpaas_shared::api::Page;
use nomadpaas_shared::api::access::Role;
use nomadpaas_shared::api::source::{NewSource, SourcePatch, SourceView, SyncRequest};
use nomadpaas_shared::names::SourceName;
use serde::Deserialize;

use super::call::Call;
use super::clusters::Empty;
use super::extract::{Body, Path, Query};
use super::filter::ByName;
use super::page::{Listing, Paging};
use super::{HubState, Reply};
use crate::model::{Draft, GitSource, Refusal, Result, World};
use crate::rules::gitops::sources::{self, Saved};
use crate::rules::gitops::view;
use crate::state::Hub;

router! {
    create_source, list_sources;
    get_source, patch_source, delete_source;
    sync_source;
    create_fleet_source, list_fleet_sources;
    get_fleet_source, patch_fleet_source, delete_fleet_source;
    sync_fleet_source;
}

/// The path of one source. The fleet's sources have no tenant.
#[derive(Deserialize)]
struct SourceRef {
    tenant: Option<String>,
    name: SourceName,
}

/// Hides the `Path` from utoipa, since the routes declare their different parameters themselves.
type SourcePath = Path<SourceRef>;

impl SourceRef {
    fn find(&self, world: &World) -> Result<Arc<GitSource>> {
        sources::find(world, self.tenant.as_deref(), &self.name)
    }
}

fn show(Call { hub, caller, .. }: &Call, world: &World, source: &GitSource) -> SourceView {
    let tenant = source.id.tenant.as_ref().and_then(|name| world.tenants.get(name));
    let role = caller.role_in(tenant.map(|record| record.tenant.id));
    view::full(world, &hub.keys, source, role >= Some(Role::Deployer))
}

async fn create(call: &Call, tenant: Option<&str>, new: &NewSource) -> Reply<SourceView> {
    let Call { hub, caller, .. } = call;
    let create = |draft: &mut Draft| {
        sources::create(draft, (&hub.keys, &hub.gitops.load(), caller), tenant, new)
    };
    let Saved { source, webhook_secret } = call.change(create).await?;
    let view = SourceView { webhook_secret, ..view::brief(&hub.state.world(), &source) };
    Ok((StatusCode::CREATED, Json(view)))
}

type Listed = Result<Json<Page<SourceView>>>;

fn list(hub: &Hub, tenant: Option<&str>, Listing(paging, filter): Listing<ByName>) -> Listed {
    let world = hub.state.world();
    let tenant = tenant.map(|it| world.tenant(it)).transpose()?;
    let all = sources::of(&world, tenant.as_ref().map(|record| &record.tenant.name));
    let named = all.map(|it| (it.id.name.as_str(), it)).filter(|it| filter.name.is_in(it.0));
    Ok(Json(paging.of(named, |source| view::brief(&world, source))))
}

/// Add a Git repository to sync a tenant's apps from
///
/// The answer has the webhook's secret, which cannot be read again.
#[utoipa::path(post, path = "/tenants/{tenant}/sources", request_body = NewSource, responses((status = CREATED, body = SourceView)))]
async fn create_source(
    call: Call,
    Path(tenant): Path<String>,
    Body(new): Body<NewSource>,
) -> Reply<SourceView> {
    create(&call, Some(&tenant), &new).await
}

/// List a tenant's sources
#[utoipa::path(get, path = "/tenants/{tenant}/sources", params(ByName, Paging), responses((status = OK, body = Page<SourceView>)))]
async fn list_sources(
    State(hub): HubState,
    Path(tenant): Path<String>,
    listing: Listing<ByName>,
) -> Listed {
    list(&hub, Some(&tenant), listing)
}

/// Read a source's commit, and whether each of its objects is in sync
#[utoipa::path(get, path = "/tenants/{tenant}/sources/{name}", params(("tenant" = String, Path), ("name" = String, Path)), responses((status = OK, body = SourceView)))]
async fn get_source(call: Call, Path(named): SourcePath) -> Result<Json<SourceView>> {
    let world = call.hub.state.world();
    Ok(Json(show(&call, &world, &*named.find(&world)?)))
}

/// Change a source
#[utoipa::path(patch, path = "/tenants/{tenant}/sources/{name}", params(("tenant" = String, Path), ("name" = String, Path)), request_body = SourcePatch, responses((status = OK, body = SourceView)))]
async fn patch_source(
    call: Call,
    Path(named): SourcePath,
    Body(patch): Body<SourcePatch>,
) -> Result<Json<SourceView>> {
    let Hub { keys, gitops, state, .. } = &*call.hub;
    let change = |draft: &mut Draft| {
        let old = named.find(draft)?;
        sources::patch(draft, (keys, &gitops.load(), &call.caller), old, &patch)
    };
    let Saved { source, webhook_secret } = call.change(change).await?;
    Ok(Json(SourceView { webhook_secret, ..show(&call, &state.world(), &source) }))
}

/// Sync a source now
///
/// The source's state is `syncing` until the sync has finished.
#[utoipa::path(post, path = "/tenants/{tenant}/sources/{name}/sync", params(("tenant" = String, Path), ("name" = String, Path)), request_body = SyncRequest, responses((status = ACCEPTED, body = SourceView)))]
async fn sync_source(
    call: Call,
    Path(named): SourcePath,
    Body(SyncRequest { force }): Body<SyncRequest>,
) -> Reply<SourceView> {
    let request = |draft: &mut Draft| {
        let source = named.find(draft)?;
        match &source.suspended {
            Some(why) => Err(Refusal::Conflict.because(format!("the source is suspended: {why}"))),
            None => Ok(sources::request_sync(draft, &source, force)),
        }
    };
    let source = call.change(request).await?;
    Ok((StatusCode::ACCEPTED, Json(show(&call, &call.hub.state.world(), &source))))
}

/// Delete a source
///
/// What the source deployed keeps running, and is no longer managed from Git.
#[utoipa::path(delete, path = "/tenants/{tenant}/sources/{name}", params(("tenant" = String, Path), ("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_source(call: Call, Path(named): SourcePath, _: Query<Empty>) -> Result<StatusCode> {
    let delete = |draft: &mut Draft| {
        let source = named.find(draft)?;
        sources::delete(draft, &source);
        Ok(StatusCode::NO_CONTENT)
    };
    call.change(delete).await
}

/// Add a Git repository to sync tenants, cluster labels and platform services from
#[utoipa::path(post, path = "/sources", request_body = NewSource, responses((status = CREATED, body = SourceView)))]
async fn create_fleet_source(call: Call, Body(new): Body<NewSource>) -> Reply<SourceView> {
    create(&call, None, &new).await
}

/// List the fleet's sources
#[utoipa::path(get, path = "/sources", params(ByName, Paging), responses((status = OK, body = Page<SourceView>)))]
async fn list_fleet_sources(State(hub): HubState, listing: Listing<ByName>) -> Listed {
    list(&hub, None, listing)
}

/// Read a source of the fleet
#[utoipa::path(get, path = "/sources/{name}", params(("name" = String, Path)), responses((status = OK, body = SourceView)))]
async fn get_fleet_source(call: Call, path: SourcePath) -> Result<Json<SourceView>> {
    get_source(call, path).await
}

/// Change a source of the fleet
#[utoipa::path(patch, path = "/sources/{name}", params(("name" = String, Path)), request_body = SourcePatch, responses((status = OK, body = SourceView)))]
async fn patch_fleet_source(
    call: Call,
    path: SourcePath,
    body: Body<SourcePatch>,
) -> Result<Json<SourceView>> {
    patch_source(call, path, body).await
}

/// Sync a source of the fleet now
#[utoipa::path(post, path = "/sources/{name}/sync", params(("name" = String, Path)), request_body = SyncRequest, responses((status = ACCEPTED, body = SourceView)))]
async fn sync_fleet_source(
    call: Call,
    path: SourcePath,
    body: Body<SyncRequest>,
) -> Reply<SourceView> {
    sync_source(call, path, body).await
}

/// Delete a source of the fleet
#[utoipa::path(delete, path = "/sources/{name}", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_fleet_source(
    call: Call,
    path: SourcePath,
    query: Query<Empty>,
) -> Result<StatusCode> {
    delete_source(call, path, query).await
}
