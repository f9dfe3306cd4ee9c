//! What this cluster's operator allows. The hub has no say in it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use nomadpaas_shared::model::app::{Component, Driver};
use nomadpaas_shared::translate::Sidecar;

#[derive(Debug)]
pub struct Policy {
    /// The datacenters that jobs may run in. Empty for all of them.
    pub datacenters: Vec<String>,
    pub drivers: BTreeSet<Driver>,
    /// Folders of the nodes that apps may mount, with everything under them.
    pub host_paths: Vec<PathBuf>,
    pub sidecar: Sidecar,
}

impl Policy {
    /// Why `component` may not run here.
    pub fn violation(&self, component: &Component) -> Option<String> {
        if let Some(driver) = component.drivers().difference(&self.drivers).next() {
            return Some(format!("the driver {driver} is not among the agent's allowedDrivers"));
        }
        let is_allowed =
            |path: &str| self.host_paths.iter().any(|root| Path::new(path).starts_with(root));
        if let Some(path) = component.host_paths().into_iter().find(|path| !is_allowed(path)) {
            return Some(format!("the host path {path} is not under the agent's allowedHostPaths"));
        }
        None
    }
}
