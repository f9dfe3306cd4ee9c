//! Replacing a cluster's data key and the fleet's ACME key.
//!
//! A key is due once an agent that had it is revoked, or the CA is rotated. It is replaced as soon
//! as every agent that needs it runs a release that can take a new one. An older release would lose
//! the holds and certificates that its peers encrypt with the new key.

use std::collections::BTreeSet;
use std::sync::Arc;

use nomadpaas_shared::encryption::KeyId;
use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::tls::{Anchor, Epoch};
use nomadpaas_shared::wire::ROTATES_KEYS;
use nomadpaas_shared::wire::trust::Rotated;
use uuid::Uuid;

use super::recovery::recovery_data::{self, RecoveryData};
use super::{authority, members};
use crate::model::{
    About, AgentCert, AgentId, Cluster, ClusterHistory, Draft, EventKind, Keys, Member, Refusal,
    Result, Rotations, World, some_of,
};

/// The rotations of a cluster's data key, or for [`ClusterHistory::FLEET`] of the ACME key.
pub fn rotations(world: &World, owner: Uuid) -> Rotations {
    world.histories.get(&owner).map(|it| it.keys.clone()).unwrap_or_default()
}

/// The id of the key to encrypt with for a cluster. `None` for its first key.
pub fn newest(world: &World, cluster: &ClusterName) -> Option<KeyId> {
    world.histories.get(&world.clusters.get(cluster)?.id)?.keys.newest()
}

/// Tells which secret of `hub.key` this store was last used with. A secret is identified by the
/// first CA that was derived from it. `None` until `hub.key` has been rotated.
pub fn master(world: &World) -> Option<Anchor> {
    world.histories.get(&ClusterHistory::FLEET)?.master
}

/// The rotated keys that an agent may have. A key from after a rotation of the CA goes only to an
/// agent that has replaced its own key since, and so never to a stolen copy of its old one.
pub fn for_agent(
    world: &World,
    keys: &Keys,
    AgentCert { agent, epoch, .. }: &AgentCert,
) -> Rotated {
    let ids = |owner| rotations(world, owner).ids.into_iter().filter(|id| id.epoch <= *epoch);
    let data_keys = ids(agent.cluster_id).map(|id| (id, keys.data_seed(&agent.cluster, id)));
    Rotated {
        data_keys: data_keys.collect(),
        acme_key: ids(ClusterHistory::FLEET).next_back().map(|id| (id, keys.acme_seed(id))),
        intent_keys: keys.intents.verifying_key().successors,
        // A restored hub does not know the cluster of an agent that joined after its backup.
        revoked: (world.trust().revoked.keys().copied())
            .filter(|id| world.members.get(id).is_none_or(|it| it.cluster == agent.cluster))
            .collect(),
    }
}

fn has_revoked_agent(world: &World, cluster: &ClusterName) -> bool {
    world
        .trust()
        .revoked
        .keys()
        .filter_map(|id| world.members.get(id))
        .any(|it| it.cluster == *cluster)
}

/// The agents that have not connected with a release that can take a new key.
pub fn outdated(world: &World) -> impl Iterator<Item = &Arc<Member>> {
    members::active(world).filter(|member| {
        world.histories.get(&member.cluster_id).is_none_or(|it| !it.upgraded.contains(&member.id))
    })
}

/// The names of the [`outdated`] agents for a message. `None` if there are none.
pub fn list_outdated(world: &World) -> Option<String> {
    let names = outdated(world).map(|it| format!("{} of {}", it.node, it.cluster));
    Some(some_of(names, ", ")).filter(|list| !list.is_empty())
}

/// Records whether the agent's release can take a new key, and refuses one that would have to.
pub fn note_release(draft: &mut Draft, agent: &AgentId, capability: u32) -> Result<()> {
    let (owner, is_rotated) = (agent.cluster_id, newest(draft, &agent.cluster).is_some());
    if capability < ROTATES_KEYS {
        if is_rotated || master(draft).is_some() {
            return Err(Refusal::Forbidden.because(
                "the cluster's keys have been rotated, and this release cannot follow; upgrade it",
            ));
        }
        edit(draft, owner, |history| _ = history.upgraded.remove(&agent.key));
        return Ok(());
    }
    let upgraded = draft.histories.get(&owner).map(|it| &it.upgraded);
    if upgraded.is_none_or(|it| !it.contains(&agent.key)) {
        // Revocations that were made before keys could be rotated count too.
        let is_first = upgraded.is_none_or(BTreeSet::is_empty);
        if is_first && !is_rotated && has_revoked_agent(draft, &agent.cluster) {
            mark_exposed(draft, owner);
        }
        edit(draft, owner, |history| _ = history.upgraded.insert(agent.key));
    }
    advance(draft, &agent.cluster);
    Ok(())
}

