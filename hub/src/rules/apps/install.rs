//! Puts a revision on its clusters, and takes an app off them.

use std::collections::BTreeSet;
use std::sync::Arc;

use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::{Cause, ObjectKey};
use nomadpaas_shared::names::{AppId, ClusterName};

use crate::model::{App, Draft, EventKind, Result, World};
use crate::rules::placement::{Transition, update};
use crate::rules::{resources, secrets, tombstones};

/// The clusters that waited for quota under the last revision, and still do under `app`. They do
/// not block a deploy to the others.
pub fn still_withheld(world: &World, app: &App) -> BTreeSet<ClusterName> {
    let previous = world.live_app(&app.id);
    let withheld = previous.into_iter().flat_map(|old| &old.withheld);
    withheld.filter(|name| !world.placement(app).due(name).is_empty()).cloned().collect()
}

/// The clusters that `old` is assigned to and `new` is not. Old copies do not count on either side.
pub fn clusters_left(world: &World, old: &App, new: &App) -> Vec<ClusterName> {
    let [old, new] = [old, new].map(|app| world.placement(app).without_old_copies());
    old.clusters().into_iter().filter(|name| !new.includes(name)).cloned().collect()
}

/// Makes `app` the newest revision. The clusters that it has `left`, and those that some of its
/// components move away from, keep an old copy until it is healthy.
pub fn install(draft: &mut Draft, mut app: App, left: &[ClusterName]) {
    let (key, env, before) = (ObjectKey::App(app.id.clone()), app.id.env_id(), World::clone(draft));
    let previous = before.apps.get(&app.id);
    let live = previous.filter(|old| !old.deleting).map(|old| before.placement(old));
    let transition = live.map(|old| Transition { before: old, after: before.placement(&app) });
    app.old_copies = transition.map(|it| it.by_revision(left)).unwrap_or_default();
    let (app, world) = (draft.put(app), World::clone(draft));
    crate::rules::tenant_names::note_grants(draft, &app);
    let placement = world.placement(&app);
    tombstones::supersede(draft, &key, &placement.without_old_copies().clusters(), app.version);
    let emptied = left.iter().filter(|name| !placement.includes(name));
    tombstones::remove(draft, &key, emptied, app.version, Cause::Moved);
    if let Some(previous) = previous {
        update::announce_old_copies(draft, previous, &app);
        let dropped = &previous.inline_secrets() - &app.inline_secrets();
        secrets::inline::discard(draft, previous, dropped, app.version);
    }
    secrets::reach::resend(draft, &env);
}

pub fn delete(draft: &mut Draft, id: &AppId, with_volumes: bool) -> Result<Arc<App>> {
    let app = draft.app(id)?;
    resources::check_is_app(&app)?;
    if app.deleting && (!with_volumes || tombstones::is_purging(draft, id)) {
        return Ok(app);
    }
    let (cause, message) = if with_volumes {
        (Cause::Purged, "deleting the app and its volumes")
    } else {
        (Cause::Deleted, "deleting the app")
    };
    Ok(begin_deletion(draft, &app, cause, message))
}

/// Deletes an app or a claim that has passed the checks of its kind, and frees its quota.
pub fn begin_deletion(draft: &mut Draft, app: &App, cause: Cause, message: &str) -> Arc<App> {
    draft.event(EventKind::Delete(app.kind()), &app.id, message);
    let version = draft.generation().into();
    let deleting = delete_at(draft, app, version, cause);
    update::admit(draft, &app.id.tenant);
    deleting
}

/// Lets the app's removals go past their clusters' deletion budgets.
pub fn force_removals(draft: &mut Draft, id: &AppId) {
    let app = ObjectKey::App(id.clone());
    if !tombstones::force(draft, |key, _| *key == app).is_empty() {
        let message = "the app's removal goes ahead regardless of the deletion budgets";
        draft.event(EventKind::RemovalsForce, id, message);
    }
}

pub fn delete_at(draft: &mut Draft, app: &App, version: Version, cause: Cause) -> Arc<App> {
    let (key, world) = (ObjectKey::App(app.id.clone()), World::clone(draft));
    let cause = resources::record_claim_data(draft, app, cause);
    let mut clusters = world.placement(app).clusters();
    // Include the clusters that the app is still being removed from. A purge also goes to those
    // that it left earlier, since its volumes are still there.
    let left = world.tombstones.get(&key).into_iter().flat_map(|it| &it.clusters);
    let left = left.filter(|(_, removed)| cause == Cause::Purged || !removed.confirmed);
    clusters.extend(left.map(|(name, _)| name));
    let deleting = draft.put(App { deleting: true, withheld: BTreeSet::new(), ..app.clone() });
    tombstones::remove(draft, &key, clusters, version, cause);
    deleting
}
