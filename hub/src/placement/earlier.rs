//! The clusters that a rollout has yet to reach.

use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::ClusterName;

use super::Placement;
use crate::rollout::Share;

impl<'a> Placement<'a> {
    /// As it will be once the app's rollout is complete.
    #[must_use]
    pub fn settled(self) -> Self {
        Self { rollout: None, ..self }
    }

    pub(super) fn is_waiting(self, cluster: &ClusterName) -> bool {
        self.rollout.is_some_and(|rollout| !rollout.spread.has_reached(cluster))
    }

    /// What `cluster` runs meanwhile, unless it has been taken off or forgotten since.
    pub fn earlier(self, cluster: &ClusterName) -> Option<&'a Share> {
        let share = self.rollout?.spread.share(cluster)?;
        let removed = self.world.removed(&ObjectKey::App(self.app.id.clone()), cluster);
        let stands = removed.is_none_or(|removed| removed.version < share.version);
        (stands && self.world.clusters.contains_key(cluster)).then_some(share)
    }

    /// Whether a cluster that runs something earlier, and is due nothing newer, may keep that until
    /// the rollout ends. `None` for any other cluster.
    pub fn may_linger(self, name: &ClusterName) -> Option<bool> {
        self.earlier(name).filter(|_| self.due(name).is_empty())?;
        Some(match self.app.baseline() {
            Some(baseline) => !self.world.placement(baseline).due(name).is_empty(),
            None => self.bar_on_app(self.world.clusters.get(name)?).is_none(),
        })
    }

    /// Whether the cluster runs the app now, and is to go on doing so.
    pub fn stays_on(self, cluster: &ClusterName) -> bool {
        self.includes(cluster) && self.settled().includes(cluster) && !self.app.is_leaving(cluster)
    }

    /// The clusters that are due the newest revision, and have not been sent all of it.
    pub fn unreached(self) -> Vec<&'a ClusterName> {
        self.settled().clusters().into_iter().filter(|name| self.is_waiting(name)).collect()
    }
}
