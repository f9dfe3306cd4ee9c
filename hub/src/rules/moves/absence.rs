//! How long clusters have been offline.
//!
//! Only time that this process has observed counts. A stored time could not tell the cluster's
//! absence from the hub's own.

use std::collections::BTreeMap;
use std::time::Duration;

use nomadpaas_shared::api::CordonStage;
use nomadpaas_shared::names::ClusterName;

use super::decide::Reports;
use crate::model::{Cluster, World};

/// When each watched cluster went offline. Times are values of
/// [`Readiness::listened`](crate::rules::readiness::Readiness).
#[derive(Default)]
pub struct Absences {
    since: BTreeMap<ClusterName, Duration>,
    /// The last time that most of the fleet was offline.
    fleet_lost: Option<Duration>,
}

impl Absences {
    /// Looks at the whole fleet only while one of `watched` is offline.
    pub fn observe<'a>(
        &mut self,
        world: &World,
        reports: &impl Reports,
        watched: impl Iterator<Item = &'a ClusterName>,
        now: Duration,
    ) {
        let offline = watched.filter(|name| reports.is_offline(name));
        let since = |name| self.since.get(name).copied().unwrap_or(now);
        self.since = offline.map(|name| (name.clone(), since(name))).collect();
        if !self.since.is_empty() && is_mostly_lost(world, reports) {
            self.fleet_lost = Some(now);
        }
    }

    pub fn iter(&self, now: Duration) -> impl Iterator<Item = (&ClusterName, Duration)> {
        self.since.iter().map(move |(name, since)| (name, now.saturating_sub(*since)))
    }

    /// Whether most of the fleet was offline within the last `grace`. After a fault of the hub's,
    /// clusters reconnect one by one, so each gets its whole grace period again from when most are
    /// back.
    pub fn is_in_doubt(&self, grace: Duration, now: Duration) -> bool {
        self.fleet_lost.is_some_and(|lost| now.saturating_sub(lost) < grace)
    }
}

/// Whether most clusters are offline. Drained ones do not count, since they may be switched off.
fn is_mostly_lost(world: &World, reports: &impl Reports) -> bool {
    let is_drained =
        |it: &Cluster| it.cordon.as_ref().is_some_and(|it| it.stage == CordonStage::Drained);
    let in_service = world.clusters.values().filter(|it| it.enrolled && !is_drained(it));
    let (lost, heard): (Vec<_>, Vec<_>) = in_service.partition(|it| reports.is_offline(&it.name));
    lost.len() > heard.len()
}
