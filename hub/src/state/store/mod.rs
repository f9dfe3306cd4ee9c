//! The narrow interface to durable storage, with no product logic. Start with [`Store`].
//! [`Location`] picks the back end, and `contract.rs` tests that they all behave alike.

#[cfg(test)]
mod contract;
mod etcd;
mod location;
mod memory;
mod postgres;
mod sqlite;
mod transaction;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
pub use location::Location;
pub use memory::Memory;
pub use sqlite::Sqlite;
pub use transaction::{Commit, Revision, Transaction};

use crate::model::{Entry, StoreError};

/// How long a server may take over an ordinary request. It outlasts an election in etcd.
pub const TIMEOUT: Duration = Duration::from_secs(5);

/// Commits that a replica may trail by before it has to read everything: seconds of a busy hub.
const LOG_KEPT: i64 = 1024;

/// Commits in one answer of [`Store::log`].
const LOG_PAGE: u8 = 64;

/// Keys hold no NUL, and sort by their bytes. Every read sees each commit that ended before it.
#[async_trait]
pub trait Store: Send + Sync {
    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError>;

    /// Up to `limit` entries whose keys start with `prefix` and sort after `after`, in order.
    /// They are all read as of one moment.
    async fn scan(&self, prefix: &str, after: &str, limit: u32) -> Result<Vec<Entry>, StoreError>;

    /// Every entry as of one moment, in order. Other processes may commit meanwhile.
    async fn snapshot(&self) -> Result<Vec<Entry>, StoreError> {
        self.scan("", "", u32::MAX).await
    }

    async fn revision(&self) -> Result<Revision, StoreError>;

    /// Makes all the writes durable, or none of them. After an error it may be either.
    async fn commit(&self, transaction: &Transaction) -> Result<Commit, StoreError>;

    /// Whether it is meant for several hubs at once. Only such a store has a change feed.
    fn is_shared(&self) -> bool {
        false
    }

    /// The first few commits whose numbers are past `after`, among those that are still kept.
    async fn log(&self, _after: i64) -> Result<Vec<Transaction>, StoreError> {
        Ok(Vec::new())
    }

    /// The numbers of later commits. It is only a hint to read the log, and may skip, stall or end.
    async fn watch(&self) -> Result<BoxStream<'static, i64>, StoreError> {
        Ok(stream::pending().boxed())
    }
}
