//! Keeps the certificate current with which Traefik calls components in the service mesh.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::edge::MeshClient;
use tokio::time::sleep;

use crate::clients::Consul;
use crate::clients::backoff::Backoff;
use crate::clients::consul::{Cursor, Leaf};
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
