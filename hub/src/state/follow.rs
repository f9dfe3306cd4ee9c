//! Keeping up with what other replicas commit.

use std::convert::Infallible;
use std::future::pending;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{sleep, timeout};

use super::snapshot::Snapshot;
use super::store::TIMEOUT;
use super::{Committer, Shared, State};
use crate::model::StoreError;

/// How often the store is read even if its watch has reported nothing.
const POLL: Duration = Duration::from_secs(1);

/// A watch can stall without ending, so none is kept for longer.
const WATCH_LIFE: Duration = Duration::from_mins(1);

impl State {
    /// Returns once the world holds every change that any replica has acknowledged.
    pub async fn catch_up(&self) -> Result<(), StoreError> {
        if self.0.store.is_shared() { self.check_store().await } else { Ok(()) }
    }

    pub async fn check_store(&self) -> Result<(), StoreError> {
        timeout(TIMEOUT, self.0.refresh()).await.map_err(|_| StoreError::Silent)?
    }

    /// Applies other replicas' commits as they come. It survives an outage, and returns only if the
    /// store has lost commits or belongs to another hub.
    pub async fn follow(&self) -> StoreError {
        if !self.0.store.is_shared() {
            return pending().await;
        }
        tokio::select! {
            biased;
            fatal = self.0.poll() => fatal,
            never = self.0.take_hints() => match never {},
        }
    }
}

impl Shared {
    async fn poll(&self) -> StoreError {
        let mut was_up = true;
        loop {
            sleep(POLL).await;
            let heard = self.refresh().await;
            match &heard {
                Err(fatal @ (StoreError::Rewound | StoreError::Foreign)) => return fatal.clone(),
                Err(error) if was_up => tracing::error!("{error}; agents keep what they have"),
                Ok(()) if !was_up => tracing::info!("the store is back"),
                _ => {}
            }
            was_up = heard.is_ok();
        }
    }

    /// Reads the store whenever its watch reports a commit. [`Self::poll`] logs the failures.
    async fn take_hints(&self) -> Infallible {
        loop {
            let watching = async {
                let hints = self.store.watch().await?;
                let mut hints = std::pin::pin!(hints.take_until(sleep(WATCH_LIFE)));
                while let Some(number) = hints.next().await {
                    if self.committer.lock().await.stored.revision.number < number {
                        self.refresh().await?;
                    }
                }
                Ok::<_, StoreError>(())
            };
            if let (Err(error), ()) = tokio::join!(biased; watching, sleep(POLL)) {
                tracing::debug!("cannot watch the store: {error}");
            }
        }
    }

    /// Catches up with the store. Callers share a read: any round begun after the call will do.
    async fn refresh(&self) -> Result<(), StoreError> {
        let begun = self.rounds.load(Ordering::SeqCst);
        let mut committer = self.committer.lock().await;
        if committer.heard.0 > begun {
            committer.heard.1.clone()
        } else {
            self.read(&mut committer).await
        }
    }

    pub(super) fn begin_round(&self) -> u64 {
        self.rounds.fetch_add(1, Ordering::SeqCst) + 1
    }

    pub(super) async fn read(&self, committer: &mut Committer) -> Result<(), StoreError> {
        let round = self.begin_round();
        committer.heard = (round, Box::pin(self.advance(&mut committer.stored)).await);
        committer.heard.1.clone()
    }

    /// Cancel-safe: it changes nothing before its last `await`.
    async fn advance(&self, stored: &mut Snapshot) -> Result<(), StoreError> {
        let latest = self.store.revision().await?;
        if latest == stored.revision {
            return Ok(());
        }
        let mut next = stored.clone();
        let commits = next.replay(&*self.store, latest).await?;
        if commits.is_none() {
            tracing::info!("the store's log does not reach back far enough; reading everything");
            next = stored.reload(&*self.store, latest).await?;
        }

        let mut queue = self.queue.lock().await;
        next.check(queue.authority)?;
        queue.reset(next.clone());
        self.publish(&next);
        *stored = next;
        let Some(commits) = commits else {
            queue.fire_watches(|_| true);
            let _ = self.feed.send(None);
            return Ok(());
        };
        for commit in commits {
            queue.fire_watches(|key| commit.writes.iter().any(|write| write.key() == key));
            let _ = self.feed.send(Some(commit.writes.into()));
        }
        Ok(())
    }
}
