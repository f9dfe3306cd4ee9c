//! Which clusters an app's components run on.

use std::collections::BTreeSet;

use nomadpaas_shared::model::app::{Application, Component};
use nomadpaas_shared::names::ClusterName;

use crate::state::{App, World};

/// A spec, with the cluster chosen for the components that name none.
#[derive(Clone, Copy)]
pub struct Placement<'a> {
    pub spec: &'a Application,
    pub chosen: Option<&'a ClusterName>,
}

/// A component that would run on a cluster without something that it depends on.
pub struct Stranded<'a> {
    pub component: &'a Component,
    pub dependency: &'a Component,
    pub cluster: &'a ClusterName,
}

impl App {
    pub fn placement(&self) -> Placement<'_> {
        Placement { spec: &self.spec, chosen: self.chosen.as_ref() }
    }
}

impl<'a> Placement<'a> {
    /// The component's own `targetClusters`, else the app's topologies, else the chosen cluster.
    pub fn clusters_of(self, component: &'a Component) -> BTreeSet<&'a ClusterName> {
        if !component.target_clusters.is_empty() {
            return component.target_clusters.iter().collect();
        }
        let named = self.spec.delivery.topologies().flat_map(|topology| &topology.clusters);
        named.chain(self.chosen.filter(|_| leaves_choice(self.spec))).collect()
    }

    pub fn clusters(self) -> BTreeSet<&'a ClusterName> {
        self.spec.components.iter().flat_map(|component| self.clusters_of(component)).collect()
    }

    /// The components that run on `cluster`.
    pub fn share(self, cluster: &ClusterName) -> impl Iterator<Item = &'a Component> {
        self.spec.components.iter().filter(move |it| self.clusters_of(it).contains(cluster))
    }

    pub fn includes(self, cluster: &ClusterName) -> bool {
        self.share(cluster).next().is_some()
    }

    pub fn needs_choice(spec: &'a Application) -> bool {
        leaves_choice(spec) && spec.components.iter().any(|it| it.target_clusters.is_empty())
    }

    pub fn stranded(self) -> impl Iterator<Item = Stranded<'a>> {
        let components = &self.spec.components;
        components.iter().flat_map(move |component| {
            let dependencies =
                components.iter().filter(|it| component.depends_on.contains(&it.name));
            dependencies.filter_map(move |dependency| {
                let (needed, present) = (self.clusters_of(component), self.clusters_of(dependency));
                let cluster = needed.difference(&present).next()?;
                Some(Stranded { component, dependency, cluster })
            })
        })
    }
}

/// Whether the app's topologies leave a cluster for the hub to choose.
fn leaves_choice(spec: &Application) -> bool {
    let topologies = &spec.delivery.topologies;
    topologies.is_empty() || topologies.iter().any(|topology| topology.local)
}

/// The cluster for the components that name none: where their dependencies are, then where they
/// already run, then the oldest cluster that an agent has joined.
pub fn choose(
    world: &World,
    spec: &Application,
    previous: Option<&ClusterName>,
) -> Option<ClusterName> {
    let best = world.clusters.values().min_by_key(|cluster| {
        let chosen = Some(&cluster.name);
        let strands = Placement { spec, chosen }.stranded().next().is_some();
        (strands, chosen != previous, !cluster.enrolled, cluster.created_at)
    });
    best.map(|cluster| cluster.name.clone())
}
