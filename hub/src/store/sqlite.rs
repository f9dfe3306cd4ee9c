//! The store in one SQLite file.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection};
use tokio::sync::{Mutex, broadcast};

use super::{Commit, Entry, Store, StoreError, Transaction, Write};

/// Commits that a reader of the change feed may trail by: some seconds at the disk's best rate.
const FEED_CAPACITY: usize = 1024;

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS entries \
    (key TEXT PRIMARY KEY NOT NULL, value BLOB NOT NULL) STRICT";
const GET: &str = "SELECT value FROM entries WHERE key = ?";
const SCAN: &str =
    "SELECT key, value FROM entries WHERE key >= ? AND key < ? AND key > ? ORDER BY key LIMIT ?";
const PUT: &str = "INSERT OR REPLACE INTO entries (key, value) VALUES (?, ?)";
const DELETE: &str = "DELETE FROM entries WHERE key = ?";

pub struct Sqlite {
    /// One is enough: SQLite has a single writer, and the hub reads from memory.
    connection: Mutex<SqliteConnection>,
    feed: broadcast::Sender<Arc<[Write]>>,
}

impl Sqlite {
    pub async fn open(path: &Path) -> Result<Self, StoreError> {
        let mut connection = SqliteConnectOptions::new()
            .filename(path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .connect()
            .await?;
        sqlx::query(SCHEMA).execute(&mut connection).await?;
        Ok(Self { connection: Mutex::new(connection), feed: broadcast::Sender::new(FEED_CAPACITY) })
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        let mut connection = self.connection.lock().await;
        let value = sqlx::query_scalar(GET).bind(key).fetch_optional(&mut *connection).await?;
        Ok(value.map(|value| Entry { key: key.to_owned(), value }))
    }

    async fn scan(&self, prefix: &str, after: &str, limit: u32) -> Result<Vec<Entry>, StoreError> {
        let end = format!("{prefix}{}", char::MAX);
        let query = sqlx::query_as(SCAN).bind(prefix).bind(end).bind(after).bind(limit);
        let rows = query.fetch_all(&mut *self.connection.lock().await).await?;
        Ok(rows.into_iter().map(|(key, value)| Entry { key, value }).collect())
    }

    async fn commit(&self, transaction: Transaction) -> Result<Commit, StoreError> {
        let Transaction { guard, expected, writes } = transaction;
        let mut connection = self.connection.lock().await;
        let mut sql = connection.begin_with("BEGIN IMMEDIATE").await?;
        if sqlx::query_scalar(GET).bind(guard).fetch_optional(&mut *sql).await? != expected {
            sql.rollback().await?;
            return Ok(Commit::Conflict);
        }
        for write in &writes {
            let query = match write {
                Write::Put(Entry { key, value }) => sqlx::query(PUT).bind(key).bind(value),
                Write::Delete(key) => sqlx::query(DELETE).bind(key),
            };
            query.execute(&mut *sql).await?;
        }
        sql.commit().await?;
        // It fails only when nobody is listening.
        let _ = self.feed.send(writes.into());
        Ok(Commit::Done)
    }

    fn changes(&self) -> BoxStream<'static, Arc<[Write]>> {
        stream::unfold(self.feed.subscribe(), |mut feed| async {
            feed.recv().await.ok().map(|writes| (writes, feed))
        })
        .boxed()
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Backend(error.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn sqlite_keeps_the_store_contract() {
        let dir = tempfile::tempdir().unwrap();
        let open = async || Sqlite::open(&dir.path().join("hub.db")).await.unwrap();
        crate::store::contract::check(open).await;
    }
}
