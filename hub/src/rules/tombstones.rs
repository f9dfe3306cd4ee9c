//! Tombstones: each removal, from the change that causes it until its cluster confirms it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::{Cause, ObjectKey};
use nomadpaas_shared::names::{AppId, ClusterName, TenantName};

use super::{resources, secrets};
use crate::model::{Draft, EventKind, Refusal, RemovalRecord, Result, Tombstone, World};

/// Records that `key` is to go from `clusters`.
pub(super) fn remove<'a>(
    draft: &mut Draft,
    key: &ObjectKey,
    clusters: impl IntoIterator<Item = &'a ClusterName>,
    version: Version,
    cause: Cause,
) {
    let known = draft.clusters.clone();
    // Skip a cluster with another tenant of this name, whose object has the same key.
    let clusters: Vec<_> = clusters
        .into_iter()
        .filter(|it| draft.conflicting_tenant(key.tenant(), it).is_none())
        .collect();
    edit(draft, key, |tombstone| {
        if cause != Cause::Moved {
            tombstone.deleted = tombstone.deleted.max(Some(version));
        }
        for cluster in clusters.into_iter().filter_map(|name| known.get(name)) {
            if tombstone.clusters.get(&cluster.name).is_none_or(|old| old.version < version) {
                // A cluster with no agent has nothing to remove, and could never confirm.
                let confirmed = !cluster.enrolled;
                let removed = RemovalRecord { version, cause, forced: false, confirmed };
                tombstone.clusters.insert(cluster.name.clone(), removed);
            }
        }
    });
}

/// Issues again, as forced, the unconfirmed removals that `is_meant` picks. Returns their objects.
pub(super) fn force(
    draft: &mut Draft,
    is_meant: impl Fn(&ObjectKey, &ClusterName) -> bool,
) -> Vec<ObjectKey> {
    let placement = draft.generation();
    let mut objects = Vec::new();
    for key in draft.tombstones.clone().keys() {
        let is_pending = |name: &ClusterName, removed: &RemovalRecord| {
            !removed.confirmed && !removed.forced && is_meant(key, name)
        };
        if draft.tombstones[key].clusters.iter().any(|(name, removed)| is_pending(name, removed)) {
            edit(draft, key, |tombstone| {
                for (name, removed) in &mut tombstone.clusters {
                    if is_pending(name, removed) {
                        let version = removed.version.placed_at(placement);
                        *removed = RemovalRecord { version, forced: true, ..*removed };
                    }
                }
            });
            objects.push(key.clone());
        }
    }
    objects
}

/// Drops the removals that a newer intent for `clusters` overtakes.
pub(super) fn supersede(
    draft: &mut Draft,
    key: &ObjectKey,
    clusters: &BTreeSet<&ClusterName>,
    version: Version,
) {
    edit(draft, key, |it| {
        it.clusters.retain(|name, removed| removed.version > version || !clusters.contains(name));
    });
}

/// Notes that each of `clusters` has carried out the removal of that version.
pub fn confirm(draft: &mut Draft, key: &ObjectKey, clusters: &[(ClusterName, Version)]) {
    edit(draft, key, |tombstone| {
        for (cluster, version) in clusters {
            if let Some(removed) = tombstone.clusters.get_mut(cluster) {
                removed.confirmed |= removed.version == *version;
            }
        }
    });
}

pub(super) fn forget_cluster(draft: &mut Draft, cluster: &ClusterName) {
    for it in draft.tombstones.clone().values().filter(|it| it.clusters.contains_key(cluster)) {
        edit(draft, &it.key, |it| _ = it.clusters.remove(cluster));
    }
}

/// Takes the cluster out of the removals of the tenant's apps, secrets and certificates.
pub(super) fn exclude_cluster(draft: &mut Draft, tenant: &TenantName, cluster: &ClusterName) {
    for key in owned_by(draft, tenant) {
        edit(draft, &key, |tombstone| _ = tombstone.clusters.remove(cluster));
    }
}

