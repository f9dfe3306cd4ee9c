//! Records where each host volume's data is, since Nomad loses that when it is restored from a
//! snapshot.

use std::collections::{BTreeMap, VecDeque};

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::names::{AppId, VolumeName};
use serde::{Deserialize, Serialize};

use crate::clients::nomad::Volume;
use crate::store::Store;
use crate::store::cluster::{self, Records, Slot};
use crate::writer::Result;

pub const FOLDER: &str = "records/volumes/";

/// Far more deletions than an app sees between a snapshot and its restore.
const DELETIONS_KEPT: usize = 100;

/// One app's volumes. They outlive the app.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct VolumeRecord {
    /// By the names in the app's document.
    #[serde(rename = "places")]
    pub locations: BTreeMap<VolumeName, Location>,
    /// The IDs of volumes that were deleted or replaced, newest first. A restored Nomad lists them
    /// again, and no job may be given one.
    deleted: VecDeque<String>,
}

impl Stored for VolumeRecord {}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Location {
    pub id: String,
    /// Its name in Nomad.
    pub source: String,
    pub node: String,
    pub path: String,
}

impl From<&Volume> for Location {
    fn from(Volume { id, name, node_id, host_path, .. }: &Volume) -> Self {
        let (id, source) = (id.clone(), name.clone());
        Self { id, source, node: node_id.clone(), path: host_path.clone() }
    }
}

impl VolumeRecord {
    pub async fn open<'a>(records: &'a Records<'a>, app: &AppId) -> Result<(Self, Slot<'a>)> {
        let slot = records.slot(path(records.store, app)).await?;
        Ok((slot.get()?.unwrap_or_default(), slot))
    }

    /// Reads the record without the writer's lock.
    pub async fn read(store: &Store, app: &AppId) -> Result<Self> {
        Ok(Records::read_slot(store, &path(store, app)).await?.unwrap_or_default())
    }

    pub async fn save(&self, slot: &mut Slot<'_>) -> Result<()> {
        let is_empty = self.locations.is_empty() && self.deleted.is_empty();
        if is_empty { slot.delete().await } else { slot.set(self).await }
    }

    /// Forgets where the volume with this Nomad ID is, and remembers never to use that ID again.
    pub fn mark_deleted(&mut self, id: &str) {
        self.locations.retain(|_, location| location.id != id);
        self.deleted.retain(|it| it != id);
        self.deleted.push_front(id.to_owned());
        self.deleted.truncate(DELETIONS_KEPT);
    }

    pub fn was_deleted(&self, id: &str) -> bool {
        self.deleted.iter().any(|it| it == id)
    }

    /// The records of every app, from this node's copies.
    pub fn all(store: &Store) -> BTreeMap<AppId, Self> {
        let prefix = cluster::key(store, FOLDER);
        let all = store.replicas.under(&prefix).into_iter().filter_map(|(path, replica)| {
            let recorded = Self::decode(replica.value?.as_bytes()).ok()?;
            Some((path.strip_prefix(&prefix)?.parse().ok()?, recorded))
        });
        all.collect()
    }
}

fn path(store: &Store, app: &AppId) -> String {
    cluster::key(store, format_args!("{FOLDER}{app}"))
}

/// The app and the volume that a name in Nomad stands for.
pub fn parse(name: &str) -> Option<(AppId, VolumeName)> {
    let [tenant, env, app, volume, ..] = name.split("--").collect::<Vec<_>>()[..] else {
        return None;
    };
    Some((format!("{tenant}/{env}/{app}").parse().ok()?, volume.parse().ok()?))
}
