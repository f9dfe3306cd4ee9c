//! An app's rollout, and its earlier revisions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use nomadpaas_shared::api::rollout::{RevisionDiff, RevisionView, Rollback, RollbackDeployment};
use nomadpaas_shared::api::{AppView, Page};
use nomadpaas_shared::names::{AppId, AppName, EnvName};
use serde::Deserialize;
use utoipa::IntoParams;

use super::HubState;
use super::apps::{DeployOptions, DeployQuery, InEnv, id, submit};
use super::extract::{self, Path, Query, RawBody};
use super::lists::apps::show;
use crate::model::{Actor, App, Draft, Object, Result, Revision, RevisionOutcome, World};
use crate::rules::apps::RevisionHistory;
use crate::rules::gitops::ownership;
use crate::rules::placement::FleetStatus;
use crate::rules::rollouts;
use crate::state::Hub;

type AppPath = (String, AppName);

router! {
    pause_rollout;
    resume_rollout;
    abort_rollout;
    list_revisions;
    get_revision;
    diff_revisions;
    roll_back_app;
}

/// Pause an app's rollout
///
/// No wave begins and none is judged until it is resumed.
#[utoipa::path(post, path = "/tenants/{tenant}/apps/{app}/rollout/pause", params(InEnv), responses((status = OK, body = AppView)))]
async fn pause_rollout(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Path((tenant, app)): Path<(String, AppName)>,
    Query(InEnv { env }): Query<InEnv>,
) -> Result<Json<AppView>> {
    steer(&hub, actor, &(tenant, app), &env, rollouts::pause).await
}

/// Resume or approve an app's rollout
///
/// A paused rollout goes back to where it was, and any approval there is still needed. One that has
/// failed starts again from its first wave.
#[utoipa::path(post, path = "/tenants/{tenant}/apps/{app}/rollout/resume", params(InEnv), responses((status = OK, body = AppView)))]
async fn resume_rollout(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Path((tenant, app)): Path<(String, AppName)>,
    Query(InEnv { env }): Query<InEnv>,
) -> Result<Json<AppView>> {
    let fleet_status = hub.fleet_status();
    let resume =
        |draft: &mut Draft, id: &AppId| rollouts::resume(draft, &hub.keys, &fleet_status, id);
    steer(&hub, actor, &(tenant, app), &env, resume).await
}

/// Abort an app's rollout
///
/// Every cluster goes back to the last revision that was healthy.
#[utoipa::path(post, path = "/tenants/{tenant}/apps/{app}/rollout/abort", params(InEnv), responses((status = OK, body = AppView)))]
async fn abort_rollout(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Path((tenant, app)): Path<(String, AppName)>,
    Query(InEnv { env }): Query<InEnv>,
) -> Result<Json<AppView>> {
    let abort = |draft: &mut Draft, id: &AppId| rollouts::abort(draft, &hub.keys, id);
    steer(&hub, actor, &(tenant, app), &env, abort).await
}

async fn steer(
    hub: &Hub,
    actor: Actor,
    (tenant, app): &AppPath,
    env: &EnvName,
    order: impl Fn(&mut Draft, &AppId) -> Result<()>,
) -> Result<Json<AppView>> {
    let steered = hub.state.change(actor, |draft| {
        let id = id(draft, tenant, env, app)?;
        order(draft, &id)?;
        Ok((draft.app(&id)?, World::clone(draft)))
    });
    let (app, world) = steered.await?;
    Ok(Json(show(hub, &world, &app)))
}

/// An app and its revisions, as read from the store.
pub(super) struct Past {
    app: Arc<App>,
    revisions: Vec<Revision>,
    endings: BTreeMap<u32, RevisionOutcome>,
    running: BTreeSet<u32>,
}

