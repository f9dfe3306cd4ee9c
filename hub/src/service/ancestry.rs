//! Keeps tenants of one name apart: a deleted one from the next, and two that a restore has made.

use std::collections::BTreeSet;

use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::model::Generation;
use nomadpaas_shared::model::intent::{Body, Cause, Intent, Lineage, ObjectKey};
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::names::{AppId, ClusterName, TenantName};
use nomadpaas_shared::oam::Location;
use uuid::Uuid;

use super::merge::tenancy;
use super::{merge, removals, tenants};
use crate::error::{Refusal, Result, note};
use crate::gitops::sources;
use crate::state::{About, Ancestry, App, Draft, TenantRecord, World};

/// Gives the name to a new tenant.
pub(super) fn begin(draft: &mut Draft, name: &TenantName, id: Uuid) {
    let mut lineage = Lineage::default();
    if let Some(last) = draft.ancestries.get(name) {
        lineage.deleted = &last.lineage.deleted | &last.lineage.merged;
        lineage.deleted.insert(last.id);
        lineage.purged.clone_from(&last.lineage.purged);
    } else if merge::deleted(draft, &ObjectKey::Tenant(name.clone())).is_some() {
        // Release 0.1.0 kept no id of a deleted tenant.
        lineage.deleted.insert(Uuid::nil());
    }
    if !lineage.deleted.is_empty() {
        let granting = draft.apps.values().filter(|app| grantees(app).contains(name));
        lineage.void_grants = granting.map(|app| app.id.clone()).collect();
    }
    draft.put(Ancestry { name: name.clone(), id, lineage, namesakes: [].into() });
}

/// Keeps the tenant's id for after its record is gone.
pub(super) fn note_deletion(draft: &mut Draft, name: &TenantName, cause: Cause) {
    edit(draft, name, None, |Ancestry { id, lineage, namesakes, .. }| {
        namesakes.clear();
        if cause == Cause::Purged {
            lineage.purged.extend(lineage.merged.iter().chain([&*id]));
        }
    });
}

/// A revision without its grant to a deleted tenant may give a new one later.
pub(super) fn note_grants(draft: &mut Draft, app: &App) {
    let is_void = |id: &AppId, it: &Ancestry| it.lineage.void_grants.contains(id);
    let ended = draft.ancestries.values().filter(|it| is_void(&app.id, it));
    let ended = ended.filter(|it| !grantees(app).contains(&it.name)).map(|it| it.name.clone());
    for name in ended.collect::<Vec<_>>() {
        edit(draft, &name, None, |it| _ = it.lineage.void_grants.remove(&app.id));
        reissue(draft, &name);
    }
}

/// One for each tenant that the app's grants name, and that was made again since.
pub(super) fn void_grant_warnings(world: &World, app: &App) -> Vec<FieldNote> {
    let is_void = |name: &&TenantName| {
        world.ancestries.get(*name).is_some_and(|it| it.lineage.void_grants.contains(&app.id))
    };
    let warnings = grantees(app).into_iter().filter(is_void).map(|name| {
        let detail = format!(
            "the mesh grant to {name} was for a deleted tenant of that name, and gives the new one \
             nothing; to grant it anew, deploy once without it"
        );
        note(Location::default(), detail)
    });
    warnings.collect()
}

fn grantees(app: &App) -> BTreeSet<&TenantName> {
    let meshes = app.spec.every_component().filter_map(|it| it.mesh.as_ref());
    meshes.flat_map(|mesh| &mesh.allow).map(|grant| &grant.tenant).collect()
}

/// Says that the tenants of this name on the clusters and at the hub are one. The hub's id and
/// settings stay, and it gets the others' apps, secrets and data.
pub fn merge(draft: &mut Draft, tenant: &str) -> Result<()> {
    let Tenant { name, created_at, .. } = &tenants::live(draft, tenant)?.tenant.clone();
    if draft.ancestries.get(name).is_none_or(|it| it.namesakes.is_empty()) {
        return Err(Refusal::Conflict.because(format!("no cluster has another tenant {name}")));
    }
    if let Some(app) = draft.apps_of(name).find(|app| app.deleting) {
        let detail = format!("{} is being deleted; try again when that is done", app.id);
        return Err(Refusal::Conflict.because(detail));
    }
    // Nobody has deleted the other tenant's objects of the same names.
    removals::confine(draft, name, Generation::at(*created_at).into());
    edit(draft, name, None, |it| {
        it.lineage.merged.extend(std::mem::take(&mut it.namesakes).values());
    });
    reissue(draft, name);
    draft.event("tenant.merge", About::Tenant(name), format!("merged the tenants called {name}"));
    Ok(())
}

