//! Clusters and their join tokens.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use nomadpaas_shared::api::{
    ClusterPatch, ClusterView, ConfirmedRemovals, IssuedJoinToken, NewCluster, NewJoinToken,
};
use nomadpaas_shared::wire::{JoinToken, Secret};

use super::extract::{self, Body, Path, Query, RawBody};
use super::{Force, HubState};
use crate::model::{Actor, Caller, Cluster, Draft, Object, Result, World, pki};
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
async fn create_cluster(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Body(new): Body<NewCluster>,
) -> Result<(StatusCode, Json<ClusterView>)> {
    let cluster = hub.state.change(actor, |draft| clusters::create(draft, &new)).await?;
    Ok((StatusCode::CREATED, show(&hub, &cluster)))
}

/// Read a cluster
#[utoipa::path(get, path = "/clusters/{cluster}", responses((status = OK, body = ClusterView)))]
async fn get_cluster(
    State(hub): HubState,
    Path(cluster): Path<String>,
) -> Result<Json<ClusterView>> {
    Ok(show(&hub, &*hub.state.world().cluster(&cluster)?))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
struct ForceLabels {
    /// Go ahead although an app would lose its last cluster or leave a volume behind, or a Git
    /// source owns the cluster.
    #[serde(default)]
    force: bool,
}

/// Change a cluster's labels
///
/// The answer's `leaving` lists the apps that the cluster loses. Each keeps running there until it
/// is healthy elsewhere.
#[utoipa::path(patch, path = "/clusters/{cluster}", params(ForceLabels), request_body = ClusterPatch, responses((status = OK, body = ClusterView)))]
async fn patch_cluster(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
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
    let (cluster, leaving) = hub.state.change(actor, change).await?;
    Ok(Json(ClusterView { leaving, ..show(&hub, &cluster).0 }))
}

/// Forget a cluster
///
/// Its agents are revoked, and its workloads keep running.
#[utoipa::path(delete, path = "/clusters/{cluster}", params(Force), responses((status = NO_CONTENT)))]
async fn delete_cluster(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Path(cluster): Path<String>,
    Query(Force { force }): Query<Force>,
) -> Result<StatusCode> {
    let forget = |draft: &mut Draft| {
        ownership::note_edit(
            draft,
            &Object::Cluster(draft.cluster(&cluster)?.name.clone()),
            force,
        )?;
        clusters::forget(draft, &cluster, force)
    };
    hub.state.change(actor, forget).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Confirm the removals that a cluster holds back
///
/// Each removal that the cluster has yet to carry out goes ahead, whatever its deletion budget.
#[utoipa::path(post, path = "/clusters/{cluster}/removals/confirm", responses((status = OK, body = ConfirmedRemovals)))]
async fn confirm_removals(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Path(cluster): Path<String>,
    Body(Nothing {}): Body<Nothing>,
) -> Result<Json<ConfirmedRemovals>> {
    let keys = hub.state.change(actor, |draft| clusters::confirm_removals(draft, &cluster)).await?;
    Ok(Json(ConfirmedRemovals { objects: keys.iter().map(ToString::to_string).collect() }))
}

/// A body or a query that tries to narrow the request is refused, not ignored.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

/// Issue a join token
///
/// The hub keeps only a hash, so the token cannot be read again.
#[utoipa::path(post, path = "/clusters/{cluster}/join-tokens", request_body = NewJoinToken, responses((status = CREATED, body = IssuedJoinToken)))]
async fn create_join_token(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Extension(caller): Extension<Caller>,
    Path(cluster): Path<String>,
    Body(request): Body<NewJoinToken>,
) -> Result<(StatusCode, Json<IssuedJoinToken>)> {
    let secret = Secret(pki::random());
    let join_token = hub
        .state
        .change(actor, |draft| {
            enrolment::issue_token(draft, caller.key(), &cluster, &request, &secret)
        })
        .await?;
    let token = JoinToken {
        cluster: join_token.cluster.clone(),
        hubs: hub.addresses(),
        anchor: hub.keys.authority.anchor(join_token.epoch),
        secret,
    };
    let issued = IssuedJoinToken { token: token.expose(), expires_at: join_token.expires_at };
    Ok((StatusCode::CREATED, Json(issued)))
}
