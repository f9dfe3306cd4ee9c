//! The check before a cluster loses an app: each component must be healthy elsewhere first.

use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{ClusterName, ComponentName};

use super::decide::Wait;
use crate::model::Cluster;
use crate::rules::placement::{Part, Placement};

type Names<'a> = BTreeSet<&'a ComponentName>;

/// Judges whether clusters may lose one app, given how the app is doing on each.
pub struct MoveCheck<'a, F> {
    placement: Placement<'a>,
    condition: F,
    /// A cache, since an answer may take a search of the fleet and thousands of clusters may ask
    /// the same. The key is the components that a cluster keeps, whether they are all that it runs,
    /// and its name if it also gains components.
    answers: BTreeMap<(Names<'a>, bool, Option<ClusterName>), Result<(), Wait>>,
}

impl<'a, F: Fn(&ClusterName) -> Condition> MoveCheck<'a, F> {
    pub fn new(placement: Placement<'a>, condition: F) -> Self {
        Self { placement, condition, answers: BTreeMap::new() }
    }

    /// Whether the old copy on `cluster` may go.
    pub fn of_old_copy(&mut self, cluster: &ClusterName) -> Result<(), Wait> {
        let (placement, app) = (self.placement, self.placement.app);
        if let Some(rollout) = app.active_rollout() {
            return Err(Wait::Rollout(rollout.public_state()));
        }
        // No wait if the cluster was deleted, has lost the copy, or is to run the app again.
        let Some(copy) = placement.old_copy(cluster) else { return Ok(()) };
        if copy.is_whole && placement.once_settled().includes(cluster) {
            return Ok(());
        }
        let names: Names = copy.share.intent.components.iter().map(|it| &it.name).collect();
        let own = app.old_copies.destinations.get(cluster);
        let key = (names.clone(), copy.is_whole, own.cloned());
        if !self.answers.contains_key(&key) {
            let answer = self.await_destinations(own).and_then(|()| {
                self.await_peers(names, placement.candidates(), !copy.is_whole).map(drop)
            });
            self.answers.insert(key.clone(), answer);
        }
        self.answers[&key].clone()?;
        // If a restored hub knows none of the copy's components, it has no status to wait for.
        if placement.includes(cluster) { self.await_cluster(cluster) } else { Ok(()) }
    }

    /// Whether `cluster`, which is draining and which the app's selector still picks, may lose
    /// `share`. Another draining cluster does not count as a place to go.
    pub fn of_drained(&self, cluster: &ClusterName, share: &[Part<'a>]) -> Result<(), Wait> {
        let names = share.iter().map(|part| &part.component.name).collect();
        let peers = self.placement.candidates().filter(|peer| !peer.is_draining());
        match self.await_peers(names, peers, false) {
            Ok(homeless) if homeless.is_empty() => self.await_cluster(cluster),
            _ => Err(Wait::NoPeer),
        }
    }

    /// Waits for each cluster that has gained components in the move, other than `own`.
    fn await_destinations(&self, own: Option<&ClusterName>) -> Result<(), Wait> {
        let destinations = self.placement.app.old_copies.destinations.iter();
        let others = destinations.filter(|name| Some(*name) != own);
        others
            .filter(|name| !self.placement.due(name).is_empty())
            .try_for_each(|name| self.await_health(name))
    }

    /// Waits until each of the components is healthy on one of `peers`, and returns those that are
    /// due on none, such as one that was renamed. Unless the app `is_served` where it is, it also
    /// has to be healthy on some peer.
    fn await_peers(
        &self,
        mut unserved: Names<'a>,
        peers: impl Iterator<Item = &'a Cluster>,
        mut is_served: bool,
    ) -> Result<Names<'a>, Wait> {
        let mut waits = BTreeMap::new();
        for peer in peers {
            let due = self.placement.due(&peer.name);
            if due.is_empty() {
                continue;
            }
            let health = self.await_health(&peer.name);
            is_served |= health.is_ok();
            for name in due.iter().map(|part| &part.component.name) {
                match &health {
                    Ok(()) => _ = unserved.remove(name),
                    Err(wait) => _ = waits.entry(name).or_insert_with(|| wait.clone()),
                }
            }
            if is_served && unserved.is_empty() {
                break;
            }
        }
        match unserved.iter().find_map(|name| waits.remove(name)) {
            Some(wait) => Err(wait),
            None if is_served => Ok(unserved),
            None => Err(waits.into_values().next().unwrap_or(Wait::NoCluster)),
        }
    }

    fn await_health(&self, cluster: &ClusterName) -> Result<(), Wait> {
        let app = self.placement.app;
        let condition = if app.withheld.contains(cluster) {
            Condition::new(Phase::Pending, "waiting for room in the tenant's quota")
        } else if app.is_leaving(cluster) {
            Condition::new(Phase::Pending, "it still runs an old copy")
        } else {
            (self.condition)(cluster)
        };
        if condition.phase == Phase::Healthy {
            return Ok(());
        }
        Err(Wait::Starting { on: cluster.clone(), condition })
    }

    /// Waits for the cluster to be connected. A removal that was queued for an offline cluster
    /// could arrive when the new copy is no longer healthy.
    fn await_cluster(&self, cluster: &ClusterName) -> Result<(), Wait> {
        let is_away = (self.condition)(cluster).phase == Phase::Unknown;
        if is_away { Err(Wait::Unreachable) } else { Ok(()) }
    }
}
