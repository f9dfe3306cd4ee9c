//! The directory that holds the hub's keys.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use atomic_write_file::AtomicWriteFile;
use nomadpaas_shared::text;
use secrecy::{ExposeSecret, SecretString};

use crate::model::{MasterKey, pki};

const MASTER_KEY: &str = "hub.key";
const ADMIN_KEY: &str = "admin.key";

/// The data directory, locked so that only one hub uses it.
pub struct DataDir {
    path: PathBuf,
    _lock: File,
}

impl DataDir {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let lock = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)
            .and_then(|()| File::open(path))
            .with_context(|| format!("cannot open the data directory {}", path.display()))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => bail!(
                "another hub is using {}; stop it, or give this one another --data-dir",
                path.display()
            ),
            Err(error) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
        }
    }

    /// A new key is made only for a new store: with another, no agent would trust the hub.
    pub fn master_key(&self, store_is_new: bool) -> anyhow::Result<MasterKey> {
        let path = master_key_file(&self.path);
        ensure!(
            store_is_new || path.exists(),
            "the store has data but {} is missing; put back the copy that was kept, or copy another replica's",
            path.display()
        );
        read_master_key(&path)
    }

    pub fn admin_key(&self) -> anyhow::Result<SecretString> {
        /// 128 bits, if the characters are hexadecimal digits.
        const MIN_CHARS: usize = 32;

        let path = self.path.join(ADMIN_KEY);
        let generate = || format!("npk_{}", hex::encode(pki::random::<32>())).into();
        let key = read_or_create(&path, generate)?;
        ensure!(
            key.expose_secret().len() >= MIN_CHARS,
            "{} must hold at least {MIN_CHARS} characters; delete it to get a new key",
            path.display()
        );
        Ok(key)
    }
}

pub fn master_key_file(data_dir: &Path) -> PathBuf {
    data_dir.join(MASTER_KEY)
}

/// Reads `hub.key` and never creates it: a restore or a recovery needs the original.
pub fn existing_master_key(data_dir: &Path) -> anyhow::Result<MasterKey> {
    let path = master_key_file(data_dir);
    ensure!(path.exists(), "{} is missing; put the lost hub's key there first", path.display());
    read_master_key(&path)
}

fn read_master_key(path: &Path) -> anyhow::Result<MasterKey> {
    let key = read_or_create(path, MasterKey::generate)?;
    MasterKey::parse(&key)
        .with_context(|| format!("{} is damaged, or from a newer release", path.display()))
}

fn read_or_create(path: &Path, generate: fn() -> SecretString) -> anyhow::Result<SecretString> {
    match read_text(path) {
        Ok(text) => Ok(text.trim().into()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let secret = generate();
            write_private(path, format!("{}\n", secret.expose_secret()).as_bytes())
                .with_context(|| format!("cannot write {}", path.display()))?;
            tracing::info!("wrote {}", path.display());
            Ok(secret)
        }
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

pub fn read_text(path: &Path) -> io::Result<String> {
    Ok(text::decode(&fs::read(path)?).map_err(io::Error::other)?.into_owned())
}

/// Replaces the file whole, or not at all.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = AtomicWriteFile::options().mode(0o600).open(path)?;
    file.write_all(bytes)?;
    file.commit()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_admin_key_is_private_and_stays_the_same() {
        let dir = tempfile::tempdir().unwrap();
        let key = || DataDir::open(dir.path()).unwrap().admin_key().unwrap();
        assert_eq!(key().expose_secret(), key().expose_secret());
        let mode = dir.path().join(ADMIN_KEY).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
    }

    #[test]
    fn a_second_hub_is_kept_out() {
        let dir = tempfile::tempdir().unwrap();
        let _first = DataDir::open(dir.path()).unwrap();
        let error = DataDir::open(dir.path()).err().unwrap();
        assert!(error.to_string().contains("another hub"), "{error}");
    }

    #[test]
    fn a_lost_master_key_is_not_replaced() {
        let dir = tempfile::tempdir().unwrap();
        assert!(DataDir::open(dir.path()).unwrap().master_key(false).is_err());
        assert!(!dir.path().join(MASTER_KEY).exists());
    }
}
