//! Recovering tenants. A restored hub may learn late that a tenant was deleted, or find that a
//! cluster has another tenant of the same name. Nothing may pass from one such tenant to the other.

use nomadpaas_shared::model::intent::{Body, Cause, Intent, ObjectKey};
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::model::{Generation, Version};
use nomadpaas_shared::names::{ClusterName, TenantName};
use uuid::Uuid;

use crate::model::{Draft, EventKind, NameHistory, TenantRecord, World};
use crate::rules::gitops::sources;
use crate::rules::recovery::merge;
use crate::rules::tenant_names::{edit, reissue};
use crate::rules::{apps, certificates, resources, secrets, tombstones};

/// Deletes what belonged to the tenant of this name that was deleted `at` that version, so that
/// none of it passes to the next.
pub fn end(draft: &mut Draft, name: &TenantName, at: Version) {
    let before = World::clone(draft);
    for secret in before.secrets_of(name).filter(|it| it.version < at) {
        secrets::delete_at(draft, secret, at);
    }
    for app in before.apps_of(name).filter(|app| !app.deleting && app.version < at) {
        apps::delete_at(draft, app, at, Cause::Purged);
    }
    resources::forget_data_of(draft, name);
    for certificate in before.certificates_of(name).filter(|it| it.version < at) {
        certificates::delete_at(draft, certificate, at);
    }
    sources::end_with_tenant(draft, name, at.content);
    tombstones::remove(draft, &ObjectKey::Tenant(name.clone()), [], at, Cause::Purged);
}

/// Whether a restored hub, not knowing that the tenant was `deleted`, has since accepted something
/// for it.
pub fn was_used_after(world: &World, name: &TenantName, deleted: Version) -> bool {
    let apps = world.live_apps_of(name).map(|app| app.version);
    let secrets = world.secrets_of(name).map(|it| it.version);
    let certificates = world.certificates_of(name).map(|it| it.version);
    apps.chain(secrets).chain(certificates).any(|version| version > deleted)
}

/// Applies a deletion that the hub learnt of late. The tenant stays, with only what it was given
/// after it was `deleted`.
pub fn renew(draft: &mut Draft, name: &TenantName, deleted: Version) {
    end(draft, name, deleted);
    if let Some(record) = draft.tenants.get(name).cloned() {
        let version = draft.generation().into();
        draft.put(TenantRecord { version, ..TenantRecord::clone(&record) });
    }
    let message = "the tenant had been deleted before the restore; it stays, with only what it \
                   was given since";
    draft.event(EventKind::HubConflict, name, message);
}

/// Checks which tenant an `intent` from `cluster` belongs to, and records a conflict if it is
/// another tenant of the same name. Returns whether the hub may go on to recover the intent.
pub fn admit(draft: &mut Draft, cluster: &ClusterName, intent: &Intent) -> bool {
    let (key, history) = (intent.key(), draft.name_histories.get(intent.key().tenant()).cloned());
    let Some(ours) = draft.live_tenant(key.tenant()).cloned() else { return true };
    let (id, name) = match &intent.body {
        Body::Tenant(theirs) => (Some(theirs.id), &theirs.name),
        Body::Removal(_) => return true,
        _ => (intent.owner, key.tenant()),
    };
    let Some(id) = id.filter(|id| *id != ours.tenant.id) else { return true };
    let lineage = history.as_ref().map(|it| &it.lineage);
    let deleted = merge::deleted(draft, &ObjectKey::Tenant(name.clone()));
    if lineage.is_some_and(|it| it.merged.contains(&id)) || Some(intent.version) <= deleted {
        return true;
    }
    if let Body::Tenant(theirs) = &intent.body
        && let Some(is_admitted) = resolve_conflict(draft, &ours, theirs, intent)
    {
        return is_admitted;
    }
    note_conflict(draft, cluster, name, id);
    false
}

/// Notes that `cluster` has the tenant `id` under a name that the hub has given to another.
pub fn note_conflict(draft: &mut Draft, cluster: &ClusterName, name: &TenantName, id: Uuid) {
    let is_other = draft.tenants.get(name).is_some_and(|it| !it.deleting && it.tenant.id != id);
    let is_merged =
        draft.name_histories.get(name).is_some_and(|it| it.lineage.merged.contains(&id));
    if !is_other || is_merged || draft.conflicting_tenant(name, cluster).is_some() {
        return;
    }
    edit(draft, name, None, |it| _ = it.name_conflicts.insert(cluster.clone(), id));
    tombstones::exclude_cluster(draft, name, cluster);
    let message = format!(
        "the cluster {cluster} has another tenant called {name}, with the id {id}. Its apps there \
         run on untouched. If the two are one, run `nomadpaas tenant merge {name}`"
    );
    draft.event(EventKind::HubConflict, name, message);
}

/// Resolves a conflict between two tenants of one name, and returns whether the intent is still to
/// be recovered. `None` if both must stay, because one would get what the other owns.
fn resolve_conflict(
    draft: &mut Draft,
    ours: &TenantRecord,
    theirs: &Tenant,
    intent: &Intent,
) -> Option<bool> {
    let (name, id) = (&theirs.name, ours.tenant.id);
    if intent.lineage.as_ref().is_some_and(|it| it.merged.contains(&id)) {
        edit(draft, name, None, |it| _ = it.lineage.merged.insert(theirs.id));
        if intent.version <= ours.version {
            reissue(draft, name);
        }
        return Some(true);
    }
    let ended = intent.since.filter(|it| it.content >= Generation::at(ours.tenant.created_at));
    let is_in_use = was_used_after(draft, name, ended.unwrap_or(Generation(0).into()));
    if is_in_use || ended.is_none() && theirs.created_at > ours.tenant.created_at {
        if let Some(ended) = ended {
            renew(draft, name, ended);
        }
        return None;
    }
    sources::end_with_tenant(draft, name, Generation(u64::MAX));
    draft.saw(intent.version.latest());
    draft.put(TenantRecord { tenant: theirs.clone(), version: intent.version, deleting: false });
    edit(draft, name, None, |it| {
        // Unless ours was deleted, it was created to replace the lost one and has only empty
        // namespaces, so the two are merged.
        let list = if ended.is_some() { &mut it.lineage.deleted } else { &mut it.lineage.merged };
        list.insert(id);
    });
    merge_history(draft, intent);
    if let Some(since) = intent.since {
        end(draft, name, since);
    }
    if intent.version <= ours.version {
        reissue(draft, name);
    }
    let message = format!("recovered the tenant {name}, in place of an empty one of the same name");
    draft.event(EventKind::HubMerge, name, message);
    Some(false)
}

/// Recovers the history of a tenant's name from the tenant's intent, or from its removal.
pub fn merge_history(draft: &mut Draft, intent: &Intent) {
    let (name, Some(theirs)) = (intent.key().tenant().clone(), &intent.lineage) else { return };
    edit(draft, &name, intent.owner, |NameHistory { id, lineage, .. }| {
        lineage.deleted.extend(&theirs.deleted);
        lineage.purged.extend(&theirs.purged);
        match &intent.body {
            Body::Tenant(tenant) if tenant.id == *id => {
                lineage.merged.extend(&theirs.merged);
                lineage.void_grants.extend(theirs.void_grants.iter().cloned());
            }
            Body::Removal(_) => {
                lineage.deleted.extend(intent.owner.iter().chain(&theirs.merged));
            }
            _ => {}
        }
    });
}
