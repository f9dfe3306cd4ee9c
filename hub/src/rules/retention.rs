//! Dropping old tombstones.
//!
//! A tombstone keeps the hub from recovering an object from an agent that missed its deletion.
//! Before one is dropped, each of its clusters gets a [`TombstoneCutoff`], which does that job for
//! all older deletions at once.

use std::sync::Arc;

use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::{Generation, Version};
use nomadpaas_shared::names::ClusterName;
use uuid::Uuid;

use crate::model::{Draft, Tombstone, TombstoneCutoff, World};

/// Whether the hub once knew this version of `key` on `cluster`, and has since deleted the object
/// and forgotten that.
pub fn is_forgotten(
    world: &World,
    cluster: &ClusterName,
    key: &ObjectKey,
    version: Version,
) -> bool {
    cutoff_of(world, cluster) >= Some(version.latest())
        && world.version_of(key).is_none()
        && world.tombstones.get(key).is_none_or(|it| is_bare(it))
}

/// The tombstones that every cluster has confirmed, and that have not changed since `cutoff`.
pub fn expired(world: &World, cutoff: Generation) -> impl Iterator<Item = &Arc<Tombstone>> {
    world.tombstones.values().filter(move |it| is_expired(world, it, cutoff))
}

/// Notes that the hub has seen all that the cluster held up to `generation`.
pub fn advance(draft: &mut Draft, cluster: Uuid, generation: Generation) {
    if draft.cutoffs.get(&cluster).is_none_or(|it| it.generation < generation) {
        draft.put(TombstoneCutoff { cluster, generation });
    }
}

/// Drops the object's tombstone if it has expired, and is behind the cutoff of all its clusters.
pub fn forget(draft: &mut Draft, key: &ObjectKey, cutoff: Generation) {
    let tombstone = draft.tombstones.get(key).filter(|it| is_expired(draft, it, cutoff));
    let Some(tombstone) = tombstone.cloned() else { return };
    if tombstone.clusters.keys().any(|it| awaits(draft, &tombstone, it)) {
        return;
    }
    if let ObjectKey::Tenant(_) = key {
        // The time of deletion is kept, to tell this tenant's objects from a later tenant's.
        let (key, deleted) = (key.clone(), tombstone.deleted);
        draft.put(Tombstone { key, deleted, clusters: [].into() });
    } else {
        draft.remove(&*tombstone);
    }
}

/// Whether the tombstone has to stay until the cutoff of `cluster` moves.
pub fn awaits(world: &World, tombstone: &Tombstone, cluster: &ClusterName) -> bool {
    let latest = tombstone.clusters.get(cluster).map(|removed| removed.version.latest());
    world.clusters.get(cluster).is_some_and(|it| it.enrolled) && cutoff_of(world, cluster) < latest
}

fn is_expired(world: &World, tombstone: &Tombstone, cutoff: Generation) -> bool {
    let versions = tombstone.clusters.values().map(|it| it.version).chain(tombstone.deleted);
    !is_bare(tombstone)
        && world.version_of(&tombstone.key).is_none()
        && tombstone.is_confirmed()
        && versions.map(Version::latest).all(|it| it <= cutoff)
}

/// Whether this is a tenant's tombstone that is already reduced to its time of deletion.
fn is_bare(tombstone: &Tombstone) -> bool {
    matches!(tombstone.key, ObjectKey::Tenant(_)) && tombstone.clusters.is_empty()
}

fn cutoff_of(world: &World, cluster: &ClusterName) -> Option<Generation> {
    Some(world.cutoffs.get(&world.clusters.get(cluster)?.id)?.generation)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::fixtures::{confirm_all, connect, deploy, draft, ledger, restore, shop};
    use crate::rules::{apps, tenants};

    /// Does what a sweep does, long after all so far, with the clusters `online`.
    fn sweep(draft: &mut Draft, online: &[&str]) {
        let cutoff = draft.generation();
        for name in online {
            let id = draft.cluster(name).unwrap().id;
            advance(draft, id, cutoff);
        }
        for tombstone in expired(&World::clone(draft), cutoff) {
            forget(draft, &tombstone.key, cutoff);
        }
    }

    #[test]
    fn a_removal_is_kept_for_as_long_as_a_cluster_is_away_and_is_then_never_undone() {
        let mut hub = draft();
        deploy(&mut hub, "a:1", "aws, gcp");
        let asleep = ledger(&hub, "aws");
        apps::delete(&mut hub, &shop(), false).unwrap();
        let awake = ledger(&hub, "aws");
        confirm_all(&mut hub, "aws");
        sweep(&mut hub, &["aws"]);
        assert_eq!(hub.tombstones.len(), 1, "gcp has yet to confirm");
        confirm_all(&mut hub, "gcp");
        sweep(&mut hub, &["aws"]);
        assert_eq!(hub.tombstones.len(), 1, "gcp has no cutoff");

        sweep(&mut hub, &["gcp"]);
        connect(&mut hub, "aws", &asleep);
        connect(&mut hub, "aws", &awake);

        assert!(hub.tombstones.is_empty() && hub.apps.is_empty(), "{:?}", *hub);
    }

    #[test]
    fn a_restored_hub_still_recovers_what_a_cluster_that_was_long_away_holds() {
        let mut lost = draft();
        let backup = World::clone(&lost);
        deploy(&mut lost, "a:1", "gcp");
        let mut hub = restore(backup, &lost);
        sweep(&mut hub, &["aws"]);

        connect(&mut hub, "gcp", &ledger(&lost, "gcp"));

        assert!(hub.apps.contains_key(&shop()));
    }

    #[test]
    fn of_a_deleted_tenant_only_the_time_is_kept() {
        let mut hub = draft();
        deploy(&mut hub, "a:1", "aws");
        let asleep = ledger(&hub, "aws");
        tenants::delete(&mut hub, "acme", true).unwrap();
        let awake = ledger(&hub, "aws");
        for name in ["aws", "gcp"] {
            confirm_all(&mut hub, name);
        }

        sweep(&mut hub, &["aws", "gcp"]);
        connect(&mut hub, "aws", &asleep);
        connect(&mut hub, "aws", &awake);

        let kept: Vec<_> =
            hub.tombstones.values().map(|it| (is_bare(it), it.deleted.is_some())).collect();
        assert_eq!(kept, [(true, true)]);
        assert!(hub.tenants.is_empty() && hub.apps.is_empty());
    }
}