/// The first data key is derived from the cluster's name. So a cluster that is created again takes
/// over the rotations of earlier clusters of its name, and needs a key that their agents never had.
pub(super) fn inherit(draft: &mut Draft, cluster: &Cluster) {
    let same_name = draft.members.values().filter(|it| it.cluster == cluster.name);
    let mut earlier: Vec<_> = same_name.map(|it| it.cluster_id).collect();
    earlier.retain(|id| *id != cluster.id);
    for id in &earlier {
        let theirs = rotations(draft, *id);
        edit(draft, cluster.id, |history| history.keys.merge(&theirs));
    }
    if !earlier.is_empty() {
        mark_exposed(draft, cluster.id);
    }
}

/// Recovers rotations that an agent kept and the hub has lost.
pub(super) fn recover(draft: &mut Draft, owner: Uuid, kept: &Rotations) {
    draft.saw(kept.ids.iter().map(|id| id.generation).fold(kept.exposed, Ord::max));
    if let Some(newest) = kept.newest() {
        recovery_data::recover(draft, &RecoveryData::of_epoch(newest.epoch));
    }
    edit(draft, owner, |history| history.keys.merge(kept));
}

/// Marks the cluster's data key and the ACME key as due, since an untrusted agent has them.
pub(super) fn mark_exposed(draft: &mut Draft, cluster: Uuid) {
    let now = draft.generation();
    for owner in [cluster, ClusterHistory::FLEET] {
        edit(draft, owner, |history| history.keys.exposed = now);
    }
}

/// Replaces the cluster's data key and the fleet's ACME key. Each is replaced only if a revocation
/// or a rotation of the CA has asked for that. Until `hub.key` has been rotated, each also waits
/// until all the agents that use it can take a new key.
pub(super) fn advance(draft: &mut Draft, cluster: &ClusterName) {
    if let Some(id) = draft.clusters.get(cluster).map(|it| it.id)
        && replace(draft, id)
    {
        draft.event(EventKind::KeysRotate, cluster, "replaced the cluster's data key");
    }
    advance_fleet(draft);
}

pub(super) fn advance_fleet(draft: &mut Draft) {
    if replace(draft, ClusterHistory::FLEET) {
        draft.event(EventKind::KeysRotate, About::Hub, "replaced the ACME account key");
    }
}

/// Says in the event log which agents hold up the keys that have just become due.
pub fn report_waiting(draft: &mut Draft) {
    if let Some(agents) = list_outdated(draft).filter(|_| master(draft).is_none()) {
        let message = format!(
            "the ACME key, and their own clusters' data keys, are replaced once these agents are \
             upgraded or revoked: {agents}"
        );
        draft.event(EventKind::KeysWait, About::Hub, message);
    }
}

fn replace(draft: &mut Draft, owner: Uuid) -> bool {
    let epoch = draft.trust().epoch;
    let needs_it =
        |member: &Arc<Member>| owner == ClusterHistory::FLEET || member.cluster_id == owner;
    // Once hub.key has been rotated, no outdated agent is let in at all.
    let is_awaited = || master(draft).is_none() && outdated(draft).any(needs_it);
    if !rotations(draft, owner).is_due(epoch) || is_awaited() {
        return false;
    }
    let id = KeyId { epoch, generation: draft.generation() };
    edit(draft, owner, |history| _ = history.keys.ids.insert(id));
    true
}

/// Moves the store on to a secret that was added to `hub.key`. `base` is that secret's first CA,
/// and `since` names its first generation.
pub fn adopt_master(draft: &mut Draft, base: Anchor, since: KeyId) {
    draft.saw(since.generation);
    authority::edit(draft, |trust| trust.epoch = Epoch::max(trust.epoch, base.epoch));
    for join_token in draft.join_tokens.clone().values().filter(|it| it.epoch < base.epoch) {
        draft.remove(&**join_token);
    }
    edit(draft, ClusterHistory::FLEET, |history| history.master = Some(base));
    draft.event(EventKind::KeysRotate, About::Hub, "moved to the new secret in hub.key");
}

fn edit(draft: &mut Draft, owner: Uuid, change: impl FnOnce(&mut ClusterHistory)) {
    let before = draft.history(owner);
    let mut after = before.clone();
    change(&mut after);
    if after != before {
        draft.put(after);
    }
}

#[cfg(test)]
mod tests;
