//! Cordoning and draining clusters.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use nomadpaas_shared::api::ClusterView;

use super::HubState;
use super::clusters::{Nothing, show};
use super::extract::{Body, Path};
use crate::model::{Actor, Result};
use crate::rules::cordons;

router! { cordon_cluster; uncordon_cluster; drain_cluster }

/// Keep new apps off a cluster
///
/// The apps that it has stay, and get their updates. This also halts a drain.
#[utoipa::path(post, path = "/clusters/{cluster}/cordon", responses((status = OK, body = ClusterView)))]
async fn cordon_cluster(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Path(cluster): Path<String>,
    Body(Nothing {}): Body<Nothing>,
) -> Result<Json<ClusterView>> {
    let cluster = hub.state.change(actor, |draft| cordons::cordon(draft, &cluster)).await?;
    Ok(show(&hub, &cluster))
}

/// Let a cluster take apps again
#[utoipa::path(post, path = "/clusters/{cluster}/uncordon", responses((status = OK, body = ClusterView)))]
async fn uncordon_cluster(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Path(cluster): Path<String>,
    Body(Nothing {}): Body<Nothing>,
) -> Result<Json<ClusterView>> {
    let cluster = hub.state.change(actor, |draft| cordons::uncordon(draft, &cluster)).await?;
    Ok(show(&hub, &cluster))
}

/// Cordon a cluster and move its apps away
///
/// Each app is removed once it is healthy elsewhere. The cluster's `cordon` shows the progress.
#[utoipa::path(post, path = "/clusters/{cluster}/drain", responses((status = ACCEPTED, body = ClusterView)))]
async fn drain_cluster(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Path(cluster): Path<String>,
    Body(Nothing {}): Body<Nothing>,
) -> Result<(StatusCode, Json<ClusterView>)> {
    let cluster = hub.state.change(actor, |draft| cordons::drain(draft, &cluster)).await?;
    Ok((StatusCode::ACCEPTED, show(&hub, &cluster)))
}
