//! The certificates that the writer has ordered, in Consul: one encrypted record for each host.

use std::convert::Infallible;

use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::names::HostPattern;

use crate::clients::consul::Cursor;
use crate::model::certificates::orders::{CertificateOrders, Record, Slot};
use crate::model::error::Result;
use crate::store::Store;
use crate::store::cluster::{self, Records, mirror};

/// `None` until the records have been read from Consul.
type Orders = Snapshot<Option<CertificateOrders>>;

/// Keeps `orders` current.
pub async fn follow(store: &Store, orders: &Orders) -> Infallible {
    // Start over with each new data key. It may decrypt records that were taken for empty, whose
    // certificates must not be ordered again.
    let start = |_| {
        orders.store(None);
        mirror::repeat(store, "certificate orders", async |store, at| pull(store, at, orders).await)
    };
    store.identity.rotated.rerun_on(|it| it.data_keys.len(), start).await
}

async fn pull(store: &Store, cursor: &mut Cursor, current: &Orders) -> anyhow::Result<()> {
    let prefix = prefix(store);
    let slots = store.consul.watch_tree(&prefix, cursor).await?.into_iter().filter_map(|pair| {
        let host = pair.key.strip_prefix(&prefix)?.parse().ok()?;
        // A record that cannot be decrypted counts as empty, so a new order replaces it.
        let record = store.data_key().decrypt(&pair.key, &pair.value).unwrap_or_default();
        Some((host, Slot { index: pair.modify_index, record }))
    });
    let orders = Some(slots.collect());
    if orders != *current.load() {
        current.store(orders);
    }
    Ok(())
}

/// Replaces or deletes the record that is at `index`, and returns its new index.
pub async fn swap(
    records: &Records<'_>,
    host: &HostPattern,
    index: u64,
    record: Option<&Record>,
) -> Result<u64> {
    let path = format!("{}{host}", prefix(records.store));
    records.swap(&path, index, record.map(|it| records.store.data_key().encrypt(&path, it))).await
}

fn prefix(store: &Store) -> String {
    cluster::key(store, "certificates/")
}
