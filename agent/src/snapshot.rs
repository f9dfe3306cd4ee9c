//! A value that one part replaces and others read without waiting.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::watch;

#[derive(Default)]
pub struct Snapshot<T> {
    value: ArcSwap<T>,
    replaced: watch::Sender<()>,
}

impl<T> Snapshot<T> {
    pub fn new(value: T) -> Self {
        Self { value: ArcSwap::from_pointee(value), replaced: watch::Sender::default() }
    }

    pub fn load(&self) -> Arc<T> {
        self.value.load_full()
    }

    pub fn store(&self, value: T) {
        self.value.store(Arc::new(value));
        self.replaced.send_replace(());
    }

    pub fn follow(&self) -> Follower<'_, T> {
        Follower { snapshot: self, replaced: self.replaced.subscribe() }
    }
}

pub struct Follower<'a, T> {
    snapshot: &'a Snapshot<T>,
    replaced: watch::Receiver<()>,
}

impl<T> Follower<'_, T> {
    /// Waits for a replacement and gives the newest value, skipping any in between. Cancel-safe.
    pub async fn next(&mut self) -> Arc<T> {
        self.replaced.changed().await.expect("the snapshot outlives its followers");
        self.snapshot.load()
    }
}
