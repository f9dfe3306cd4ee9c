//! When a cluster's data key, or the fleet's ACME key, was replaced.

use std::collections::BTreeSet;

use nomadpaas_shared::encryption::KeyId;
use nomadpaas_shared::model::Generation;
use nomadpaas_shared::tls::Epoch;
use serde::{Deserialize, Serialize};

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
