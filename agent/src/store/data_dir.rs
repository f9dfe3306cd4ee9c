//! File operations for the agent's data directory: locking it, and private, atomic writes.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, anyhow};
use atomic_write_file::AtomicWriteFile;
use nomadpaas_shared::text;

/// Keeps other agents out of `dir` for as long as the result lives.
pub fn lock(dir: &Path) -> anyhow::Result<File> {
    create(dir)?;
    let lock = File::open(dir).with_context(|| format!("cannot open {}", dir.display()))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => {
            anyhow!("another agent is using {}; stop it, or use another --data-dir", dir.display())
        }
        TryLockError::Error(error) => anyhow!("cannot lock {}: {error}", dir.display()),
    })?;
    Ok(lock)
}

pub fn create(dir: &Path) -> anyhow::Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    created.with_context(|| format!("cannot create {}", dir.display()))
}

/// `None` only if there is no such file.
pub fn read(path: &Path) -> anyhow::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Like [`read`], but decodes the file as text that a person may have saved.
pub fn read_text(path: &Path) -> anyhow::Result<Option<String>> {
    let text = read(path)?.map(|bytes| text::decode(&bytes).map(String::from)).transpose();
    text.with_context(|| format!("cannot read {}", path.display()))
}

/// Replaces the file atomically, and returns once that would survive a power cut.
pub fn write(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let write = || {
        let mut file = AtomicWriteFile::options().mode(0o600).open(path)?;
        file.write_all(bytes)?;
        file.commit()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// [`write()`] on another thread, since an fsync would stall every controller on this one.
pub async fn write_async(path: &Path, bytes: Vec<u8>) -> anyhow::Result<()> {
    let path = path.to_owned();
    blocking(move || write(&path, &bytes)).await?
}

pub fn remove(path: &Path) -> anyhow::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot delete {}", path.display())),
    }
}

/// Deletes the hidden files that a crash during a [`write()`] left in `dir`.
pub fn sweep(dir: &Path) -> anyhow::Result<()> {
    for entry in fs::read_dir(dir).with_context(|| format!("cannot read {}", dir.display()))? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            // Ignore errors: the files are harmless, and a read-only disk need not stop the agent.
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}

/// Does `work`, which waits for the disk, on another thread. It goes on if the caller is dropped.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> anyhow::Result<T> {
    #[cfg(feature = "simulation")]
    if RUNS_INLINE.get() {
        return Ok(work());
    }
    Ok(tokio::task::spawn_blocking(work).await?)
}

#[cfg(feature = "simulation")]
thread_local! {
    /// Has [`blocking`] stay on this thread. The simulation sets it, since a second thread would
    /// make a seed play out differently from run to run.
    pub static RUNS_INLINE: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}
