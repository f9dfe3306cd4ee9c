//! Keeps tenants with the same name apart: a deleted one from its successor, and two that exist
//! side by side after a restore.

use std::collections::BTreeSet;

use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::model::Generation;
use nomadpaas_shared::model::intent::{Cause, ObjectKey, TenantHistory};
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::names::{AppId, TenantName};
use uuid::Uuid;

use super::{tenants, tombstones};
use crate::model::{
    App, Draft, EventKind, NameHistory, Refusal, Result, TenantRecord, World, remark,
};

/// Records that a new tenant has the name. It does not inherit mesh grants to a deleted one.
pub(super) fn begin(draft: &mut Draft, name: &TenantName, id: Uuid) {
    let mut lineage = TenantHistory::default();
    if let Some(last) = draft.name_histories.get(name) {
        lineage.deleted = &last.lineage.deleted | &last.lineage.merged;
        lineage.deleted.insert(last.id);
        lineage.purged.clone_from(&last.lineage.purged);
    } else if super::recovery::merge::deleted(draft, &ObjectKey::Tenant(name.clone())).is_some() {
        // Release 0.1.0 kept no id of a deleted tenant.
        lineage.deleted.insert(Uuid::nil());
    }
    if !lineage.deleted.is_empty() {
        let granting = draft.apps.values().filter(|app| grantees(app).contains(name));
        lineage.void_grants = granting.map(|app| app.id.clone()).collect();
    }
    draft.put(NameHistory { name: name.clone(), id, lineage, name_conflicts: [].into() });
}

/// Keeps the tenant's id for after its record is gone.
pub(super) fn note_deletion(draft: &mut Draft, name: &TenantName, cause: Cause) {
    edit(draft, name, None, |NameHistory { id, lineage, name_conflicts, .. }| {
        name_conflicts.clear();
        if cause == Cause::Purged {
            lineage.purged.extend(lineage.merged.iter().chain([&*id]));
        }
    });
}

/// Forgets each stale mesh grant that `app` has dropped, so that a later revision can grant access
/// to the new tenant of that name.
pub(super) fn note_grants(draft: &mut Draft, app: &App) {
    let is_void = |id: &AppId, it: &NameHistory| it.lineage.void_grants.contains(id);
    let ended = draft.name_histories.values().filter(|it| is_void(&app.id, it));
    let ended = ended.filter(|it| !grantees(app).contains(&it.name)).map(|it| it.name.clone());
    for name in ended.collect::<Vec<_>>() {
        edit(draft, &name, None, |it| _ = it.lineage.void_grants.remove(&app.id));
        reissue(draft, &name);
    }
}

/// A warning for each of the app's mesh grants whose tenant was deleted and created again.
pub(super) fn stale_grant_warnings(world: &World, app: &App) -> Vec<FieldNote> {
    let is_void = |name: &&TenantName| {
        world.name_histories.get(*name).is_some_and(|it| it.lineage.void_grants.contains(&app.id))
    };
    let warnings = grantees(app).into_iter().filter(is_void).map(|name| {
        remark(format!(
            "the mesh grant to {name} was for a deleted tenant of that name, and gives the new \
             one nothing; to grant it again, deploy once without the grant and then with it"
        ))
    });
    warnings.collect()
}

fn grantees(app: &App) -> BTreeSet<&TenantName> {
    let meshes = app.spec.every_component().filter_map(|it| it.mesh.as_ref());
    meshes.flat_map(|mesh| &mesh.allow).map(|grant| &grant.tenant).collect()
}

/// Merges the tenants that clusters have under this name into the hub's tenant. That keeps its id
/// and settings, and gets their apps, secrets and data.
pub fn merge(draft: &mut Draft, tenant: &str) -> Result<()> {
    let Tenant { name, created_at, .. } = &tenants::live(draft, tenant)?.tenant.clone();
    if draft.name_histories.get(name).is_none_or(|it| it.name_conflicts.is_empty()) {
        return Err(Refusal::Conflict.because(format!("no cluster has another tenant {name}")));
    }
    if let Some(app) = draft.apps_of(name).find(|app| app.deleting) {
        let detail = format!("{} is being deleted; try again when that is done", app.id);
        return Err(Refusal::Conflict.because(detail));
    }
    // What was deleted in this tenant must not delete the other's objects of the same names.
    tombstones::limit_to_named_clusters(draft, name, Generation::at(*created_at).into());
    edit(draft, name, None, |it| {
        it.lineage.merged.extend(std::mem::take(&mut it.name_conflicts).values());
    });
    reissue(draft, name);
    draft.event(EventKind::TenantMerge, name, format!("merged the tenants called {name}"));
    Ok(())
}

/// Gives the tenant a new version, so that its clusters are sent its changed history.
pub fn reissue(draft: &mut Draft, name: &TenantName) {
    if let Some(record) = draft.live_tenant(name).cloned() {
        let version = draft.generation().into();
        draft.put(TenantRecord { version, ..TenantRecord::clone(&record) });
    }
}

/// Changes the history of a name. `last` is the id to record if the hub has no tenant of this name.
pub fn edit(
    draft: &mut Draft,
    name: &TenantName,
    last: Option<Uuid>,
    change: impl FnOnce(&mut NameHistory),
) {
    let live = draft.tenants.get(name).map(|it| it.tenant.id);
    let Some(id) = live.or(last).or_else(|| draft.owner_id(name)) else { return };
    let known =
        draft.name_histories.get(name).map(|it| (it.lineage.clone(), it.name_conflicts.clone()));
    let (lineage, name_conflicts) = known.unwrap_or_default();
    let mut history = NameHistory { name: name.clone(), id, lineage, name_conflicts };
    change(&mut history);
    draft.put(history);
}

#[cfg(test)]
mod tests;
