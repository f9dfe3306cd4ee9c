//! Updates apps' placements after a change to a cluster or a tenant.
//!
//! None of this makes a revision. It raises only an app's placement generation, and not its
//! content's. So changing a cluster's labels after a restore never redeploys an older revision.

use std::collections::BTreeSet;
use std::sync::Arc;

use nomadpaas_shared::model::intent::{Cause, ObjectKey};
use nomadpaas_shared::names::{ClusterName, TenantName};

use crate::model::{App, Cluster, Draft, EventKind, World, some_of};
use crate::rules::placement::{Placement, Transition, demand, is_countable, outline};
use crate::rules::{quotas, secrets, tombstones};

/// How one revision's clusters change.
#[derive(Default)]
struct ClusterChanges<'a> {
    gained: BTreeSet<&'a ClusterName>,
    lost: BTreeSet<&'a ClusterName>,
    /// Some cluster keeps the app, with other components or overrides.
    is_reshaped: bool,
}

/// Stores a new or changed cluster, and decides again what runs there, and only there.
pub fn change_cluster(draft: &mut Draft, cluster: Cluster) -> Arc<Cluster> {
    let before = World::clone(draft);
    let cluster = draft.put(cluster);
    for tenant in before.tenants.keys() {
        follow(draft, &before, tenant, &[&cluster.name]);
    }
    cluster
}

/// Moves the tenant's apps to where they now belong, as far as `clusters` are concerned.
pub fn follow(draft: &mut Draft, before: &World, tenant: &TenantName, clusters: &[&ClusterName]) {
    let after = World::clone(draft);
    let has_quota = quotas::limits(&after, tenant).limits_compute();
    for app in after.live_apps_of(tenant) {
        let (old, new) =
            (before.placement(app).once_settled(), after.placement(app).once_settled());
        let (mut changes, mut withheld) = (ClusterChanges::default(), app.withheld.clone());
        for &name in clusters {
            let (had, due) = (old.parts_on(name), new.due(name));
            match (had.is_empty(), due.is_empty()) {
                (true, true) => _ = withheld.remove(name),
                (true, false) if has_quota || withheld.contains(name) => {
                    withheld.insert(name.clone());
                }
                (true, false) => _ = changes.gained.insert(name),
                // A deleted cluster is sent no removal, and keeps what it runs.
                (false, true) if !after.clusters.contains_key(name) => {}
                (false, true) => _ = changes.lost.insert(name),
                (false, false) => changes.is_reshaped |= outline(&had) != outline(&due),
            }
        }
        changes.apply(draft, before.placement(app), clusters, withheld);
    }
    admit(draft, tenant);
}

/// Sends apps to the clusters where they wait for quota, oldest revision first, while it lasts.
pub fn admit(draft: &mut Draft, tenant: &TenantName) {
    let world = World::clone(draft);
    let mut waiting: Vec<_> =
        world.live_apps_of(tenant).filter(|app| !app.withheld.is_empty()).collect();
    if waiting.is_empty() {
        return;
    }
    waiting.sort_by_key(|app| app.version.content);
    let (limits, mut used) = (quotas::limits(&world, tenant), quotas::usage(&world, tenant));
    for app in waiting {
        let (mut changes, mut withheld) = (ClusterChanges::default(), app.withheld.clone());
        let placement = world.placement(app);
        // The quota that the app's old copies take up counts towards its new clusters first.
        let (mut own, reserved) = (placement.own_demand(), placement.old_copies_demand());
        for cluster in app.withheld.iter().filter_map(|name| world.clusters.get(name)) {
            let due = placement.due(&cluster.name);
            let grown = own + demand(&due, cluster);
            let then = used.minus(own.larger(reserved)).plus(grown.larger(reserved));
            let is_counted = !limits.limits_compute() || is_countable(&due, cluster);
            if is_counted && limits.overruns(used, then).next().is_none() {
                (used, own) = (then, grown);
                withheld.remove(&cluster.name);
                changes.gained.insert(&cluster.name);
            }
        }
        let gained = changes.gained.iter().copied().collect::<Vec<_>>();
        changes.apply(draft, placement, &gained, withheld);
    }
}

/// Sends `app` to clusters that it was once taken off.
pub fn regain(draft: &mut Draft, app: &App, gained: BTreeSet<&ClusterName>) {
    let (world, changes) =
        (World::clone(draft), ClusterChanges { gained, ..ClusterChanges::default() });
    changes.apply(draft, world.placement(app), &[], app.withheld.clone());
}

/// Stores `new`, which differs from `old` in its choice of cluster.
pub fn follow_choice(draft: &mut Draft, old: &App, new: &App) {
    let world = World::clone(draft);
    let (before, after) = (world.placement(old), world.placement(new).once_settled());
    let (had, has) = (before.once_settled().clusters(), after.clusters());
    let old_copies = Transition { before, after }.by_placement(&Vec::from_iter(&had | &has));
    let changes = ClusterChanges { gained: &has - &had, lost: &had - &has, is_reshaped: false };
    changes.store(draft, old, App { old_copies, ..new.clone() });
}

