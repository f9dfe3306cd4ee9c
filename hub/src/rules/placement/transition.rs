//! Works out an app's old copies from where it ran before a change and where it belongs after it.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use nomadpaas_shared::hosts;
use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::names::{ClusterName, ComponentName};
use nomadpaas_shared::oam::SourceMap;

use super::{Part, Placement};
use crate::model::{EarlierRevision, OldCopies};
use crate::rules::intents;

/// One app's placement on each side of a change.
#[derive(Clone, Copy)]
pub struct Transition<'a> {
    pub before: Placement<'a>,
    pub after: Placement<'a>,
}

impl Transition<'_> {
    /// The old copies after a change that makes no revision, such as a new label, and that affects
    /// only `clusters`. Each of them keeps whatever it loses.
    pub fn by_placement(self, clusters: &[&ClusterName]) -> OldCopies {
        self.old_copies(clusters, |_, _| true)
    }

    /// The old copies after a new revision, which takes the whole app off the clusters in `left`.
    ///
    /// A cluster that stays keeps what it loses only if that moves: it is due on another cluster,
    /// or a component with a new name is, and is not due here. A component that is just dropped,
    /// or renamed in place, is for the cluster's agent to replace.
    pub fn by_revision(self, left: &[ClusterName]) -> OldCopies {
        let Self { before, after } = self;
        let (assigned, left) = (after.without_old_copies(), BTreeSet::from_iter(left));
        let placed = LazyCell::new(|| {
            let parts = after.candidates().flat_map(|cluster| after.due(&cluster.name));
            parts.map(|part| &part.component.name).collect::<BTreeSet<_>>()
        });
        let known = before.app.baseline().unwrap_or(before.app);
        let is_new = |name: &ComponentName| known.spec.every_component().all(|it| it.name != *name);
        let clusters = Vec::from_iter(&before.clusters() | &assigned.clusters());
        self.old_copies(&clusters, |cluster, lost| {
            let staying = assigned.parts_on(cluster);
            if staying.is_empty() {
                return left.contains(cluster);
            }
            lost.iter().any(|part| placed.contains(&part.component.name))
                || placed.iter().any(|name| is_new(name) && !has(&staying, name))
        })
    }

    /// `is_move` says whether a cluster is to keep the components that it has just lost.
    fn old_copies(
        self,
        clusters: &[&ClusterName],
        is_move: impl Fn(&ClusterName, &[Part<'_>]) -> bool,
    ) -> OldCopies {
        let Self { before, after } = self;
        let mut old_copies = before.app.old_copies.clone();
        for &cluster in clusters {
            let (ran, assigned) =
                (before.parts_on(cluster), after.without_old_copies().parts_on(cluster));
            let was_assigned = |part: &Part<'_>| {
                ran.iter().any(|it| !it.is_old_copy() && it.component.name == part.component.name)
            };
            let is_behind = after.is_waiting(cluster) && !assigned.is_empty();
            if !assigned.iter().all(was_assigned) {
                old_copies.destinations.insert(cluster.clone());
            }
            old_copies.remove(cluster);
            // A cluster that no agent has joined runs nothing, and a deleted one cannot be reached.
            if !after.world.clusters.get(cluster).is_some_and(|it| it.enrolled) {
                continue;
            }
            let kept = if is_behind {
                self.kept_behind_rollout(cluster, &ran, &assigned)
            } else {
                let mut lost = ran.clone();
                lost.retain(|it| !has(&assigned, &it.component.name));
                if !lost.is_empty() && !is_move(cluster, &lost) {
                    // If the app returns to the cluster, its earlier move away is cancelled.
                    let is_back = before.app.is_leaving(cluster) && lost.len() < ran.len();
                    lost.retain(|it| it.is_old_copy() && !is_back);
                }
                lost.retain(|it| !is_replaced(it.component, &ran, &assigned));
                lost
            };
            if !kept.is_empty() {
                let mut staying = assigned;
                staying.retain(|it| !has(&kept, &it.component.name));
                let share = self.as_sent(cluster, &kept, &staying);
                old_copies.insert(cluster, share, staying.is_empty());
            }
        }
        old_copies.tidy(&before.app.inline_secrets());
        old_copies
    }

    /// The old copy of a cluster that a rollout has yet to reach, and that runs `earlier`. It is
    /// the components that leave the cluster whether the rollout succeeds or fails.
    fn kept_behind_rollout<'p>(
        self,
        cluster: &ClusterName,
        ran: &[Part<'_>],
        earlier: &[Part<'p>],
    ) -> Vec<Part<'p>> {
        let (after, due) = (self.after, self.after.due(cluster));
        let fallback = after.app.baseline().map(|it| after.world.placement(it).due(cluster));
        let is_left = due.is_empty() && fallback.is_none_or(|parts| parts.is_empty());
        let was_kept = |name: &ComponentName| {
            ran.iter().any(|it| it.is_old_copy() && it.component.name == *name)
        };
        let mut kept = earlier.to_vec();
        kept.retain(|it| {
            is_left || (was_kept(&it.component.name) && !has(&due, &it.component.name))
        });
        kept
    }

    /// The `kept` components under the version that `cluster` was last sent, with the values of
    /// the inline secrets that it was last sent, unless a `staying` component needs newer ones.
    fn as_sent(
        self,
        cluster: &ClusterName,
        kept: &[Part<'_>],
        staying: &[Part<'_>],
    ) -> EarlierRevision {
        let (before, app) = (self.before, self.before.app);
        let sent = before.earlier(cluster).cloned();
        let mut sent = sent.unwrap_or_else(|| intents::snapshot(app, &[]));
        // If other components stay, the kept ones are sent again with each new revision. A cluster
        // that has reverted would then retry the failed ones, so it keeps the last healthy ones.
        let good = before.world.reverted_to(app).filter(|_| !staying.is_empty());
        let good = good.map(|it| before.world.placement(it).parts_on(cluster)).unwrap_or_default();
        let running = kept.iter().map(|part| {
            let same = good.iter().find(|it| it.component.name == part.component.name);
            same.filter(|_| !part.is_old_copy()).unwrap_or(part).component.clone()
        });
        sent.intent.components = running.collect();
        let mut seen = BTreeSet::new();
        let secrets = before.old_secrets(cluster).filter(|secret| {
            let path = &secret.encrypted.id.path;
            seen.insert(path.clone())
                && staying.iter().all(|part| !part.component.secrets().contains(path))
        });
        EarlierRevision { secrets: secrets.cloned().collect(), ..sent }
    }
}

/// Whether one of `parts` is the component `name`.
pub fn has(parts: &[Part<'_>], name: &ComponentName) -> bool {
    parts.iter().any(|part| part.component.name == *name)
}

/// Whether a component that is `assigned` to the cluster takes over a route of `old`, or is new
/// there and may take over a volume. The two cannot run side by side.
fn is_replaced(old: &Component, ran: &[Part<'_>], assigned: &[Part<'_>]) -> bool {
    assigned.iter().any(|Part { component, .. }| {
        let pair = [old.clone(), (*component).clone()];
        (old.has_volumes() && component.has_volumes() && !has(ran, &component.name))
            || !hosts::repeated(&pair, |_, _| true, &SourceMap::default()).is_empty()
    })
}
