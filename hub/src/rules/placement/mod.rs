//! Which of an app's components run on which cluster. Start with [`Placement`].
//!
//! Placement is computed from the app, its tenant and the clusters' labels. The app's record holds
//! only what cannot be computed: the cluster that a strategy chose, the clusters that wait for
//! quota, and what still runs of [`earlier`] revisions during a rollout or a move.
//!
//! For one cluster, [`Placement::asked`] is what the file sends there, [`Placement::due`] is the
//! part of that which may run there, and [`Placement::parts_on`] is what it is sent now.

pub mod check;
mod demand;
mod earlier;
mod exclusion;
mod explain;
pub mod review;
mod strategy;
mod transition;
pub mod update;

use std::collections::BTreeSet;

pub use demand::{demand, is_countable};
pub use exclusion::{ENV_LABEL, Exclusion};
use nomadpaas_shared::model::app::{Component, Deploy, Topology};
use nomadpaas_shared::names::{ClusterName, ComponentName};
pub use strategy::{FleetStatus, choose, choose_again};
pub use transition::{Transition, has};

use crate::model::{App, Cluster, OldCopies, Rollout, World};

/// One app's placement in one world. It is a cheap view, and computes each answer when asked.
#[derive(Clone, Copy)]
pub struct Placement<'a> {
    world: &'a World,
    pub app: &'a App,
    rollout: Option<&'a Rollout>,
    old_copies: Option<&'a OldCopies>,
    chosen: Option<&'a ClusterName>,
}

/// A component as one cluster is to run it.
#[derive(Debug, Clone, Copy)]
pub struct Part<'a> {
    pub component: &'a Component,
    /// The index of the set of overrides that was applied to it.
    pub variant: Option<usize>,
    pub reason: Reason<'a>,
}

/// Why a component goes to a cluster.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reason<'a> {
    /// Its `targetClusters` names the cluster.
    Targeted,
    /// A topology names the cluster.
    Listed,
    /// The placement strategy chose the cluster.
    Chosen,
    /// This topology's selector matches the cluster's labels.
    Selected(&'a Topology),
    /// It ran there before a rollout that has yet to reach the cluster.
    Earlier,
    /// It is moving away from this cluster, which keeps it until it is healthy elsewhere.
    OldCopy(&'a ClusterName),
}

impl Part<'_> {
    /// Whether it is placed on this particular cluster, and not through a label selector.
    pub fn is_pinned(&self) -> bool {
        !matches!(self.reason, Reason::Selected(_))
    }

    pub fn is_old_copy(&self) -> bool {
        matches!(self.reason, Reason::OldCopy(_))
    }
}

impl World {
    pub fn placement<'a>(&'a self, app: &'a App) -> Placement<'a> {
        let (rollout, chosen) = (app.active_rollout(), app.chosen.as_ref().map(|it| &it.cluster));
        Placement { world: self, app, rollout, old_copies: Some(&app.old_copies), chosen }
    }
}

