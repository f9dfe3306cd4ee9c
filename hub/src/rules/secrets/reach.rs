//! A secret is only on the clusters that run its environment.

use nomadpaas_shared::model::intent::{Cause, ObjectKey};
use nomadpaas_shared::names::{ClusterName, EnvId};

use crate::model::{Draft, Secret, World};
use crate::rules::{cordons, tombstones};

/// Whether `cluster` needs the environment's secrets. An app needs them until the cluster has
/// confirmed its removal, which may be held up.
pub fn includes(world: &World, env: &EnvId, cluster: &ClusterName) -> bool {
    world.apps_in(env).any(|app| cordons::occupies(world, app, cluster))
}

/// Whether a restored hub has seen the removal of newer values, which it may never get back.
pub fn is_outdated(world: &World, secret: &Secret) -> bool {
    let tombstone = world.tombstones.get(&ObjectKey::Secret(secret.encrypted.id.clone()));
    let mut removed = tombstone.into_iter().flat_map(|it| it.clusters.values());
    removed.any(|it| it.version.content > secret.version.content)
}

/// Removes the environment's secrets from those of `clusters` that no longer run any of its apps.
pub fn withdraw(draft: &mut Draft, env: &EnvId, clusters: &[&ClusterName]) {
    let before = World::clone(draft);
    let left = clusters.iter().copied().filter(|cluster| !includes(&before, env, cluster));
    let left: Vec<_> = left.collect();
    for secret in before.secrets_in(env) {
        let key = ObjectKey::Secret(secret.encrypted.id.clone());
        let version = secret.version.placed_at(draft.generation());
        tombstones::remove(draft, &key, left.iter().copied(), version, Cause::Moved);
    }
}

/// Sends the environment's secrets again to the clusters that it has returned to.
pub fn resend(draft: &mut Draft, env: &EnvId) {
    let before = World::clone(draft);
    for secret in before.secrets_in(env) {
        let key = ObjectKey::Secret(secret.encrypted.id.clone());
        let Some(tombstone) = before.tombstones.get(&key) else { continue };
        // A removal of newer values means that a restored hub has yet to get those back.
        let removals = tombstone.clusters.iter();
        let withdrawn = removals.filter(|(_, it)| it.version.content <= secret.version.content);
        let back: Vec<_> = withdrawn.filter(|(name, _)| includes(&before, env, name)).collect();
        let mut version = secret.version;
        if back.iter().any(|(_, removed)| removed.version > version) {
            version = version.placed_at(draft.generation());
            draft.put(Secret { version, ..Secret::clone(secret) });
        }
        let back = back.into_iter().map(|(name, _)| name).collect();
        tombstones::supersede(draft, &key, &back, version);
    }
}