/// Sees whose `intent` is, which `cluster` holds. Returns whether the hub may take it in as usual.
pub(super) fn admit(draft: &mut Draft, cluster: &ClusterName, intent: &Intent) -> bool {
    let (key, ancestry) = (intent.key(), draft.ancestries.get(intent.key().tenant()).cloned());
    let Some(ours) = draft.tenants.get(key.tenant()).filter(|it| !it.deleting).cloned() else {
        return true;
    };
    let (id, name) = match &intent.body {
        Body::Tenant(theirs) => (Some(theirs.id), &theirs.name),
        Body::Removal(_) => return true,
        _ => (intent.owner, key.tenant()),
    };
    let Some(id) = id.filter(|id| *id != ours.tenant.id) else { return true };
    let lineage = ancestry.as_ref().map(|it| &it.lineage);
    let deleted = merge::deleted(draft, &ObjectKey::Tenant(name.clone()));
    if lineage.is_some_and(|it| it.merged.contains(&id)) || Some(intent.version) <= deleted {
        return true;
    }
    if let Body::Tenant(theirs) = &intent.body
        && let Some(is_admitted) = meet(draft, &ours, theirs, intent)
    {
        return is_admitted;
    }
    note_namesake(draft, cluster, name, id);
    false
}

/// Notes that `cluster` has the tenant `id` under a name that the hub has given to another.
pub(super) fn note_namesake(draft: &mut Draft, cluster: &ClusterName, name: &TenantName, id: Uuid) {
    let is_other = draft.tenants.get(name).is_some_and(|it| !it.deleting && it.tenant.id != id);
    let is_merged = draft.ancestries.get(name).is_some_and(|it| it.lineage.merged.contains(&id));
    if !is_other || is_merged || draft.namesake(name, cluster).is_some() {
        return;
    }
    edit(draft, name, None, |it| _ = it.namesakes.insert(cluster.clone(), id));
    removals::spare(draft, name, cluster);
    let message = format!(
        "the cluster {cluster} has another tenant called {name}, with the id {id}. Its apps there \
         run on untouched. If the two are one, run `nomadpaas tenant merge {name}`"
    );
    draft.event("hub.clash", About::Tenant(name), message);
}

/// Settles two tenants of one name, unless that would give one of them what the other owns.
fn meet(draft: &mut Draft, ours: &TenantRecord, theirs: &Tenant, intent: &Intent) -> Option<bool> {
    let (name, id) = (&theirs.name, ours.tenant.id);
    if intent.lineage.as_ref().is_some_and(|it| it.merged.contains(&id)) {
        edit(draft, name, None, |it| _ = it.lineage.merged.insert(theirs.id));
        if intent.version <= ours.version {
            reissue(draft, name);
        }
        return Some(true);
    }
    let ended = intent.since.filter(|it| it.content >= Generation::at(ours.tenant.created_at));
    let is_in_use = tenancy::was_used_after(draft, name, ended.unwrap_or(Generation(0).into()));
    if is_in_use || ended.is_none() && theirs.created_at > ours.tenant.created_at {
        if let Some(ended) = ended {
            tenancy::renew(draft, name, ended);
        }
        return None;
    }
    sources::end_with_tenant(draft, name, Generation(u64::MAX));
    draft.saw(intent.version.latest());
    draft.put(TenantRecord { tenant: theirs.clone(), version: intent.version, deleting: false });
    edit(draft, name, None, |it| {
        // A tenant that was made to stand in for a lost one has only its empty namespaces.
        let fate = if ended.is_some() { &mut it.lineage.deleted } else { &mut it.lineage.merged };
        fate.insert(id);
    });
    absorb(draft, intent);
    if let Some(since) = intent.since {
        tenancy::end(draft, name, since);
    }
    if intent.version <= ours.version {
        reissue(draft, name);
    }
    let message = format!("took back the tenant {name}, in place of another that had nothing");
    draft.event("hub.merge", About::Tenant(name), message);
    Some(false)
}

/// Takes back what a tenant's intent, or its removal, says of the tenants of its name.
pub(super) fn absorb(draft: &mut Draft, intent: &Intent) {
    let (name, Some(theirs)) = (intent.key().tenant().clone(), &intent.lineage) else { return };
    edit(draft, &name, intent.owner, |Ancestry { id, lineage, .. }| {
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

/// The clusters hear of a change of lineage with a new version of the tenant.
fn reissue(draft: &mut Draft, name: &TenantName) {
    if let Some(record) = draft.tenants.get(name).filter(|it| !it.deleting).cloned() {
        let version = draft.generation().into();
        draft.put(TenantRecord { version, ..TenantRecord::clone(&record) });
    }
}

/// `last` is the id to remember if the hub has no tenant of this name.
fn edit(
    draft: &mut Draft,
    name: &TenantName,
    last: Option<Uuid>,
    change: impl FnOnce(&mut Ancestry),
) {
    let live = draft.tenants.get(name).map(|it| it.tenant.id);
    let Some(id) = live.or(last).or_else(|| draft.owner_id(name)) else { return };
    let blank =
        || Ancestry { name: name.clone(), id, lineage: Lineage::default(), namesakes: [].into() };
    let known = draft.ancestries.get(name).map_or_else(blank, |it| Ancestry::clone(it));
    let mut ancestry = Ancestry { id, ..known };
    change(&mut ancestry);
    draft.put(ancestry);
}

#[cfg(test)]
mod tests;
