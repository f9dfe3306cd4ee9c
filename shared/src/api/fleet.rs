//! The whole fleet in a few numbers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{ClusterState, ClusterView, Skew};
use crate::model::capacity::Compute;

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FleetSummary {
    pub total: ClusterTally,
    /// One for each pair of the labels `cloud` and `region`, in their order.
    pub regions: Vec<RegionSummary>,
    /// How many connected agents run each version.
    pub versions: BTreeMap<String, u64>,
    /// The release of the hub that answers.
    pub hub_version: String,
    /// How many connected agents run an older release than that.
    pub agents_behind: u64,
    /// How many run a newer one.
    pub agents_ahead: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RegionSummary {
    /// Null for the clusters without that label.
    pub cloud: Option<String>,
    pub region: Option<String>,
    pub total: ClusterTally,
}

/// Totals for a group of clusters.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ClusterTally {
    pub clusters: u64,
    pub pending: u64,
    pub online: u64,
    pub degraded: u64,
    pub offline: u64,
    /// The agents that are connected.
    pub agents: u64,
    /// The ready nodes of the clusters whose writer is connected.
    pub nodes: u64,
    /// What those nodes have for workloads.
    pub capacity: Compute,
}

impl ClusterTally {
    fn add(&mut self, cluster: &ClusterView) {
        self.clusters += 1;
        *match cluster.state {
            ClusterState::Pending => &mut self.pending,
            ClusterState::Online => &mut self.online,
            ClusterState::Degraded => &mut self.degraded,
            ClusterState::Offline => &mut self.offline,
        } += 1;
        self.agents += cluster.agents.len() as u64;
        let capacity = cluster.capacity.unwrap_or_default();
        self.nodes += u64::from(capacity.nodes);
        self.capacity += capacity.total;
    }
}

impl FromIterator<ClusterView> for FleetSummary {
    fn from_iter<I: IntoIterator<Item = ClusterView>>(clusters: I) -> Self {
        let mut summary = Self::default();
        let mut regions = BTreeMap::<_, ClusterTally>::new();
        for mut cluster in clusters {
            let place = (cluster.labels.remove("cloud"), cluster.labels.remove("region"));
            regions.entry(place).or_default().add(&cluster);
            summary.total.add(&cluster);
            for agent in cluster.agents {
                summary.agents_behind += u64::from(agent.skew == Skew::Behind);
                summary.agents_ahead += u64::from(agent.skew == Skew::Ahead);
                *summary.versions.entry(agent.version).or_default() += 1;
            }
        }
        let regions = regions.into_iter();
        let regions =
            regions.map(|((cloud, region), total)| RegionSummary { cloud, region, total });
        Self { regions: regions.collect(), ..summary }
    }
}
