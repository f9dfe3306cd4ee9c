//! Git sources: each tenant's under that tenant, and the fleet's under `/sources`.

use std::sync::Arc;

use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use nomadpaas_shared::api::Page;
use nomadpaas_shared::api::access::Role;
use nomadpaas_shared::api::source::{NewSource, SourcePatch, SourceView, SyncRequest};
use nomadpaas_shared::names::SourceName;
use serde::Deserialize;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use super::clusters::Nothing;
use super::extract::{Body, Path, Query, RawBody};
use super::filter::ByName;
use super::page::{Listing, Paging};
use super::{HubState, git_hook};
use crate::model::{Actor, Caller, Draft, Error, GitSource, Refusal, Result, World};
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

/// Its callers have a signature in place of a key.
pub fn public_routes() -> OpenApiRouter<Arc<Hub>> {
    OpenApiRouter::new().routes(routes!(take_webhook))
}

type Answer = Result<(StatusCode, Json<SourceView>)>;

/// A request about one source, of a tenant or of the fleet.
struct One {
    hub: Arc<Hub>,
    actor: Actor,
    caller: Caller,
    named: Named,
}

#[derive(Deserialize)]
struct Named {
    tenant: Option<String>,
    name: SourceName,
}

impl FromRequestParts<Arc<Hub>> for One {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, hub: &Arc<Hub>) -> Result<Self> {
        let Path(named) = Path::from_request_parts(parts, hub).await?;
        let admitted = parts.extensions.remove().zip(parts.extensions.remove());
        let (actor, caller) = admitted.expect("admission comes first");
        Ok(Self { hub: Arc::clone(hub), actor, caller, named })
    }
}

impl One {
    fn find(&self, world: &World) -> Result<Arc<GitSource>> {
        sources::find(world, self.named.tenant.as_deref(), &self.named.name)
    }

    async fn change<T>(&self, edit: impl Fn(&mut Draft, Arc<GitSource>) -> Result<T>) -> Result<T> {
        let change = |draft: &mut Draft| edit(draft, self.find(draft)?);
        self.hub.state.change(self.actor.clone(), change).await
    }

    fn show(&self, world: &World, source: &GitSource) -> SourceView {
        let tenant = source.id.tenant.as_ref().and_then(|name| world.tenants.get(name));
        let role = self.caller.role_in(tenant.map(|record| record.tenant.id));
        view::full(world, &self.hub.keys, source, role >= Some(Role::Deployer))
    }

    fn get(&self) -> Answer {
        let world = self.hub.state.world();
        Ok((StatusCode::OK, Json(self.show(&world, &*self.find(&world)?))))
    }

    async fn patch(&self, patch: &SourcePatch) -> Answer {
        let Hub { keys, gitops, state, .. } = &*self.hub;
        let Saved { source, webhook_secret } = self
            .change(|draft, old| {
                sources::patch(draft, (keys, &gitops.load(), &self.caller), old, patch)
            })
            .await?;
        let view = SourceView { webhook_secret, ..self.show(&state.world(), &source) };
        Ok((StatusCode::OK, Json(view)))
    }

    async fn sync(&self, SyncRequest { force }: SyncRequest) -> Answer {
        let request = |draft: &mut Draft, source: Arc<GitSource>| match &source.suspended {
            Some(why) => Err(Refusal::Conflict.because(format!("the source is suspended: {why}"))),
            None => Ok(sources::request_sync(draft, &source, force)),
        };
        let source = self.change(request).await?;
        Ok((StatusCode::ACCEPTED, Json(self.show(&self.hub.state.world(), &source))))
    }

    async fn delete(&self) -> Result<StatusCode> {
        let delete = |draft: &mut Draft, source: Arc<GitSource>| {
            sources::delete(draft, &source);
            Ok(StatusCode::NO_CONTENT)
        };
        self.change(delete).await
    }
}

