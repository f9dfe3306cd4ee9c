//! The ledger: the intents on this node's disk, a file for each, exactly as the hub signed them.
//!
//! Those in effect are at the top of its folder, those that wait are in `waiting/`, and the local
//! decisions are in `site/`.

mod catch_up;
mod expiry;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use anyhow::{Context, bail};
pub use catch_up::CatchUp;
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::format::{DecodeError, Stored};
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::{Body, ObjectKey};
use nomadpaas_shared::model::signed::{Envelope, Verified, VerifyError, VerifyingKey};
use nomadpaas_shared::names::ClusterName;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::model::intents::{Intents, Origin, Slot};
use crate::model::local::LocalDecisions;
use crate::store::data_dir;

/// An empty file that marks the ledger as complete: see [`Intents::complete`].
const COMPLETE: &str = "complete";
const WAITING: &str = "waiting";
const LOCAL_DECISIONS: &str = "site";

pub struct Ledger {
    pub intents: Snapshot<Intents>,
    dir: PathBuf,
    cluster: ClusterName,
    /// The key that verifies intents. It is replaced when the hub's key is rotated.
    pub hub: Snapshot<VerifyingKey>,
    /// Owned by the writing thread, so files are replaced in order even if a caller is dropped.
    writing: Arc<Mutex<()>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Untrusted {
    #[error(transparent)]
    Unverified(#[from] VerifyError),
    #[error("it is a removal that is meant for other clusters")]
    OtherClusters,
}

/// A file and its new content, or `None` to delete it.
type Change = (PathBuf, Option<Vec<u8>>);

impl Ledger {
    pub fn open(dir: &Path, cluster: ClusterName, hub: VerifyingKey) -> anyhow::Result<Self> {
        let folders = [dir.to_owned(), dir.join(WAITING), dir.join(LOCAL_DECISIONS)];
        folders.iter().try_for_each(|folder| data_dir::create(folder))?;
        let intents = Snapshot::new(Self::read(dir, &hub)?);
        folders.iter().try_for_each(|folder| data_dir::sweep(folder))?;
        Ok(Self {
            intents,
            dir: dir.to_owned(),
            cluster,
            hub: Snapshot::new(hub),
            writing: Arc::default(),
        })
    }

    /// Reads the ledger without writing. A damaged file is skipped, and makes the result
    /// incomplete.
    pub fn read(dir: &Path, hub: &VerifyingKey) -> anyhow::Result<Intents> {
        let mut intents = Intents::default();
        let mut is_complete = dir.join(COMPLETE).exists();
        for (folder, slot) in [(dir.to_owned(), Slot::InEffect), (dir.join(WAITING), Slot::Waiting)]
        {
            is_complete &= read_each(&folder, |bytes| {
                intents.insert(Arc::new(hub.verify_stored(bytes)?.compact()), slot);
                Ok(())
            })?;
        }
        is_complete &= read_each(&dir.join(LOCAL_DECISIONS), |bytes| {
            intents.overlay.insert(LocalDecisions::decode(bytes)?);
            Ok(())
        })?;
        Ok(Intents { complete: is_complete, ..intents })
    }

    pub fn verify(&self, envelope: Envelope) -> Result<Verified, Untrusted> {
        let intent = self.hub.load().verify(envelope)?;
        match &intent.body {
            Body::Removal(removal) if !removal.clusters.contains(&self.cluster) => {
                Err(Untrusted::OtherClusters)
            }
            _ => Ok(intent),
        }
    }

    /// Stores each of the hub's intents, unless a newer one is there. Returns the version that the
    /// ledger now has of each.
    pub async fn store(&self, offered: Vec<Verified>) -> anyhow::Result<Vec<Version>> {
        self.offer(offered.into_iter().map(|it| Arc::new(it.compact())), Origin::Hub).await
    }

    /// Puts into effect an intent that is in the mirror.
    pub async fn put_into_effect(&self, intent: Arc<Verified>) -> anyhow::Result<()> {
        self.offer([intent], Origin::Cluster).await.map(drop)
    }

    async fn offer(
        &self,
        offered: impl IntoIterator<Item = Arc<Verified>>,
        origin: Origin,
    ) -> anyhow::Result<Vec<Version>> {
        let writing = Arc::clone(&self.writing).lock_owned().await;
        let mut intents = Intents::clone(&self.intents.load());
        let (mut versions, mut changes) = (Vec::new(), Vec::new());
        for intent in offered {
            let key = intent.key();
            let was_waiting = intents.waiting.contains_key(&key);
            if let Some(slot) = intents.offer(Arc::clone(&intent), origin) {
                changes.push((self.file(&key, slot), Some(intent.envelope().encode())));
            }
            if was_waiting && !intents.waiting.contains_key(&key) {
                changes.push((self.file(&key, Slot::Waiting), None));
            }
            versions.extend(intents.version(&key));
        }
        if !changes.is_empty() {
            let _writing = write(writing, changes).await?;
            self.intents.store(intents);
        }
        Ok(versions)
    }

    /// Stores decisions that Consul has, if they are newer. They apply even if the write fails, so
    /// that a full disk does not defeat a hold.
    pub async fn store_decisions(&self, decisions: LocalDecisions) -> anyhow::Result<()> {
        let writing = Arc::clone(&self.writing).lock_owned().await;
        let (intents, app) = (self.intents.load(), decisions.app.as_ref());
        if decisions.serial <= intents.overlay.serial(app) {
            return Ok(());
        }
        let path = self.dir.join(LOCAL_DECISIONS).join(LocalDecisions::name(app) + ".json");
        let change = (path, Some(decisions.encode()));
        let mut intents = Intents::clone(&intents);
        intents.overlay.insert(decisions);
        self.intents.store(intents);
        write(writing, vec![change]).await.map(drop)
    }

    /// Notes that the hub or the cluster has given this ledger all that it has.
    pub async fn mark_complete(&self) -> anyhow::Result<()> {
        let writing = Arc::clone(&self.writing).lock_owned().await;
        let intents = self.intents.load();
        if !intents.complete {
            let mark = (self.dir.join(COMPLETE), Some(Vec::new()));
            let _writing = write(writing, vec![mark]).await?;
            self.intents.store(Intents { complete: true, ..Intents::clone(&intents) });
        }
        Ok(())
    }

    /// The intent's file. Slashes become dots, which no name contains, so no two keys share a file.
    fn file(&self, key: &ObjectKey, slot: Slot) -> PathBuf {
        let name = key.to_string().replace('/', ".") + ".json";
        match slot {
            Slot::InEffect => self.dir.join(name),
            Slot::Waiting => self.dir.join(WAITING).join(name),
        }
    }
}

/// Makes the changes in order, up to the first that fails, and hands the lock back.
async fn write(
    writing: OwnedMutexGuard<()>,
    changes: Vec<Change>,
) -> anyhow::Result<OwnedMutexGuard<()>> {
    let apply = |(path, bytes): &Change| match bytes {
        Some(bytes) => data_dir::write(path, bytes),
        None => data_dir::remove(path),
    };
    data_dir::blocking(move || changes.iter().try_for_each(apply).map(|()| writing)).await?
}

/// Passes each JSON file in `folder` to `take`. Returns false if the folder is missing or a file is
/// damaged.
fn read_each(
    folder: &Path,
    mut take: impl FnMut(&[u8]) -> Result<(), VerifyError>,
) -> anyhow::Result<bool> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        entries => entries.with_context(|| format!("cannot read {}", folder.display()))?,
    };
    let mut is_complete = true;
    for entry in entries {
        let path = entry?.path();
        if path.extension().is_none_or(|extension| extension != "json") {
            continue;
        }
        match take(&data_dir::read(&path)?.unwrap_or_default()) {
            Ok(()) => {}
            Err(error @ VerifyError::Decode(DecodeError::Newer { .. })) => {
                bail!("cannot read {}: {error}", path.display());
            }
            Err(error) => {
                tracing::error!("{} will be fetched again: {error}", path.display());
                is_complete = false;
            }
        }
    }
    Ok(is_complete)
}

#[cfg(test)]
mod tests;
