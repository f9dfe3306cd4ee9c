//! What an app still runs on the clusters that it is moving away from.

use std::collections::BTreeSet;

use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::names::{ClusterName, SecretPath};
use serde::{Deserialize, Serialize};

use crate::model::{App, EarlierRevision};

/// The limit of the clusters in [`OldCopies::named_in_source`], which every intent of the app
/// carries. A restored hub reports a copy on any further cluster as an orphan.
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

/// Components that keep running during a move. Clusters that keep the same ones share a record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OldCopy {
    pub clusters: BTreeSet<ClusterName>,
    /// The components, with the version under which the clusters were last sent them. A restored
    /// hub has none for a cluster that has yet to show what it runs.
    pub share: EarlierRevision,
    /// The whole app is leaving, so the clusters are sent nothing newer than `share`. Otherwise
    /// they get each new revision of the components that stay, with these added to it.
    pub is_whole: bool,
}

impl OldCopies {
    pub fn is_empty(&self) -> bool {
        self.copies.is_empty()
    }

    pub fn variants_in_use(&self) -> impl Iterator<Item = &[Component]> {
        self.copies.iter().map(|copy| &copy.share.intent.components[..])
    }

    pub fn clusters(&self) -> impl Iterator<Item = &ClusterName> {
        self.copies.iter().flat_map(|copy| &copy.clusters)
    }

    pub fn on(&self, cluster: &ClusterName) -> Option<&OldCopy> {
        self.copies.iter().find(|copy| copy.clusters.contains(cluster))
    }

    /// Records `share` as the old copy on `cluster`, in place of any that it had.
    pub fn insert(&mut self, cluster: &ClusterName, share: EarlierRevision, is_whole: bool) {
        self.remove(cluster);
        match self.copies.iter_mut().find(|it| it.is_whole == is_whole && it.share == share) {
            Some(same) => _ = same.clusters.insert(cluster.clone()),
            None => {
                self.copies.push(OldCopy { clusters: [cluster.clone()].into(), share, is_whole });
            }
        }
    }

    /// Takes `cluster` out of its copy. Call [`Self::tidy`] after the last removal.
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
        let read = self.variants_in_use().flatten().flat_map(Component::secrets);
        self.inline_secrets = read.filter(|path| inline.contains(path)).cloned().collect();
    }

    /// The clusters to list in the revision's source, which tells a restored hub of the move.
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