/// Ends the old copies on `clusters`, and removes the app from those that had nothing else of it
/// or no old copy at all.
pub fn take_off(draft: &mut Draft, app: &App, clusters: &BTreeSet<&ClusterName>) {
    let (world, mut old_copies) = (World::clone(draft), app.old_copies.clone());
    let placement = world.placement(app);
    for cluster in clusters {
        old_copies.remove(cluster);
    }
    old_copies.tidy(&app.inline_secrets());
    let may_run =
        |name: &&ClusterName| placement.includes(name) || placement.old_copy(name).is_some();
    let running = clusters.iter().copied().filter(may_run);
    let (trimmed, emptied): (Vec<_>, Vec<_>) = running.partition(|name| {
        app.old_copies.on(name).is_some() && placement.once_settled().includes(name)
    });
    let is_news = !trimmed.is_empty() || !emptied.is_empty();
    let version = if is_news { app.version.placed_at(draft.generation()) } else { app.version };
    replace(draft, app, App { version, old_copies, ..app.clone() });
    announce(draft, app, "the components that moved are taken off", &trimmed);
    announce(draft, app, &format!("revision {} is taken off", app.revision), &emptied);
    tombstones::remove(draft, &ObjectKey::App(app.id.clone()), emptied, version, Cause::Moved);
    admit(draft, &app.id.tenant);
}

/// Stores `new`, and deletes the inline secrets that only `old` needed.
pub fn replace(draft: &mut Draft, old: &App, new: App) {
    let new = draft.put(new);
    let dropped = &old.inline_secrets() - &new.inline_secrets();
    secrets::inline::discard(draft, old, dropped, new.version);
}

/// Logs an event for each cluster that has an old copy in `new` and had none in `old`.
pub fn announce_old_copies(draft: &mut Draft, old: &App, new: &App) {
    let kept = new.old_copies.clusters().filter(|name| old.old_copies.on(name).is_none());
    let what = "until the app is healthy elsewhere, its old copy stays on";
    announce(draft, new, what, &kept.collect::<Vec<_>>());
}

fn announce(draft: &mut Draft, app: &App, what: &str, clusters: &[&ClusterName]) {
    let message = match clusters {
        [] => return,
        [name] => format!("{what} the cluster {name}"),
        _ => format!("{what} the clusters {}", some_of(clusters, ", ")),
    };
    draft.event(EventKind::AppPlacement, &app.id, message);
}

impl ClusterChanges<'_> {
    /// `before` places the app as it was before a change that affects only `clusters`.
    fn apply(
        self,
        draft: &mut Draft,
        before: Placement<'_>,
        clusters: &[&ClusterName],
        withheld: BTreeSet<ClusterName>,
    ) {
        let (app, world) = (before.app, World::clone(draft));
        let is_moved = self.is_reshaped || !self.gained.is_empty() || !self.lost.is_empty();
        let is_at_rest = app.old_copies.is_empty() && app.active_rollout().is_none();
        if !is_moved && is_at_rest && withheld == app.withheld {
            return;
        }
        let next = App { withheld, ..app.clone() };
        let old_copies =
            Transition { before, after: world.placement(&next) }.by_placement(clusters);
        // A new version is needed only if a gained cluster may hold an older intent or a removal,
        // and one that no agent has joined holds none. So adding a cluster does not send each app
        // to all the others again.
        let key = ObjectKey::App(app.id.clone());
        let may_have_intent = |name: &&ClusterName| {
            world.clusters.get(*name).is_some_and(|cluster| cluster.enrolled)
                || world.removed(&key, name).is_some()
        };
        let must_outrank = self.is_reshaped || self.gained.iter().any(may_have_intent);
        let version =
            if must_outrank { app.version.placed_at(draft.generation()) } else { app.version };
        self.store(draft, app, App { version, old_copies, ..next });
    }

    fn store(mut self, draft: &mut Draft, old: &App, mut new: App) {
        let key = ObjectKey::App(new.id.clone());
        // A lost cluster without an old copy gets a removal. It ran nothing, but the revision may
        // be on its way there.
        self.lost.retain(|name| !draft.placement(&new).includes(name));
        if !self.lost.is_empty() && new.version == old.version {
            new.version = new.version.placed_at(draft.generation());
        }
        let (version, revision) = (new.version, new.revision);
        for (clusters, verb) in [(&self.gained, "placed on"), (&self.lost, "taken off")] {
            for &name in clusters {
                announce(draft, old, &format!("revision {revision} is {verb}"), &[name]);
            }
        }
        announce_old_copies(draft, old, &new);
        replace(draft, old, new);
        if !self.gained.is_empty() {
            tombstones::supersede(draft, &key, &self.gained, version);
            secrets::reach::resend(draft, &old.id.env_id());
        }
        if !self.lost.is_empty() {
            tombstones::remove(draft, &key, self.lost, version, Cause::Moved);
        }
    }
}

#[cfg(test)]
mod tests;
