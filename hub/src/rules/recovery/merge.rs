//! Recovering what the hub signed and then lost.
//!
//! A hub cannot know that it was restored from a backup. So before it pushes anything to an agent,
//! it takes in whatever that agent holds that is newer.

use std::sync::Arc;

use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::encrypted::EncryptedSecret;
use nomadpaas_shared::model::intent::{Body, Cause, ObjectKey, Removal, Successor};
use nomadpaas_shared::model::signed::Verified;
use nomadpaas_shared::names::{ClusterName, TenantName};
use nomadpaas_shared::wire::Digest;

use super::{orphans, tenancy};
use crate::model::{
    Draft, Error, EventKind, Keys, Refusal, Result, Secret, TenantRecord, Tombstone, World,
};
use crate::rules::placement::update;
use crate::rules::{apps, certificates, intents, secrets, tenants, tombstones};

/// The version of the object's newest revision or deletion.
pub fn newest(world: &World, key: &ObjectKey) -> Option<Version> {
    world.version_of(key).max(deleted(world, key))
}

pub fn deleted(world: &World, key: &ObjectKey) -> Option<Version> {
    world.tombstones.get(key)?.deleted
}

/// Whether this version of `key` on `cluster` may show something that the hub has lost.
pub fn is_news(world: &World, cluster: &ClusterName, key: &ObjectKey, version: Version) -> bool {
    if crate::rules::retention::is_forgotten(world, cluster, key, version)
        || world.conflicting_tenant(key.tenant(), cluster).is_some()
    {
        return false;
    }
    let for_cluster = || intents::wanted(world, cluster, key).map(intents::Wanted::version);
    if Some(version) > newest(world, key) {
        return Some(version) > for_cluster();
    }
    // An older tenant intent may show a deletion that a change after a restore would hide.
    if matches!(key, ObjectKey::Tenant(_))
        && Some(version) < newest(world, key)
        && Some(version) > deleted(world, key)
    {
        return true;
    }
    // Secrets and certificates may stay where they are no longer needed. Apps do not.
    let must_not_be_there =
        matches!(key, ObjectKey::App(_)) || deleted(world, key) >= Some(version);
    must_not_be_there && for_cluster() < Some(version)
}

/// Whether the hub does not know the tenant that this version of `key` on `cluster` belongs to.
pub fn lacks_tenant(
    world: &World,
    cluster: &ClusterName,
    key: &ObjectKey,
    version: Version,
) -> bool {
    let tenant = ObjectKey::Tenant(key.tenant().clone());
    world.conflicting_tenant(key.tenant(), cluster).is_some()
        || *key != tenant
            && !world.tenants.contains_key(key.tenant())
            && deleted(world, &tenant) < Some(version)
}

/// The deleted objects that `cluster` still has, because the hub did not know that it had them.
pub fn missed_deletions(world: &World, cluster: &ClusterName, cached: &Digest) -> Digest {
    let outdated = world.tombstones.values().filter_map(|tombstone| {
        let (key, version) = cached.get_key_value(&tombstone.key)?;
        let is_missed =
            tombstone.deleted > Some(*version) && is_news(world, cluster, key, *version);
        is_missed.then(|| (key.clone(), *version))
    });
    outdated.collect()
}

/// Recovers what a signed intent from `cluster` shows that the hub has lost, if anything.
pub fn adopt(
    draft: &mut Draft,
    keys: &Keys,
    cluster: &ClusterName,
    intent: &Verified,
) -> Result<()> {
    let (key, version) = (intent.key(), intent.version);
    if !is_news(draft, cluster, &key, version) || !tenancy::admit(draft, cluster, intent) {
        return Ok(());
    }
    if Some(version) <= newest(draft, &key) {
        match &key {
            ObjectKey::Tenant(name) if Some(version) > deleted(draft, &key) => {
                let is_removal = matches!(intent.body, Body::Removal(_));
                let ended = is_removal.then_some(version).or(intent.since);
                if let Some(ended) = ended.filter(|it| Some(*it) > deleted(draft, &key)) {
                    tenancy::merge_history(draft, intent);
                    tenancy::renew(draft, name, ended);
                }
            }
            _ if super::revisions::recover_progress(draft, cluster, intent) => {}
            _ => orphans::settle(draft, keys, cluster, intent),
        }
        resume(draft, &key);
        return Ok(());
    }
    draft.saw(version.content.max(version.placement));
    let before = World::clone(draft);
    let what = match &intent.body {
        Body::Tenant(tenant) => {
            draft.put(TenantRecord { tenant: tenant.clone(), version, deleting: false });
            tenancy::merge_history(draft, intent);
            if let Some(since) = intent.since {
                tenancy::end(draft, &tenant.name, since);
            }
            "newer settings"
        }
        Body::Certificate(encrypted) => {
            let tenant = &owner(draft, &encrypted.id.tenant, version)?.tenant;
            let key = keys.data_key_for(cluster, encrypted.ciphertext());
            let bundle = encrypted.decrypt(&key).ok_or_else(wrong_cluster_key)?;
            certificates::install(draft, keys, tenant, encrypted.id.clone(), bundle, version)?;
            "a newer certificate"
        }
        Body::Secret(encrypted) => {
            owner(draft, &encrypted.id.env.tenant, version)?;
            let key = keys.data_key_for(cluster, encrypted.ciphertext());
            let data = encrypted.decrypt(&key).ok_or_else(wrong_cluster_key)?;
            let ours = EncryptedSecret::new(encrypted.id.clone(), &data, &keys.at_rest);
            draft.put(Secret { encrypted: ours, version, updated_at: draft.now });
            secrets::reach::resend(draft, &encrypted.id.env);
            "a newer secret"
        }
        Body::App(app) => {
            owner(draft, &app.id.tenant, version)?;
            super::revisions::recover(draft, keys, cluster, app, version)?;
            "a newer revision"
        }
        Body::Removal(removal) => {
            if let Some(Successor { version, app }) = removal.successor.as_deref()
                && Some(*version) >= newest(draft, &key)
                && owner(draft, &app.id.tenant, *version).is_ok()
            {
                draft.saw(version.content.max(version.placement));
                super::revisions::recover(draft, keys, cluster, app, *version)?;
            }
            if matches!(key, ObjectKey::Tenant(_)) {
                tenancy::merge_history(draft, intent);
            }
            adopt_removal(draft, removal, version);
            "a removal"
        }
    };
    let message = format!("{key}: recovered {what} from the cluster {cluster}");
    draft.event(EventKind::HubMerge, &key, message);
    if let ObjectKey::App(id) = &key {
        orphans::settle_left_out(draft, keys, &before, id, cluster);
        if is_news(draft, cluster, &key, version) {
            orphans::settle(draft, keys, cluster, intent);
        }
    }
    resume(draft, &key);
    Ok(())
}

