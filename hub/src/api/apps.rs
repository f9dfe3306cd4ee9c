//! Apps. Each route works in one environment, `default` unless `?env=` says otherwise.

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use nomadpaas_shared::api::{AppView, Deployment, Submission};
use nomadpaas_shared::names::{AppId, AppName, EnvName};
use serde::Deserialize;
use utoipa::IntoParams;

use super::app_lists::show;
use super::call::Call;
use super::extract::{Path, Query, RawBody};
use super::{HubState, Reply};
use crate::model::{Draft, Error, Object, Result, World};
use crate::rules::apps::{self, Deployed};
use crate::rules::gitops::ownership;
use crate::rules::placement::FleetStatus;
use crate::state::Hub;

router! { deploy_app; get_app, delete_app }

pub(super) fn id(world: &World, tenant: &str, env: &EnvName, name: &AppName) -> Result<AppId> {
    let tenant = world.tenant(tenant)?.tenant.name.clone();
    Ok(AppId { tenant, env: env.clone(), name: name.clone() })
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct DeployQuery {
    #[param(inline)]
    pub env: EnvName,
    /// Validate the request and return a plan of what it would do, without changing anything.
    pub dry_run: bool,
    /// Deploy even if a Git source owns the app, or the deploy would replace data with an empty
    /// volume, take another app's requests or remove a secret that another app reads.
    pub force: bool,
}

/// Create or update an app
///
/// The body is an app file, in YAML or JSON. If it is identical to the newest revision, no new
/// revision is made.
#[utoipa::path(
    post,
    path = "/tenants/{tenant}/apps",
    params(DeployQuery),
    request_body(description = "One OAM Application", content((String = "application/yaml"), (Object = "application/json"))),
    responses((status = ACCEPTED, body = Deployment), (status = OK, description = "The result of a dry run, which changed nothing", body = Deployment)),
)]
async fn deploy_app(
    call: Call,
    Path(tenant): Path<String>,
    Query(query): Query<DeployQuery>,
    RawBody(document): RawBody,
) -> Reply<Deployment> {
    let manifest = call.hide_secrets_from_planner(apps::read(&document)?);
    if let Ok(id) = id(&call.hub.state.world(), &tenant, &query.env, &manifest.app.name) {
        call.hub.record_outcome(&id).await;
    }
    let deploy = |draft: &mut Draft, fleet_status: &FleetStatus| {
        apps::deploy(draft, &call.hub.keys, fleet_status, (&tenant, &query.env), &manifest)
    };
    submit(&call, &query, deploy).await
}

impl DeployQuery {
    /// Refuses a drafted deploy that needs force, and adds the guards' warnings to any other.
    pub fn check(
        &self,
        call: &Call,
        before: &World,
        draft: &mut Draft,
        deployed: &mut Deployed,
    ) -> Result<()> {
        // A dry run may touch an app that a Git source owns, since pull requests are planned so.
        if deployed.changed && !self.dry_run {
            ownership::note_edit(draft, &Object::from(&*deployed.app), self.force)?;
        }
        let warnings = call.guard(before, draft, self.force).deploy(deployed)?;
        deployed.warnings.extend(warnings);
        call.hub.fleet.view(draft, |view| {
            deployed.warnings.extend(view.takeovers(before, &deployed.app));
            deployed.warnings.extend(view.caddy_warnings(&deployed.app));
        });
        Ok(())
    }

    /// Stores what `change` drafts, unless this is a dry run.
    pub async fn commit<T>(
        &self,
        call: &Call,
        change: impl FnMut(&mut Draft) -> Result<T>,
    ) -> Result<(StatusCode, T)> {
        if self.dry_run {
            return Ok((StatusCode::OK, call.hub.state.preview(change)?));
        }
        Ok((StatusCode::ACCEPTED, call.change(change).await?))
    }
}

