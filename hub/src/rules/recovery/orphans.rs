//! Orphans: objects that a cluster has, and that a restored hub does not place there.

use std::sync::Arc;

use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::app::Topology;
use nomadpaas_shared::model::intent::{AppIntent, Body, Cause, Intent, ObjectKey};
use nomadpaas_shared::model::signed::Verified;
use nomadpaas_shared::names::{AppId, ClusterName, EnvId};
use nomadpaas_shared::wire::Digest;

use crate::model::{App, Draft, EventKind, Keys, World};
use crate::rules::recovery::old_copies;
use crate::rules::recovery::source::RevisionSource;
use crate::rules::{intents, tombstones};

/// Handles an intent that the hub does not want on `cluster`. If someone deleted the object, the
/// deletion is extended to this cluster. The hub never invents a removal.
pub fn settle(draft: &mut Draft, keys: &Keys, cluster: &ClusterName, cached: &Verified) {
    let key = cached.key();
    let deleted = super::merge::deleted(draft, &key).filter(|deleted| *deleted > cached.version);
    if let Some(deleted) = deleted {
        let mut others = draft.tombstones[&key].clusters.values();
        let same = others.find(|removed| removed.version == deleted);
        let cause = same.map_or(Cause::Deleted, |removed| removed.cause);
        tombstones::remove(draft, &key, [cluster], deleted, cause);
        let message = format!("extended the deletion of {key} to the cluster {cluster}");
        draft.event(EventKind::HubMerge, &key, message);
    } else if let Body::Removal(removal) = &cached.body {
        tombstones::remove(draft, &key, [cluster], cached.version, removal.cause);
        super::merge::keep_forced(draft, removal, cached.version);
    } else {
        settle_revision(draft, keys, cluster, cached);
    }
}

/// Handles the clusters that ran an app `before`, and that its recovered revision leaves out.
pub fn settle_left_out(
    draft: &mut Draft,
    keys: &Keys,
    before: &World,
    id: &AppId,
    holder: &ClusterName,
) {
    let Some(old) = before.live_app(id) else { return };
    let key = ObjectKey::App(id.clone());
    for cluster in before.placement(old).clusters().into_iter().filter(|it| *it != holder) {
        let ran = intents::wanted(before, cluster, &key);
        if let Some(ran) = ran.filter(|ran| is_unaccounted(draft, cluster, &key, ran.version())) {
            settle_revision(draft, keys, cluster, &ran.intent(keys, before, &key, cluster));
        }
    }
}

/// Handles a revision on a cluster where the hub does not place it. The hub's labels may be as old
/// as its backup, so it becomes an old copy, to be removed later, only if the app is known to have
/// been moved. Otherwise it is left running and reported.
fn settle_revision(draft: &mut Draft, keys: &Keys, cluster: &ClusterName, cached: &Intent) {
    let Body::App(AppIntent { id, .. }) = &cached.body else { return };
    let was_moved = |app: &&Arc<App>| {
        app.old_copies.on(cluster).is_some()
            || was_deselected(draft, app, cluster, cached.version)
            || is_excluded_by_tenant(draft, app, cluster, cached.version)
            || RevisionSource::of(keys, id, &app.source).is_ok_and(|source| {
                let by_choice = source.chosen.iter().flat_map(|choice| &choice.leaving);
                source.leaving.iter().chain(by_choice).any(|name| name == cluster)
            })
    };
    if let Some(app) = draft.live_app(id).filter(was_moved).cloned() {
        old_copies::adopt_old_copy(draft, &app, cluster, cached);
    } else {
        let message = format!(
            "a revision is left running on the cluster {cluster}, where the hub does not place the \
             app; deploy there to take it over"
        );
        draft.event(EventKind::HubOrphan, id, message);
    }
}

/// Whether the tenant's settings exclude the cluster, and are newer than what it holds.
fn is_excluded_by_tenant(world: &World, app: &App, cluster: &ClusterName, cached: Version) -> bool {
    world.tenants.get(&app.id.tenant).is_some_and(|record| {
        !record.tenant.placement.allows(cluster) && record.version.content > cached.latest()
    })
}

/// Whether each selector fails on a label that was edited after both `cached` and the app's revision.
fn was_deselected(world: &World, app: &App, cluster: &ClusterName, cached: Version) -> bool {
    let Some(cluster) = world.clusters.get(cluster) else { return false };
    let Some(history) = world.histories.get(&cluster.id) else { return false };
    let since = cached.placement.max(app.version.content);
    let fails = |(key, value): (&String, &String)| {
        cluster.labels.get(key) != Some(value) && history.labelled.get(key) > Some(&since)
    };
    let topologies = app.spec.delivery.topologies();
    let mut selectors =
        topologies.filter_map(|Topology { selector, .. }| selector.as_ref()).peekable();
    selectors.peek().is_some() && selectors.all(|selector| selector.iter().any(fails))
}

/// The secrets that `cluster` holds for an environment of which it has no app.
pub fn unneeded_secrets(world: &World, cluster: &ClusterName, cached: &Digest) -> Vec<ObjectKey> {
    let has_orphan = |env: &EnvId| {
        cached.iter().any(|(key, version)| {
            matches!(key, ObjectKey::App(id) if id.env_id() == *env)
                && is_unaccounted(world, cluster, key, *version)
        })
    };
    let unneeded = cached.iter().filter(|(key, version)| {
        let ObjectKey::Secret(id) = key else { return false };
        world.conflicting_tenant(&id.env.tenant, cluster).is_none()
            && world.secrets.get(id).is_some_and(|secret| secret.version >= **version)
            && is_unaccounted(world, cluster, key, **version)
            && !has_orphan(&id.env)
    });
    unneeded.map(|(key, _)| key.clone()).collect()
}

/// Removes the [`unneeded_secrets`] from `cluster`. That is safe even if the agent's list is
/// incomplete: the hub keeps the values, and a cluster keeps a secret for as long as an app there
/// reads it.
pub fn withdraw_secrets(draft: &mut Draft, cluster: &ClusterName, cached: &Digest) {
    for key in unneeded_secrets(draft, cluster, cached) {
        if let Some(newest) = super::merge::newest(draft, &key) {
            let version = newest.placed_at(draft.generation());
            tombstones::remove(draft, &key, [cluster], version, Cause::Moved);
        }
    }
}

/// Whether the hub has nothing for `cluster` that confirms or replaces this version of `key`.
fn is_unaccounted(world: &World, cluster: &ClusterName, key: &ObjectKey, version: Version) -> bool {
    intents::wanted(world, cluster, key).map(intents::Wanted::version) < Some(version)
}
