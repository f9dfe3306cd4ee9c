//! Clusters and their join tokens.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use nomadpaas_shared::api::{
    ClusterPatch, ClusterView, ConfirmedRemovals, IssuedJoinToken, NewCluster, NewJoinToken,
};
use nomadpaas_shared::wire::{JoinToken, Secret};

use super::call::Call;
use super::extract::{self, Body, Path, Query, RawBody};
use super::{Force, HubState, Reply};
use crate::model::{Cluster, Draft, Object, Result, World, pki};
use crate::rules::gitops::ownership;
use crate::rules::{clusters, enrolment};
use crate::state::Hub;
use crate::state::fleet::moves;

router! {
    create_cluster;
    get_cluster, patch_cluster, delete_cluster;
    create_join_token;
    confirm_removals;
}

pub(super) fn show(hub: &Hub, cluster: &Cluster) -> Json<ClusterView> {
    let world = hub.state.world();
    let view = hub.fleet.view(&world, |view| view.cluster(cluster));
    let cordon = moves::progress(hub, &world, cluster);
    Json(ClusterView { cordon, leaving: moves::leaving(hub, &world, cluster), ..view })
}

/// Create a cluster
#[utoipa::path(post, path = "/clusters", request_body = NewCluster, responses((status = CREATED, body = ClusterView)))]
async fn create_cluster(call: Call, Body(new): Body<NewCluster>) -> Reply<ClusterView> {
    let cluster = call.change(|draft| clusters::create(draft, &new)).await?;
    Ok((StatusCode::CREATED, show(&call.hub, &cluster)))
}

/// Read a cluster
#[utoipa::path(get, path = "/clusters/{cluster}", responses((status = OK, body = ClusterView)))]
async fn get_cluster(
    State(hub): HubState,
    Path(cluster): Path<String>,
) -> Result<Json<ClusterView>> {
    Ok(show(&hub, &*hub.state.world().cluster(&cluster)?))
}

#[derive(Default, serde::Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
struct ForceLabels {
    /// Go ahead although an app would lose its last cluster or leave a volume behind, or a Git
    /// source owns the cluster.
    force: bool,
}

/// Change a cluster's labels
///
/// The answer's `leaving` lists the apps that the cluster loses. Each keeps running there until it
/// is healthy elsewhere.
#[utoipa::path(patch, path = "/clusters/{cluster}", params(ForceLabels), request_body = ClusterPatch, responses((status = OK, body = ClusterView)))]
async fn patch_cluster(
    call: Call,
    Path(cluster): Path<String>,
    Query(ForceLabels { force }): Query<ForceLabels>,
    RawBody(body): RawBody,
) -> Result<Json<ClusterView>> {
    let patch: ClusterPatch = extract::json(&body)?;
    let change = |draft: &mut Draft| {
        let before = World::clone(draft);
        let (old, new) = (draft.cluster(&cluster)?, clusters::patch(draft, &cluster, &patch)?);
        if new.labels != old.labels {
            ownership::note_edit(draft, &Object::Cluster(new.name.clone()), force)?;
        }
        Ok((new, clusters::review(draft, &before, force)?))
    };
    let (cluster, leaving) = call.change(change).await?;
    Ok(Json(ClusterView { leaving, ..show(&call.hub, &cluster).0 }))
}

/// Forget a cluster
///
/// Its agents are revoked, and its workloads keep running.
#[utoipa::path(delete, path = "/clusters/{cluster}", params(Force), responses((status = NO_CONTENT)))]
async fn delete_cluster(
    call: Call,
    Path(cluster): Path<String>,
    Query(Force { force }): Query<Force>,
) -> Result<StatusCode> {
    let forget = |draft: &mut Draft| {
        let object = Object::Cluster(draft.cluster(&cluster)?.name.clone());
        ownership::note_edit(draft, &object, force)?;
        clusters::forget(draft, &cluster, force)
    };
    call.change(forget).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Confirm the removals that a cluster holds back
///
/// Each removal that the cluster has yet to carry out goes ahead, whatever its deletion budget.
#[utoipa::path(post, path = "/clusters/{cluster}/removals/confirm", responses((status = OK, body = ConfirmedRemovals)))]
async fn confirm_removals(
    call: Call,
    Path(cluster): Path<String>,
    _: Body<Empty>,
) -> Result<Json<ConfirmedRemovals>> {
    let keys = call.change(|draft| clusters::confirm_removals(draft, &cluster)).await?;
    Ok(Json(ConfirmedRemovals { objects: keys.iter().map(ToString::to_string).collect() }))
}

/// An empty body or query. A field is refused and not ignored, since it may be meant as a limit.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Empty {}

/// Issue a join token
///
/// The hub keeps only a hash, so the token cannot be read again.
#[utoipa::path(post, path = "/clusters/{cluster}/join-tokens", request_body = NewJoinToken, responses((status = CREATED, body = IssuedJoinToken)))]
async fn create_join_token(
    call: Call,
    Path(cluster): Path<String>,
    Body(request): Body<NewJoinToken>,
) -> Reply<IssuedJoinToken> {
    let secret = Secret(pki::random());
    let issue = |draft: &mut Draft| {
        enrolment::issue_token(draft, call.caller.key(), &cluster, &request, &secret)
    };
    let join_token = call.change(issue).await?;
    let token = JoinToken {
        cluster: join_token.cluster.clone(),
        hubs: call.hub.addresses(),
        anchor: call.hub.keys.authority.anchor(join_token.epoch),
        secret,
    };
    let issued = IssuedJoinToken { token: token.expose(), expires_at: join_token.expires_at };
    Ok((StatusCode::CREATED, Json(issued)))
}
