//! Keeping apps in step with changes to clusters and tenants.
//!
//! None of this makes a revision. It raises an app's placement generation and leaves its content's
//! alone, so an old revision on a restored hub stays older than the one that a cluster runs.

pub(super) mod check;

use std::collections::BTreeSet;
use std::sync::Arc;

use nomadpaas_shared::model::intent::{Cause, ObjectKey};
use nomadpaas_shared::names::{ClusterName, TenantName};

use super::{quotas, removals, secrets};
use crate::placement::{demand, is_countable, outline};
use crate::state::{About, App, Cluster, Draft, World};

/// How one revision's clusters change.
#[derive(Default)]
struct Shift<'a> {
    gained: BTreeSet<&'a ClusterName>,
    lost: BTreeSet<&'a ClusterName>,
    /// Some cluster keeps the app, with other components or overrides.
    is_reshaped: bool,
}

/// Stores a new or changed cluster, and decides again what runs there, and only there.
pub(super) fn change_cluster(draft: &mut Draft, cluster: Cluster) -> Arc<Cluster> {
    let before = World::clone(draft);
    let cluster = draft.put(cluster);
    for tenant in before.tenants.keys() {
        follow(draft, &before, tenant, &[&cluster.name]);
    }
    cluster
}

/// Moves the tenant's apps to where they now belong, as far as `clusters` are concerned.
pub(super) fn follow(
    draft: &mut Draft,
    before: &World,
    tenant: &TenantName,
    clusters: &[&ClusterName],
) {
    let after = World::clone(draft);
    let is_rationed = quotas::limits(&after, tenant).limits_compute();
    for app in after.apps_of(tenant).filter(|app| !app.deleting) {
        let (old, new) = (before.placement(app).settled(), after.placement(app).settled());
        let (mut shift, mut withheld) = (Shift::default(), app.withheld.clone());
        for &name in clusters {
            if let Some(may_linger) = after.placement(app).may_linger(name) {
                withheld.remove(name);
                shift.lost.extend((!may_linger).then_some(name));
                continue;
            }
            let (had, due) = (old.share(name), new.due(name));
            match (had.is_empty(), due.is_empty()) {
                (true, true) => _ = withheld.remove(name),
                (true, false) if is_rationed || withheld.contains(name) => {
                    withheld.insert(name.clone());
                }
                (true, false) => _ = shift.gained.insert(name),
                // A cluster that was forgotten keeps what it runs.
                (false, true) if !after.clusters.contains_key(name) => {}
                (false, true) => _ = shift.lost.insert(name),
                (false, false) => shift.is_reshaped |= outline(&had) != outline(&due),
            }
        }
        shift.apply(draft, app, withheld);
    }
    admit(draft, tenant);
}

/// Sends apps to the clusters that they wait for while the quota lasts, the oldest revision first.
pub(super) fn admit(draft: &mut Draft, tenant: &TenantName) {
    let world = World::clone(draft);
    let mut waiting: Vec<_> =
        world.apps_of(tenant).filter(|app| !app.deleting && !app.withheld.is_empty()).collect();
    if waiting.is_empty() {
        return;
    }
    waiting.sort_by_key(|app| app.version.content);
    let (limits, mut used) = (quotas::limits(&world, tenant), quotas::usage(&world, tenant));
    for app in waiting {
        let (mut shift, mut withheld) = (Shift::default(), app.withheld.clone());
        for cluster in app.withheld.iter().filter_map(|name| world.clusters.get(name)) {
            let due = world.placement(app).due(&cluster.name);
            let then = used.plus(demand(&due, cluster));
            let is_counted = !limits.limits_compute() || is_countable(&due, cluster);
            if is_counted && limits.overruns(used, then).next().is_none() {
                used = then;
                withheld.remove(&cluster.name);
                shift.gained.insert(&cluster.name);
            }
        }
        shift.apply(draft, app, withheld);
    }
}

/// Sends `app` to clusters that it was once taken off.
pub(super) fn regain(draft: &mut Draft, app: &App, gained: BTreeSet<&ClusterName>) {
    Shift { gained, ..Shift::default() }.apply(draft, app, app.withheld.clone());
}

/// Takes `app` off a cluster that its file still selects.
pub(super) fn lose(draft: &mut Draft, app: &App, cluster: &ClusterName) {
    Shift { lost: [cluster].into(), ..Shift::default() }.apply(draft, app, app.withheld.clone());
}

/// Follows up on `new`, which is stored already and differs from `old` in its choice.
pub(super) fn follow_choice(draft: &mut Draft, old: &App, new: &App) {
    let world = World::clone(draft);
    let (had, has) = (world.placement(old).clusters(), world.placement(new).clusters());
    let shift = Shift { gained: &has - &had, lost: &had - &has, is_reshaped: false };
    shift.apply(draft, new, new.withheld.clone());
}

impl Shift<'_> {
    fn apply(self, draft: &mut Draft, app: &App, withheld: BTreeSet<ClusterName>) {
        let key = ObjectKey::App(app.id.clone());
        // A cluster that no agent has joined holds nothing to outrank. So a growing fleet does not
        // have each app sent to all of its clusters again for every new one.
        let may_hold = |name: &&ClusterName| {
            draft.clusters.get(*name).is_some_and(|cluster| cluster.enrolled)
                || draft.removed(&key, name).is_some()
        };
        let must_outrank =
            self.is_reshaped || !self.lost.is_empty() || self.gained.iter().any(may_hold);
        let version =
            if must_outrank { app.version.placed_at(draft.generation()) } else { app.version };
        if version != app.version || withheld != app.withheld {
            draft.put(App { version, withheld, ..app.clone() });
        }
        for (clusters, verb) in [(&self.gained, "placed on"), (&self.lost, "taken off")] {
            for name in clusters {
                let message = format!("revision {} is {verb} the cluster {name}", app.revision);
                draft.event("app.placement", About::App(&app.id), message);
            }
        }
        if !self.gained.is_empty() {
            removals::supersede(draft, &key, &self.gained, version);
            secrets::reach::recall(draft, &app.id.env_id());
        }
        if !self.lost.is_empty() {
            removals::remove(draft, &key, self.lost, version, Cause::Moved);
        }
    }
}

#[cfg(test)]
mod tests;
