//! Apps. Each route works in one environment, `default` unless `?env=` says otherwise.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use nomadpaas_shared::api::{AppView, Deployment, Submission};
use nomadpaas_shared::names::{AppId, AppName, EnvName};
use nomadpaas_shared::oam::Manifest;
use serde::Deserialize;
use utoipa::IntoParams;

use super::HubState;
use super::extract::{Path, Query, RawBody};
use super::lists::apps::show;
use super::middleware::IsPlanner;
use crate::model::{Actor, Draft, Object, Result, World};
use crate::rules::apps::{self, Deployed};
use crate::rules::gitops::ownership;
use crate::rules::guards::Guard;
use crate::rules::placement::FleetStatus;
use crate::state::Hub;

router! { deploy_app; get_app, delete_app }

pub(super) fn id(world: &World, tenant: &str, env: &EnvName, name: &AppName) -> Result<AppId> {
    let tenant = world.tenant(tenant)?.tenant.name.clone();
    Ok(AppId { tenant, env: env.clone(), name: name.clone() })
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct DeployQuery {
    #[serde(default)]
    #[param(inline)]
    pub env: EnvName,
    /// Check and place the app, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// Go ahead although a Git source owns the app, or the deploy swaps data for an empty volume,
    /// takes another app's requests or drops a secret that another app reads.
    #[serde(default)]
    pub force: bool,
}

/// Create or update an app
///
/// An identical spec makes no revision.
#[utoipa::path(
    post,
    path = "/tenants/{tenant}/apps",
    params(DeployQuery),
    request_body(description = "One OAM Application", content((String = "application/yaml"), (Object = "application/json"))),
    responses((status = ACCEPTED, body = Deployment), (status = OK, description = "A dry run", body = Deployment)),
)]
async fn deploy_app(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Extension(is_planner): Extension<IsPlanner>,
    Path(tenant): Path<String>,
    Query(DeployQuery { env, dry_run, force }): Query<DeployQuery>,
    RawBody(document): RawBody,
) -> Result<(StatusCode, Json<Deployment>)> {
    let manifest = as_given_by(is_planner, apps::read(&document)?);
    if let Ok(id) = id(&hub.state.world(), &tenant, &env, &manifest.app.name) {
        hub.record_outcome(&id).await;
    }
    let deploy = |draft: &mut Draft, fleet_status: &FleetStatus| {
        apps::deploy(draft, &hub.keys, fleet_status, (&tenant, &env), &manifest)
    };
    submit(&hub, actor, DeployOptions::of(dry_run, force), deploy).await
}

/// A plan says whether anything would change, so a planner could test guesses at a secret's value
/// with it. Its file's inline values are therefore replaced by one that no secret has.
pub(super) fn as_given_by(IsPlanner(is_planner): IsPlanner, file: Manifest) -> Manifest {
    if is_planner { file.with_inline_values(&uuid::Uuid::new_v4().to_string()) } else { file }
}

/// The options that every kind of deploy takes.
#[derive(Clone, Copy)]
pub(super) struct DeployOptions {
    dry_run: bool,
    force: bool,
}

impl DeployOptions {
    pub fn of(dry_run: bool, force: bool) -> Self {
        Self { dry_run, force }
    }

    /// Refuses a drafted deploy that needs force, and adds the guards' warnings to any other.
    pub fn check(
        self,
        hub: &Hub,
        before: &World,
        draft: &mut Draft,
        deployed: &mut Deployed,
    ) -> Result<()> {
        // Git's ownership is no obstacle to a dry run, since that is how a pull request is planned.
        if deployed.changed && !self.dry_run {
            ownership::note_edit(draft, &Object::from(&*deployed.app), self.force)?;
        }
        let guard = Guard { keys: &hub.keys, before, after: draft, force: self.force.into() };
        let warnings = guard.deploy(deployed)?;
        deployed.warnings.extend(warnings);
        hub.fleet.view(draft, |view| {
            deployed.warnings.extend(view.takeovers(before, &deployed.app));
            deployed.warnings.extend(view.caddy_warnings(&deployed.app));
        });
        Ok(())
    }

