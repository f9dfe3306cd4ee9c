//! Adds many intents from the mirror to the ledger, in batches.

use std::sync::Arc;

use nomadpaas_shared::model::signed::Verified;

use super::Ledger;
use crate::model::error::ApiError;
use crate::model::intents::Origin;

/// Limits how long a batch locks the ledger, since a new hold must wait while it is synced to disk.
const MAX_BATCH: usize = 256;

/// Collects intents into batches. Each change of the ledger wakes the controllers, which go through
/// all of it, for example to render the routes. So batches grow with the ledger, up to
/// [`MAX_BATCH`].
pub struct CatchUp<'a> {
    ledger: &'a Ledger,
    batch: Vec<Arc<Verified>>,
}

impl<'a> CatchUp<'a> {
    pub fn new(ledger: &'a Ledger) -> Self {
        Self { ledger, batch: Vec::new() }
    }

    /// Adds `intent` to the batch. It may not be in effect until [`Self::flush`] returns.
    pub async fn push(&mut self, intent: Arc<Verified>) -> anyhow::Result<()> {
        self.batch.push(intent);
        let size = MAX_BATCH.min(self.ledger.intents.load().in_effect.len() / 4);
        if self.batch.len() >= size { self.flush().await } else { Ok(()) }
    }

    /// Passes on the result of reading the next intent. On an error, it first stores those that
    /// were read before, so that a Consul which keeps failing still lets the ledger get further.
    pub async fn check<T>(&mut self, read: Result<T, ApiError>) -> anyhow::Result<T> {
        if read.is_err() {
            self.flush().await?;
        }
        Ok(read?)
    }

    pub async fn flush(&mut self) -> anyhow::Result<()> {
        if !self.batch.is_empty() {
            self.ledger.offer(std::mem::take(&mut self.batch), Origin::Cluster).await?;
        }
        Ok(())
    }
}
