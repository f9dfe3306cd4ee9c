//! Puts a revision on its clusters, and takes an app off them.

use std::collections::BTreeSet;
use std::sync::Arc;

use nomadpaas_shared::model::intent::{AppIntent, Cause, ObjectKey};
use nomadpaas_shared::model::{Generation, Version};
use nomadpaas_shared::names::{AppId, ClusterName};

use super::{retry, rollouts, unplaced};
use crate::error::Result;
use crate::pki::Keys;
use crate::placement::Transition;
use crate::service::source::Source;
use crate::service::{classes, moves, placing, removals, resources, secrets};
use crate::state::{About, App, Draft, World};

/// A cluster that waits for quota does not stand in the way of a new revision for the others.
pub(super) fn still_withheld(world: &World, app: &App) -> BTreeSet<ClusterName> {
    let previous = world.apps.get(&app.id).filter(|old| !old.deleting);
    let withheld = previous.into_iter().flat_map(|old| &old.withheld);
    withheld.filter(|name| !world.placement(app).due(name).is_empty()).cloned().collect()
}

/// The clusters that `old` is assigned to and `new` is not. Old copies do not count on either side.
pub(super) fn clusters_left(world: &World, old: &App, new: &App) -> Vec<ClusterName> {
    let [old, new] = [old, new].map(|app| world.placement(app).without_old_copies());
    old.clusters().into_iter().filter(|name| !new.includes(name)).cloned().collect()
}

/// Makes `app` the newest revision. The clusters that it has `left`, and those that some of its
/// components move away from, keep an old copy until it is healthy.
pub(super) fn install(draft: &mut Draft, mut app: App, left: &[ClusterName]) {
    let (key, env, before) = (ObjectKey::App(app.id.clone()), app.id.env_id(), World::clone(draft));
    let previous = before.apps.get(&app.id);
    let live = previous.filter(|old| !old.deleting).map(|old| before.placement(old));
    let transition = live.map(|old| Transition { before: old, after: before.placement(&app) });
    app.old_copies = transition.map(|it| it.by_revision(left)).unwrap_or_default();
    let (app, world) = (draft.put(app), World::clone(draft));
    crate::service::ancestry::note_grants(draft, &app);
    let placement = world.placement(&app);
    removals::supersede(draft, &key, &placement.without_old_copies().clusters(), app.version);
    let emptied = left.iter().filter(|name| !placement.includes(name));
    removals::remove(draft, &key, emptied, app.version, Cause::Moved);
    if let Some(previous) = previous {
        placing::announce_old_copies(draft, previous, &app);
        let dropped = &previous.inline_secrets() - &app.inline_secrets();
        secrets::inline::discard(draft, previous, dropped, app.version);
    }
    secrets::reach::recall(draft, &env);
}

/// Takes back a revision, or a placement of one, that `holder` has and the hub has lost.
///
/// The hub's labels may be as old as its backup. So a cluster that a selector no longer picks loses
/// the app only if someone saw to that after this revision was placed.
pub(in crate::service) fn take_back(
    draft: &mut Draft,
    keys: &Keys,
    holder: &ClusterName,
    intent: &AppIntent,
    version: Version,
) -> Result<()> {
    let (id, world) = (&intent.id, World::clone(draft));
    let source = Source::of(keys, id, &intent.source)?;
    let (file, Source { domain, chosen, gated, restores, class, mut leaving, .. }) =
        (source.file()?, source);
    leaving.extend(chosen.iter().flat_map(|choice| choice.leaving.clone()));
    let chosen = chosen.map(|choice| choice.moved_to(&choice.cluster));
    if let Some(class) = class {
        classes::take_back(draft, &class);
    }
    let (previous, held) = (world.apps.get(id), version);
    // A cluster that has only some of a revision's components has them under a lower version.
    let version = gated.map_or(held, |whole| held.max(whole.into()));
    draft.saw(version.content);
    let mut app = unplaced(draft, id.clone(), file.in_env(&id.env), &domain, version)?;
    (app.chosen, app.source, app.restores) = (chosen, intent.source.clone(), restores);
    let next = previous.map(|old| old.newest());
    let next = next.map_or(1, |old| old.revision + u32::from(old.spec != app.spec));
    app.revision = intent.revision.max(next);
    app.withheld = still_withheld(&world, &app);
    app.withheld.remove(holder);
    rollouts::take_back(draft, &mut app, gated.is_some(), (holder, intent, held));

    let mut left = Vec::new();
    if let Some(old) = previous.filter(|old| !old.deleting) {
        app.version = version.placed_at(version.placement.max(old.version.placement));
        let new = world.placement(&app);
        left = clusters_left(&world, old, &app);
        left.retain(|name| !new.could_include(name) || leaving.contains(name));
        let tombstone = world.tombstones.get(&ObjectKey::App(id.clone()));
        let later = tombstone.into_iter().flat_map(|it| &it.clusters).filter(|(name, removed)| {
            removed.version.placement > version.placement && !new.includes(name)
        });
        left.extend(later.map(|(name, _)| name.clone()));
    }
    // Going back may have undone values that this revision kept, and so has no newer secret for.
    let has_gone_back =
        |old: &Arc<App>| old.restores.is_some() && old.version.content < version.content;
    if previous.is_some_and(has_gone_back) {
        let content = Generation(version.content.0 - 1);
        if let Err(error) = retry::give_secrets(draft, keys, (id, file.in_env(&id.env)), content) {
            tracing::warn!("cannot give {id} its inline secrets again: {error}");
        }
    }
    install(draft, app, &left);
    moves::restore_partial_copies(draft, &leaving, (holder, intent));
    Ok(())
}

pub fn delete(draft: &mut Draft, id: &AppId, with_volumes: bool) -> Result<Arc<App>> {
    let app = draft.app(id)?;
    resources::check_is_app(&app)?;
    if app.deleting && (!with_volumes || removals::is_purging(draft, id)) {
        return Ok(app);
    }
    let (cause, message) = if with_volumes {
        (Cause::Purged, "deleting the app and its volumes")
    } else {
        (Cause::Deleted, "deleting the app")
    };
    draft.event("app.delete", About::App(id), message);
    let version = draft.generation().into();
    let deleting = delete_at(draft, &app, version, cause);
    placing::admit(draft, &id.tenant);
    Ok(deleting)
}

/// Lets the app's removals go past their clusters' deletion budgets.
pub fn force_removals(draft: &mut Draft, id: &AppId) {
    let app = ObjectKey::App(id.clone());
    if !removals::force(draft, |key, _| *key == app).is_empty() {
        let message = "the app's removal goes ahead whatever the deletion budgets";
        draft.event("removals.force", About::App(id), message);
    }
}

pub(in crate::service) fn delete_at(
    draft: &mut Draft,
    app: &App,
    version: Version,
    cause: Cause,
) -> Arc<App> {
    let (key, world) = (ObjectKey::App(app.id.clone()), World::clone(draft));
    let cause = resources::settle_data(draft, app, cause);
    let mut clusters = world.placement(app).clusters();
    // A cluster that the app is still leaving learns of its end too. Volumes stay behind for good.
    let left = world.tombstones.get(&key).into_iter().flat_map(|it| &it.clusters);
    let left = left.filter(|(_, removed)| cause == Cause::Purged || !removed.confirmed);
    clusters.extend(left.map(|(name, _)| name));
    let deleting = draft.put(App { deleting: true, withheld: BTreeSet::new(), ..app.clone() });
    removals::remove(draft, &key, clusters, version, cause);
    deleting
}