impl<'a> Placement<'a> {
    /// The clusters that run some of the app.
    pub fn clusters(self) -> BTreeSet<&'a ClusterName> {
        let behind = self.rollout.into_iter().flat_map(|rollout| rollout.spread.behind.keys());
        let names = self.candidates().map(|cluster| &cluster.name).chain(behind);
        names.filter(|name| self.includes(name)).collect()
    }

    pub fn includes(self, cluster: &ClusterName) -> bool {
        !self.parts_on(cluster).is_empty()
    }

    /// What runs on `cluster`, its old copy included.
    pub fn parts_on(self, cluster: &ClusterName) -> Vec<Part<'a>> {
        let mut parts = self.assigned(cluster);
        let copy = self.old_copy(cluster);
        if let Some((copy, name)) = copy.and_then(|it| Some((it, it.clusters.get(cluster)?))) {
            let part = |component| Part { component, variant: None, reason: Reason::OldCopy(name) };
            let kept: Vec<_> = copy.share.intent.components.iter().map(part).collect();
            parts.retain(|it| !copy.is_whole && !has(&kept, &it.component.name));
            parts.extend(kept);
        }
        parts
    }

    /// What the app's file, or the rollout of it, has `cluster` run now.
    fn assigned(self, cluster: &ClusterName) -> Vec<Part<'a>> {
        if self.is_waiting(cluster) {
            let components = self.behind(cluster).into_iter().flat_map(|it| &it.intent.components);
            let part = |component| Part { component, variant: None, reason: Reason::Earlier };
            return components.map(part).collect();
        }
        if self.app.withheld.contains(cluster) { Vec::new() } else { self.due(cluster) }
    }

    /// What is to run on `cluster`, given room in the tenant's quota.
    pub fn due(self, cluster: &ClusterName) -> Vec<Part<'a>> {
        let Some(cluster) = self.world.clusters.get(cluster) else { return Vec::new() };
        let mut parts = self.allowed(cluster);
        // A component without its dependency would wait forever, so it is dropped. Only a label
        // that changed after the deploy can cause this.
        while let Some((stranded, _)) = first_stranded(&parts) {
            parts.retain(|part| part.component.name != stranded.component.name);
        }
        parts
    }

    /// A component that would be on `cluster` without something that it depends on.
    pub fn stranded(self, cluster: &Cluster) -> Option<(Part<'a>, &'a ComponentName)> {
        first_stranded(&self.allowed(cluster))
    }

    fn allowed(self, cluster: &Cluster) -> Vec<Part<'a>> {
        let mut parts = self.asked(cluster);
        parts.retain(|part| self.exclusion(part, cluster).is_none());
        parts
    }

    /// What the app's file sends to `cluster`, whether or not the cluster may take it. Of two steps
    /// that deploy one component there, the later counts.
    pub fn asked(self, cluster: &Cluster) -> Vec<Part<'a>> {
        let spec = &self.app.spec;
        let mut steps: Vec<_> = (spec.delivery.deploys())
            .filter_map(|step| Some((step.variant, &step.only, Some(self.reason(step, cluster)?))))
            .collect();
        if steps.iter().all(|(_, only, _)| only.is_some()) {
            // `targetClusters` applies even on a cluster to which no step deploys the whole app.
            let common = spec.delivery.common_variant();
            let own = spec.delivery.deploys().map(|step| (common, &step.only, None));
            let mut own: Vec<_> = own.collect();
            own.dedup();
            steps.splice(..0, own);
        }
        let mut parts: Vec<Part<'a>> = Vec::new();
        for (variant, only, reason) in steps {
            for component in spec.components_of(variant) {
                let targets = &component.target_clusters;
                let targeted = targets.contains(&cluster.name).then_some(Reason::Targeted);
                if let Some(reason) = if targets.is_empty() { reason } else { targeted }
                    && only.as_ref().is_none_or(|only| *only == component.name)
                {
                    parts.retain(|earlier| earlier.component.name != component.name);
                    parts.push(Part { component, variant, reason });
                }
            }
        }
        parts
    }

    /// Why `step` deploys to `cluster`, if it does.
    pub fn reason(self, step: &'a Deploy, cluster: &Cluster) -> Option<Reason<'a>> {
        let delivery = &self.app.spec.delivery;
        if delivery.topologies_of(step).any(|it| it.clusters.contains(&cluster.name)) {
            Some(Reason::Listed)
        } else if self.chosen == Some(&cluster.name) && delivery.leaves_choice(step) {
            Some(Reason::Chosen)
        } else {
            delivery
                .topologies_of(step)
                .find(|it| it.selects(&cluster.labels))
                .map(Reason::Selected)
        }
    }

    /// The clusters that the file names or the strategy chose, whether or not they exist.
    pub fn named(self) -> BTreeSet<&'a ClusterName> {
        let spec = &self.app.spec;
        let targets = spec.every_component().flat_map(|component| &component.target_clusters);
        let listed = spec.delivery.topologies().flat_map(|topology| &topology.clusters);
        targets.chain(listed).chain(self.chosen).collect()
    }

    /// Whether some labels could bring the app to `cluster`.
    pub fn could_include(self, cluster: &ClusterName) -> bool {
        self.has_selector() || self.named().contains(cluster)
    }

    /// Every cluster that the file may send something to, or that has an old copy.
    pub fn candidates(self) -> impl Iterator<Item = &'a Cluster> {
        let known = &self.world.clusters;
        let mut names = if self.has_selector() { known.keys().collect() } else { self.named() };
        names.extend(self.old_copies.into_iter().flat_map(OldCopies::clusters));
        names.into_iter().filter_map(|name| known.get(name)).map(|cluster| &**cluster)
    }

    fn has_selector(self) -> bool {
        self.app.spec.delivery.topologies().any(|topology| topology.selector.is_some())
    }
}

/// A cheap key for comparing what two clusters run of one revision. It has each component's name
/// and set of overrides, and for an old copy, which may be of any revision, its cluster.
pub type Outline = Vec<(ComponentName, Option<usize>, Option<ClusterName>)>;

pub fn outline(share: &[Part<'_>]) -> Outline {
    let of = |part: &Part<'_>| {
        let kept_on = if let Reason::OldCopy(name) = part.reason { Some(name) } else { None };
        (part.component.name.clone(), part.variant, kept_on.cloned())
    };
    share.iter().map(of).collect()
}

fn first_stranded<'a>(parts: &[Part<'a>]) -> Option<(Part<'a>, &'a ComponentName)> {
    let is_absent = |name: &&ComponentName| parts.iter().all(|it| it.component.name != **name);
    parts.iter().find_map(|part| Some((*part, part.component.depends_on.iter().find(is_absent)?)))
}

#[cfg(test)]
mod tests;
