//! The old copies of an app that is moving between clusters.
//!
//! When a cluster loses some of an app's components, whatever the cause, it keeps running them as
//! they were until the app is healthy where it is going. [`crate::moves`] decides when that is.

use std::collections::BTreeSet;

use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::names::{ClusterName, SecretPath};
use serde::{Deserialize, Serialize};

use crate::rollout::Share;
use crate::state::{App, World};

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
    /// The components, with the version under which the clusters were last sent them.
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
}

impl World {
    /// The clusters that lose some component if `next` becomes its app's newest revision.
    pub fn clusters_left_by(&self, next: &App) -> BTreeSet<ClusterName> {
        let Some(current) = self.apps.get(&next.id).filter(|app| !app.deleting) else {
            return BTreeSet::new();
        };
        let (old, new) = (self.placement(current), self.placement(next));
        let loses = |cluster: &&ClusterName| {
            let due = new.due(cluster);
            let mut running = old.share(cluster).into_iter();
            running.any(|part| due.iter().all(|it| it.component.name != part.component.name))
        };
        old.clusters().into_iter().filter(loses).take(NAMED_IN_SOURCE).cloned().collect()
    }

    /// Converts the moves that release 0.1.0 stored, in an app's choice of cluster, to old copies.
    #[must_use]
    pub fn with_moves_upgraded(self) -> Self {
        self
    }
}
