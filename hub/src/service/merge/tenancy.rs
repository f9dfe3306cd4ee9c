//! A tenant's deletion, learnt of late. It ends what was older, and nothing that came after.

use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::{Cause, ObjectKey};
use nomadpaas_shared::names::TenantName;

use crate::gitops::sources;
use crate::service::{apps, certificates, removals, resources, secrets};
use crate::state::{About, Draft, TenantRecord, World};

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
    removals::remove(draft, &ObjectKey::Tenant(name.clone()), [], at, Cause::Purged);
}

/// Whether a restored hub, not knowing that the tenant was `deleted`, has since accepted something
/// for it.
pub fn was_used_after(world: &World, name: &TenantName, deleted: Version) -> bool {
    let apps = world.apps_of(name).filter(|app| !app.deleting).map(|app| app.version);
    let secrets = world.secrets_of(name).map(|it| it.version);
    let certificates = world.certificates_of(name).map(|it| it.version);
    apps.chain(secrets).chain(certificates).any(|version| version > deleted)
}

/// Has the tenant begin again after it was `deleted`, with only what it was given since.
pub fn renew(draft: &mut Draft, name: &TenantName, deleted: Version) {
    end(draft, name, deleted);
    if let Some(record) = draft.tenants.get(name).cloned() {
        let version = draft.generation().into();
        draft.put(TenantRecord { version, ..TenantRecord::clone(&record) });
    }
    let message = "the tenant had been deleted before the restore; it stays, with only what it \
                   was given since";
    draft.event("hub.clash", About::Tenant(name), message);
}
