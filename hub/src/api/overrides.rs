//! Local overrides and rollbacks: what a cluster runs in place of the hub's revision. The cluster
//! stores them, so each request asks its agent.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use nomadpaas_shared::api::site::{OverrideView, Proposal, SiteRequest};
use nomadpaas_shared::api::{AppView, Page};
use nomadpaas_shared::names::AppName;
use nomadpaas_shared::wire::Request;

use super::apps::{InEnv, id};
use super::call::Call;
use super::extract::{Path, Query};
use super::filter::ByName;
use super::page::{Listing, Paging};
use super::{HubState, Reply};
use crate::link::ask::ask;
use crate::model::{Draft, EventKind, Result};
use crate::rules::overrides;

router! { list_overrides; accept_override; revert_override; retry_revision }

/// List a cluster's overrides
///
/// An override is an emergency deploy that was made on a node, without the hub.
#[utoipa::path(get, path = "/clusters/{cluster}/overrides", params(ByName, Paging), responses((status = OK, body = Page<OverrideView>)))]
async fn list_overrides(
    State(hub): HubState,
    Path(cluster): Path<String>,
    Listing(paging, filter): Listing<ByName>,
) -> Result<Json<Page<OverrideView>>> {
    let views: Vec<OverrideView> =
        ask(&hub, &cluster, &Request::Site(SiteRequest::Overrides)).await?;
    let mut named: Vec<_> =
        views.into_iter().map(|it| (format!("{}/{}/{}", it.tenant, it.env, it.app), it)).collect();
    named.retain(|(name, _)| filter.name.is_in(name));
    named.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(Json(paging.of(named, |view| view)))
}

/// Make an override the app's newest revision
///
/// Its document is deployed as any other, to every cluster that it names. Nothing restarts where it
/// already runs.
#[utoipa::path(post, path = "/clusters/{cluster}/overrides/{tenant}/{app}/accept", params(InEnv), responses((status = ACCEPTED, body = AppView)))]
async fn accept_override(
    call: Call,
    Path((cluster, tenant, name)): Path<(String, String, AppName)>,
    Query(InEnv { env }): Query<InEnv>,
) -> Reply<AppView> {
    let app = id(&call.hub.state.world(), &tenant, &env, &name)?;
    let site = call.hub.state.world().cluster(&cluster)?.name.clone();
    let proposal: Proposal =
        ask(&call.hub, &cluster, &Request::Site(SiteRequest::Proposal(app.clone()))).await?;
    let manifest = overrides::read(&call.hub.keys, &site, &app, &proposal.document)?;
    let fleet_status = call.hub.fleet_status();
    let accept = |draft: &mut Draft| {
        overrides::accept(draft, &call.hub.keys, &fleet_status, (&site, &app), &proposal, &manifest)
    };
    let version = call.change(accept).await?;

    // If this fails, the override stands, and accepting it again makes no further revision.
    let accepted = SiteRequest::Accept { app: app.clone(), id: proposal.id, version };
    ask::<()>(&call.hub, &cluster, &Request::Site(accepted)).await?;
    let world = call.hub.state.world();
    let app = world.app(&app)?;
    Ok((StatusCode::ACCEPTED, Json(call.hub.fleet.view(&world, |view| view.app(&app)))))
}

/// End an override, so that the cluster runs the hub's revision again
#[utoipa::path(post, path = "/clusters/{cluster}/overrides/{tenant}/{app}/revert", params(InEnv), responses((status = NO_CONTENT, description = "The override has ended")))]
async fn revert_override(
    call: Call,
    Path((cluster, tenant, name)): Path<(String, String, AppName)>,
    Query(InEnv { env }): Query<InEnv>,
) -> Result<StatusCode> {
    let app = id(&call.hub.state.world(), &tenant, &env, &name)?;
    let request = SiteRequest::Revert { app: app.clone(), by: call.actor.name.clone() };
    ask::<()>(&call.hub, &cluster, &Request::Site(request)).await?;
    let message = format!("reverted the override of {cluster}");
    call.record(EventKind::OverrideRevert, &app, &message).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Retry a revision that a cluster rolled back
#[utoipa::path(post, path = "/clusters/{cluster}/rollbacks/{tenant}/{app}/retry", params(InEnv), responses((status = NO_CONTENT, description = "The cluster is trying the revision again")))]
async fn retry_revision(
    call: Call,
    Path((cluster, tenant, name)): Path<(String, String, AppName)>,
    Query(InEnv { env }): Query<InEnv>,
) -> Result<StatusCode> {
    let app = id(&call.hub.state.world(), &tenant, &env, &name)?;
    let request = SiteRequest::Retry { app: app.clone(), by: call.actor.name.clone() };
    ask::<()>(&call.hub, &cluster, &Request::Site(request)).await?;
    call.record(EventKind::RollbackRetry, &app, &format!("asked {cluster} to try again")).await?;
    Ok(StatusCode::NO_CONTENT)
}
