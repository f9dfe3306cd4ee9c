//! Compares Consul's catalog with Nomad's allocations, since the catalog alone can mislead.
//!
//! It can list too much: what a tenant's token registered, or what a restore brought back. And it
//! can list too little: a Consul that was restored or wiped no longer knows the tokens of running
//! allocations, so they cannot register again.

use std::net::SocketAddr;
use std::sync::Arc;

use nomadpaas_shared::names::ServiceName;
use nomadpaas_shared::translate;

use crate::model::catalog::{Catalog, Health, Host, Instance, Service};
use crate::node::ports::{PortOwners, Replica};

/// The managed services of `catalog`. An instance counts as failing unless it is at a port that
/// Nomad gave to its service's environment.
pub fn verify(catalog: &Catalog, port_owners: &PortOwners) -> Catalog {
    let managed = catalog.services.iter().filter(|(name, _)| ServiceName::is_managed(name));
    let verified = managed.map(|(name, service)| {
        let ports = port_owners.ports_for(name);
        let is_own =
            |it: &Instance| ports.zip(socket(it)).is_some_and(|(all, it)| all.contains(&it));
        if service.instances.iter().all(is_own) {
            return (Arc::clone(name), Arc::clone(service));
        }
        let judged = service.instances.iter().map(|it| Instance {
            health: if is_own(it) { it.health } else { Health::Critical },
            ..it.clone()
        });
        (Arc::clone(name), Arc::new(Service::new(judged.collect())))
    });
    Catalog { services: verified.collect() }
}

/// The port `label` of each of `replicas` that the catalog has no entry for, neither under
/// `service` nor under its sidecar's name. A replica with an entry is left to its checks.
pub fn unregistered(
    catalog: &Catalog,
    service: &str,
    replicas: &[Replica],
    label: &str,
) -> Arc<[String]> {
    let names = [service, &translate::sidecar_of(service)];
    let listed: Vec<_> =
        names.into_iter().flat_map(|it| catalog.instances(it)).filter_map(socket).collect();
    let missing = replicas.iter().filter(|it| it.values().all(|port| !listed.contains(port)));
    let mut backends: Vec<_> = missing.filter_map(|it| Some(it.get(label)?.to_string())).collect();
    backends.sort();
    backends.into()
}

fn socket(instance: &Instance) -> Option<SocketAddr> {
    match instance.host {
        Some(Host::Ip(ip)) => Some(SocketAddr::new(ip, instance.port)),
        Some(Host::Name(_)) | None => None,
    }
}
