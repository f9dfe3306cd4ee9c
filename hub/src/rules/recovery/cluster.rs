//! Recovering the clusters that the hub has lost, with their labels and cordons.
//!
//! An agent's certificate proves its cluster's name and id. The rest is in the [`ClusterMetadata`],
//! which each agent keeps for the hub and shows whenever it connects.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use nomadpaas_shared::api::Labels;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::{Blob, Generation};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::{
    AgentId, Cluster, ClusterHistory, Cordon, Draft, EventKind, Keys, Rotations, World,
};
use crate::rules::placement::update;
use crate::rules::recovery::carrier::{Payload, Unreadable};
use crate::rules::recovery::old_copies;
use crate::rules::{enrolment, rekey};

/// Records the time of change of each label that differs between `before` and `after`.
pub fn note_labels(draft: &mut Draft, cluster: Uuid, before: &Labels, after: &Labels) {
    let keys = before.keys().chain(after.keys());
    let mut changed = keys.filter(|key| before.get(*key) != after.get(*key)).peekable();
    if changed.peek().is_none() {
        return;
    }
    let (mut history, now) = (draft.history(cluster), draft.generation());
    history.labelled.extend(changed.map(|key| (key.clone(), now)));
    trim(&mut history.labelled, after);
    draft.put(history);
}

/// Records that the cluster's cordon changed now.
pub fn note_cordon(draft: &mut Draft, cluster: Uuid) {
    let history = ClusterHistory { cordoned: draft.generation(), ..draft.history(cluster) };
    draft.put(history);
}

/// Marks the cluster as deleted, so that it is not recovered from its agents, and rotates the ACME
/// key that they had.
pub fn note_forgotten(draft: &mut Draft, cluster: Uuid) {
    let keys = rekey::rotations(draft, cluster);
    draft.put(ClusterHistory { cluster, forgotten: true, keys, ..ClusterHistory::default() });
    if draft.members.values().any(|member| member.cluster_id == cluster) {
        rekey::mark_exposed(draft, cluster);
        rekey::advance_fleet(draft);
    }
}

/// Recovers whatever the hub has lost of the agent's cluster. It never fails: a cluster that must
/// not come back stays unknown, and its agent is refused later.
pub fn recover(draft: &mut Draft, keys: &Keys, agent: &AgentId, shown: Option<&Blob>) {
    let (name, id) = (&agent.cluster, agent.cluster_id);
    if draft.histories.get(&id).is_some_and(|history| history.forgotten) {
        return;
    }
    let shown = shown.and_then(|encrypted| ClusterMetadata::decrypt(keys, id, encrypted).ok());
    let known = draft.clusters.get(name).cloned();
    let mut metadata = match &known {
        Some(same) if same.id == id => ClusterMetadata::of(draft, same),
        Some(existing) => {
            let Some(inherited) = displace(draft, existing, shown.as_ref()) else { return };
            inherited
        }
        None => ClusterMetadata::blank(draft.now),
    };
    if let Some(shown) = shown {
        metadata.merge(shown);
    }

    let ClusterMetadata { created_at, labels, labelled, cordon, cordoned, data_key, acme_key } =
        metadata;
    rekey::recover(draft, id, &data_key);
    rekey::recover(draft, ClusterHistory::FLEET, &acme_key);
    let known = known.filter(|known| known.id == id);
    let news = match &known {
        None => Some(format!("recovered the cluster {name} from its agent on {}", agent.node)),
        Some(known) if known.labels != labels => Some("recovered newer labels".to_owned()),
        Some(known) if known.cordon != cordon => Some("recovered a change of cordon".to_owned()),
        Some(_) => None,
    };
    let newest = labelled.values().copied().fold(cordoned, Ord::max);
    if newest > Generation::default() {
        draft.saw(newest);
        draft.put(ClusterHistory { labelled, cordoned, ..draft.history(id) });
    }
    let nodes = known.as_ref().and_then(|known| known.nodes);
    let cluster =
        Cluster { name: name.clone(), id, labels, enrolled: true, nodes, cordon, created_at };
    // A cluster that the hub had lost has its apps already, so none is placed there again.
    if known.is_some_and(|known| known.labels != cluster.labels || known.cordon != cluster.cordon) {
        let before = World::clone(draft);
        update::change_cluster(draft, cluster);
        old_copies::await_report(draft, &before, name);
    } else {
        draft.put(cluster);
    }
    if let Some(news) = news {
        draft.event(EventKind::HubMerge, name, news);
    }
}

/// Decides between the agent's cluster and `existing`, which has the same name. The agent's wins if
/// it was created later, or if no agent ever joined `existing`. Then this marks `existing` as
/// deleted, and returns the metadata that the winner starts from.
fn displace(
    draft: &mut Draft,
    existing: &Cluster,
    shown: Option<&ClusterMetadata>,
) -> Option<ClusterMetadata> {
    let is_earlier = shown.is_some_and(|shown| existing.created_at < shown.created_at);
    let inherited = match (is_earlier, existing.enrolled) {
        (true, _) => {
            let why = "a later cluster has taken its name";
            enrolment::void_tokens(draft, why, |token| token.cluster == existing.name);
            ClusterMetadata::blank(draft.now)
        }
        // An admin created it as a replacement for the lost one, so its labels are kept.
        (false, false) => ClusterMetadata::of(draft, existing),
        (false, true) => return None,
    };
    note_forgotten(draft, existing.id);
    Some(inherited)
}

/// The metadata to send an agent that has `kept`, unless that is up to date or a newer release's.
pub fn metadata_due(
    world: &World,
    keys: &Keys,
    cluster: &Cluster,
    kept: Option<&Blob>,
) -> Option<Blob> {
    let current = ClusterMetadata::of(world, cluster);
    match kept.map(|encrypted| ClusterMetadata::decrypt(keys, cluster.id, encrypted)) {
        Some(Ok(kept)) if kept == current => None,
        Some(Err(Unreadable::Newer)) => None,
        _ => Some(current.encrypt(keys, cluster.id)),
    }
}

/// How many removed labels stay on record: four times all that a cluster can have.
const REMOVED_LABELS: usize = 256;

/// A cluster's labels, cordon and key rotations, in the form that its agents keep for the hub.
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
fn trim(labelled: &mut BTreeMap<String, Generation>, labels: &Labels) {
    let removed = labelled.iter().filter(|(key, _)| !labels.contains_key(*key));
    let mut removed: Vec<_> = removed.map(|(key, when)| (*when, key.clone())).collect();
    removed.sort_unstable();
    for (_, key) in removed.iter().rev().skip(REMOVED_LABELS) {
        labelled.remove(key);
    }
}

#[cfg(test)]
mod tests;
