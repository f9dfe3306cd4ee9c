//! What the hub must know of a cluster's past, to judge an agent that returns after a restore.

use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::model::Generation;
use nomadpaas_shared::tls::{Anchor, Pin};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::{Rotations, World};

/// When a cluster's labels, cordon and keys last changed. It is kept after the cluster is deleted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterHistory {
    pub cluster: Uuid,
    /// When each label was last set or removed.
    pub labelled: BTreeMap<String, Generation>,
    /// When its cordon was last put up, changed or lifted.
    pub cordoned: Generation,
    /// Tells a cluster that was deleted from one that the hub has lost.
    pub forgotten: bool,
    /// Of its data key. For [`Self::FLEET`], of the ACME key.
    #[serde(default, skip_serializing_if = "Rotations::is_empty")]
    pub keys: Rotations,
    /// Its agents whose release can take a new key.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub upgraded: BTreeSet<Pin>,
    /// Only for [`Self::FLEET`]: the first CA of the secret that was last added to `hub.key`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub master: Option<Anchor>,
}

impl World {
    /// The cluster's history, which is blank if none is stored.
    pub fn history(&self, cluster: Uuid) -> ClusterHistory {
        let blank = || ClusterHistory { cluster, ..ClusterHistory::default() };
        self.histories.get(&cluster).map_or_else(blank, |it| ClusterHistory::clone(it))
    }
}

impl ClusterHistory {
    /// In place of a cluster's id, for the record of what all clusters share.
    pub const FLEET: Uuid = Uuid::nil();
}
