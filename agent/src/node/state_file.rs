//! A small file in the data directory, in which a controller remembers something across restarts.

use std::path::{Path, PathBuf};

use nomadpaas_shared::format::Stored;
use tokio::sync::Mutex;

use crate::store::data_dir;

pub struct StateFile<T> {
    pub path: PathBuf,
    /// What the file holds. `None` if it is missing or unreadable.
    pub saved: Option<T>,
    /// Held during a write. The write goes on if a reload cancels its controller, and the
    /// controller that starts next must wait for it. So each file has a `static` lock of its own.
    writing: &'static Mutex<()>,
}

impl<T: Stored + Clone + PartialEq> StateFile<T> {
    pub fn open(path: PathBuf, writing: &'static Mutex<()>) -> Self {
        let saved = data_dir::read(&path).ok().flatten().and_then(|it| T::decode(&it).ok());
        Self { path, saved, writing }
    }

    /// Writes `value` unless the file holds it already, and returns whether the file now does.
    pub async fn save(&mut self, value: &T) -> bool {
        self.write(value, |_| ()).await
    }

    /// Like [`Self::save`], for a file that does harm once it is out of date. A failed write
    /// deletes it.
    pub async fn save_or_remove(&mut self, value: &T) {
        if !self.write(value, |path| drop(data_dir::remove(path))).await {
            self.saved = None;
        }
    }

    async fn write(&mut self, value: &T, on_failure: fn(&Path)) -> bool {
        if self.saved.as_ref() != Some(value) {
            let (writing, path, bytes) =
                (self.writing.lock().await, self.path.clone(), value.encode());
            let write = move || {
                let _writing = writing;
                data_dir::write(&path, &bytes).inspect_err(|_| on_failure(&path))
            };
            if let Err(error) = data_dir::blocking(write).await.flatten() {
                tracing::debug!("{error:#}");
                return false;
            }
            self.saved = Some(value.clone());
        }
        true
    }

    /// Whether the file is there, once any write that is under way has ended.
    pub async fn exists(&self) -> bool {
        let _written = self.writing.lock().await;
        self.path.exists()
    }

    pub async fn remove(&mut self) -> anyhow::Result<()> {
        self.saved = None;
        let path = self.path.clone();
        data_dir::blocking(move || data_dir::remove(&path)).await?
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use serde::{Deserialize, Serialize};

    use super::*;

    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct Count(u8);

    impl Stored for Count {}

    static WRITING: Mutex<()> = Mutex::const_new(());

    #[test]
    fn a_write_leaves_the_async_thread_and_is_waited_for_after_its_caller_is_cancelled() {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.max_blocking_threads(1).build().unwrap();
        let dir = tempfile::tempdir().unwrap();
        let open = || StateFile::<Count>::open(dir.path().join("count.json"), &WRITING);

        runtime.block_on(async {
            // Occupy the only blocking thread, so that a write which goes there has to queue.
            let (release, released) = std::sync::mpsc::channel::<()>();
            let busy = tokio::task::spawn_blocking(move || released.recv());
            assert_eq!(open().save(&Count(1)).now_or_never(), None);
            assert_eq!(open().saved, None);
            assert_eq!(open().exists().now_or_never(), None);

            release.send(()).unwrap();
            busy.await.unwrap().unwrap();
            assert!(open().exists().await);
            assert_eq!(open().saved, Some(Count(1)));
            assert_eq!(open().save(&Count(1)).now_or_never(), Some(true), "no change, no write");
        });
    }
}
