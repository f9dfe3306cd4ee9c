//! The intents on this node's disk, a file for each, exactly as the hub signed them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use nomadpaas_shared::format::{DecodeError, Stored};
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::{Body, ObjectKey};
use nomadpaas_shared::model::signed::{Envelope, Verified, VerifyError, VerifyingKey};
use nomadpaas_shared::names::ClusterName;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use crate::data_dir;
use crate::intents::Intents;
use crate::snapshot::Snapshot;

/// An empty file, there once the ledger has been filled.
const COMPLETE: &str = "complete";

pub struct Ledger {
    pub intents: Snapshot<Intents>,
    dir: PathBuf,
    cluster: ClusterName,
    hub: VerifyingKey,
    /// Owned by the thread that writes, so that files are replaced in order even if a caller goes.
    writing: Arc<Mutex<()>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Untrusted {
    #[error(transparent)]
    Unverified(#[from] VerifyError),
    #[error("it is a removal from other clusters")]
    OtherClusters,
}

impl Ledger {
    pub fn open(dir: &Path, cluster: ClusterName, hub: VerifyingKey) -> anyhow::Result<Self> {
        data_dir::create(dir)?;
        let mut intents = Intents { complete: dir.join(COMPLETE).exists(), ..Intents::default() };
        for entry in fs::read_dir(dir).with_context(|| format!("cannot read {}", dir.display()))? {
            let path = entry?.path();
            if path.extension().is_none_or(|extension| extension != "json") {
                continue;
            }
            match hub.verify_stored(&data_dir::read(&path)?.unwrap_or_default()) {
                Ok(intent) => drop(intents.held.insert(intent.key(), Arc::new(intent.compact()))),
                Err(error @ VerifyError::Decode(DecodeError::Newer { .. })) => {
                    bail!("cannot read {}: {error}", path.display());
                }
                Err(error) => {
                    tracing::error!("{} will be fetched again: {error}", path.display());
                    intents.complete = false;
                }
            }
        }
        Ok(Self {
            intents: Snapshot::new(intents),
            dir: dir.to_owned(),
            cluster,
            hub,
            writing: Arc::default(),
        })
    }

    pub fn verify(&self, envelope: Envelope) -> Result<Verified, Untrusted> {
        let intent = self.hub.verify(envelope)?;
        match &intent.body {
            Body::Removal(removal) if !removal.clusters.contains(&self.cluster) => {
                Err(Untrusted::OtherClusters)
            }
            _ => Ok(intent),
        }
    }

    /// Puts each intent on disk, unless a newer one is there. Returns the versions now held.
    pub async fn store(&self, offered: Vec<Verified>) -> anyhow::Result<Vec<Version>> {
        let writing = Arc::clone(&self.writing).lock_owned().await;
        let mut intents = Intents::clone(&self.intents.load());
        let (mut held, mut files) = (Vec::new(), Vec::new());
        for intent in offered {
            let key = intent.key();
            let newest = intents.version(&key).filter(|version| *version >= intent.version);
            held.push(newest.unwrap_or(intent.version));
            if newest.is_none() {
                files.push((self.file(&key), intent.envelope().encode()));
                intents.held.insert(key, Arc::new(intent.compact()));
            }
        }
        if !files.is_empty() {
            let write = move || {
                files
                    .iter()
                    .try_for_each(|(path, bytes)| data_dir::write(path, bytes))
                    .map(|()| writing)
            };
            let _writing = spawn_blocking(write).await??;
            self.intents.store(intents);
        }
        Ok(held)
    }

    /// Notes that the hub or the cluster has given this ledger all that it has.
    pub async fn mark_complete(&self) -> anyhow::Result<()> {
        let _writing = self.writing.lock().await;
        let intents = self.intents.load();
        if !intents.complete {
            let path = self.dir.join(COMPLETE);
            spawn_blocking(move || data_dir::write(&path, b"")).await??;
            self.intents.store(Intents { complete: true, held: intents.held.clone() });
        }
        Ok(())
    }

    /// No name has a dot, so no two keys share a file.
    fn file(&self, key: &ObjectKey) -> PathBuf {
        self.dir.join(key.to_string().replace('/', ".") + ".json")
    }
}

#[cfg(test)]
mod tests {
    use nomadpaas_shared::model::Generation;

    use super::*;
    use crate::fixtures::{hub_key, removal, tenant};

    const FILE: &str = "tenant.acme.json";

    fn open(dir: &Path) -> anyhow::Result<Ledger> {
        Ledger::open(dir, "aws".parse()?, hub_key().verifying_key())
    }

    async fn filled() -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        let ledger = open(dir.path()).unwrap();
        assert!(!ledger.intents.load().complete);
        ledger.store(vec![tenant(5, None), removal(6, "app/acme/default/old")]).await.unwrap();
        ledger.mark_complete().await.unwrap();
        dir
    }

    #[tokio::test]
    async fn nothing_goes_backwards_across_a_restart() {
        let dir = filled().await;
        let ledger = open(dir.path()).unwrap();
        let before = ledger.intents.load();

        let held = ledger.store(vec![removal(4, "tenant/acme")]).await.unwrap();

        assert_eq!(held, [Generation(5).into()]);
        assert!(before.complete && Arc::ptr_eq(&before, &ledger.intents.load()));
        assert_eq!(open(dir.path()).unwrap().intents.load().digest(), before.digest());
    }

    #[tokio::test]
    async fn a_torn_file_costs_its_own_intent_and_leaves_the_ledger_incomplete() {
        let dir = filled().await;
        fs::write(dir.path().join(FILE), r#"{"format":1,"val"#).unwrap();
        let intents = open(dir.path()).unwrap().intents.load();
        assert_eq!((intents.held.len(), intents.complete), (1, false));
    }

    #[tokio::test]
    async fn a_file_from_a_newer_release_stops_the_agent() {
        let dir = filled().await;
        fs::write(dir.path().join(FILE), r#"{"format":2,"value":0}"#).unwrap();
        let error = open(dir.path()).err().unwrap().to_string();
        assert!(error.contains(FILE) && error.contains("a newer release"), "{error}");
    }

    #[test]
    fn a_removal_counts_only_on_the_cluster_that_it_names() {
        let dir = tempfile::tempdir().unwrap();
        let gcp =
            Ledger::open(dir.path(), "gcp".parse().unwrap(), hub_key().verifying_key()).unwrap();
        let verdict = gcp.verify(removal(1, "tenant/acme").envelope().clone());
        assert!(matches!(verdict, Err(Untrusted::OtherClusters)));
    }
}