/// Keeps the tenant's deletions after `since` from spreading to clusters that they do not name.
pub(super) fn limit_to_named_clusters(draft: &mut Draft, tenant: &TenantName, since: Version) {
    for key in owned_by(draft, tenant) {
        edit(draft, &key, |tombstone| _ = tombstone.deleted.take_if(|it| *it > since));
    }
}

fn owned_by(world: &World, tenant: &TenantName) -> Vec<ObjectKey> {
    let keys = world.tombstones.keys().filter(|key| !matches!(key, ObjectKey::Tenant(_)));
    keys.filter(|key| key.tenant() == tenant).cloned().collect()
}

/// Whether some cluster has yet to delete the app's volumes.
pub(super) fn is_purging(world: &World, app: &AppId) -> bool {
    let tombstone = world.tombstones.get(&ObjectKey::App(app.clone()));
    tombstone.is_some_and(|it| it.unconfirmed().any(|(_, removed)| removed.cause == Cause::Purged))
}

/// Refuses a deploy while the app's volumes are being deleted. The deploy would overtake the
/// removal, and leave it to chance whether they are.
pub(super) fn check_not_purging(world: &World, app: &AppId) -> Result<()> {
    if is_purging(world, app) {
        return Err(Refusal::Conflict.because(format!(
            "{app} is being deleted with its volumes; deploy it when that is done"
        )));
    }
    Ok(())
}

fn edit(draft: &mut Draft, key: &ObjectKey, change: impl FnOnce(&mut Tombstone)) {
    let blank = || Tombstone { key: key.clone(), deleted: None, clusters: BTreeMap::new() };
    let before = draft.tombstones.get(key).map_or_else(blank, |it| Tombstone::clone(it));
    let mut after = before.clone();
    change(&mut after);
    if after != before {
        let after = draft.put(after);
        if let ObjectKey::App(id) = key {
            let is_done =
                |name: &&ClusterName| after.clusters.get(*name).is_some_and(|it| it.confirmed);
            let left: Vec<_> = before.unconfirmed().map(|(name, _)| name).filter(is_done).collect();
            secrets::reach::withdraw(draft, &id.env_id(), &left);
        }
        finish(draft, key);
    }
}

/// Drops an object that is being deleted, once no cluster has anything of it.
fn finish(draft: &mut Draft, key: &ObjectKey) {
    let Some(tombstone) = draft.tombstones.get(key).filter(|it| it.is_confirmed()).cloned() else {
        return;
    };
    match key {
        // Certificates' and secrets' records were deleted at once, so as not to keep the values.
        ObjectKey::Certificate(_) => {}
        ObjectKey::Secret(id) => finish(draft, &ObjectKey::Tenant(id.env.tenant.clone())),
        ObjectKey::App(id) => {
            let Some(app) = draft.apps.get(id).filter(|app| app.deleting).cloned() else { return };
            draft.remove(&*app);
            draft.erase_history(&app);
            if let Some(version) = tombstone.deleted {
                secrets::inline::discard(draft, &app, app.inline_secrets(), version);
            }
            let message = format!("no cluster runs the {} any more", app.kind());
            draft.event(EventKind::Deleted(app.kind()), id, message);
            finish(draft, &ObjectKey::Tenant(id.tenant.clone()));
        }
        ObjectKey::Tenant(name) => {
            let Some(tenant) = draft.tenants.get(name).filter(|it| it.deleting).cloned() else {
                return;
            };
            let holds_secret = |it: &Arc<Tombstone>| {
                matches!(&it.key, ObjectKey::Secret(id) if id.env.tenant == *name)
                    && !it.is_confirmed()
            };
            if draft.apps_of(name).next().is_none() && !draft.tombstones.values().any(holds_secret)
            {
                draft.remove(&*tenant);
                resources::forget_data_of(draft, name);
                draft.event(EventKind::TenantDeleted, name, "no cluster has the tenant any more");
            }
        }
    }
}
