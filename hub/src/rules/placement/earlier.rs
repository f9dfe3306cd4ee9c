//! The clusters that are sent an earlier revision: a rollout has yet to reach them, or the app is
//! moving away from them.

use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::ClusterName;

use super::Placement;
use crate::model::EarlierRevision;

impl<'a> Placement<'a> {
    /// As it will be once the app's rollout is complete and its old copies are gone.
    #[must_use]
    pub fn settled(self) -> Self {
        Self { rollout: None, old_copies: None, ..self }
    }

    pub(super) fn is_waiting(self, cluster: &ClusterName) -> bool {
        self.rollout.is_some_and(|rollout| !rollout.spread.has_reached(cluster))
    }

    /// What `cluster` is sent in place of the app's newest revision.
    pub fn earlier(self, cluster: &ClusterName) -> Option<&'a EarlierRevision> {
        let left = || self.old_copy(cluster).filter(|copy| copy.is_whole).map(|copy| &copy.share);
        self.behind(cluster).or_else(left)
    }

    /// What `cluster` runs until the rollout reaches it.
    pub(super) fn behind(self, cluster: &ClusterName) -> Option<&'a EarlierRevision> {
        self.rollout?.spread.share(cluster).filter(|share| self.stands(share, cluster))
    }

    /// False if `cluster` has been forgotten, or has been told to remove the app since `share`.
    pub(super) fn stands(self, share: &EarlierRevision, cluster: &ClusterName) -> bool {
        let removed = self.world.removed(&ObjectKey::App(self.app.id.clone()), cluster);
        removed.is_none_or(|removed| removed.version < share.version)
            && self.world.clusters.contains_key(cluster)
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
