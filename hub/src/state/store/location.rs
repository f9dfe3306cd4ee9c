//! Which store a hub uses, as `--store` names it.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use sqlx::postgres::PgConnectOptions;

use super::etcd::{self, Etcd};
use super::postgres::{self, Postgres};
use super::{Memory, Sqlite, Store};
use crate::model::StoreError;

/// Half a minute of tries to open a store, since the first request needs a handshake and a login.
const TRIES: u32 = 6;

/// It is displayed without credentials.
#[derive(Clone, derive_more::Display)]
pub enum Location {
    #[display("{}", _0.display())]
    Sqlite(PathBuf),
    #[display("memory:")]
    Memory,
    #[display(
        "postgres://{}:{}/{}", _0.get_host(), _0.get_port(), _0.get_database().unwrap_or_default()
    )]
    Postgres(Box<PgConnectOptions>),
    Etcd(etcd::Address),
}

impl Location {
    /// No error quotes the URL, because it may hold a password.
    pub fn parse(url: Option<&str>, data_dir: &Path) -> anyhow::Result<Self> {
        let url = url.unwrap_or("sqlite:");
        Ok(match url.split_once(':').unwrap_or_default() {
            ("sqlite", "") => Self::Sqlite(data_dir.join("hub.db")),
            ("sqlite", path) => Self::Sqlite(path.strip_prefix("//").unwrap_or(path).into()),
            ("memory", "") => Self::Memory,
            ("postgres" | "postgresql" | "etcd", rest) if has_slash_in_login(rest) => {
                bail!("--store has a / before its @; write it as %2F in a password")
            }
            ("postgres" | "postgresql", _) => Self::Postgres(postgres::options(url)?.into()),
            ("etcd", rest) => Self::Etcd(
                etcd::Address::parse(rest)
                    .context("--store is not etcd://USER:PASSWORD@HOST:PORT,HOST:PORT/PREFIX")?,
            ),
            _ => bail!("--store must be sqlite:FILE, memory:, postgres://… or etcd://…"),
        })
    }

    /// Whether other processes may be replicas on it.
    pub fn is_a_server(&self) -> bool {
        matches!(self, Self::Postgres(_) | Self::Etcd(_))
    }

    /// Opens the store, and creates it if need be. Only a time-out is tried again.
    pub async fn open(&self) -> Result<Box<dyn Store>, StoreError> {
        for _ in 1..TRIES {
            match self.open_once().await {
                Err(StoreError::Silent) => tracing::warn!("{self} has not answered yet"),
                opened => return opened,
            }
        }
        self.open_once().await
    }

    async fn open_once(&self) -> Result<Box<dyn Store>, StoreError> {
        Ok(match self {
            Self::Sqlite(file) => Box::new(Sqlite::open(file).await?),
            Self::Memory => Box::new(Memory::default()),
            Self::Postgres(options) => Box::new(Postgres::open(options).await?),
            Self::Etcd(address) => Box::new(Etcd::open(address).await?),
        })
    }

    /// Opens a store that exists, and that a hub may be using.
    pub async fn open_to_read(&self) -> Result<Box<dyn Store>, StoreError> {
        Ok(match self {
            Self::Sqlite(file) => Box::new(Sqlite::open_to_read(file).await?),
            Self::Memory => {
                return Err(StoreError::backend(
                    "a memory: store exists only inside a running hub",
                ));
            }
            Self::Postgres(options) => Box::new(Postgres::new(options)),
            Self::Etcd(address) => Box::new(Etcd::new(address)?),
        })
    }
}

/// The rest of such a password would be taken for the path, which is shown.
fn has_slash_in_login(rest: &str) -> bool {
    let rest = rest.strip_prefix("//").unwrap_or(rest);
    let login = rest.split('?').next().and_then(|it| it.rsplit_once('@'));
    login.is_some_and(|(login, _)| login.contains('/'))
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> String {
        match Location::parse(Some(url), Path::new("data")) {
            Ok(location) => location.to_string(),
            Err(error) => format!("{error:#}"),
        }
    }

    #[test]
    fn a_url_is_shown_or_refused_without_its_password() {
        for (url, said) in [
            ("sqlite:", "data/hub.db"),
            ("sqlite:///srv/hub.db", "/srv/hub.db"),
            ("postgresql://hub:hunter2@db:5433/paas?sslmode=require", "postgres://db:5433/paas"),
            ("etcd://hub:hunter2@a,[::1]:9/paas/eu/", "etcd://a:2379,[::1]:9/paas/eu"),
            ("etcd://a?tls=true", "etcd://a:2379/nomadpaas"),
            ("mysql://hub:hunter2@db", "sqlite:FILE"),
            ("hunter2", "sqlite:FILE"),
            ("postgres://hub:hunter2@db:port", "invalid port"),
            ("postgres://db?pasword=hunter2", "pasword"),
            ("postgres://hub:hunter2@db?sslmode=yes", "ssl_mode"),
            ("etcd://hub:hunter2@", "empty host"),
            ("etcd://hub:hunter2/x@a", "%2F"),
            ("etcd://hub:7/hunter2@a", "%2F"),
            ("postgres://hub:/hunter2@db/paas", "%2F"),
            ("etcd://hunter2@a", "a user needs a password"),
            ("etcd://a?cert=c.pem", "cert and key go together"),
            ("etcd://a?pasword=hunter2", "pasword"),
        ] {
            let text = parse(url);
            assert!(text.contains(said) && !text.contains("hunter2"), "{url}: {text}");
        }
    }
}
