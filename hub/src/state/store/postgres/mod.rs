//! The store in three PostgreSQL tables.

mod tls;

use std::future::ready;
use std::time::Duration;

use anyhow::{Context, bail};
use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use parking_lot::Mutex;
use reqwest::Url;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgListener, PgPoolOptions, PgRow};
use sqlx::query::QueryAs;
use sqlx::{ConnectOptions, Executor, FromRow, PgConnection};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::{Commit, LOG_KEPT, LOG_PAGE, Revision, Store, TIMEOUT, Transaction};
use crate::model::{Entry, StoreError};

/// The lock is for replicas that start together: `IF NOT EXISTS` can still fail in a race.
const SCHEMA: &str = r#"
    SELECT pg_advisory_xact_lock(hashtext('nomadpaas'));
    CREATE TABLE IF NOT EXISTS nomadpaas_entries (key text COLLATE "C" PRIMARY KEY, value bytea NOT NULL);
    CREATE TABLE IF NOT EXISTS nomadpaas_log (number bigint PRIMARY KEY, value bytea NOT NULL);
    CREATE TABLE IF NOT EXISTS nomadpaas_revision (number bigint NOT NULL, tag bigint NOT NULL);
    INSERT INTO nomadpaas_revision SELECT 0, 0 WHERE NOT EXISTS (SELECT FROM nomadpaas_revision);
"#;

/// Whatever the server's defaults, a commit is on disk when it returns, and a race is a conflict.
const SESSION: &str = "
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';
";

const GET: &str = "SELECT value FROM nomadpaas_entries WHERE key = $1";
const SCAN: &str = "SELECT key, value FROM nomadpaas_entries \
    WHERE key >= $1 AND key < $2 AND key > $3 ORDER BY key LIMIT $4";
const ALL: &str = "SELECT key, value FROM nomadpaas_entries ORDER BY key";
const REVISION: &str = "SELECT number, tag FROM nomadpaas_revision";
const LOG: &str = "SELECT value FROM nomadpaas_log WHERE number > $1 ORDER BY number LIMIT $2";

/// One statement, so that a commit is one round trip and a replica that stalls holds no lock.
const COMMIT: &str = "
    WITH moved AS (
        UPDATE nomadpaas_revision SET number = $3, tag = $4 WHERE number = $1 AND tag = $2
        RETURNING number
    ), put AS (
        INSERT INTO nomadpaas_entries
        SELECT key, value FROM moved, unnest($5::text[], $6::bytea[]) AS puts (key, value)
        ON CONFLICT (key) DO UPDATE SET value = excluded.value
    ), deleted AS (
        DELETE FROM nomadpaas_entries USING moved WHERE key = ANY($7::text[])
    ), logged AS (
        INSERT INTO nomadpaas_log SELECT number, $8::bytea FROM moved
    ), trimmed AS (
        DELETE FROM nomadpaas_log AS log USING moved WHERE log.number <= $9
    )
    SELECT pg_notify('nomadpaas', number::text) FROM moved
";

/// One commits, and the rest read events and revisions.
const CONNECTIONS: usize = 4;

/// Extra time for each MiB of a commit: the slowest that a server is assumed to write.
const PER_MIB: Duration = Duration::from_secs(1);

pub fn options(url: &str) -> anyhow::Result<PgConnectOptions> {
    const KNOWN: &str = "sslmode sslrootcert sslcert sslkey host hostaddr port dbname user \
        password application_name options";
    const FORM: &str = "--store is not postgres://USER:PASSWORD@HOST:PORT/DATABASE";

    let url = Url::parse(url).context(FORM)?;
    // sqlx would only warn, and a misspelt `sslmode` means plain text.
    for (name, _) in url.query_pairs() {
        if !KNOWN.split(' ').any(|known| known == name) {
            bail!("the parameter {name} of --store is not one of: {KNOWN}");
        }
    }
    let options = PgConnectOptions::from_url(&url).context(FORM)?.disable_statement_logging();
    tls::configure(options, &url).context("--store has wrong TLS settings")
}

/// It has its own pool: sqlx's pool hides why it cannot connect, and waits on a dead server.
pub struct Postgres {
    options: PgConnectOptions,
    idle: Mutex<Vec<PgConnection>>,
    places: Semaphore,
}

impl Postgres {
    pub fn new(options: &PgConnectOptions) -> Self {
        let (options, places) = (options.clone(), Semaphore::new(CONNECTIONS));
        Self { options, idle: Mutex::default(), places }
    }

    pub async fn open(options: &PgConnectOptions) -> Result<Self, StoreError> {
        let store = Self::new(options);
        let mut connection = store.within(TIMEOUT, store.connection()).await?;
        store.within(TIMEOUT * 6, connection.execute(SCHEMA)).await?;
        store.idle.lock().push(connection);
        Ok(store)
    }

