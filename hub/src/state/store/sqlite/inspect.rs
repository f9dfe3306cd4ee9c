//! Checks a database's files without changing them.
//!
//! An ordinary connection would repair what it finds: it deletes the log of an empty database, and
//! folds what is left of a cut log into the database. Both destroy what could still be saved.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, SqliteConnection};
use tokio::time::sleep;

use super::beside;
use super::watermark::Watermark;
use crate::model::StoreError;

const HAS_SCHEMA: &str = "SELECT count(*) > 0 FROM sqlite_schema WHERE name = 'revision'";

const NOT_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/');
const TRIES: u32 = 5;
const PAUSE: Duration = Duration::from_millis(100);

/// Refuses a database that is damaged, or has lost commits. One that was never made passes.
pub async fn check(path: &Path) -> Result<(), StoreError> {
    // Retry, since a hub that is starting or stopping creates or deletes the log during the check.
    for _ in 1..TRIES {
        match check_once(path).await {
            Err(StoreError::Backend(_)) => sleep(PAUSE).await,
            verdict => return verdict,
        }
    }
    check_once(path).await
}

async fn check_once(path: &Path) -> Result<(), StoreError> {
    // First, since a running hub may commit while this looks.
    let expected = Watermark::read(path).map_err(StoreError::backend)?.unwrap_or(0);
    // SQLite keeps the log beside the file that a symbolic link leads to.
    let (file, path) = (path.to_owned(), &path.canonicalize().unwrap_or_else(|_| path.to_owned()));
    let (log, name) = (size(&beside(path, "-wal"))?, path.display());
    let found = match size(path)? {
        Some(0) => return Err(StoreError::Damaged(format!("{name} is empty"))),
        None if log > Some(0) => {
            return Err(StoreError::Damaged(format!("{name} is missing, but its log is there")));
        }
        None => 0,
        Some(_) => {
            let mut connection = untouched(path, log.is_some())?.connect().await?;
            let commits = count_commits(&mut connection).await;
            connection.close().await?;
            commits?
        }
    };
    if found < expected {
        return Err(StoreError::WentBack { found, expected, file });
    }
    Ok(())
}

/// Checks every page first: a damaged tree can read as a store with fewer entries.
async fn count_commits(connection: &mut SqliteConnection) -> Result<i64, StoreError> {
    let verdict: String =
        sqlx::query_scalar("PRAGMA integrity_check(1)").fetch_one(&mut *connection).await?;
    if verdict != "ok" {
        return Err(StoreError::Damaged(verdict.replace('\n', " ")));
    }
    if !sqlx::query_scalar::<_, bool>(HAS_SCHEMA).fetch_one(&mut *connection).await? {
        return Ok(0);
    }
    let number = sqlx::query_scalar("SELECT number FROM revision").fetch_optional(connection);
    Ok(number.await?.unwrap_or(0))
}

/// Options that write nothing. Even a read-only connection creates a log, or rewrites its index.
fn untouched(path: &Path, has_log: bool) -> Result<SqliteConnectOptions, StoreError> {
    let parameter = match (has_log, beside(path, "-shm").exists()) {
        (false, _) => "immutable=1",
        (true, true) => "readonly_shm=1",
        (true, false) => "mode=ro",
    };
    let absolute = std::path::absolute(path).map_err(StoreError::backend)?;
    let escaped = percent_encode(absolute.as_os_str().as_bytes(), NOT_IN_PATH);
    let uri = format!("file://{escaped}?{parameter}");
    Ok(SqliteConnectOptions::new().read_only(true).filename(uri))
}

/// `None` for a file that is not there.
fn size(path: &Path) -> Result<Option<u64>, StoreError> {
    match path.metadata() {
        Ok(metadata) => Ok(Some(metadata.len())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(StoreError::backend(format_args!("{}: {error}", path.display()))),
    }
}
