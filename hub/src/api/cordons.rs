//! Cordoning and draining clusters.

use axum::Json;
use axum::http::StatusCode;
use nomadpaas_shared::api::ClusterView;

use super::Reply;
use super::call::Call;
use super::clusters::{Empty, show};
use super::extract::{Body, Path};
use crate::model::Result;
use crate::rules::cordons;

router! { cordon_cluster; uncordon_cluster; drain_cluster }

/// Keep new apps off a cluster
///
/// The apps that it has stay, and get their updates. This also halts a drain.
#[utoipa::path(post, path = "/clusters/{cluster}/cordon", responses((status = OK, body = ClusterView)))]
async fn cordon_cluster(
    call: Call,
    Path(cluster): Path<String>,
    _: Body<Empty>,
) -> Result<Json<ClusterView>> {
    let cluster = call.change(|draft| cordons::cordon(draft, &cluster)).await?;
    Ok(show(&call.hub, &cluster))
}

/// Let a cluster take apps again
#[utoipa::path(post, path = "/clusters/{cluster}/uncordon", responses((status = OK, body = ClusterView)))]
async fn uncordon_cluster(
    call: Call,
    Path(cluster): Path<String>,
    _: Body<Empty>,
) -> Result<Json<ClusterView>> {
    let cluster = call.change(|draft| cordons::uncordon(draft, &cluster)).await?;
    Ok(show(&call.hub, &cluster))
}

/// Cordon a cluster and move its apps away
///
/// Each app is removed once it is healthy elsewhere. The cluster's `cordon` shows the progress.
#[utoipa::path(post, path = "/clusters/{cluster}/drain", responses((status = ACCEPTED, body = ClusterView)))]
async fn drain_cluster(
    call: Call,
    Path(cluster): Path<String>,
    _: Body<Empty>,
) -> Reply<ClusterView> {
    let cluster = call.change(|draft| cordons::drain(draft, &cluster)).await?;
    Ok((StatusCode::ACCEPTED, show(&call.hub, &cluster)))
}
