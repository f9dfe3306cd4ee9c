//! An app's rollout, its earlier revisions, and the components of the one that runs.

use axum::Json;
use axum::extract::State;
use nomadpaas_shared::api::components::ComponentView;
use nomadpaas_shared::api::rollout::{RevisionDiff, RevisionView, Rollback, RollbackDeployment};
use nomadpaas_shared::api::{AppView, Page};
use nomadpaas_shared::names::{AppId, AppName, EnvName};
use serde::Deserialize;
use utoipa::IntoParams;

use super::app_lists::show;
use super::apps::{AppPath, AppRef, DeployQuery, InEnv, submit};
use super::call::Call;
use super::extract::{self, Path, Query, RawBody};
use super::{HubState, Reply};
use crate::model::{Draft, Object, Result, World};
use crate::rules::apps::RevisionHistory;
use crate::rules::gitops::ownership;
use crate::rules::placement::FleetStatus;
use crate::rules::rollouts;
use crate::state::Hub;

router! {
    pause_rollout;
    resume_rollout;
    abort_rollout;
    list_revisions;
    get_revision;
    diff_revisions;
    roll_back_app;
    list_components;
}

/// Pause an app's rollout
///
/// No wave starts, passes or fails until the rollout is resumed.
#[utoipa::path(post, path = "/tenants/{tenant}/apps/{app}/rollout/pause", params(InEnv, AppPath), responses((status = OK, body = AppView)))]
async fn pause_rollout(call: Call, app: AppRef) -> Result<Json<AppView>> {
    change_rollout(&call, &app, rollouts::pause).await
}

/// Resume or approve an app's rollout
///
/// A rollout that awaits approval continues. A paused rollout returns to where it was, and still
/// needs any approval that was due there. A failed rollout starts again from its first wave.
#[utoipa::path(post, path = "/tenants/{tenant}/apps/{app}/rollout/resume", params(InEnv, AppPath), responses((status = OK, body = AppView)))]
async fn resume_rollout(call: Call, app: AppRef) -> Result<Json<AppView>> {
    let fleet_status = call.hub.fleet_status();
    let resume =
        |draft: &mut Draft, id: &AppId| rollouts::resume(draft, &call.hub.keys, &fleet_status, id);
    change_rollout(&call, &app, resume).await
}

/// Abort an app's rollout
///
/// Every cluster goes back to the last revision that was healthy.
#[utoipa::path(post, path = "/tenants/{tenant}/apps/{app}/rollout/abort", params(InEnv, AppPath), responses((status = OK, body = AppView)))]
async fn abort_rollout(call: Call, app: AppRef) -> Result<Json<AppView>> {
    let abort = |draft: &mut Draft, id: &AppId| rollouts::abort(draft, &call.hub.keys, id);
    change_rollout(&call, &app, abort).await
}

async fn change_rollout(
    call: &Call,
    app: &AppRef,
    order: impl Fn(&mut Draft, &AppId) -> Result<()>,
) -> Result<Json<AppView>> {
    let changed = call.change(|draft| {
        let id = app.id(draft)?;
        order(draft, &id)?;
        Ok((draft.app(&id)?, World::clone(draft)))
    });
    let (app, world) = changed.await?;
    Ok(Json(show(&call.hub, &world, &app)))
}

/// Reads an app's revisions from the store.
async fn history<'a>(hub: &'a Hub, app: &AppRef) -> Result<RevisionHistory<'a>> {
    let id = app.id(&hub.state.world())?;
    hub.record_outcome(&id).await;
    let world = hub.state.world();
    let app = world.app(&id)?;
    let running = hub.fleet.view(&world, |view| view.running_revisions(&app));
    let revisions = hub.state.revisions(&id).await?;
    let mut outcomes = hub.state.logged_outcomes(&id, &revisions).await?;
    outcomes.extend(world.outcomes.get(&id).into_iter().flat_map(|it| it.revisions.clone()));
    Ok(RevisionHistory { keys: &hub.keys, app, revisions, outcomes, running })
}

