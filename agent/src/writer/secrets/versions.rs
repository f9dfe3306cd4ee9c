//! The copies of secrets that jobs read.
//!
//! Each job has its own copy of each secret, with only the keys that it reads. The copy's name has
//! a version, which follows from its values, so a copy never changes. A new value is a new copy and
//! so a new version of the job, while the old replicas can still start with the old copy.

use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::encryption::EncryptionKey;
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::model::app::{Component, Task, Value};
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{EnvId, SecretKey, SecretPath};
use nomadpaas_shared::translate::{SecretStore, SecretVersions};
use serde::{Deserialize, Serialize};

use super::backend::{Backend, Items};
use super::source;
use crate::store::Store;
use crate::store::cluster::mirror;
use crate::writer::{Context, Result};

/// The keys that are read of each stored secret.
pub type Reads = BTreeMap<SecretPath, BTreeSet<SecretKey>>;

/// What the component's tasks get as variables and files. A registry login is not among them,
/// since a new one restarts nothing.
pub fn reads(component: &Component) -> Reads {
    let mut reads = Reads::new();
    for secret in component.tasks.iter().flat_map(Task::values).filter_map(Value::secret) {
        reads.entry(secret.path.clone()).or_default().insert(secret.key.clone());
    }
    reads
}

/// The name of one copy.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SecretCopy {
    pub store: SecretStore,
    pub path: SecretPath,
    pub version: Hash,
}

impl SecretCopy {
    /// The version is a hash under the cluster's key, so nobody who sees the job can test a guess
    /// at a value. It includes the job, so that no two jobs share a copy.
    fn new(key: &EncryptionKey, reader: &Reader, path: &SecretPath, items: &Items) -> Self {
        let Reader { store, env, job, .. } = *reader;
        let version = Hash::of(&(key, "secret version", store, env.to_string(), job, path, items));
        Self { store, path: path.clone(), version }
    }

    pub async fn erase(&self, cx: &Context<'_>, env: &EnvId) -> Result<()> {
        Backend::open(cx, self.store, env)?.erase_version(&self.path, self.version).await
    }
}

/// A job that reads secrets.
pub struct Reader<'a> {
    pub store: SecretStore,
    pub env: &'a EnvId,
    pub job: &'a str,
    pub reads: &'a Reads,
}

/// Which values of a secret to read.
#[derive(Clone, Copy)]
pub enum Which {
    Newest,
    /// Those at the secret's own path in the store.
    Stored,
}

/// All that one job reads, at one moment. It has no `Debug`, since it holds the values.
pub struct Values(BTreeMap<SecretCopy, Items>);

impl Values {
    /// Fails with a condition that is `Pending` if a secret or a key is missing.
    pub async fn read(
        cx: &Context<'_>,
        reader: &Reader<'_>,
        which: Which,
    ) -> Result<Self, Condition> {
        let mut values = BTreeMap::new();
        for (path, keys) in reader.reads {
            let backend = Backend::open(cx, reader.store, reader.env)?;
            let items = match which {
                Which::Newest => source::newest(cx.store, &backend, reader.env, path).await?,
                Which::Stored => backend.read(path).await?.and_then(|found| found.items),
            };
            let items = source::select(path, items.as_ref(), keys.iter().map(SecretKey::as_str))
                .map_err(|lack| Condition::new(Phase::Pending, lack))?;
            values.insert(SecretCopy::new(cx.store.first_data_key(), reader, path, &items), items);
        }
        Ok(Self(values))
    }

    pub fn copies(&self) -> impl Iterator<Item = &SecretCopy> {
        self.0.keys()
    }

    pub fn versions(&self) -> SecretVersions {
        self.copies().map(|copy| (copy.path.clone(), copy.version)).collect()
    }

    /// Copies to Consul the intents that the values came from. This comes before a job gets them,
    /// so that the next writer does not roll the job back to older ones while the hub is down.
    pub async fn publish(&self, store: &Store, env: &EnvId) -> Result<()> {
        let intents = store.intents();
        for copy in self.copies() {
            if let Some(intent) = intents.in_effect.get(&source::key(env, &copy.path)) {
                mirror::publish(store, intent).await?;
            }
        }
        Ok(())
    }

    /// Writes each copy that is missing or was changed.
    pub async fn write(&self, cx: &Context<'_>, env: &EnvId) -> Result<()> {
        for (SecretCopy { store, path, version }, items) in &self.0 {
            Backend::open(cx, *store, env)?.ensure_version(path, *version, items).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::shop;

    #[test]
    fn a_version_follows_the_value_and_cannot_be_computed_without_the_clusters_key() {
        let version = |key: u8, job: &str, value: &str| {
            let (env, reads) = (shop().env_id(), Reads::new());
            let reader = Reader { store: SecretStore::Vault, env: &env, job, reads: &reads };
            let items = Items::from([("password".to_owned(), value.to_owned())]);
            SecretCopy::new(
                &EncryptionKey::new(&[key; 32]),
                &reader,
                &"db".parse().unwrap(),
                &items,
            )
        };
        let first = version(1, "web", "a");
        assert_eq!(version(1, "web", "a"), first);
        for other in [version(2, "web", "a"), version(1, "api", "a"), version(1, "web", "b")] {
            assert_ne!(other, first);
        }
    }
}
