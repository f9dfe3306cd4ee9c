//! The most CPU and memory that an app can use, which is what quotas count.

use std::collections::BTreeMap;

use nomadpaas_shared::model::app::{Component, Kind, Resources, Role};
use nomadpaas_shared::model::capacity::Compute;
use nomadpaas_shared::names::ClusterName;

use super::{Part, Placement, has};
use crate::model::{Cluster, OldCopies};

/// What Nomad reserves for a Connect sidecar whose job does not say.
const MESH_PROXY: Compute = Compute { cpu_mhz: 250, memory_mb: 128 };

impl Placement<'_> {
    /// The app's demand across all of its clusters. An app that is being deleted has none.
    ///
    /// An app that is moving counts as its new placement or as its old copies, whichever is larger.
    /// So a move needs no quota for both, and a move that never ends still pays for what runs.
    pub fn demand(self) -> Compute {
        if self.app.deleting {
            return Compute::default();
        }
        self.own_demand().larger(self.old_copies_demand())
    }

    pub fn old_copies_demand(self) -> Compute {
        let names = self.old_copies.into_iter().flat_map(OldCopies::clusters);
        let clusters = names.filter_map(|name| self.world.clusters.get(name));
        let of = |cluster: &Cluster| {
            let mut share = self.parts_on(&cluster.name);
            let is_whole = share.iter().all(Part::is_old_copy);
            share.retain(Part::is_old_copy);
            let copy = demand(&share, cluster);
            if is_whole { copy.larger(self.fallback(cluster)) } else { copy }
        };
        clusters.map(|cluster| of(cluster)).sum()
    }

    /// The demand of all but the old copies.
    ///
    /// During a rollout, each cluster counts with the larger of its two revisions, and the total is
    /// at least that of the baseline.
    pub fn own_demand(self) -> Compute {
        let of = |placement: Self, cluster: &Cluster| {
            let mut share = placement.parts_on(&cluster.name);
            share.retain(|it| !it.is_old_copy());
            let own = demand(&share, cluster);
            if share.is_empty() { own } else { own.larger(self.fallback(cluster)) }
        };
        if self.rollout.is_none() {
            return self.candidates().map(|cluster| of(self, cluster)).sum();
        }
        let mut names = self.clusters();
        names.extend(self.unreached());
        let on = |cluster: &Cluster| of(self, cluster).larger(of(self.once_settled(), cluster));
        let clusters = names.into_iter().filter_map(|name| self.world.clusters.get(name));
        let back =
            self.app.baseline().map(|it| self.world.placement(it).without_old_copies().demand());
        clusters.map(|cluster| on(cluster)).sum::<Compute>().larger(back.unwrap_or_default())
    }

    /// The [fallbacks](crate::model::Outcomes::fallbacks) to store with this revision.
    pub fn fallbacks(self) -> BTreeMap<ClusterName, Compute> {
        let stored = self.world.live_app(&self.app.id);
        let names = stored.into_iter().flat_map(|app| self.world.placement(app).clusters());
        let larger = names.filter_map(|name| {
            let cluster = self.world.clusters.get(name)?;
            let (back, own) = (self.fallback(cluster), demand(&self.due(name), cluster));
            (back.larger(own) != own).then(|| (name.clone(), back))
        });
        larger.collect()
    }

    /// The demand of the revision that `cluster` may revert to by itself if this one fails there.
    ///
    /// Only the cluster knows which revision was last healthy on it, so this is the largest that it
    /// was sent since it last reported one healthy.
    fn fallback(self, cluster: &Cluster) -> Compute {
        let Self { world, app, .. } = self;
        let stored = world.live_app(&app.id).filter(|_| cluster.enrolled);
        let Some(stored) = stored else { return Compute::default() };
        let reserved = world.outcomes.get(&app.id).and_then(|it| it.fallbacks.get(&cluster.name));
        let reserved = reserved.copied().unwrap_or_default();
        if stored.version.content < app.version.content {
            // A component that moves to another cluster counts as an old copy instead.
            let moves = |part: &Part<'_>| {
                let is_due = |on: &Cluster| has(&self.due(&on.name), &part.component.name);
                !is_due(cluster) && self.candidates().any(is_due)
            };
            let mut replaced = world.placement(stored).without_old_copies().parts_on(&cluster.name);
            replaced.retain(|part| !moves(part));
            return reserved.larger(demand(&replaced, cluster));
        }
        reserved
    }
}

/// What counts towards a quota. A task's memory counts up to its limit, since it may use that much.
pub fn demand(share: &[Part<'_>], cluster: &Cluster) -> Compute {
    total(share, cluster, |it| it.memory_max_mb.unwrap_or(it.memory_mb))
}

/// What Nomad sets aside.
pub fn reservation(share: &[Part<'_>], cluster: &Cluster) -> Compute {
    total(share, cluster, |it| it.memory_mb)
}

/// The autoscaler's maximum counts, and the surge of an update does not.
fn total(share: &[Part<'_>], cluster: &Cluster, memory_mb: fn(Resources) -> u32) -> Compute {
    let of = |Part { component, .. }: &Part<'_>| {
        let replicas = match component.kind {
            Kind::Daemon => cluster.nodes.unwrap_or(0).max(1),
            _ => component.scale.ceiling(),
        };
        replica(component, memory_mb) * replicas
    };
    share.iter().map(of).sum()
}

/// Whether the demand is known. A daemon's is not until its cluster has reported its nodes.
pub fn is_countable(share: &[Part<'_>], cluster: &Cluster) -> bool {
    cluster.nodes.is_some() || share.iter().all(|part| part.component.kind != Kind::Daemon)
}

/// Init containers end before the main ones start, so Nomad reserves the larger of the two.
fn replica(component: &Component, memory_mb: fn(Resources) -> u32) -> Compute {
    let of = |roles: &[Role]| -> Compute {
        let tasks = component.tasks.iter().filter(|task| roles.contains(&task.role));
        let reserved = |resources: Resources| Compute {
            cpu_mhz: u64::from(resources.cpu_mhz),
            memory_mb: u64::from(memory_mb(resources)),
        };
        tasks.map(|task| reserved(task.resources)).sum()
    };
    let proxy = if component.needs_mesh() { MESH_PROXY } else { Compute::default() };
    proxy + of(&[Role::Before]) + of(&[Role::Init]).larger(of(&[Role::Main, Role::After]))
}