/// List an app's last 20 revisions, newest first
#[utoipa::path(get, path = "/tenants/{tenant}/apps/{app}/revisions", params(InEnv, AppPath), responses((status = OK, body = Page<RevisionView>)))]
async fn list_revisions(State(hub): HubState, app: AppRef) -> Result<Json<Page<RevisionView>>> {
    Ok(Json(Page { items: history(&hub, &app).await?.list(), next: None }))
}

/// Read a revision, with its document
#[utoipa::path(get, path = "/tenants/{tenant}/apps/{app}/revisions/{revision}", params(InEnv), responses((status = OK, body = RevisionView)))]
async fn get_revision(
    State(hub): HubState,
    Path((tenant, app, revision)): Path<(String, AppName, u32)>,
    Query(InEnv { env }): Query<InEnv>,
) -> Result<Json<RevisionView>> {
    history(&hub, &AppRef(tenant, env, app)).await?.show(revision).map(Json)
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
struct DiffQuery {
    #[param(inline)]
    env: EnvName,
    /// The older revision. Defaults to the one before `to`.
    from: Option<u32>,
    /// The newer revision. Defaults to the newest.
    to: Option<u32>,
}

/// Compare two revisions of an app
#[utoipa::path(get, path = "/tenants/{tenant}/apps/{app}/diff", params(DiffQuery), responses((status = OK, body = RevisionDiff)))]
async fn diff_revisions(
    State(hub): HubState,
    Path((tenant, app)): Path<(String, AppName)>,
    Query(DiffQuery { env, from, to }): Query<DiffQuery>,
) -> Result<Json<RevisionDiff>> {
    history(&hub, &AppRef(tenant, env, app)).await?.diff(from, to).map(Json)
}

/// Go back to an earlier revision
///
/// Its document becomes a new revision, which goes to all of its clusters at once. The answer's
/// `restores` names the revision that was picked.
#[utoipa::path(
    post,
    path = "/tenants/{tenant}/apps/{app}/rollback",
    params(DeployQuery),
    request_body(content = Option<Rollback>),
    responses((status = ACCEPTED, body = RollbackDeployment), (status = OK, description = "The result of a dry run, which changed nothing", body = RollbackDeployment)),
)]
async fn roll_back_app(
    call: Call,
    Path((tenant, app)): Path<(String, AppName)>,
    Query(query): Query<DeployQuery>,
    RawBody(body): RawBody,
) -> Reply<RollbackDeployment> {
    let Rollback { revision } = extract::json(&body)?;
    let history = history(&call.hub, &AppRef(tenant, query.env.clone(), app)).await?;

    let target = history.rollback_target(revision).or_else(|no_target| {
        // If a Git source owns the app, say that instead: naming another revision would not help.
        let (app, force) = (Object::from(&*history.app), query.force || query.dry_run);
        call.hub.state.preview(|draft| ownership::note_edit(draft, &app, force))?;
        Err(no_target)
    })?;
    let roll_back = |draft: &mut Draft, fleet_status: &FleetStatus| {
        history.roll_back(draft, fleet_status, target)
    };
    let (status, Json(deployment)) = submit(&call, &query, roll_back).await?;
    Ok((status, Json(RollbackDeployment { restores: target.number, deployment })))
}

/// List an app's components and their routes
///
/// They are those of the newest revision that some cluster runs.
#[utoipa::path(
    get,
    path = "/tenants/{tenant}/apps/{app}/components",
    params(InEnv, AppPath),
    responses((status = OK, body = Page<ComponentView>)),
)]
async fn list_components(State(hub): HubState, app: AppRef) -> Result<Json<Page<ComponentView>>> {
    let world = hub.state.world();
    let stored = world.app(&app.id(&world)?)?;
    let running = hub.fleet.view(&world, |it| it.running_revisions(&stored));
    // The usual case needs nothing from the store, and so is answered while that is down.
    let items = if running.contains(&stored.revision) {
        stored.spec.components.iter().map(|it| ComponentView::new(it, stored.revision)).collect()
    } else {
        history(&hub, &app).await?.components()?
    };
    Ok(Json(Page { items, next: None }))
}