pub(super) async fn submit(
    call: &Call,
    query: &DeployQuery,
    deploy: impl Fn(&mut Draft, &FleetStatus) -> Result<Deployed>,
) -> Reply<Deployment> {
    call.hub.release_fallbacks().await;
    let fleet_status = call.hub.fleet_status();
    let deploy = |draft: &mut Draft| {
        let before = World::clone(draft);
        let mut deployed = deploy(draft, &fleet_status)?;
        query.check(call, &before, draft, &mut deployed)?;
        Ok((deployed, World::clone(draft)))
    };
    let (status, (deployed, world)) = query.commit(call, deploy).await?;
    Ok((status, Json(answer(&call.hub, &world, deployed, query.dry_run).await?)))
}

/// The response to a deploy. `world` is the state after it, also for a dry run.
pub(super) async fn answer(
    hub: &Hub,
    world: &World,
    Deployed { app, changed, warnings, .. }: Deployed,
    dry_run: bool,
) -> Result<Deployment> {
    let placement = world.placement(&app).once_settled();
    let submitted = placement.clusters().into_iter().flat_map(|cluster| {
        let names = placement.parts_on(cluster).into_iter().map(|part| part.component.name.clone());
        names.map(|component| Submission { component, cluster: cluster.clone() })
    });
    let mut submitted: Vec<_> = submitted.collect();
    submitted.sort_by_key(|it| {
        app.spec.components.iter().take_while(|own| own.name != it.component).count()
    });
    let plan = if dry_run { Some(super::plan::live(hub, world, &app).await?) } else { None };
    let app = show(hub, world, &app);
    Ok(Deployment { app, submitted, changed, warnings, plan })
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct InEnv {
    #[param(inline)]
    pub env: EnvName,
}

/// An app as a request names it: its tenant's name or id, its environment and its name.
///
/// A route that extracts one takes no query but `?env=`, and declares `params(InEnv, AppPath)`.
pub(super) struct AppRef(pub String, pub EnvName, pub AppName);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct AppPath {
    tenant: String,
    app: AppName,
}

impl<S: Send + Sync> FromRequestParts<S> for AppRef {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Path(AppPath { tenant, app }) = Path::from_request_parts(parts, state).await?;
        let Query(InEnv { env }) = Query::from_request_parts(parts, state).await?;
        Ok(Self(tenant, env, app))
    }
}

impl AppRef {
    pub fn id(&self, world: &World) -> Result<AppId> {
        id(world, &self.0, &self.1, &self.2)
    }
}

/// Read an app's status
#[utoipa::path(get, path = "/tenants/{tenant}/apps/{app}", params(InEnv, AppPath), responses((status = OK, body = AppView)))]
async fn get_app(State(hub): HubState, app: AppRef) -> Result<Json<AppView>> {
    let world = hub.state.world();
    let app = world.app(&app.id(&world)?)?;
    let view = show(&hub, &world, &app);
    // A client that sees `healthy` may deploy again at once, at any replica, so store it first.
    hub.record_outcome(&app.id).await;
    Ok(Json(view))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
struct DeleteQuery {
    #[param(inline)]
    env: EnvName,
    /// Delete the app's volumes and their data too. Otherwise they are kept, and the next app of
    /// this name gets them.
    volumes: bool,
    /// Delete the app even if that exceeds a cluster's deletion budget, a Git source owns it, or
    /// another app reads a secret that its file defines.
    force: bool,
}

/// Delete an app
///
/// The app's phase is `deleting` until each of its clusters has confirmed the removal or has been
/// deleted.
#[utoipa::path(delete, path = "/tenants/{tenant}/apps/{app}", params(DeleteQuery), responses((status = ACCEPTED, body = AppView)))]
async fn delete_app(
    call: Call,
    Path((tenant, app)): Path<(String, AppName)>,
    Query(DeleteQuery { env, volumes, force }): Query<DeleteQuery>,
) -> Reply<AppView> {
    let delete = |draft: &mut Draft| {
        let before = World::clone(draft);
        let app = apps::delete(draft, &id(draft, &tenant, &env, &app)?, volumes)?;
        ownership::note_edit(draft, &Object::App(app.id.clone()), force)?;
        call.guard(&before, draft, force).app_deletion(&app.id)?;
        if force {
            apps::force_removals(draft, &app.id);
        }
        Ok(app)
    };
    let app = call.change(delete).await?;
    Ok((StatusCode::ACCEPTED, Json(show(&call.hub, &call.hub.state.world(), &app))))
}