impl Past {
    pub async fn of(hub: &Hub, (tenant, app): &AppPath, env: &EnvName) -> Result<Self> {
        let id = id(&hub.state.world(), tenant, env, app)?;
        hub.record_outcome(&id).await;
        let world = hub.state.world();
        let app = world.app(&id)?;
        let running = hub.fleet.view(&world, |view| view.running_revisions(&app));
        let revisions = hub.state.revisions(&id).await?;
        let mut endings = hub.state.logged_outcomes(&id, &revisions).await?;
        endings.extend(world.outcomes.get(&id).into_iter().flat_map(|it| it.revisions.clone()));
        Ok(Self { app, revisions, endings, running })
    }

    pub fn history<'a>(&'a self, hub: &'a Hub) -> RevisionHistory<'a> {
        let Self { app, revisions, endings, running } = self;
        RevisionHistory { keys: &hub.keys, app, revisions, endings, running }
    }
}

/// List an app's last 20 revisions, newest first
#[utoipa::path(get, path = "/tenants/{tenant}/apps/{app}/revisions", params(InEnv), responses((status = OK, body = Page<RevisionView>)))]
async fn list_revisions(
    State(hub): HubState,
    Path((tenant, app)): Path<(String, AppName)>,
    Query(InEnv { env }): Query<InEnv>,
) -> Result<Json<Page<RevisionView>>> {
    let past = Past::of(&hub, &(tenant, app), &env).await?;
    Ok(Json(Page { items: past.history(&hub).list(), next: None }))
}

/// Read a revision, with its document
#[utoipa::path(get, path = "/tenants/{tenant}/apps/{app}/revisions/{revision}", params(InEnv), responses((status = OK, body = RevisionView)))]
async fn get_revision(
    State(hub): HubState,
    Path((tenant, app, revision)): Path<(String, AppName, u32)>,
    Query(InEnv { env }): Query<InEnv>,
) -> Result<Json<RevisionView>> {
    Past::of(&hub, &(tenant, app), &env).await?.history(&hub).show(revision).map(Json)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct DiffQuery {
    #[serde(default)]
    #[param(inline)]
    env: EnvName,
    /// The revision before `to`, unless given.
    from: Option<u32>,
    /// The newest revision, unless given.
    to: Option<u32>,
}

/// Compare two revisions of an app
#[utoipa::path(get, path = "/tenants/{tenant}/apps/{app}/diff", params(DiffQuery), responses((status = OK, body = RevisionDiff)))]
async fn diff_revisions(
    State(hub): HubState,
    Path((tenant, app)): Path<(String, AppName)>,
    Query(DiffQuery { env, from, to }): Query<DiffQuery>,
) -> Result<Json<RevisionDiff>> {
    Past::of(&hub, &(tenant, app), &env).await?.history(&hub).diff(from, to).map(Json)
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
    responses((status = ACCEPTED, body = RollbackDeployment), (status = OK, description = "A dry run", body = RollbackDeployment)),
)]
async fn roll_back_app(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Path((tenant, app)): Path<(String, AppName)>,
    Query(DeployQuery { env, dry_run, force }): Query<DeployQuery>,
    RawBody(body): RawBody,
) -> Result<(StatusCode, Json<RollbackDeployment>)> {
    let Rollback { revision } = extract::json(&body)?;
    let past = Past::of(&hub, &(tenant, app), &env).await?;
    let history = past.history(&hub);
    let target = history.rollback_target(revision).or_else(|no_target| {
        // Naming another revision would not help someone who has to make the change in Git.
        let app = Object::from(history.app);
        hub.state.preview(|draft| ownership::note_edit(draft, &app, force || dry_run))?;
        Err(no_target)
    })?;
    let roll_back = |draft: &mut Draft, fleet_status: &FleetStatus| {
        history.roll_back(draft, fleet_status, target)
    };
    let (status, Json(deployment)) =
        submit(&hub, actor, DeployOptions::of(dry_run, force), roll_back).await?;
    Ok((status, Json(RollbackDeployment { restores: target.number, deployment })))
}
