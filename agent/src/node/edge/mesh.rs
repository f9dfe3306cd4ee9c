//! How Traefik calls a component in the service mesh: with which certificate, and at which instances.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::edge::{MeshClient, Peer, Tunnel};
use nomadpaas_shared::translate;
use tokio::time::sleep;

use crate::clients::Consul;
use crate::clients::backoff::Backoff;
use crate::clients::consul::{Cursor, Leaf};
use crate::model::catalog::{Catalog, Service};
use crate::model::error::ApiError;
use crate::model::mesh::{EDGE, has_route};
use crate::node::publish;
use crate::store::Store;

const PART: &str = "mesh certificate";

/// The pause between queries, in case Consul answers a blocking query at once.
const BETWEEN_READS: Duration = Duration::from_secs(1);

#[derive(Default, PartialEq)]
pub enum Identity {
    /// Not asked for yet.
    #[default]
    Unknown,
    /// Every request to Consul for the certificate has failed so far.
    Refused,
    Ready(Arc<MeshClient>),
}

/// Follows Consul's renewals for as long as some meshed component has a route.
pub async fn renew(consul: &Consul, store: &Store, identity: &Snapshot<Identity>) -> Infallible {
    let mut intents = store.ledger.intents.follow();
    let (mut cursor, mut backoff) = (Cursor::default(), Backoff::local());
    loop {
        while !has_route(&store.intents()) {
            store.reporter.clear(PART);
            intents.next().await;
        }
        let fetched = fetch(consul, &mut cursor).await;
        let fetched = fetched.context("cannot get the edge's certificate for the mesh");
        if let Some(client) = store.reporter.report(PART, fetched) {
            publish(identity, Identity::Ready(client.into()));
            backoff.reset();
            sleep(BETWEEN_READS).await;
        } else {
            // An earlier certificate is kept: it lasts for days, and an outage seldom does.
            if *identity.load() == Identity::Unknown {
                identity.store(Identity::Refused);
            }
            backoff.pause().await;
        }
    }
}

/// Waits for a new leaf certificate. A new root CA brings a new leaf, so roots need no watch.
async fn fetch(consul: &Consul, cursor: &mut Cursor) -> Result<MeshClient, ApiError> {
    let Leaf { chain, key, uri } = consul.watch_leaf(EDGE, cursor).await?;
    let roots = consul.mesh_roots().await.inspect_err(|_| *cursor = Cursor::default())?;
    let id_prefix = uri.strip_suffix(EDGE).unwrap_or(&uri).to_owned();
    Ok(MeshClient { chain, key, roots, id_prefix })
}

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
