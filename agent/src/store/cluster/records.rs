//! Records: what the writer has applied for each object, from which the next writer continues.

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::{Blob, Generation, Version};
use nomadpaas_shared::names::TenantName;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::lock;
use super::replicas::{self, Lookup, Replica};
use crate::model::error::{ReconcileError, Result};
use crate::store::Store;

/// The error for an intent that is older than the one applied. An agent that missed changes can
/// become the writer while the hub is down and Consul is empty.
const NEWER_APPLIED: ReconcileError = ReconcileError::retry(
    "waiting for the newer version that this cluster already ran, which the writer has not \
     received; if neither the hub nor another agent still has it, deploy a change",
);

/// The writer's access to the records. Writes succeed only while `session` holds the lock, so a
/// writer that was paused and replaced stops at its next write.
pub struct Records<'a> {
    pub store: &'a Store,
    pub session: &'a str,
}

#[derive(Serialize, Deserialize)]
struct Record<T> {
    /// The version of the intent that was being applied.
    version: Version,
    applied: T,
}

impl<T: Stored> Stored for Record<T> {
    const FORMAT: u32 = T::FORMAT;
}

/// One object's record, opened for applying one version of its intent.
pub struct Entry<'a, T> {
    slot: Slot<'a>,
    version: Version,
    stored: Option<Record<T>>,
}

/// A key in Consul whose value has [`replicas`], as it was last read or written.
pub struct Slot<'a> {
    records: &'a Records<'a>,
    path: String,
    index: u64,
    replica: Replica,
}

impl<'a> Records<'a> {
    /// The version to use when removing an object that has no intent. It passes every version
    /// check, and afterwards the object may be created again at any version.
    pub const ANY_VERSION: Generation = Generation(u64::MAX);