async fn create(
    hub: &Hub,
    actor: Actor,
    caller: &Caller,
    tenant: Option<&str>,
    new: &NewSource,
) -> Answer {
    let create = |draft: &mut Draft| {
        sources::create(draft, (&hub.keys, &hub.gitops.load(), caller), tenant, new)
    };
    let Saved { source, webhook_secret } = hub.state.change(actor, create).await?;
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
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Extension(caller): Extension<Caller>,
    Path(tenant): Path<String>,
    Body(new): Body<NewSource>,
) -> Answer {
    create(&hub, actor, &caller, Some(&tenant), &new).await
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
async fn get_source(one: One) -> Answer {
    one.get()
}

/// Change a source
#[utoipa::path(patch, path = "/tenants/{tenant}/sources/{name}", params(("tenant" = String, Path), ("name" = String, Path)), request_body = SourcePatch, responses((status = OK, body = SourceView)))]
async fn patch_source(one: One, Body(patch): Body<SourcePatch>) -> Answer {
    one.patch(&patch).await
}

/// Sync a source now
///
/// It is `syncing` until that has ended.
#[utoipa::path(post, path = "/tenants/{tenant}/sources/{name}/sync", params(("tenant" = String, Path), ("name" = String, Path)), request_body = SyncRequest, responses((status = ACCEPTED, body = SourceView)))]
async fn sync_source(one: One, Body(request): Body<SyncRequest>) -> Answer {
    one.sync(request).await
}

/// Delete a source
///
/// What it made stays, and is no longer Git's.
#[utoipa::path(delete, path = "/tenants/{tenant}/sources/{name}", params(("tenant" = String, Path), ("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_source(one: One, Query(Nothing {}): Query<Nothing>) -> Result<StatusCode> {
    one.delete().await
}

/// Add a Git repository to sync tenants, cluster labels and platform services from
#[utoipa::path(post, path = "/sources", request_body = NewSource, responses((status = CREATED, body = SourceView)))]
async fn create_fleet_source(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Extension(caller): Extension<Caller>,
    Body(new): Body<NewSource>,
) -> Answer {
    create(&hub, actor, &caller, None, &new).await
}

/// List the fleet's sources
#[utoipa::path(get, path = "/sources", params(ByName, Paging), responses((status = OK, body = Page<SourceView>)))]
async fn list_fleet_sources(State(hub): HubState, listing: Listing<ByName>) -> Listed {
    list(&hub, None, listing)
}

/// Read a source of the fleet
#[utoipa::path(get, path = "/sources/{name}", params(("name" = String, Path)), responses((status = OK, body = SourceView)))]
async fn get_fleet_source(one: One) -> Answer {
    one.get()
}

/// Change a source of the fleet
#[utoipa::path(patch, path = "/sources/{name}", params(("name" = String, Path)), request_body = SourcePatch, responses((status = OK, body = SourceView)))]
async fn patch_fleet_source(one: One, Body(patch): Body<SourcePatch>) -> Answer {
    one.patch(&patch).await
}

/// Sync a source of the fleet now
#[utoipa::path(post, path = "/sources/{name}/sync", params(("name" = String, Path)), request_body = SyncRequest, responses((status = ACCEPTED, body = SourceView)))]
async fn sync_fleet_source(one: One, Body(request): Body<SyncRequest>) -> Answer {
    one.sync(request).await
}

/// Delete a source of the fleet
#[utoipa::path(delete, path = "/sources/{name}", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_fleet_source(one: One, Query(Nothing {}): Query<Nothing>) -> Result<StatusCode> {
    one.delete().await
}

/// Take a Git server's word that something was pushed
///
/// The body is signed with the source's webhook secret in `X-Hub-Signature-256` or
/// `X-Hub-Signature`, or that secret is in `X-Gitlab-Token`.
#[utoipa::path(post, path = "/hooks/git/{id}", tag = "sources", security(()), responses((status = NO_CONTENT, description = "The source will be synced")))]
async fn take_webhook(
    State(hub): HubState,
    Path(id): Path<Uuid>,
    headers: HeaderMap,
    RawBody(body): RawBody,
) -> Result<StatusCode> {
    git_hook::take(&hub, id, &headers, &body).await.map(|()| StatusCode::NO_CONTENT)
}
