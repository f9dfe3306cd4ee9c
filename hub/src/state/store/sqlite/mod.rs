//! The store in one SQLite file.

mod inspect;
mod watermark;

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, QueryBuilder, SqliteConnection};
use tokio::sync::Mutex;
use watermark::Watermark;

use super::{Commit, Revision, Store, Transaction};
use crate::model::{Entry, StoreError};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY NOT NULL, value BLOB NOT NULL) STRICT;
    CREATE TABLE IF NOT EXISTS revision (number INTEGER NOT NULL, tag INTEGER NOT NULL) STRICT;
    INSERT INTO revision SELECT 0, 0 WHERE NOT EXISTS (SELECT * FROM revision);
";
const GET: &str = "SELECT value FROM entries WHERE key = ?";
const SCAN: &str =
    "SELECT key, value FROM entries WHERE key >= ? AND key < ? AND key > ? ORDER BY key LIMIT ?";
const REVISION: &str = "SELECT number, tag FROM revision";
const ADVANCE: &str = "UPDATE revision SET number = ?, tag = ? WHERE number = ? AND tag = ?";

/// Each statement costs a trip to SQLite's thread, and each count of rows a slot in its cache.
const ROWS_AT_ONCE: usize = 32;

pub struct Sqlite {
    /// One is enough: SQLite has a single writer, and the hub reads from memory.
    connection: Mutex<SqliteConnection>,
    /// `None` for a store that is only read.
    watermark: Option<Watermark>,
}

impl Sqlite {
    pub async fn open(path: &Path) -> Result<Self, StoreError> {
        inspect::check(path).await?;
        let options = SqliteConnectOptions::new()
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full);
        let mut connection = options.filename(path).connect().await?;
        sqlx::raw_sql(SCHEMA).execute(&mut connection).await?;
        let (commits, _): (i64, i64) = sqlx::query_as(REVISION).fetch_one(&mut connection).await?;
        let watermark = Watermark::open(path).map_err(|error| {
            StoreError::backend(format_args!("{}: {error}", Watermark::path(path).display()))
        })?;
        watermark.set(commits);
        Ok(Self { connection: connection.into(), watermark: Some(watermark) })
    }

    /// Opens a store that exists, and that another process may be writing to.
    pub async fn open_to_read(path: &Path) -> Result<Self, StoreError> {
        inspect::check(path).await?;
        path.metadata().map_err(StoreError::backend)?;
        let options = SqliteConnectOptions::new().read_only(true).filename(path);
        Ok(Self { connection: options.connect().await?.into(), watermark: None })
    }
}

/// The path of `database` with `suffix` appended.
fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(suffix);
    name.into()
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

    async fn revision(&self) -> Result<Revision, StoreError> {
        let (number, tag) =
            sqlx::query_as(REVISION).fetch_one(&mut *self.connection.lock().await).await?;
        Ok(Revision { number, tag })
    }

    async fn commit(&self, transaction: &Transaction) -> Result<Commit, StoreError> {
        let Transaction { from, to, .. } = transaction;
        let mut connection = self.connection.lock().await;
        let mut sql = connection.begin_with("BEGIN IMMEDIATE").await?;
        let advance =
            sqlx::query(ADVANCE).bind(to.number).bind(to.tag).bind(from.number).bind(from.tag);
        if advance.execute(&mut *sql).await?.rows_affected() == 0 {
            sql.rollback().await?;
            return Ok(Commit::Conflict);
        }
        let (puts, deletes) = transaction.split();
        for entries in puts.chunks(ROWS_AT_ONCE) {
            let mut put = QueryBuilder::new("INSERT OR REPLACE INTO entries (key, value) ");
            put.push_values(entries, |mut row, entry| {
                row.push_bind(&entry.key).push_bind(&entry.value);
            });
            put.build().execute(&mut *sql).await?;
        }
        for keys in deletes.chunks(ROWS_AT_ONCE) {
            let mut delete = QueryBuilder::new("DELETE FROM entries WHERE key IN ");
            delete.push_tuples(keys, |mut row, key| {
                row.push_bind(*key);
            });
            delete.build().execute(&mut *sql).await?;
        }
        sql.commit().await?;
        if let Some(watermark) = &self.watermark {
            watermark.set(to.number);
        }
        Ok(Commit::Done)
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        // SQLite's result codes, which are the low byte of its extended ones.
        const CORRUPT: u32 = 11;
        const FULL: u32 = 13;
        const NOT_A_DATABASE: u32 = 26;

        let cause = error.as_database_error().and_then(|cause| {
            Some((cause.code()?.parse::<u32>().ok()? & 0xff, cause.message().to_owned()))
        });
        match cause {
            Some((FULL, _)) => Self::Full,
            Some((CORRUPT | NOT_A_DATABASE, message)) => Self::Damaged(message),
            _ => Self::backend(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Write;

    #[tokio::test]
    async fn a_symbolic_link_opens_with_the_commits_that_are_still_in_the_log() {
        let dir = tempfile::tempdir().unwrap();
        let link = dir.path().join("hub.db");
        std::os::unix::fs::symlink(dir.path().join("elsewhere.db"), &link).unwrap();
        let store = Sqlite::open(&link).await.unwrap();
        let put = Write::Put(Entry { key: "k".into(), value: vec![1] });
        let transaction = Transaction::new(Revision::default(), vec![put]);
        assert_eq!(store.commit(&transaction).await.unwrap(), Commit::Done);

        let reader = Sqlite::open_to_read(&link).await.unwrap();
        assert_eq!(reader.snapshot().await.unwrap().len(), 1);
    }

    #[tokio::test]
    async fn a_damaged_file_is_refused_and_left_as_it_is() {
        const PAGE: usize = 4096;

        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("hub.db");
        let store = Sqlite::open(&path).await.unwrap();
        let entry = |n| Write::Put(Entry { key: format!("k{n}"), value: vec![b'v'; 500] });
        let writes = (0..100).map(entry).collect();
        let transaction = Transaction::new(Revision::default(), writes);
        assert_eq!(store.commit(&transaction).await.unwrap(), Commit::Done);
        store.connection.into_inner().close().await.unwrap();

        let whole = std::fs::read(&path).unwrap();
        let mut holed = whole.clone();
        holed[5 * PAGE..6 * PAGE].fill(0);
        for damaged in [holed, whole[..whole.len() / 2].to_vec(), vec![b'x'; PAGE]] {
            std::fs::write(&path, &damaged).unwrap();
            let error = Sqlite::open(&path).await.err().unwrap();
            assert!(matches!(error, StoreError::Damaged(_)), "{error}");
            assert!(std::fs::read(&path).unwrap() == damaged, "the file was written to");
        }
    }
}