    /// Opens the object's record. Fails if a newer version has been applied, even a removal.
    pub async fn open<T: Stored>(
        &'a self,
        key: &ObjectKey,
        version: Version,
    ) -> Result<Entry<'a, T>> {
        let slot = self.slot(path(self.store, key)).await?;
        check_not_older(&slot.replica, version)?;
        Ok(Entry { stored: slot.get()?, slot, version })
    }

    /// Reads the newest replica of `path`, and writes it back if Consul or Nomad has lost it.
    pub async fn slot(&'a self, path: String) -> Result<Slot<'a>> {
        let Lookup { newest, serial, index, is_in_consul, is_in_nomad } =
            replicas::read(self.store, &path).await?;
        let mut slot = Slot { records: self, path, index, replica: newest };
        if !is_in_consul || !is_in_nomad || slot.replica.serial < serial {
            slot.commit(Replica { serial: serial + 1, ..slot.replica.clone() }).await?;
        }
        Ok(slot)
    }

    /// What was last applied of the object. Reading takes no lock.
    pub async fn read_applied<T: Stored>(store: &Store, key: &ObjectKey) -> Result<Option<T>> {
        let record = Self::read_slot::<Record<T>>(store, &path(store, key)).await?;
        Ok(record.map(|record| record.applied))
    }

    /// The value of a [`Slot`]. Reading takes no lock.
    pub async fn read_slot<T: Stored>(store: &Store, path: &str) -> Result<Option<T>> {
        decode(path, &replicas::read(store, path).await?.newest)
    }

    /// Fails if a newer version of the object than `version` has been applied.
    pub async fn confirm_current(store: &Store, key: &ObjectKey, version: Version) -> Result<()> {
        check_not_older(&replicas::read(store, &path(store, key)).await?.newest, version)
    }

    /// Sets or deletes the key at `path` if it is still at `index`, and returns its new index. It
    /// makes no replicas, so it is only for data that the cluster can lose or make again.
    pub async fn swap(&self, path: &str, index: u64, value: Option<Blob>) -> Result<u64> {
        self.swap_with_serial(path, index, value, 0).await
    }

    async fn swap_with_serial(
        &self,
        path: &str,
        index: u64,
        value: Option<Blob>,
        serial: u64,
    ) -> Result<u64> {
        let (key, asked) = (super::key(self.store, "writer"), Instant::now());
        let lock = (key.as_str(), self.session);
        let swapped = self.store.consul.swap_under_lock(lock, path, index, value, serial).await?;
        // A reply that took longer than the TTL no longer proves that this agent is the writer.
        swapped.filter(|_| asked.elapsed() < lock::TTL).ok_or(ReconcileError::Conflict)
    }

    /// Fails unless this agent is still the writer. It deletes a key that never exists, which
    /// checks the lock and changes nothing.
    pub async fn confirm_lock(&self) -> Result<()> {
        self.swap(&super::key(self.store, "fence"), 0, None).await.map(drop)
    }

    /// Deletes a key that [`Self::swap`] set, and writes nothing if there is none.
    pub async fn delete_key(&self, path: &str) -> Result<()> {
        let Some(pair) = self.store.consul.get(path).await? else { return Ok(()) };
        self.swap(path, pair.modify_index, None).await.map(drop)
    }

    /// The keys of the slots under `prefix` that Consul or this node has a value for.
    pub async fn paths(&self, prefix: &str) -> Result<Vec<String>> {
        let mut paths = self.store.consul.keys(prefix).await?;
        paths.extend(self.store.replicas.under(prefix).into_iter().map(|(path, _)| path));
        paths.sort_unstable();
        paths.dedup();
        Ok(paths)
    }

    /// Deletes every slot under `prefix`.
    pub async fn clear(&'a self, prefix: &str) -> Result<()> {
        for path in self.paths(prefix).await? {
            self.slot(path).await?.delete().await?;
        }
        Ok(())
    }

    /// Whether any app of the tenant may still have a job.
    pub async fn has_apps_of(&'a self, tenant: &TenantName) -> Result<bool> {
        let prefix = super::key(self.store, format_args!("records/app/{tenant}/"));
        for path in self.paths(&prefix).await? {
            if self.slot(path).await?.replica.value.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

pub(super) fn path(store: &Store, key: &ObjectKey) -> String {
    super::key(store, format_args!("records/{key}"))
}

fn check_not_older(replica: &Replica, version: Version) -> Result<()> {
    let is_free = replica.value.is_none() && replica.version == Some(Records::ANY_VERSION.into());
    if is_free || replica.version <= Some(version) { Ok(()) } else { Err(NEWER_APPLIED) }
}

fn decode<T: Stored>(path: &str, replica: &Replica) -> Result<Option<T>> {
    let value = replica.value.as_ref().map(|text| T::decode(text.as_bytes())).transpose();
    value
        .map_err(|error| ReconcileError::Terminal(format!("cannot read {path} in Consul: {error}")))
}

impl Slot<'_> {
    pub fn get<T: Stored>(&self) -> Result<Option<T>> {
        decode(&self.path, &self.replica)
    }

    /// Writes to Consul even if nothing differs, which proves that this is still the writer.
    pub async fn set(&mut self, value: &impl Stored) -> Result<()> {
        self.change(None, Some(value.encode())).await
    }

    /// Writes nothing if there is no value.
    pub async fn delete(&mut self) -> Result<()> {
        if self.replica.value.is_some() { self.change(None, None).await } else { Ok(()) }
    }

    async fn change(&mut self, version: Option<Version>, value: Option<Vec<u8>>) -> Result<()> {
        let value = value.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let same = Replica { serial: self.replica.serial, version, value, written: self.index };
        if same == self.replica {
            return self.write_to_consul(&same).await;
        }
        self.commit(Replica { serial: same.serial + 1, ..same }).await
    }

    async fn commit(&mut self, mut next: Replica) -> Result<()> {
        let store = self.records.store;
        if next.value.is_some() {
            self.write_to_consul(&next).await?;
            next.written = self.index;
            store.replicas.merge(&self.path, &next);
            self.replica = next;
            return replicas::save_in_nomad(store, &self.path, &self.replica).await;
        }
        // Check the lock, and then delete in Nomad before Consul. A reader that misses the key in
        // Consul asks Nomad, and would otherwise put the record back.
        let index = self.index;
        self.write_to_consul(&self.replica.clone()).await?;
        next.written = next.written.max(index).max(self.index);
        replicas::save_in_nomad(store, &self.path, &next).await?;
        self.write_to_consul(&next).await?;
        store.replicas.merge(&self.path, &next);
        self.replica = next;
        Ok(())
    }

    async fn write_to_consul(&mut self, replica: &Replica) -> Result<()> {
        let value = replica.value.as_ref().map(|text| text.as_bytes().into());
        self.index =
            self.records.swap_with_serial(&self.path, self.index, value, replica.serial).await?;
        Ok(())
    }
}

impl<T: Stored + PartialEq> Entry<'_, T> {
    pub fn get(&self) -> Option<&T> {
        self.stored.as_ref().map(|record| &record.applied)
    }

    /// Rises with each change of the record, also across a restore of Consul or Nomad.
    pub fn serial(&self) -> u64 {
        self.slot.replica.serial
    }

    /// Writes only if something differs.
    pub async fn set(&mut self, applied: T) -> Result<()> {
        let is_same = |it: &Record<T>| it.version == self.version && it.applied == applied;
        if self.stored.as_ref().is_some_and(is_same) { Ok(()) } else { self.fence(applied).await }
    }

    /// Writes even if nothing differs, to prove that this is still the writer and that no one else
    /// has changed the record.
    pub async fn fence(&mut self, applied: T) -> Result<()> {
        let record = Record { version: self.version, applied };
        self.slot.change(Some(self.version), Some(record.encode())).await?;
        self.stored = Some(record);
        Ok(())
    }

    /// Deletes the record but keeps its version, so that no older intent is applied afterwards.
    pub async fn delete(&mut self) -> Result<()> {
        if self.stored.is_some() || self.slot.replica.version != Some(self.version) {
            self.slot.change(Some(self.version), None).await?;
            self.stored = None;
        }
        Ok(())
    }
}
