//! The writer's notes of what it applied, from which the next writer goes on.

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::{Blob, Version};
use nomadpaas_shared::names::TenantName;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Lock, lock};
use crate::Agent;
use crate::writer::Setback;

/// Writes succeed only while `session` holds the lock, so a writer that was paused and replaced
/// stops at its next record.
pub struct Records<'a> {
    pub agent: &'a Agent,
    pub lock: &'a Lock<'a>,
    pub session: &'a str,
}

#[derive(Serialize, Deserialize)]
struct Record<T> {
    /// Of the intent that was being applied.
    version: Version,
    applied: T,
}

impl<T: Stored> Stored for Record<T> {
    const FORMAT: u32 = T::FORMAT;
}

/// One object's record, opened for applying one version of its intent.
pub struct Entry<'a, T> {
    records: &'a Records<'a>,
    path: String,
    version: Version,
    index: u64,
    stored: Option<Record<T>>,
}

impl<'a> Records<'a> {
    /// Fails if a newer version than `version` has been applied.
    pub async fn open<T: Stored>(
        &'a self,
        key: &ObjectKey,
        version: Version,
    ) -> Result<Entry<'a, T>, Setback> {
        let path = path(self.agent, key);
        let (stored, index) = Self::recall::<Record<T>>(self.agent, &path).await?.unzip();
        if stored.as_ref().is_some_and(|record| record.version > version) {
            return Err(Setback::Overtaken);
        }
        Ok(Entry { records: self, path, version, index: index.unwrap_or(0), stored })
    }

    /// What was last applied of the object. Reading takes no lock.
    pub async fn peek<T: Stored>(agent: &Agent, key: &ObjectKey) -> Result<Option<T>, Setback> {
        let record = Self::recall::<Record<T>>(agent, &path(agent, key)).await?;
        Ok(record.map(|(record, _)| record.applied))
    }

    /// A value in the cluster's store, and its index.
    pub async fn recall<T: Stored>(agent: &Agent, path: &str) -> Result<Option<(T, u64)>, Setback> {
        let Some(pair) = agent.consul.get(path).await? else { return Ok(None) };
        let value = T::decode(&pair.value.0)
            .map_err(|error| Setback::Blocked(format!("cannot read {path} in Consul: {error}")))?;
        Ok(Some((value, pair.modify_index)))
    }

    /// Sets or deletes the key at `path` if it is still at `index`, and returns its new index.
    pub async fn swap(&self, path: &str, index: u64, value: Option<Blob>) -> Result<u64, Setback> {
        let lock = (self.lock.key.as_str(), self.session);
        let asked = Instant::now();
        let swapped = self.agent.consul.swap_under_lock(lock, path, index, value).await?;
        // After a pause, the answer no longer shows that this is the writer.
        swapped.filter(|_| asked.elapsed() < lock::TTL).ok_or(Setback::Overtaken)
    }

    /// Deletes the key at `path`, and writes nothing if there is none.
    pub async fn erase(&self, path: &str) -> Result<(), Setback> {
        let Some(pair) = self.agent.consul.get(path).await? else { return Ok(()) };
        self.swap(path, pair.modify_index, None).await.map(drop)
    }

    /// Whether any app of the tenant may still have a job.
    pub async fn has_apps_of(&self, tenant: &TenantName) -> Result<bool, Setback> {
        let prefix = super::key(self.agent, format_args!("records/app/{tenant}/"));
        Ok(!self.agent.consul.keys(&prefix).await?.is_empty())
    }
}

fn path(agent: &Agent, key: &ObjectKey) -> String {
    super::key(agent, format_args!("records/{key}"))
}

impl<T: Stored + PartialEq> Entry<'_, T> {
    pub fn get(&self) -> Option<&T> {
        self.stored.as_ref().map(|record| &record.applied)
    }

    /// Writes only if something differs.
    pub async fn set(&mut self, applied: T) -> Result<(), Setback> {
        if self
            .stored
            .as_ref()
            .is_some_and(|it| it.version == self.version && it.applied == applied)
        {
            return Ok(());
        }
        self.fence(applied).await
    }

    /// Writes in any case, to prove that this is still the writer and the record has not moved.
    pub async fn fence(&mut self, applied: T) -> Result<(), Setback> {
        self.swap(Some(Record { version: self.version, applied })).await
    }

    pub async fn delete(&mut self) -> Result<(), Setback> {
        if self.stored.is_some() { self.swap(None).await } else { Ok(()) }
    }

    async fn swap(&mut self, next: Option<Record<T>>) -> Result<(), Setback> {
        let value = next.as_ref().map(|record| Blob(record.encode()));
        self.index = self.records.swap(&self.path, self.index, value).await?;
        self.stored = next;
        Ok(())
    }
}
