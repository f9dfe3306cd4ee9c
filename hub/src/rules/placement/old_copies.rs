//! The old copies of an app that is moving between clusters.
//!
//! When a cluster loses some of an app's components, whatever the cause, it keeps running them as
//! they were until the app is healthy where it is going. [`crate::controllers::moves`] decides when that is.

use std::collections::BTreeSet;

use nomadpaas_shared::names::ClusterName;

use super::{Placement, Transition};
use crate::model::{App, OldCopy, Secret, World};
use crate::rules::intents;

impl<'a> Placement<'a> {
    #[must_use]
    pub fn without_old_copies(self) -> Self {
        Self { old_copies: None, ..self }
    }

    /// The cluster's old copy, unless that has been removed or the cluster forgotten since.
    pub fn old_copy(self, cluster: &ClusterName) -> Option<&'a OldCopy> {
        self.old_copies?.on(cluster).filter(|copy| self.stands(&copy.share, cluster))
    }

    /// The earlier values of inline secrets that `cluster` still runs with. Of two values of one
    /// secret, the first counts.
    pub fn old_secrets(self, cluster: &ClusterName) -> impl Iterator<Item = &'a Secret> + use<'a> {
        let kept = self.old_copy(cluster).map(|copy| &copy.share);
        kept.into_iter().chain(self.behind(cluster)).flat_map(|share| &share.secrets)
    }
}

impl World {
    /// The clusters that will keep an old copy once `next` is its app's record, for its source.
    pub fn clusters_left_by(&self, next: &App) -> BTreeSet<ClusterName> {
        let Some(current) = self.live_app(&next.id) else { return BTreeSet::new() };
        let (before, after) = (self.placement(current), self.placement(next).settled());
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
