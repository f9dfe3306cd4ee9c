//! This node's encrypted copy of the issued certificates, so that a restart needs no other machine.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use nomadpaas_shared::encryption::EncryptionKey;
use nomadpaas_shared::model::{Blob, Hash};
use nomadpaas_shared::names::HostPattern;
use tokio::task::spawn_blocking;

use crate::model::certificates::orders::{Cached, Issued};
use crate::store::data_dir;

const FOLDER: &str = "certificates";

pub struct Cache<'a> {
    dir: PathBuf,
    key: &'a EncryptionKey,
    /// What each file holds; `None` if it cannot be read.
    files: BTreeMap<PathBuf, Option<Arc<Issued>>>,
}

impl<'a> Cache<'a> {
    /// Reads the cache. An unreadable file is skipped, and its certificate comes from Consul again.
    pub fn open(data_dir: &Path, key: &'a EncryptionKey) -> (Self, Cached) {
        let dir = data_dir.join(FOLDER);
        let paths = fs::read_dir(&dir).into_iter().flatten().flatten().map(|entry| entry.path());
        let read = |path: PathBuf| {
            let issued = fs::read(&path).ok().and_then(|bytes| key.decrypt(FOLDER, &Blob(bytes)));
            if issued.is_none() {
                tracing::warn!("{} cannot be read, and will be fetched again", path.display());
            }
            (path, issued.map(Arc::<Issued>::new))
        };
        let files: BTreeMap<_, _> = paths.map(read).collect();
        let cached = files.values().flatten().map(|it| (it.host.clone(), Arc::clone(it))).collect();
        (Self { dir, key, files }, cached)
    }

    /// Writes and deletes files until the folder matches `cached`. Unchanged files are left alone.
    pub async fn save(&mut self, cached: &Cached) -> anyhow::Result<()> {
        // Files are named by a hash, since a host name can be too long for a file name.
        let path = |host: &HostPattern| self.dir.join(Hash::of(host).to_string());
        let wanted: BTreeMap<_, _> = cached.iter().map(|(host, it)| (path(host), it)).collect();
        for (path, &issued) in &wanted {
            if self.files.get(path).and_then(Option::as_ref) != Some(issued) {
                let (dir, file) = (self.dir.clone(), path.clone());
                let Blob(bytes) = self.key.encrypt(FOLDER, &**issued);
                let write =
                    move || data_dir::create(&dir).and_then(|()| data_dir::write(&file, &bytes));
                spawn_blocking(write).await??;
                self.files.insert(path.clone(), Some(Arc::clone(issued)));
            }
        }
        while let Some(path) = self.files.keys().find(|it| !wanted.contains_key(*it)).cloned() {
            if path.exists() {
                let removed = tokio::fs::remove_file(&path).await;
                removed.with_context(|| format!("cannot remove {}", path.display()))?;
            }
            self.files.remove(&path);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;
    use crate::model::certificates::fixtures::{cached, data_key, issued};

    #[tokio::test]
    async fn a_cached_certificate_outlives_a_restart_and_is_written_once() {
        let (dir, key, cached) = (tempfile::tempdir().unwrap(), data_key(), cached(issued(0, 90)));
        let inodes = || -> Vec<_> {
            let files = fs::read_dir(dir.path().join(FOLDER)).unwrap();
            files.map(|file| file.unwrap().metadata().unwrap().ino()).collect()
        };
        Cache::open(dir.path(), &key).0.save(&cached).await.unwrap();
        let written = inodes();
        fs::write(dir.path().join(FOLDER).join("torn"), "half").unwrap();

        let (mut cache, found) = Cache::open(dir.path(), &key);
        assert_eq!(found, cached);
        cache.save(&cached).await.unwrap();
        assert_eq!(inodes(), written);
        cache.save(&Cached::new()).await.unwrap();
        assert!(inodes().is_empty());
    }
}