/// Places an app on a cluster again if the cluster's labels or cordon changed back after the
/// removal that was just recovered.
fn resume(draft: &mut Draft, key: &ObjectKey) {
    let world = World::clone(draft);
    let ObjectKey::App(id) = key else { return };
    let Some(app) = world.live_app(id) else { return };
    let removals = world.tombstones.get(key).into_iter().flat_map(|it| &it.clusters);
    let undone = removals.filter(|(name, removed)| {
        let history = world.clusters.get(*name).and_then(|it| world.histories.get(&it.id));
        let relabelled = history.and_then(|it| it.labelled.values().chain([&it.cordoned]).max());
        removed.version.content == app.version.content
            && relabelled > Some(&removed.version.placement)
            && world.placement(app).includes(name)
    });
    update::regain(draft, app, undone.map(|(name, _)| name).collect());
}

fn wrong_cluster_key() -> Error {
    Refusal::Invalid.because("it was not encrypted for this cluster")
}

/// The live tenant that an object of this version belongs to. Refuses an object of an earlier
/// tenant with the same name.
fn owner(world: &World, name: &TenantName, version: Version) -> Result<Arc<TenantRecord>> {
    let tenant = tenants::live(world, name.as_str())?;
    if deleted(world, &ObjectKey::Tenant(name.clone())) > Some(version) {
        return Err(Refusal::Conflict.because("it belongs to an earlier tenant of the same name"));
    }
    Ok(tenant)
}

fn adopt_removal(draft: &mut Draft, removal: &Removal, version: Version) {
    let Removal { key, clusters, cause, .. } = removal;
    if let ObjectKey::Tenant(name) = key
        && tenancy::was_used_after(draft, name, version)
    {
        return tenancy::renew(draft, name, version);
    }
    tombstones::remove(draft, key, clusters, version, *cause);
    match (cause, key) {
        (Cause::Moved, ObjectKey::Secret(id)) => secrets::reach::resend(draft, &id.env),
        (Cause::Moved, _) => {}
        (Cause::Deleted | Cause::Purged | Cause::Destroyed, _) => {
            delete(draft, key, version, *cause);
        }
    }
    keep_forced(draft, removal, version);
}

/// Keeps a recovered removal forced, so that no other cluster's deletion budget holds it up.
pub fn keep_forced(draft: &mut Draft, removal: &Removal, version: Version) {
    let Some(tombstone) = draft.tombstones.get(&removal.key) else { return };
    let mut tombstone = Tombstone::clone(tombstone);
    for name in &removal.clusters {
        if let Some(removed) = tombstone.clusters.get_mut(name).filter(|it| it.version == version) {
            removed.forced |= removal.forced;
        }
    }
    draft.put(tombstone);
}

fn delete(draft: &mut Draft, key: &ObjectKey, version: Version, cause: Cause) {
    match key {
        ObjectKey::Tenant(name) => {
            if let Some(record) = draft.tenants.get(name).cloned() {
                tenants::delete_at(draft, &record, version, cause);
            }
        }
        ObjectKey::Certificate(id) => {
            if let Some(certificate) = draft.certificates.get(id).cloned() {
                certificates::delete_at(draft, &certificate, version);
            }
        }
        ObjectKey::Secret(id) => {
            if let Some(secret) = draft.secrets.get(id).cloned() {
                secrets::delete_at(draft, &secret, version);
            }
        }
        ObjectKey::App(id) => {
            if let Some(app) = draft.apps.get(id).cloned() {
                apps::delete_at(draft, &app, version, cause);
            }
        }
    }
}

#[cfg(test)]
mod tests;
