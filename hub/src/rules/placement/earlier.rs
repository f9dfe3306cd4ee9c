//! The clusters that are sent an earlier revision: a rollout has yet to reach them, or the app is
//! moving away from them.
//!
//! When a cluster loses some of an app's components, for any reason, it keeps running them as an
//! *old copy* until the app is healthy where it is going. [`crate::rules::moves`] decides when that
//! is.

use std::collections::BTreeSet;

use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::ClusterName;

use super::{Placement, Transition};
use crate::model::{App, EarlierRevision, OldCopy, Secret, World};
use crate::rules::intents;

impl<'a> Placement<'a> {
    /// The placement as it will be once the app's rollout is complete and its old copies are gone.
    #[must_use]
    pub fn once_settled(self) -> Self {
        Self { rollout: None, old_copies: None, ..self }
    }

    /// Whether a rollout has yet to send `cluster` the whole revision.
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
        self.rollout?.spread.share(cluster).filter(|share| self.is_in_effect(share, cluster))
    }

    /// Whether `cluster` should still have `share`. False if the cluster was deleted, or was sent a
    /// newer removal of the app.
    fn is_in_effect(self, share: &EarlierRevision, cluster: &ClusterName) -> bool {
        let removed = self.world.removed(&ObjectKey::App(self.app.id.clone()), cluster);
        removed.is_none_or(|removed| removed.version < share.version)
            && self.world.clusters.contains_key(cluster)
    }

    /// Whether the cluster runs the app now, and is to go on doing so.
    pub fn stays_on(self, cluster: &ClusterName) -> bool {
        self.includes(cluster)
            && self.once_settled().includes(cluster)
            && !self.app.is_leaving(cluster)
    }

    /// The clusters that are due the newest revision, and have not been sent all of it.
    pub fn unreached(self) -> Vec<&'a ClusterName> {
        self.once_settled().clusters().into_iter().filter(|name| self.is_waiting(name)).collect()
    }

    #[must_use]
    pub fn without_old_copies(self) -> Self {
        Self { old_copies: None, ..self }
    }

    /// The cluster's old copy, unless that has been removed or the cluster forgotten since.
    pub fn old_copy(self, cluster: &ClusterName) -> Option<&'a OldCopy> {
        self.old_copies?.on(cluster).filter(|copy| self.is_in_effect(&copy.share, cluster))
    }

    /// The earlier values of inline secrets that `cluster` still runs with. Of two values of one
    /// secret, the first counts.
    pub fn old_secrets(self, cluster: &ClusterName) -> impl Iterator<Item = &'a Secret> + use<'a> {
        let kept = self.old_copy(cluster).map(|copy| &copy.share);
        kept.into_iter().chain(self.behind(cluster)).flat_map(|share| &share.secrets)
    }
}

impl World {
    /// The clusters that will keep an old copy once `next` is stored. They are listed in the
    /// revision's source, for a restored hub.
    pub fn clusters_left_by(&self, next: &App) -> BTreeSet<ClusterName> {
        let Some(current) = self.live_app(&next.id) else { return BTreeSet::new() };
        let (before, after) = (self.placement(current), self.placement(next).once_settled());
        let left = before.clusters().into_iter().filter(|name| !after.includes(name));
        let left: Vec<_> = left.cloned().collect();
        Transition { before, after }.by_revision(&left).named_in_source()
    }

    /// Converts the moves that release 0.1.0 stored, in an app's choice of cluster, to old copies.
    #[must_use]
    pub fn with_moves_upgraded(self) -> Self {
        let mut upgraded = self.clone();
        for app in self.apps.values() {
            let Some(choice) = app.chosen.as_ref().filter(|it| !it.leaving.is_empty()) else {
                continue;
            };
            let (placement, mut old_copies) = (self.placement(app), app.old_copies.clone());
            for cluster in choice.leaving.iter().filter_map(|name| self.clusters.get(name)) {
                let staying = placement.due(&cluster.name);
                let mut kept = placement.choosing(cluster).due(&cluster.name);
                kept.retain(|part| !super::has(&staying, &part.component.name));
                let behind = placement.behind(&cluster.name).cloned();
                let share = behind.unwrap_or_else(|| intents::snapshot(app, &kept));
                old_copies.insert(&cluster.name, share, staying.is_empty());
                old_copies.destinations.insert(choice.cluster.clone());
            }
            old_copies.tidy(&app.inline_secrets());
            let chosen = Some(choice.moved_to(&choice.cluster));
            upgraded = upgraded.with(App { chosen, old_copies, ..App::clone(app) });
        }
        upgraded
    }
}