    async fn connection(&self) -> sqlx::Result<PgConnection> {
        if let Some(connection) = self.idle.lock().pop() {
            return Ok(connection);
        }
        let mut connection = self.options.connect().await?;
        connection.execute(SESSION).await?;
        Ok(connection)
    }

    /// Runs a query to its end, since a row may arrive before its statement has committed. The
    /// connection is used again only if the query succeeds.
    async fn fetch<T: for<'r> FromRow<'r, PgRow> + Send + Unpin>(
        &self,
        query: QueryAs<'_, sqlx::Postgres, T, PgArguments>,
        limit: Duration,
    ) -> Result<Vec<T>, StoreError> {
        let borrow = async { Ok((self.places.acquire().await, self.connection().await?)) };
        let (_place, mut connection) = self.within(TIMEOUT, borrow).await?;
        let rows = self.within(limit, query.fetch_all(&mut connection)).await?;
        self.idle.lock().push(connection);
        Ok(rows)
    }

    async fn within<T>(
        &self,
        limit: Duration,
        query: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T, StoreError> {
        let answer = timeout(limit, query).await.map_err(|_| StoreError::Silent);
        // What broke one connection has likely broken them all.
        answer.and_then(|it| it.map_err(classify)).inspect_err(|_| self.idle.lock().clear())
    }
}

#[async_trait]
impl Store for Postgres {
    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        let row = self.fetch(sqlx::query_as(GET).bind(key), TIMEOUT).await?.pop();
        Ok(row.map(|(value,)| Entry { key: key.to_owned(), value }))
    }

    async fn scan(&self, prefix: &str, after: &str, limit: u32) -> Result<Vec<Entry>, StoreError> {
        let end = format!("{prefix}{}", char::MAX);
        let query = sqlx::query_as(SCAN).bind(prefix).bind(end).bind(after).bind(i64::from(limit));
        let rows = self.fetch(query, TIMEOUT * 6).await?;
        Ok(rows.into_iter().map(|(key, value)| Entry { key, value }).collect())
    }

    async fn snapshot(&self) -> Result<Vec<Entry>, StoreError> {
        let rows = self.fetch(sqlx::query_as(ALL), Duration::from_mins(10)).await?;
        Ok(rows.into_iter().map(|(key, value)| Entry { key, value }).collect())
    }

    async fn revision(&self) -> Result<Revision, StoreError> {
        let row = self.fetch(sqlx::query_as(REVISION), TIMEOUT).await?.pop();
        let (number, tag) = row.ok_or_else(|| classify(sqlx::Error::RowNotFound))?;
        Ok(Revision { number, tag })
    }

    async fn commit(&self, transaction: &Transaction) -> Result<Commit, StoreError> {
        let Transaction { from, to, .. } = transaction;
        let ((puts, deletes), logged) = (transaction.split(), transaction.encode());
        let (keys, values): (Vec<&str>, Vec<&[u8]>) =
            puts.iter().map(|entry| (&*entry.key, &*entry.value)).unzip();
        let limit = TIMEOUT + PER_MIB * u32::try_from(logged.len() >> 20).unwrap_or(u32::MAX);
        let query = sqlx::query_as(COMMIT).bind(from.number).bind(from.tag);
        let query = query.bind(to.number).bind(to.tag).bind(keys).bind(values).bind(deletes);
        let query = query.bind(logged).bind(to.number - LOG_KEPT);
        Ok(Commit::done_if(!self.fetch::<()>(query, limit).await?.is_empty()))
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn log(&self, after: i64) -> Result<Vec<Transaction>, StoreError> {
        let query = sqlx::query_as(LOG).bind(after).bind(i64::from(LOG_PAGE));
        let rows = self.fetch(query, TIMEOUT * 6).await?;
        rows.into_iter().map(|(value,)| Transaction::decode(value)).collect()
    }

    async fn watch(&self) -> Result<BoxStream<'static, i64>, StoreError> {
        let pool = PgPoolOptions::new().max_connections(1).connect_lazy_with(self.options.clone());
        let listening = async {
            let mut listener = PgListener::connect_with(&pool).await?;
            listener.listen("nomadpaas").await?;
            Ok(listener)
        };
        let notices = self.within(TIMEOUT, listening).await?.into_stream();
        let numbers =
            notices.scan((), |(), it| ready(it.ok().and_then(|it| it.payload().parse().ok())));
        Ok(numbers.boxed())
    }
}

fn classify(error: sqlx::Error) -> StoreError {
    const DISK_FULL: &str = "53100";

    match error.as_database_error() {
        Some(cause) if cause.code().is_some_and(|code| code == DISK_FULL) => StoreError::Full,
        Some(cause) => StoreError::backend(cause.message()),
        None => StoreError::backend(error),
    }
}
