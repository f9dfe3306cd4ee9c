//! Old copies on a restored hub, which learns of them from the clusters that run them.

use std::collections::BTreeSet;

use nomadpaas_shared::model::Generation;
use nomadpaas_shared::model::intent::{AppIntent, Body, Intent};
use nomadpaas_shared::names::ClusterName;

use crate::model::{App, Draft, EarlierRevision, World};
use crate::rules::placement::{has, update};

/// Records what `cluster` holds as its old copy of the whole app.
pub fn adopt_old_copy(draft: &mut Draft, app: &App, cluster: &ClusterName, cached: &Intent) {
    let Intent { version, is_rollback, body: Body::App(intent), .. } = cached else { return };
    let secrets = draft.placement(app).old_secrets(cluster).cloned().collect();
    let (version, intent, is_rollback) = (*version, intent.clone(), *is_rollback);
    let share = EarlierRevision { version, intent, is_rollback, secrets };
    let mut next = app.clone();
    next.old_copies.insert(cluster, share, true);
    next.old_copies.tidy(&app.inline_secrets());
    update::announce_old_copies(draft, app, &next);
    draft.put(next);
}

/// Empties each old copy that `cluster` has gained since `before` through recovered labels, so that
/// the cluster's next report fills it in.
///
/// The hub computed those copies from labels that were out of date. Sending one could replace the
/// real old copy, or start the app again after the cluster has removed it.
pub fn await_report(draft: &mut Draft, before: &World, cluster: &ClusterName) {
    for app in World::clone(draft).apps.values() {
        let is_new = !before.apps.get(&app.id).is_some_and(|old| old.is_leaving(cluster));
        let copy = app.old_copies.on(cluster).filter(|copy| copy.is_whole && is_new);
        let Some(copy) = copy else { continue };
        let mut share = EarlierRevision { version: Generation(0).into(), ..copy.share.clone() };
        share.intent.components.clear();
        let mut next = App::clone(app);
        next.old_copies.insert(cluster, share, true);
        next.old_copies.tidy(&app.inline_secrets());
        draft.put(next);
    }
}

/// Records an old copy for each cluster in `leaving` that keeps the app and loses only some of its
/// components, unless the hub knows of one.
///
/// Such a cluster has the app's newest version, so the hub would never ask what it runs. The hub
/// knows the components only for `holder`, which the intent came from. Another cluster gets an
/// empty copy, and when that ends, the app is sent there again without the components that moved.
pub fn restore_partial_copies(
    draft: &mut Draft,
    leaving: &BTreeSet<ClusterName>,
    (holder, cached): (&ClusterName, &AppIntent),
) {
    let world = World::clone(draft);
    let Some(app) = world.apps.get(&cached.id).filter(|app| app.active_rollout().is_none()) else {
        return;
    };
    let (placement, mut next) = (world.placement(app).once_settled(), App::clone(app));
    for cluster in leaving {
        let staying = placement.parts_on(cluster);
        if staying.is_empty() || (cluster != holder && app.old_copies.on(cluster).is_some()) {
            continue;
        }
        let mut intent = cached.clone();
        intent.components.retain(|it| cluster == holder && !has(&staying, &it.name));
        if intent.components.is_empty() {
            let clusters = placement.clusters().into_iter().cloned();
            next.old_copies.destinations.extend(clusters);
        }
        next.old_copies.insert(cluster, EarlierRevision::new(app.version, intent), false);
    }
    next.old_copies.tidy(&app.inline_secrets());
    draft.put(next);
}
