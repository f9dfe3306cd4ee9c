//! Copies of the writer's records, so that a restored or wiped Consul loses none.
//!
//! Each record is in three places: Consul, a Nomad variable, and the disk of every agent that may
//! become the writer. Each change raises its serial number, and a reader takes the highest that it
//! finds. A deleted record leaves an empty replica, so that an old snapshot cannot bring it back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::{Hash, Version};
use nomadpaas_shared::names::Namespace;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::clients::consul::Pair;
use crate::clients::nomad::Variable;
use crate::model::error::{ApiError, ReconcileError, Result};
use crate::store::{Store, data_dir};

const FILE: &str = "records.json";
/// The name of the only item in a record's Nomad variable.
const ITEM: &str = "record";

/// One state of one record. The default stands for a record that never existed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Replica {
    /// Rises with each change. Consul keeps it in the key's flags, where release 0.1.0 left 0.
    pub serial: u64,
    /// The version of the intent that was being applied, if the record is about one.
    pub version: Option<Version>,
    /// `None` once the record is deleted.
    pub value: Option<String>,
    /// Consul's modify index for it. It orders values from release 0.1.0, which have no serial.
    pub written: u64,
}

impl PartialEq for Replica {
    fn eq(&self, other: &Self) -> bool {
        (self.serial, self.version, &self.value) == (other.serial, other.version, &other.value)
    }
}

impl Stored for Replica {}

impl From<&Pair> for Replica {
    fn from(pair: &Pair) -> Self {
        let value = String::from_utf8_lossy(&pair.value.0).into_owned();
        let json: serde_json::Value = serde_json::from_str(&value).unwrap_or_default();
        let version = Version::deserialize(&json["value"]["version"]).ok();
        Self { serial: pair.flags, version, value: Some(value), written: pair.modify_index }
    }
}

impl Replica {
    fn is_newer_than(&self, other: &Self) -> bool {
        let is_unnumbered = |it: &Self| it.serial == 0 && it.value.is_some();
        if is_unnumbered(self) || is_unnumbered(other) {
            return (self.version, self.written) > (other.version, other.written);
        }
        // Serials start over once a deletion has expired, which a node may have missed. So a live
        // record beats a deletion of an older version, whatever their serials.
        let follows = |live: &Self, deleted: &Self| {
            live.value.is_some()
                && deleted.value.is_none()
                && deleted.version.is_some()
                && live.version > deleted.version
        };
        if follows(self, other) || follows(other, self) {
            return self.value.is_some();
        }
        (self.serial, self.value.is_some()) > (other.serial, other.value.is_some())
    }

    /// Whether Consul's `pair`, or its absence, is the same state as this.
    pub fn matches(&self, pair: Option<&Pair>) -> bool {
        pair.map_or(self.value.is_none(), |pair| *self == pair.into())
    }
}

/// The result of reading one record from all three places.
pub struct Lookup {
    pub newest: Replica,
    /// The highest serial in any of the three, which the next change has to exceed.
    pub serial: u64,
    /// The modify index of Consul's key, or 0 if there is none.
    pub index: u64,
    pub is_in_consul: bool,
    pub is_in_nomad: bool,
}

/// Reads a record from all three places, and keeps the newest on this node.
pub async fn read(store: &Store, path: &str) -> Result<Lookup> {
    // Read the local replica first. Otherwise a write that ends while the servers are being read
    // would look as if they had lost it.
    let local = store.replicas.get(path);
    let (pair, variable) = tokio::join!(store.consul.get(path), in_nomad(store, path));
    let (pair, (in_nomad, _)) = (pair?, variable?);
    let mut newest = pair.as_ref().map(Replica::from).unwrap_or_default();
    let serial = newest.serial.max(in_nomad.serial).max(local.serial);
    for other in [&in_nomad, &local] {
        if other.is_newer_than(&newest) {
            newest.clone_from(other);
        }
    }
    store.replicas.merge(path, &newest);
    Ok(Lookup {
        serial,
        index: pair.as_ref().map_or(0, |it| it.modify_index),
        is_in_consul: newest.matches(pair.as_ref()),
        is_in_nomad: newest == in_nomad,
        newest,
    })
}

/// Writes `replica` to Nomad, unless the one there has as high a serial.
pub async fn save_in_nomad(store: &Store, path: &str, replica: &Replica) -> Result<()> {
    let (old, modify_index) = in_nomad(store, path).await?;
    if old.serial >= replica.serial {
        return Ok(());
    }
    let text = String::from_utf8_lossy(&replica.encode()).into_owned();
    let variable = Variable { items: [(ITEM.to_owned(), text)].into(), modify_index };
    let namespace = Namespace::of_platform();
    let nomad = store.nomad.within(namespace.as_str());
    nomad.swap_variable(&variable_path(store, path), &variable).await?.or_conflict()
}

/// Drops Nomad's replica of a record that was deleted long ago.
pub async fn expire(store: &Store, path: &str) -> Result<(), ApiError> {
    let namespace = Namespace::of_platform();
    store.nomad.within(namespace.as_str()).erase_variable(&variable_path(store, path)).await
}

