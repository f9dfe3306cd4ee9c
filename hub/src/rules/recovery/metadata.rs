//! A cluster's labels, cordon and key rotations, in the form that its agents keep for the hub.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use nomadpaas_shared::api::Labels;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Generation;
use serde::{Deserialize, Serialize};

use super::carrier::Payload;
use crate::model::{Cluster, ClusterHistory, Cordon, Rotations, World};
use crate::rules::rekey;

/// How many removed labels stay on record: four times all that a cluster can have.
const REMOVED_LABELS: usize = 256;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterMetadata {
    pub created_at: DateTime<Utc>,
    pub labels: Labels,
    /// When each label was last set or removed.
    pub labelled: BTreeMap<String, Generation>,
    pub cordon: Option<Cordon>,
    /// When the cordon last changed.
    pub cordoned: Generation,
    #[serde(default)]
    pub data_key: Rotations,
    /// Only the last rotation, since no earlier ACME key is used.
    #[serde(default)]
    pub acme_key: Rotations,
}

impl Stored for ClusterMetadata {}

impl Payload for ClusterMetadata {}

impl ClusterMetadata {
    pub fn blank(created_at: DateTime<Utc>) -> Self {
        let (labels, labelled, cordon, cordoned, data_key, acme_key) = Default::default();
        Self { created_at, labels, labelled, cordon, cordoned, data_key, acme_key }
    }

    pub fn of(world: &World, cluster: &Cluster) -> Self {
        let ClusterHistory { labelled, cordoned, keys: data_key, .. } = world.history(cluster.id);
        let Cluster { created_at, labels, cordon, .. } = cluster.clone();
        let mut acme_key = rekey::rotations(world, ClusterHistory::FLEET);
        acme_key.ids = acme_key.newest().into_iter().collect();
        Self { created_at, labels, labelled, cordon, cordoned, data_key, acme_key }
    }

    /// For each label the later edit wins, so editing one on a restored hub loses no other.
    pub fn merge(&mut self, mut other: Self) {
        self.created_at = self.created_at.min(other.created_at);
        self.data_key.merge(&other.data_key);
        self.acme_key.merge(&other.acme_key);
        if other.cordoned > self.cordoned {
            (self.cordon, self.cordoned) = (other.cordon, other.cordoned);
        }
        for (key, when) in other.labelled {
            if self.labelled.get(&key) < Some(&when) {
                match other.labels.remove(&key) {
                    Some(value) => self.labels.insert(key.clone(), value),
                    None => self.labels.remove(&key),
                };
                self.labelled.insert(key, when);
            }
        }
        trim(&mut self.labelled, &self.labels);
    }
}

/// Drops the dates of the oldest removals past [`REMOVED_LABELS`].
pub fn trim(labelled: &mut BTreeMap<String, Generation>, labels: &Labels) {
    let removed = labelled.iter().filter(|(key, _)| !labels.contains_key(*key));
    let mut removed: Vec<_> = removed.map(|(key, when)| (*when, key.clone())).collect();
    removed.sort_unstable();
    for (_, key) in removed.iter().rev().skip(REMOVED_LABELS) {
        labelled.remove(key);
    }
}
