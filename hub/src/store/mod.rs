//! The narrow interface to durable storage. All product logic sits above it.

#[cfg(test)]
mod contract;
mod etcd;
mod location;
mod memory;
mod postgres;
mod sqlite;
mod transaction;

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
pub use location::Location;
pub use memory::Memory;
use nomadpaas_shared::format::{DecodeError, Stored};
pub use sqlite::Sqlite;
pub use transaction::{Commit, Revision, Transaction, Write};

/// How long a server may take over an ordinary request. It outlasts an election in etcd.
pub const PATIENCE: Duration = Duration::from_secs(5);

/// Commits that a replica may trail by before it has to read everything: seconds of a busy hub.
const LOG_KEPT: i64 = 1024;

/// Commits in one answer of [`Store::log`].
const LOG_PAGE: u8 = 64;

/// Keys hold no NUL, and sort by their bytes. Every read sees each commit that ended before it.
#[async_trait]
pub trait Store: Send + Sync {
    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError>;

    /// Up to `limit` entries whose keys start with `prefix` and sort after `after`, in order.
    async fn scan(&self, prefix: &str, after: &str, limit: u32) -> Result<Vec<Entry>, StoreError>;

    /// Every entry as of one moment, in order. Other processes may commit meanwhile.
    async fn snapshot(&self) -> Result<Vec<Entry>, StoreError>;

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

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub key: String,
    pub value: Vec<u8>,
}

impl Entry {
    pub fn decode<T: Stored>(&self) -> Result<T, StoreError> {
        T::decode(&self.value)
            .map_err(|cause| StoreError::Value { key: self.key.clone(), cause: cause.into() })
    }
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("the store failed: {0}")]
    Backend(String),
    #[error("the store did not answer in time")]
    Silent,
    #[error("the store's disk is full, so nothing was changed")]
    Full,
    #[error(
        "the store is damaged ({0}); move all of its files aside, then run `nomadpaas-hub \
         restore` or `recover`"
    )]
    Damaged(String),
    #[error(
        "the store went backwards: it has {found} of the {expected} commits that it once had. Move \
         {0}* aside, then run `nomadpaas-hub restore` or `recover`; or, to go on without the lost \
         commits, delete {0}-revision",
        .file.display()
    )]
    WentBack { found: i64, expected: i64, file: PathBuf },
    #[error("cannot read {key} from the store: {cause}")]
    Value { key: String, cause: Arc<DecodeError> },
    #[error("the store kept changing under this request")]
    Contended,
    #[error("the store was made with another hub.key; put that key in the data directory")]
    Foreign,
    #[error("the store has lost commits; start the hub again, and it takes them back from agents")]
    Rewound,
    #[error("another replica has taken the lease")]
    Deposed,
}

impl StoreError {
    pub fn backend(cause: impl Display) -> Self {
        Self::Backend(format!("{cause:#}"))
    }
}
