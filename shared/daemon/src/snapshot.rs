//! A shared value that one task replaces, and that others read without locking or subscribe to.

use std::convert::Infallible;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::watch;

#[derive(Debug, Default)]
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
        self.store_shared(Arc::new(value));
    }

    pub fn store_shared(&self, value: Arc<T>) {
        self.value.store(value);
        self.replaced.send_replace(());
    }

    pub fn follow(&self) -> Follower<'_, T> {
        Follower { snapshot: self, replaced: self.replaced.subscribe() }
    }

    /// Runs `start(value)`, and cancels and restarts it whenever the value is replaced.
    pub async fn rerun<F: Future<Output = Infallible>>(
        &self,
        start: impl Fn(Arc<T>) -> F,
    ) -> Infallible {
        let mut follower = self.follow();
        loop {
            tokio::select! {
                biased;
                _ = follower.next() => {}
                never = start(self.load()) => return never,
            }
        }
    }

    /// Like [`Self::rerun`], but restarts only when the result of `part` changes.
    pub async fn rerun_on<P: Clone + PartialEq, F: Future<Output = Infallible>>(
        &self,
        part: impl Fn(&T) -> P,
        start: impl Fn(P) -> F,
    ) -> Infallible {
        let mut follower = self.follow();
        loop {
            let current = part(&self.load());
            tokio::select! {
                biased;
                () = async { while part(&*follower.next().await) == current {} } => {}
                never = start(current.clone()) => return never,
            }
        }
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
