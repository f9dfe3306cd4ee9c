//! Which host ports Nomad has given to each environment, and which replicas it holds to be healthy.
//!
//! An environment's Consul token may register any address for its own service. The edge calls from
//! the node, where the firewall does not stop it, so it checks each backend against these ports.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::names::{EnvId, JobId};
use serde::{Deserialize, Serialize};

use crate::clients::nomad::{HostPort, NetworkAllocation};

/// One allocation's host ports, by label.
pub type Replica = BTreeMap<String, SocketAddr>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PortOwners {
    /// By the prefix of each environment's service names.
    ports: BTreeMap<String, BTreeSet<SocketAddr>>,
    /// By environment and job. Empty unless Nomad is answering: a replica that was running a while
    /// ago may have left its port to another tenant.
    #[serde(skip)]
    healthy: BTreeMap<(EnvId, String), Vec<Replica>>,
}

impl PortOwners {
    pub fn new(allocations: &[NetworkAllocation]) -> Self {
        let labelled = |it: &HostPort| Some((it.label.clone(), it.socket()?));
        let mut port_owners = Self::default();
        for allocation in allocations {
            let Some(env) = EnvId::of_namespace(&allocation.namespace) else { continue };
            let replica: Replica = allocation.ports().iter().filter_map(labelled).collect();
            port_owners.ports.entry(env.service_prefix()).or_default().extend(replica.values());
            if allocation.is_healthy() {
                port_owners.healthy.entry((env, allocation.job.clone())).or_default().push(replica);
            }
        }
        port_owners
    }

    /// A copy without the replicas' health, which cannot be trusted while Nomad is down.
    #[must_use]
    pub fn ports_only(&self) -> Self {
        Self { ports: self.ports.clone(), healthy: BTreeMap::new() }
    }

    #[must_use]
    pub fn with_ports_of(mut self, other: &Self) -> Self {
        for (prefix, ports) in &other.ports {
            self.ports.entry(prefix.clone()).or_default().extend(ports);
        }
        self
    }

    /// Removes every port that one of `allocations` now has, from whichever environment had it.
    pub fn drop_ports_of(&mut self, allocations: &[NetworkAllocation]) {
        for port in
            allocations.iter().flat_map(NetworkAllocation::ports).filter_map(HostPort::socket)
        {
            for ports in self.ports.values_mut() {
                ports.remove(&port);
            }
        }
    }

    /// The ports of the environment that may register `service`.
    pub fn ports_for(&self, service: &str) -> Option<&BTreeSet<SocketAddr>> {
        let (at, separator) = service.match_indices("--").nth(1)?;
        self.ports.get(&service[..at + separator.len()])
    }

    pub fn healthy(&self, env: &EnvId, job: &JobId) -> &[Replica] {
        self.healthy.get(&(env.clone(), job.to_string())).map_or(&[], Vec::as_slice)
    }
}

/// The ports on disk, for an agent that starts while Nomad is down.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedPorts {
    #[serde(rename = "tenure")]
    pub port_owners: PortOwners,
    /// The index of Nomad's list. A lower one later on means that Nomad was wiped or restored.
    pub index: u64,
}

impl Stored for SavedPorts {}
