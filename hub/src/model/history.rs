//! When a cluster last changed. After a restore, that shows whether hub or agent is out of date.

use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::encryption::KeyId;
use nomadpaas_shared::model::Generation;
use nomadpaas_shared::tls::{Anchor, Epoch, Pin};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::World;

/// When a cluster's labels, cordon and keys last changed. It is kept after the cluster is deleted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterHistory {
    pub cluster: Uuid,
    /// When each label was last set or removed.
    pub labelled: BTreeMap<String, Generation>,
    /// When its cordon was last set, changed or lifted.
    pub cordoned: Generation,
    /// The cluster was deleted on purpose, so it must not be recovered from its agents.
    pub forgotten: bool,
    /// The rotations of its data key. For [`Self::FLEET`], those of the ACME key.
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
    /// The id of the one record that is about the whole fleet.
    pub const FLEET: Uuid = Uuid::nil();
}

/// The rotations of one key. It only grows, so two copies can be merged in any order.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rotations {
    pub ids: BTreeSet<KeyId>,
    /// When an agent that had the key was last revoked, or its cluster deleted.
    pub exposed: Generation,
}

impl Rotations {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn newest(&self) -> Option<KeyId> {
        self.ids.last().copied()
    }

    /// Whether the key has to be replaced, given the hub's current CA.
    pub fn is_due(&self, epoch: Epoch) -> bool {
        let first = KeyId { epoch: Epoch::FIRST, generation: Generation::default() };
        let newest = self.newest().unwrap_or(first);
        newest.epoch < epoch || newest.generation < self.exposed
    }

    pub fn merge(&mut self, other: &Self) {
        self.ids.extend(&other.ids);
        self.exposed = self.exposed.max(other.exposed);
    }
}
