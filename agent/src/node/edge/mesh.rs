//! Which instances Traefik calls for a component that is in the mesh.

use std::sync::Arc;

use nomadpaas_shared::edge::{Peer, Tunnel};
use nomadpaas_shared::translate;

use crate::model::catalog::{Catalog, Instance, Service};
use crate::node::edge::mesh_identity::Identity;

/// `None` while the edge's identity is unknown.
pub fn tunnel(service: &str, catalog: &Catalog, identity: &Identity) -> Option<Tunnel> {
    let client = match identity {
        Identity::Unknown => return None,
        // The route answers 503 rather than go round the mesh.
        Identity::Refused => return Some(Tunnel { backends: Arc::default(), peer: None }),
        Identity::Ready(client) => Arc::clone(client),
    };
    let sidecar = translate::sidecar_of(service);
    let backends = catalog.backends(&sidecar);
    if backends.is_empty() {
        // Replicas from before the component joined the mesh serve until a newer one is ready.
        let older = instances(catalog, service).filter(|replica| {
            let id = translate::sidecar_of(&replica.id);
            instances(catalog, &sidecar).all(|it| it.id != id)
        });
        let older = Service::new(older.cloned().collect()).backends;
        if !older.is_empty() {
            return Some(Tunnel { backends: older, peer: None });
        }
    }
    Some(Tunnel { backends, peer: Some(Peer { service: service.to_owned(), client }) })
}

fn instances<'a>(
    catalog: &'a Catalog,
    service: &str,
) -> impl Iterator<Item = &'a Instance> + use<'a> {
    catalog.services.get(service).into_iter().flat_map(|it| &it.instances)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use nomadpaas_shared::edge::MeshClient;

    use super::*;
    use crate::model::catalog::{Health, Host};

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
