//! The stored answers to requests with an idempotency key. Like events, they stay on disk.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::{Blob, Hash};
use serde::{Deserialize, Serialize};

use super::{KeyWatch, State};
use crate::model::{Draft, Entry, Result};

const PREFIX: &str = "receipts/";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub expires_at: DateTime<Utc>,
    #[serde(rename = "sealed")]
    pub encrypted: Blob,
}

impl Stored for Receipt {}

impl State {
    pub async fn receipt(&self, id: Hash) -> Result<Option<Receipt>> {
        let entry = self.0.store.get(&format!("{PREFIX}{id}")).await?;
        Ok(entry.map(|entry| entry.decode()).transpose()?)
    }

    pub async fn watch_receipt(&self, id: Hash) -> Arc<KeyWatch> {
        self.0.queue.lock().await.watch_key(format!("{PREFIX}{id}"))
    }

    /// Deletes the receipts that have expired by `now`.
    pub async fn drop_receipts(&self, now: DateTime<Utc>) -> Result<()> {
        let expired = |entry: &Entry| entry.decode().is_ok_and(|it: Receipt| it.expires_at <= now);
        self.sweep(PREFIX, String::new(), expired).await
    }
}

impl Draft {
    pub fn put_receipt(&mut self, id: Hash, receipt: &Receipt) {
        self.writes.insert(format!("{PREFIX}{id}"), Some(receipt.encode()));
    }
}
