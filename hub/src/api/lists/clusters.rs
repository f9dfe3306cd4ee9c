//! The list of clusters, and its summary.

use axum::Json;
use axum::extract::State;
use nomadpaas_shared::api::fleet::FleetSummary;
use nomadpaas_shared::api::{ClusterState, ClusterView, Page, Skew};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::api::HubState;
use crate::api::extract::Query;
use crate::api::filter::{AnyOf, Selector, Substring};
use crate::api::page::{Filtered, Listing, Paging};
use crate::model::{Cluster, World};
use crate::state::Hub;

router! { list_clusters; get_fleet; summarize_fleet }

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ClusterFilter {
    /// Only those whose name contains this.
    #[param(value_type = Option<String>)]
    name: Substring,
    /// Terms that must all hold: `key=value`, `key!=value`, `key` or `!key`.
    #[param(value_type = Option<String>, example = "cloud=aws,!spot")]
    label: Selector,
    /// Any of these states.
    #[param(value_type = Option<String>, example = "degraded,offline")]
    state: AnyOf<ClusterState>,
    /// Only those with a connected agent of this version.
    version: Option<String>,
    /// Only those with a connected agent whose release compares with the hub's in any of these ways.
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
