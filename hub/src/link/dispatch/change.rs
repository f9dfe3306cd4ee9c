//! Which clusters a change to the world concerns, and which of their objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::tls::Pin;

use super::{Changes, Keys};
use crate::model::{ClusterHistory, World, differences};
use crate::rules::intents;

/// With more changed objects than this, every link is woken. Working out who wants one object costs
/// a tenth of waking a link, but every link has to wait for it.
const MAX_FILTERED: usize = 8;

pub struct Change<'a> {
    world: &'a World,
    /// Some table changed that is not handled here, so any cluster may be concerned.
    is_opaque: bool,
    touches_trust: bool,
    members: BTreeSet<(&'a ClusterName, Pin)>,
    /// Anything may have changed for these.
    clusters: BTreeSet<&'a ClusterName>,
    removals: BTreeMap<&'a ClusterName, Vec<Keys>>,
    /// Changed objects, one to a list. Each goes only to the clusters that should have it.
    filtered: Vec<Keys>,
    for_all: Option<Keys>,
}

impl<'a> Change<'a> {
    pub fn between(old: &'a World, world: &'a World) -> Self {
        let (mut removals, mut for_all) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (key, before, after) in differences(&old.tombstones, &world.tombstones) {
            // A cluster may hold what was deleted without the hub's knowing.
            if before.and_then(|it| it.deleted) != after.and_then(|it| it.deleted) {
                for_all.push(key.clone());
                continue;
            }
            let keys: Keys = Arc::new([key.clone()]);
            let named = before.into_iter().chain(after).flat_map(|it| it.clusters.keys());
            let removed = |name: &ClusterName| [before, after].map(|it| it?.clusters.get(name));
            for name in named.filter(|name| matches!(removed(name), [old, new] if old != new)) {
                let queued = removals.entry(name).or_default();
                if queued.last() != Some(&keys) {
                    queued.push(Arc::clone(&keys));
                }
            }
        }
        let tenants = differences(&old.tenants, &world.tenants);
        for_all.extend(tenants.map(|(name, ..)| ObjectKey::Tenant(name.clone())));

        let certificates = differences(&old.certificates, &world.certificates);
        let mut filtered: Vec<_> =
            certificates.map(|(id, ..)| ObjectKey::Certificate(id.clone())).collect();
        let secrets = differences(&old.secrets, &world.secrets);
        filtered.extend(secrets.map(|(id, ..)| ObjectKey::Secret(id.clone())));
        filtered
            .extend(differences(&old.apps, &world.apps).map(|(id, ..)| ObjectKey::App(id.clone())));
        if filtered.len() > MAX_FILTERED {
            for_all.append(&mut filtered);
        }

        let members = differences(&old.members, &world.members).flat_map(|(id, before, after)| {
            before.into_iter().chain(after).map(|member| (&member.cluster, *id))
        });
        // Every cluster's metadata has a copy of the fleet's history.
        let fleet = |world: &'a World| world.histories.get(&ClusterHistory::FLEET);
        Self {
            world,
            is_opaque: is_opaque(old, world) || fleet(old) != fleet(world),
            touches_trust: differences(&old.trust, &world.trust).next().is_some(),
            members: members.collect(),
            clusters: changed_clusters(old, world),
            removals,
            filtered: filtered.into_iter().map(|key| Keys::from([key])).collect(),
            for_all: (!for_all.is_empty()).then(|| for_all.into()),
        }
    }

    /// The clusters concerned. `None` if every cluster has to be checked.
    pub fn only_for(&self) -> Option<BTreeSet<&'a ClusterName>> {
        let is_wide = self.is_opaque
            || self.touches_trust
            || self.for_all.is_some()
            || !self.filtered.is_empty();
        let members = self.members.iter().map(|(cluster, _)| cluster);
        let named = members.chain(&self.clusters).chain(self.removals.keys());
        (!is_wide).then(|| named.copied().collect())
    }

    /// Whether the agent's right to be connected has to be checked again.
    pub fn touches_access(&self, cluster: &ClusterName, agent: Pin) -> bool {
        self.touches_keys(cluster) || self.members.contains(&(cluster, agent))
    }

    /// Whether the cluster's agents may be due a new certificate or new keys.
    pub fn touches_keys(&self, cluster: &ClusterName) -> bool {
        self.is_opaque || self.touches_trust || self.clusters.contains(cluster)
    }

    pub fn news_for(&self, cluster: &ClusterName) -> Changes {
        if self.is_opaque || self.clusters.contains(cluster) {
            return Changes::Everything;
        }
        let is_wanted = |keys: &&Keys| intents::wanted(self.world, cluster, &keys[0]).is_some();
        let removals = self.removals.get(cluster).into_iter().flatten();
        let keys = self.filtered.iter().filter(is_wanted).chain(removals).chain(&self.for_all);
        Changes::Of(keys.cloned().collect())
    }
}

/// The clusters whose record or metadata changed, or that have or had a conflicting tenant: another
/// one with the same name as one of the hub's.
fn changed_clusters<'a>(old: &'a World, new: &'a World) -> BTreeSet<&'a ClusterName> {
    let mut ids: BTreeSet<_> = differences(&old.histories, &new.histories).map(|it| it.0).collect();
    let mut names = BTreeSet::new();
    for (name, before, after) in differences(&old.clusters, &new.clusters) {
        names.insert(name);
        for cluster in before.into_iter().chain(after) {
            ids.remove(&cluster.id);
        }
    }
    for (_, before, after) in differences(&old.name_histories, &new.name_histories) {
        names.extend(before.into_iter().chain(after).flat_map(|it| it.name_conflicts.keys()));
    }
    if !ids.is_empty() {
        names.extend(new.clusters.values().filter(|it| ids.contains(&it.id)).map(|it| &it.name));
    }
    names
}

/// Whether a table changed that is not listed here. So forgetting to list a new table costs a full
/// scan, and never a missed intent.
fn is_opaque(old: &World, new: &World) -> bool {
    let mut explained = old.clone();
    macro_rules! explain {
        ($($table:ident),+) => { $(explained.$table.clone_from(&new.$table);)+ };
    }
    explain!(apps, certificates, clusters, histories, members, secrets, tenants, tombstones, trust);
    // No intent depends on these.
    explain!(api_keys, cutoffs, join_tokens, outcomes, owned, sources);
    // These count only when a claim is submitted.
    explain!(classes, inventories, retained);
    // A change that any intent shows comes with a new version of its tenant.
    explain!(name_histories);
    !explained.is_same_snapshot(new)
}

#[cfg(test)]
mod tests;
