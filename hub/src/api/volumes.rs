//! A tenant's host volumes, retained ones included.

use axum::Json;
use axum::extract::State;
use nomadpaas_shared::api::Page;
use nomadpaas_shared::api::volumes::{DeletedVolume, VolumeView};
use nomadpaas_shared::names::{AppId, ClusterName, EnvName, VolumeName};
use nomadpaas_shared::wire::Request;
use serde::Deserialize;
use utoipa::IntoParams;

use super::HubState;
use super::call::Call;
use super::extract::{Path, Query};
use super::filter::ByName;
use super::page::{Listing, Paging};
use crate::link::ask::ask;
use crate::model::{EventKind, Refusal, Result};
use crate::rules::volumes;

router! { list_volumes; delete_volume }

/// List a tenant's host volumes
///
/// A cluster that is offline is listed as it last reported.
#[utoipa::path(get, path = "/tenants/{tenant}/volumes", params(ByName, Paging), responses((status = OK, body = Page<VolumeView>)))]
async fn list_volumes(
    State(hub): HubState,
    Path(tenant): Path<String>,
    Listing(paging, ByName { name }): Listing<ByName>,
) -> Result<Json<Page<VolumeView>>> {
    let world = hub.state.world();
    let volumes = world.volumes_of(&world.tenant(&tenant)?.tenant.name).into_iter();
    let volumes = volumes.filter(|it| name.is_in(&it.name)).map(|it| (it.key(), it));
    Ok(Json(paging.of(volumes, |volume| volume)))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
struct DeleteQuery {
    #[param(inline)]
    env: EnvName,
    /// The volume's cluster. Required only if several clusters have a volume of this name.
    #[param(inline)]
    cluster: Option<ClusterName>,
    /// Delete the volume even if an app still declares it. Nomad refuses while an instance has it
    /// mounted.
    force: bool,
}

/// Delete a host volume with its data
///
/// Its cluster has to be online.
#[utoipa::path(delete, path = "/tenants/{tenant}/volumes/{volume}", params(DeleteQuery), responses((status = OK, body = DeletedVolume)))]
async fn delete_volume(
    call: Call,
    Path((tenant, name)): Path<(String, String)>,
    Query(DeleteQuery { env, cluster, force }): Query<DeleteQuery>,
) -> Result<Json<DeletedVolume>> {
    let asked = call.change(|draft| {
        let owner = draft.tenant(&tenant)?.tenant.clone();
        let found = volumes::to_delete(draft, &owner.name, (&env, &name), cluster.as_ref(), force)?;
        let volume: Option<VolumeName> = name.rsplit("--").next().and_then(|it| it.parse().ok());
        let volume = volume.ok_or_else(|| {
            Refusal::Invalid.because("the volume's name is not valid; write it as APP--VOLUME")
        })?;
        let app = AppId { tenant: owner.name, env: env.clone(), name: found.app };
        let message = format!("asked the cluster {} to delete the volume {name}", found.cluster);
        draft.event(EventKind::VolumeDelete, &app, message);
        Ok((found.cluster, app, volume, owner.id))
    });
    let (cluster, app, volume, tenant) = asked.await?;
    let request = Request::DeleteVolume { app: app.clone(), volume: volume.clone(), tenant };
    let deleted = ask(&call.hub, cluster.as_str(), &request).await?;
    // Forget the volume without waiting for the cluster's report: a script may delete the tenant
    // next.
    call.hub.state.update(|draft| volumes::forget(draft, &cluster, &app, &volume)).await?;
    Ok(Json(deleted))
}
