//! The part of Consul's catalog that the node's proxy can route to.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use nomadpaas_shared::names::Hostname;

/// Services with a name like the platform's, a `traefik.*` tag or `domain` meta.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Catalog {
    /// An unchanged service keeps its `Arc` from one catalog to the next.
    pub services: BTreeMap<Arc<str>, Arc<Service>>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Service {
    /// Sorted by node and ID.
    pub instances: Vec<Instance>,
    /// The `host:port` of each instance that has a check of its own and passes, sorted. Nomad
    /// registers an instance a moment before its checks, and it looks healthy until then.
    pub backends: Arc<[String]>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instance {
    pub node: String,
    pub id: String,
    /// Empty for an ordinary service; else such as `connect-proxy`.
    pub kind: String,
    /// `None` if what was registered is neither an IP address nor a host name.
    pub host: Option<Host>,
    pub port: u16,
    /// In the order registered. The platform's own jobs keep only the tags that name routes.
    pub tags: Arc<[String]>,
    pub meta: Arc<BTreeMap<String, String>>,
    /// Higher for an instance that was registered or changed later.
    pub modify_index: u64,
    pub health: Health,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    /// The instance has no check of its own, and its node's checks pass.
    Unchecked,
    /// Consul's `warning` counts as passing.
    Passing,
    /// One of its checks fails, or one of its node's.
    Critical,
}

/// An instance's validated address. Consul lets whoever registers a service put any text there.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Host {
    Ip(IpAddr),
    Name(Hostname),
}

impl Host {
    pub fn parse(text: &str) -> Option<Self> {
        text.parse().map(Self::Ip).ok().or_else(|| text.parse().map(Self::Name).ok())
    }

    pub fn with_port(&self, port: u16) -> String {
        match self {
            Self::Ip(ip) => SocketAddr::new(*ip, port).to_string(),
            Self::Name(name) => format!("{name}:{port}"),
        }
    }
}

impl Service {
    pub fn new(instances: Vec<Instance>) -> Self {
        let passing = instances.iter().filter(|it| it.health == Health::Passing && it.port != 0);
        let mut backends: Vec<_> =
            passing.filter_map(|it| Some(it.host.as_ref()?.with_port(it.port))).collect();
        backends.sort();
        backends.dedup();
        Self { instances, backends: backends.into() }
    }
}

impl Catalog {
    pub fn instances(&self, service: &str) -> &[Instance] {
        self.services.get(service).map_or(&[], |it| &it.instances)
    }

    pub fn backends(&self, service: &str) -> Arc<[String]> {
        self.services.get(service).map(|service| Arc::clone(&service.backends)).unwrap_or_default()
    }
}
