//! The old copies of an app that is moving between clusters.
//!
//! When a cluster loses some of an app's components, whatever the cause, it keeps running them as
//! they were until the app is healthy where it is going. [`crate::moves`] decides when that is.

use std::collections::BTreeSet;

use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::names::{ClusterName, SecretPath};
use serde::{Deserialize, Serialize};

use super::{Placement, Transition};
use crate::rollout::Share;
use crate::service::intents;
use crate::state::{App, Secret, World};

/// An app's sealed source names at most this many clusters that it leaves, since every intent
/// carries the source. A restored hub reports a copy on any further cluster as a stray.
const NAMED_IN_SOURCE: usize = 256;

/// What an app still runs on the clusters that it is moving away from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OldCopies {
    pub copies: Vec<OldCopy>,
    /// The clusters that gained components in the move. Each has to be healthy before a copy goes.
    pub destinations: BTreeSet<ClusterName>,
    /// The inline secrets that the copies read. They stay even if the app's file has dropped them.
    pub inline_secrets: BTreeSet<SecretPath>,
}

/// Components that some clusters keep running. Clusters that keep the same ones share one record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OldCopy {
    pub clusters: BTreeSet<ClusterName>,
    /// The components, with the version under which the clusters were last sent them. A restored
    /// hub has none for a cluster that has yet to show what it runs.
    pub share: Share,
    /// The whole app is leaving, so the clusters are sent nothing newer than `share`. Otherwise
    /// they get each new revision of the components that stay, with these added to it.
    pub is_whole: bool,
}

impl OldCopies {
    pub fn is_empty(&self) -> bool {
        self.copies.is_empty()
    }

    pub fn lineups(&self) -> impl Iterator<Item = &[Component]> {
        self.copies.iter().map(|copy| &copy.share.intent.components[..])
    }

    pub fn clusters(&self) -> impl Iterator<Item = &ClusterName> {
        self.copies.iter().flat_map(|copy| &copy.clusters)
    }

    pub fn on(&self, cluster: &ClusterName) -> Option<&OldCopy> {
        self.copies.iter().find(|copy| copy.clusters.contains(cluster))
    }

    /// Has `cluster` keep `share`, in place of any copy that it had.
    pub fn insert(&mut self, cluster: &ClusterName, share: Share, is_whole: bool) {
        self.remove(cluster);
        match self.copies.iter_mut().find(|it| it.is_whole == is_whole && it.share == share) {
            Some(same) => _ = same.clusters.insert(cluster.clone()),
            None => {
                self.copies.push(OldCopy { clusters: [cluster.clone()].into(), share, is_whole });
            }
        }
    }

    /// Call [`Self::tidy`] after the last removal.
    pub fn remove(&mut self, cluster: &ClusterName) {
        for copy in &mut self.copies {
            copy.clusters.remove(cluster);
        }
    }

    /// Drops what no cluster keeps any more, and notes which of the app's `inline` secrets the
    /// remaining copies read.
    pub fn tidy(&mut self, inline: &BTreeSet<&SecretPath>) {
        self.copies.retain(|copy| !copy.clusters.is_empty());
        if self.copies.is_empty() {
            self.destinations.clear();
        }
        let read = self.lineups().flatten().flat_map(Component::secrets);
        self.inline_secrets = read.filter(|path| inline.contains(path)).cloned().collect();
    }

    /// The clusters, as far as an app's sealed source names them.
    pub fn named_in_source(&self) -> BTreeSet<ClusterName> {
        self.clusters().take(NAMED_IN_SOURCE).cloned().collect()
    }
}

impl App {
    /// Whether the whole app is moving away from `cluster`, which keeps its old copy for now.
    pub fn is_leaving(&self, cluster: &ClusterName) -> bool {
        self.old_copies.on(cluster).is_some_and(|copy| copy.is_whole)
    }
}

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
        let Some(current) = self.apps.get(&next.id).filter(|app| !app.deleting) else {
            return BTreeSet::new();
        };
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
                let share = placement.behind(&cluster.name).cloned().unwrap_or_else(|| Share {
                    version: app.version,
                    intent: intents::revision(app, kept.iter().map(|part| part.component)),
                    is_rollback: app.restores.is_some(),
                    secrets: Vec::new(),
                });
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
