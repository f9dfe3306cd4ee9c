//! Chooses the instances at which Traefik calls a component in the service mesh.

use std::sync::Arc;

use nomadpaas_shared::edge::{Peer, Tunnel};
use nomadpaas_shared::translate;

use super::mesh_identity::Identity;
use crate::model::catalog::{Catalog, Service};

/// The backends and TLS settings for calling `service`. `None` until Consul has been asked.
pub fn tunnel(service: &str, catalog: &Catalog, identity: &Identity) -> Option<Tunnel> {
    let client = match identity {
        Identity::Unknown => return None,
        // With no backends the route answers 503, which is safer than bypassing the mesh.
        Identity::Refused => return Some(Tunnel { backends: Arc::default(), peer: None }),
        Identity::Ready(client) => Arc::clone(client),
    };
    let sidecar = translate::sidecar_of(service);
    let backends = catalog.backends(&sidecar);
    if backends.is_empty() {
        // Replicas from before the component joined the mesh serve until a newer one is ready.
        let older = catalog.instances(service).iter().filter(|replica| {
            let id = translate::sidecar_of(&replica.id);
            catalog.instances(&sidecar).iter().all(|it| it.id != id)
        });
        let older = Service::new(older.cloned().collect()).backends;
        if !older.is_empty() {
            return Some(Tunnel { backends: older, peer: None });
        }
    }
    Some(Tunnel { backends, peer: Some(Peer { service: service.to_owned(), client }) })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use nomadpaas_shared::edge::MeshClient;

    use super::*;
    use crate::model::catalog::{Health, Host, Instance};

    /// Each instance is a service, an ID, a port and its health.
    fn way(instances: &[(&str, &str, u16, Health)]) -> String {
        let mut services = BTreeMap::<_, Vec<_>>::new();
        for &(service, id, port, health) in instances {
            services.entry(service).or_default().push(Instance {
                node: "one".into(),
                id: id.into(),
                kind: String::new(),
                host: Host::parse("10.0.0.1"),
                port,
                tags: Arc::default(),
                meta: Arc::default(),
                modify_index: 1,
                health,
            });
        }
        let services =
            services.into_iter().map(|(name, it)| (name.into(), Service::new(it).into()));
        let client = MeshClient {
            chain: String::new(),
            key: "".into(),
            roots: vec![],
            id_prefix: String::new(),
        };
        let (catalog, identity) =
            (Catalog { services: services.collect() }, Identity::Ready(client.into()));
        let Tunnel { backends, peer } = tunnel("web", &catalog, &identity).unwrap();
        format!("{} {}", peer.map_or("plain", |_| "mutual"), backends.join(" "))
    }

    #[test]
    fn only_a_replica_that_has_no_sidecar_is_called_without_one() {
        let (old, new) = (("web", "a", 1, Health::Passing), ("web", "b", 2, Health::Passing));
        let sidecar = |health| ("web-sidecar-proxy", "b-sidecar-proxy", 3, health);
        assert_eq!(way(&[old, new, sidecar(Health::Critical)]), "plain 10.0.0.1:1");
        assert_eq!(way(&[old, new, sidecar(Health::Passing)]), "mutual 10.0.0.1:3");
        assert_eq!(way(&[new, sidecar(Health::Critical)]), "mutual ");
    }
}
