//! The most that an app's components can reserve.

use nomadpaas_shared::model::app::{Component, Kind, Resources, Role};
use nomadpaas_shared::model::capacity::Compute;

use super::{OldCopies, Part, Placement};
use crate::state::Cluster;

/// What Nomad reserves for a Connect sidecar whose job does not say.
const MESH_PROXY: Compute = Compute { cpu_mhz: 250, memory_mb: 128 };

impl Placement<'_> {
    /// Across all of its clusters. An app that is being deleted asks for nothing.
    ///
    /// An app that is moving counts as what it moves to or as its old copies, whichever is larger.
    /// So a move needs no room for two, and one that never ends does not free what still runs.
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
            let mut share = self.share(&cluster.name);
            share.retain(Part::is_old_copy);
            demand(&share, cluster)
        };
        clusters.map(|cluster| of(cluster)).sum()
    }

    /// The demand of all but the old copies.
    ///
    /// A rollout takes room for whichever revision is larger on each cluster, and for going back.
    pub fn own_demand(self) -> Compute {
        let of = |placement: Self, cluster: &Cluster| {
            let mut share = placement.share(&cluster.name);
            share.retain(|it| !it.is_old_copy());
            demand(&share, cluster)
        };
        if self.rollout.is_none() {
            return self.candidates().map(|cluster| of(self, cluster)).sum();
        }
        let mut names = self.clusters();
        names.extend(self.unreached());
        let on = |cluster: &Cluster| of(self, cluster).larger(of(self.settled(), cluster));
        let clusters = names.into_iter().filter_map(|name| self.world.clusters.get(name));
        let back =
            self.app.baseline().map(|it| self.world.placement(it).without_old_copies().demand());
        clusters.map(|cluster| on(cluster)).sum::<Compute>().larger(back.unwrap_or_default())
    }
}

/// The autoscaler's maximum counts, and the surge of an update does not.
pub fn demand(share: &[Part<'_>], cluster: &Cluster) -> Compute {
    let of = |Part { component, .. }: &Part<'_>| {
        let replicas = match component.kind {
            Kind::Daemon => cluster.nodes.unwrap_or(0).max(1),
            _ => component.scale.ceiling(),
        };
        replica(component) * replicas
    };
    share.iter().map(of).sum()
}

/// What a daemon takes is unknown until its cluster has reported its nodes.
pub fn is_countable(share: &[Part<'_>], cluster: &Cluster) -> bool {
    cluster.nodes.is_some() || share.iter().all(|part| part.component.kind != Kind::Daemon)
}

/// Init containers have ended before the main ones start, so Nomad reserves the larger of the two.
fn replica(component: &Component) -> Compute {
    let of = |roles: &[Role]| -> Compute {
        let tasks = component.tasks.iter().filter(|task| roles.contains(&task.role));
        let reserved = |Resources { cpu_mhz, memory_mb, .. }| Compute {
            cpu_mhz: u64::from(cpu_mhz),
            memory_mb: u64::from(memory_mb),
        };
        tasks.map(|task| reserved(task.resources)).sum()
    };
    let proxy = if component.needs_mesh() { MESH_PROXY } else { Compute::default() };
    proxy + of(&[Role::Before]) + of(&[Role::Init]).larger(of(&[Role::Main, Role::After]))
}