    /// Stores what `change` drafts, unless this is a dry run.
    pub async fn commit<T>(
        self,
        hub: &Hub,
        actor: Actor,
        change: impl FnMut(&mut Draft) -> Result<T>,
    ) -> Result<(StatusCode, T)> {
        if self.dry_run {
            return Ok((StatusCode::OK, hub.state.preview(change)?));
        }
        Ok((StatusCode::ACCEPTED, hub.state.change(actor, change).await?))
    }
}

pub(super) async fn submit(
    hub: &Hub,
    actor: Actor,
    options: DeployOptions,
    deploy: impl Fn(&mut Draft, &FleetStatus) -> Result<Deployed>,
) -> Result<(StatusCode, Json<Deployment>)> {
    hub.release_fallbacks().await;
    let fleet_status = hub.fleet_status();
    let deploy = |draft: &mut Draft| {
        let before = World::clone(draft);
        let mut deployed = deploy(draft, &fleet_status)?;
        options.check(hub, &before, draft, &mut deployed)?;
        Ok((deployed, World::clone(draft)))
    };
    let (status, (deployed, world)) = options.commit(hub, actor, deploy).await?;
    Ok((status, Json(answer(hub, &world, deployed, options).await?)))
}

/// Describes a deploy. `world` is the world with it.
pub(super) async fn answer(
    hub: &Hub,
    world: &World,
    Deployed { app, changed, warnings, .. }: Deployed,
    DeployOptions { dry_run, .. }: DeployOptions,
) -> Result<Deployment> {
    let placement = world.placement(&app).settled();
    let submitted = placement.clusters().into_iter().flat_map(|cluster| {
        let names = placement.share(cluster).into_iter().map(|part| part.component.name.clone());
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

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct InEnv {
    #[serde(default)]
    #[param(inline)]
    pub env: EnvName,
}

/// Read an app's status
#[utoipa::path(get, path = "/tenants/{tenant}/apps/{app}", params(InEnv), responses((status = OK, body = AppView)))]
async fn get_app(
    State(hub): HubState,
    Path((tenant, app)): Path<(String, AppName)>,
    Query(InEnv { env }): Query<InEnv>,
) -> Result<Json<AppView>> {
    let world = hub.state.world();
    let app = world.app(&id(&world, &tenant, &env, &app)?)?;
    let view = show(&hub, &world, &app);
    // Whoever is told that a revision is healthy may deploy over it at once, at any replica.
    hub.record_outcome(&app.id).await;
    Ok(Json(view))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct DeleteQuery {
    #[serde(default)]
    #[param(inline)]
    env: EnvName,
    /// Delete the app's volumes too. Otherwise they wait for the next app of this name.
    #[serde(default)]
    volumes: bool,
    /// Go ahead even past a cluster's deletion budget, and although a Git source owns the app or
    /// another app reads a secret that its file gives.
    #[serde(default)]
    force: bool,
}

/// Delete an app
///
/// It is `deleting` until its clusters have confirmed or been forgotten.
#[utoipa::path(delete, path = "/tenants/{tenant}/apps/{app}", params(DeleteQuery), responses((status = ACCEPTED, body = AppView)))]
async fn delete_app(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Path((tenant, app)): Path<(String, AppName)>,
    Query(DeleteQuery { env, volumes, force }): Query<DeleteQuery>,
) -> Result<(StatusCode, Json<AppView>)> {
    let delete = |draft: &mut Draft| {
        let before = World::clone(draft);
        let app = apps::delete(draft, &id(draft, &tenant, &env, &app)?, volumes)?;
        ownership::note_edit(draft, &Object::App(app.id.clone()), force)?;
        Guard { keys: &hub.keys, before: &before, after: draft, force: force.into() }
            .app_deletion(&app.id)?;
        if force {
            apps::force_removals(draft, &app.id);
        }
        Ok(app)
    };
    let app = hub.state.change(actor, delete).await?;
    Ok((StatusCode::ACCEPTED, Json(show(&hub, &hub.state.world(), &app))))
}
