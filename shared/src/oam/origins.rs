//! File positions for the errors that only the hub can find, such as an unknown cluster.

use std::collections::BTreeMap;

use super::Location;
use crate::names::{ClusterName, ComponentName};

/// The positions of an app's parts in its file. A part that is absent points at the whole document.
#[derive(Debug, Clone, Default)]
pub struct SourceMap {
    pub(super) components: BTreeMap<ComponentName, ComponentOrigins>,
    pub(super) clusters: BTreeMap<ClusterName, Location>,
    pub(super) selectors: Vec<Location>,
    pub(super) variants: Vec<SourceMap>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct ComponentOrigins {
    pub component: Location,
    pub depends_on: Location,
    pub hosts: Vec<Location>,
}

impl SourceMap {
    /// The positions for a variant's components, which may point into its overrides.
    pub fn of(&self, variant: Option<usize>) -> &Self {
        variant.and_then(|index| self.variants.get(index)).unwrap_or(self)
    }

    pub fn component(&self, component: &ComponentName) -> Location {
        self.components.get(component).map(|it| it.component.clone()).unwrap_or_default()
    }

    /// The host of one of a component's ingresses, or its trait if it names none.
    pub fn ingress(&self, component: &ComponentName, index: usize) -> Location {
        self.components
            .get(component)
            .and_then(|it| it.hosts.get(index))
            .cloned()
            .unwrap_or_default()
    }

    pub fn depends_on(&self, component: &ComponentName) -> Location {
        self.components.get(component).map(|it| it.depends_on.clone()).unwrap_or_default()
    }

    /// The first mention of a cluster.
    pub fn cluster(&self, name: &ClusterName) -> Location {
        self.clusters.get(name).cloned().unwrap_or_default()
    }

    /// The selector of one of [`Delivery::topologies`](crate::model::app::Delivery::topologies).
    pub fn selector(&self, topology_index: usize) -> Location {
        self.selectors.get(topology_index).cloned().unwrap_or_default()
    }

    pub(super) fn record_cluster(&mut self, cluster: &ClusterName, location: Location) {
        let first = self.clusters.entry(cluster.clone()).or_insert_with(|| location.clone());
        if location < *first {
            *first = location;
        }
    }
}
