//! What clusters run in place of the hub's revisions. The hub stores none of it, and asks.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use nomadpaas_shared::api::site::{OverrideView, Proposal, SiteRequest};
use nomadpaas_shared::api::{AppView, Page};
use nomadpaas_shared::names::{AppId, AppName, EnvName};
use nomadpaas_shared::wire::Request;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use super::HubState;
use super::extract::{Path, Query};
use super::filter::ByName;
use super::page::{Listing, Paging};
use crate::link::ask;
use crate::model::{Actor, Draft, EventKind, Result};
use crate::rules::overrides;
use crate::state::Hub;

router! { list_overrides; accept_override; revert_override; retry_revision }

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct InEnv {
    #[serde(default)]
    #[param(inline)]
    env: EnvName,
}

fn id(hub: &Hub, tenant: &str, env: EnvName, name: AppName) -> Result<AppId> {
    Ok(AppId { tenant: hub.state.world().tenant(tenant)?.tenant.name.clone(), env, name })
}

async fn ask_site<T: DeserializeOwned>(
    hub: &Hub,
    cluster: &str,
    request: SiteRequest,
) -> Result<T> {
    ask::ask(hub, cluster, &Request::Site(request)).await
}

async fn audit(
    hub: &Hub,
    actor: Actor,
    kind: EventKind,
    app: &AppId,
    message: &str,
) -> Result<StatusCode> {
    let record = |draft: &mut Draft| {
        draft.event(kind.clone(), app, message);
        Ok(StatusCode::NO_CONTENT)
    };
    hub.state.change(actor, record).await
}

/// List what a cluster's operators run in place of the hub's revisions
#[utoipa::path(get, path = "/clusters/{cluster}/overrides", params(ByName, Paging), responses((status = OK, body = Page<OverrideView>)))]
async fn list_overrides(
    State(hub): HubState,
    Path(cluster): Path<String>,
    Listing(paging, filter): Listing<ByName>,
) -> Result<Json<Page<OverrideView>>> {
    let views: Vec<OverrideView> = ask_site(&hub, &cluster, SiteRequest::Overrides).await?;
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
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Path((cluster, tenant, name)): Path<(String, String, AppName)>,
    Query(InEnv { env }): Query<InEnv>,
) -> Result<(StatusCode, Json<AppView>)> {
    let app = id(&hub, &tenant, env, name)?;
    let site = hub.state.world().cluster(&cluster)?.name.clone();
    let proposal: Proposal = ask_site(&hub, &cluster, SiteRequest::Proposal(app.clone())).await?;
    let manifest = overrides::read(&hub.keys, &site, &app, &proposal.document)?;
    let fleet_status = hub.fleet_status();
    let accept = |draft: &mut Draft| {
        overrides::accept(draft, &hub.keys, &fleet_status, (&site, &app), &proposal, &manifest)
    };
    let version = hub.state.change(actor, accept).await?;

    // If this fails, the override stands, and accepting it again makes no further revision.
    let accepted = SiteRequest::Accept { app: app.clone(), id: proposal.id, version };
    ask_site::<()>(&hub, &cluster, accepted).await?;
    let world = hub.state.world();
    let app = world.app(&app)?;
    Ok((StatusCode::ACCEPTED, Json(hub.fleet.view(&world, |view| view.app(&app)))))
}

/// End an override, so that the cluster runs what the hub asks for
#[utoipa::path(post, path = "/clusters/{cluster}/overrides/{tenant}/{app}/revert", params(InEnv), responses((status = NO_CONTENT, description = "The override has ended")))]
async fn revert_override(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Path((cluster, tenant, name)): Path<(String, String, AppName)>,
    Query(InEnv { env }): Query<InEnv>,
) -> Result<StatusCode> {
    let app = id(&hub, &tenant, env, name)?;
    let request = SiteRequest::Revert { app: app.clone(), by: actor.name.clone() };
    ask_site::<()>(&hub, &cluster, request).await?;
    audit(
        &hub,
        actor,
        EventKind::OverrideRevert,
        &app,
        &format!("reverted the override of {cluster}"),
    )
    .await
}

/// Have a cluster try again a revision that it rolled back
#[utoipa::path(post, path = "/clusters/{cluster}/rollbacks/{tenant}/{app}/retry", params(InEnv), responses((status = NO_CONTENT, description = "It is being tried")))]
async fn retry_revision(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Path((cluster, tenant, name)): Path<(String, String, AppName)>,
    Query(InEnv { env }): Query<InEnv>,
) -> Result<StatusCode> {
    let app = id(&hub, &tenant, env, name)?;
    let request = SiteRequest::Retry { app: app.clone(), by: actor.name.clone() };
    ask_site::<()>(&hub, &cluster, request).await?;
    audit(&hub, actor, EventKind::RollbackRetry, &app, &format!("asked {cluster} to try again"))
        .await
}
