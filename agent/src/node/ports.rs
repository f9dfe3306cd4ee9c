//! Which host ports Nomad has given to each environment, and which replicas it holds to be healthy.
//!
//! An environment's Consul token may register any address for its own service. The edge calls from
//! the node, where the firewall does not stop it, so it checks each backend against these ports.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::names::{EnvId, JobId};
use serde::{Deserialize, Serialize};

use crate::clients::nomad::{HostPort, NetworkAllocation};
use crate::store::data_dir;

/// One allocation's host ports, by label.
pub type Replica = BTreeMap<String, SocketAddr>;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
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

    /// The part that still counts while Nomad does not answer.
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

    /// Forgets each port that one of `allocations` has, whoever that is.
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

/// Keeps the ports on disk, for an agent that starts while Nomad is away.
pub struct PortOwnersFile {
    path: PathBuf,
    saved: Option<Saved>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    #[serde(rename = "tenure")]
    port_owners: PortOwners,
    /// Of Nomad's list. A lower one later on means that Nomad has started over.
    index: u64,
}

impl Stored for Saved {}

impl PortOwnersFile {
    pub fn open(data_dir: &Path) -> Self {
        let path = data_dir.join("host-ports.json");
        let saved = data_dir::read(&path).ok().flatten().and_then(|it| Saved::decode(&it).ok());
        Self { path, saved }
    }

    pub fn saved(&self) -> Option<&PortOwners> {
        self.saved.as_ref().map(|it| &it.port_owners)
    }

    pub fn index(&self) -> u64 {
        self.saved.as_ref().map_or(0, |it| it.index)
    }

    /// A file that cannot be brought up to date is deleted. With an old list, the next start would
    /// drop the newer replicas from the routes; with none, it leaves the routes as they are.
    pub async fn save(&mut self, port_owners: PortOwners, index: u64) {
        if self.saved() == Some(&port_owners) {
            return;
        }
        let saved = Saved { port_owners, index };
        let (path, bytes) = (self.path.clone(), saved.encode());
        let write =
            move || data_dir::write(&path, &bytes).inspect_err(|_| drop(data_dir::remove(&path)));
        self.saved = match data_dir::blocking(write).await.flatten() {
            Ok(()) => Some(saved),
            Err(error) => {
                tracing::debug!("cannot remember the allocations' ports: {error:#}");
                None
            }
        };
    }
}