/// Reads Nomad's replica, and its variable's modify index.
async fn in_nomad(store: &Store, path: &str) -> Result<(Replica, u64)> {
    let (namespace, path) = (Namespace::of_platform(), variable_path(store, path));
    let Some(variable) = store.nomad.within(namespace.as_str()).variable(&path).await? else {
        return Ok(Default::default());
    };
    let text = variable.items.get(ITEM).map_or("", String::as_str);
    let replica = Replica::decode(text.as_bytes()).map_err(|error| {
        let reason = format!("cannot read the Nomad variable {path} in {namespace}: {error}");
        ReconcileError::Terminal(reason)
    })?;
    Ok((replica, variable.modify_index))
}

/// The path of a record's Nomad variable. It is a keyed hash, because Nomad limits a path's length
/// and a deleted tenant's name must not remain.
fn variable_path(store: &Store, path: &str) -> String {
    format!("records/{}", Hash::of(&(store.first_data_key(), path)))
}

/// This node's replicas, by their keys in Consul.
pub struct Replicas {
    file: PathBuf,
    contents: Mutex<Contents>,
}

#[derive(Default, Serialize, Deserialize)]
struct Contents {
    all: BTreeMap<String, Replica>,
    #[serde(skip)]
    is_unsaved: bool,
}

impl Stored for Contents {}

impl Replicas {
    /// A file that cannot be read is filled again from the servers.
    pub fn open(dir: &Path) -> anyhow::Result<Self> {
        let file = dir.join(FILE);
        let contents = data_dir::read(&file)?.and_then(|bytes| {
            let contents = Contents::decode(&bytes);
            contents.inspect_err(|error| tracing::warn!("ignoring {FILE}: {error}")).ok()
        });
        Ok(Self { file, contents: contents.unwrap_or_default().into() })
    }

    pub fn get(&self, path: &str) -> Replica {
        self.contents.lock().all.get(path).cloned().unwrap_or_default()
    }

    /// The records under `prefix` that are not deleted.
    pub fn under(&self, prefix: &str) -> Vec<(String, Replica)> {
        let contents = self.contents.lock();
        let all = contents.all.range(prefix.to_owned()..).take_while(|it| it.0.starts_with(prefix));
        all.filter(|it| it.1.value.is_some()).map(|(path, it)| (path.clone(), it.clone())).collect()
    }

    /// Stores `replica`, unless this node has a newer one.
    pub fn merge(&self, path: &str, replica: &Replica) {
        let mut contents = self.contents.lock();
        let is_newer = contents.all.get(path).map_or(*replica != Replica::default(), |known| {
            known != replica && !known.is_newer_than(replica)
        });
        if is_newer {
            contents.all.insert(path.to_owned(), replica.clone());
            contents.is_unsaved = true;
        }
    }

    /// Drops the replica of a record that was deleted long ago.
    pub fn expire(&self, path: &str) {
        let contents = &mut *self.contents.lock();
        contents.is_unsaved |= contents.all.remove(path).is_some();
    }

    /// The pause between two scans or saves of all records: 1 ms for each, so the load stays level.
    pub fn scan_delay(&self) -> Duration {
        Duration::from_millis(self.contents.lock().all.len() as u64)
    }

    pub async fn save(&self) -> anyhow::Result<()> {
        let bytes = {
            let mut contents = self.contents.lock();
            if !std::mem::take(&mut contents.is_unsaved) {
                return Ok(());
            }
            contents.encode()
        };
        let saved = data_dir::write_async(&self.file, bytes).await;
        saved.inspect_err(|_| self.contents.lock().is_unsaved = true)
    }
}

#[cfg(test)]
mod tests {
    use nomadpaas_shared::model::Generation;

    use super::*;

    fn replica(serial: u64, version: u64, value: Option<&str>) -> Replica {
        Replica {
            serial,
            version: Some(Generation(version).into()),
            value: value.map(Into::into),
            written: 50,
        }
    }

    #[test]
    fn a_deletion_outranks_the_record_that_a_snapshot_brings_back() {
        let (old, deleted) = (replica(5, 10, Some("a")), replica(6, 11, None));
        assert!(deleted.is_newer_than(&old) && !old.is_newer_than(&deleted));
        assert!(old.is_newer_than(&Replica::default()));
        assert!(replica(1, 12, Some("made again")).is_newer_than(&deleted));
    }

    #[test]
    fn a_record_of_the_first_release_wins_only_if_it_was_written_later() {
        let numbered = replica(5, 10, Some("a"));
        assert!(replica(0, 11, Some("b")).is_newer_than(&numbered));
        assert!(numbered.is_newer_than(&Replica { written: 40, ..replica(0, 10, Some("b")) }));
        assert!(Replica { written: 60, ..replica(0, 10, Some("b")) }.is_newer_than(&numbered));
        assert!(numbered.is_newer_than(&replica(0, 9, Some("b"))));
    }

    #[tokio::test]
    async fn a_node_keeps_the_newest_replica_across_a_restart() {
        let dir = tempfile::tempdir().unwrap();
        let replicas = Replicas::open(dir.path()).unwrap();
        replicas.merge("key", &replica(2, 1, Some("new")));
        replicas.merge("key", &replica(1, 1, Some("old")));
        replicas.save().await.unwrap();
        assert_eq!(Replicas::open(dir.path()).unwrap().get("key"), replica(2, 1, Some("new")));
    }
}
