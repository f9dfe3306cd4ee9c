//! Clusters, their join tokens, and the fleet as a list and a summary.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use nomadpaas_shared::api::fleet::FleetSummary;
use nomadpaas_shared::api::{
    ClusterPatch, ClusterState, ClusterView, ConfirmedRemovals, IssuedJoinToken, NewCluster,
    NewJoinToken, Page, Skew,
};
use nomadpaas_shared::wire::{JoinToken, Secret};
use serde::Deserialize;
use utoipa::IntoParams;

use super::call::Call;
use super::extract::{self, Body, Path, Query, RawBody};
use super::{Force, HubState, Reply};
use crate::api::filter::{AnyOf, Selector, Substring};
use crate::api::page::{Filtered, Listing, Paging};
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
    list_clusters;
    get_fleet;
    summarize_fleet;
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
    /// Change the labels even if an app would lose its last cluster or leave a volume behind, or a
    /// Git source owns the cluster.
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

/// Delete a cluster from the hub
///
/// The cluster's agents are revoked, and its workloads keep running.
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

/// Confirm the removals that a cluster's deletion budget is blocking
///
/// The cluster then carries out all of its pending removals.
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

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ClusterFilter {
    /// Return only items whose name contains this text.
    #[param(value_type = Option<String>)]
    name: Substring,
    /// Return only clusters whose labels match all of these terms, separated by commas:
    /// `key=value`, `key!=value`, `key` or `!key`.
    #[param(value_type = Option<String>, example = "cloud=aws,!spot")]
    label: Selector,
    /// Return only clusters in one of these states, separated by commas.
    #[param(value_type = Option<String>, example = "degraded,offline")]
    state: AnyOf<ClusterState>,
    /// Return only clusters with a connected agent of this version.
    version: Option<String>,
    /// Return only clusters with a connected agent whose release compares with the hub's in one of
    /// these ways, such as `behind,ahead`.
    #[param(value_type = Option<String>, example = "behind,ahead")]
    skew: AnyOf<Skew>,
}

impl ClusterFilter {
    fn show(&self, hub: &Hub, world: &World, cluster: &Cluster) -> Option<ClusterView> {
        if !self.name.is_in(cluster.name.as_str()) || !self.label.selects(&cluster.labels) {
            return None;
        }
        let view = hub.fleet.view(world, |view| view.cluster(cluster));
        let runs = |version: &String| view.agents.iter().any(|agent| agent.version == *version);
        let has_skew = self.skew.any(|skew| view.agents.iter().any(|agent| agent.skew == *skew));
        let has_agents = has_skew && self.version.as_ref().is_none_or(runs);
        (self.state.allows(&view.state) && has_agents).then_some(view)
    }
}

/// List clusters
#[utoipa::path(get, path = "/clusters", params(ClusterFilter, Paging), responses((status = OK, body = Page<ClusterView>)))]
async fn list_clusters(
    State(hub): HubState,
    Listing(paging, filter): Listing<ClusterFilter>,
) -> Json<Page<ClusterView>> {
    let world = hub.state.world();
    let clusters = world.clusters.iter().map(|(name, cluster)| (name.as_str(), &**cluster));
    Json(paging.filtered(clusters, |it| Filtered { item: filter.show(&hub, &world, it), work: 1 }))
}

/// List each cluster's state and agents
#[utoipa::path(get, path = "/fleet", params(ClusterFilter, Paging), responses((status = OK, body = Page<ClusterView>)))]
async fn get_fleet(hub: HubState, listing: Listing<ClusterFilter>) -> Json<Page<ClusterView>> {
    list_clusters(hub, listing).await
}

/// Count the clusters by cloud, region and state
#[utoipa::path(get, path = "/fleet/summary", params(ClusterFilter), responses((status = OK, body = FleetSummary)))]
async fn summarize_fleet(
    State(hub): HubState,
    Query(filter): Query<ClusterFilter>,
) -> Json<FleetSummary> {
    let world = hub.state.world();
    let summary = world.clusters.values().filter_map(|it| filter.show(&hub, &world, it)).collect();
    Json(FleetSummary { hub_version: env!("CARGO_PKG_VERSION").to_owned(), ..summary })
}
