//! What a running hub knows: the desired state, which is read from memory and changed through the
//! [`store`], and the live status of the [`fleet`]. It may use `rules` and `model`. Start with
//! [`State::change`].
//!
//! Every commit is conditional on the store's revision. That makes changes serial, across replicas
//! too, so a rule that spans records, such as "a host belongs to one app", needs no lock of its
//! own. Changes that are decided while a commit is in flight share the next one.

mod backoff;
mod clock;
pub mod config;
pub mod data_dir;
mod events;
pub mod fleet;
mod follow;
mod hub;
pub mod master_key;
pub mod metrics;
mod receipts;
mod revisions;
pub mod revocation_file;
mod roster;
mod snapshot;
pub mod store;
#[cfg(test)]
mod tests;
mod write_queue;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use backoff::Backoff;
use chrono::Utc;
pub use hub::Hub;
use nomadpaas_daemon::watchdog;
use nomadpaas_shared::model::Generation;
use nomadpaas_shared::tls::Pin;
pub use receipts::Receipt;
pub use revocation_file::RevocationFile;
pub use roster::{Replica, Roster};
use snapshot::Snapshot;
pub use snapshot::{Head, read};
use tokio::sync::{Mutex, broadcast, watch};
use tokio::time::Instant;
pub use write_queue::KeyWatch;
use write_queue::{CommitResult, WriteQueue};

use crate::model::{Actor, Draft, Result, StoreError, World, Write};
use crate::state::store::{Commit, Store, TIMEOUT, Transaction};

/// Each call to a store has a deadline, but a commit may wait behind a reading of the whole store.
/// One that takes longer than this is stuck.
const LONGEST_COMMIT: Duration = Duration::from_mins(15);

/// Commits that a reader of the feed may trail by: some seconds at the disk's best rate.
const FEED_CAPACITY: usize = 1024;

#[derive(Clone)]
pub struct State(Arc<Shared>);

struct Shared {
    store: Box<dyn Store>,
    /// Whoever holds it is the one that commits or catches up. It is taken before `queue`.
    committer: Mutex<Committer>,
    /// How many rounds have begun. A round is one commit, or one read to catch up.
    rounds: AtomicU64,
    queue: Mutex<WriteQueue>,
    world: watch::Sender<World>,
    roster: watch::Sender<Roster>,
    /// The writes of every replica's commits, in order. `None` marks a gap.
    feed: broadcast::Sender<Option<Arc<[Write]>>>,
}

struct Committer {
    stored: Snapshot,
    /// The number and result of the last round that reached the store or failed to.
    heard: (u64, Result<(), StoreError>),
    backoff: Backoff,
}

impl State {
    pub async fn load(store: Box<dyn Store>, authority: Pin) -> Result<Self, StoreError> {
        let stored = Snapshot::load(&*store).await?;
        stored.check(authority)?;
        Ok(Self(Arc::new(Shared {
            store,
            rounds: AtomicU64::new(0),
            queue: WriteQueue::new(stored.clone(), authority).into(),
            world: watch::Sender::new(stored.world.clone()),
            roster: watch::Sender::new(stored.roster.clone()),
            feed: broadcast::Sender::new(FEED_CAPACITY),
            committer: Committer { stored, heard: (0, Ok(())), backoff: Backoff::new() }.into(),
        })))
    }

    #[cfg(feature = "simulation")]
    pub async fn use_clock(&self, read: fn() -> chrono::DateTime<Utc>) {
        self.0.queue.lock().await.clock = clock::Clock::new(read);
    }

    /// The desired state. It may trail another replica by a moment: see [`Self::catch_up`].
    pub fn world(&self) -> World {
        self.0.world.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<World> {
        self.0.world.subscribe()
    }

    /// Runs `decide` on a draft that is then thrown away.
    pub fn preview<T>(&self, decide: impl FnOnce(&mut Draft) -> T) -> T {
        decide(&mut Draft::new(self.world(), Generation::default(), Actor::hub(), Utc::now()))
    }

    /// Runs `decide` on a draft and returns once that is on disk. It may run more than once.
    pub async fn change<T>(
        &self,
        actor: Actor,
        mut decide: impl FnMut(&mut Draft) -> Result<T>,
    ) -> Result<T> {
        let mut step = |queue: &mut WriteQueue| queue.decide(actor.clone(), &mut decide);
        match self.submit(&mut step).await? {
            // The refusal may rest on stale state, so catch up with the others and try again.
            Err(_) if self.0.store.is_shared() => {
                self.catch_up().await?;
                self.submit(&mut step).await?
            }
            outcome => outcome,
        }
    }

    /// Like [`Self::change`], for an edit of the hub's own that cannot be refused.
    pub async fn update(&self, edit: impl FnMut(&mut Draft)) -> Result<()> {
        self.update_as(Actor::hub(), edit).await
    }

    /// Like [`Self::update`], in the name of `actor`, whose hooks may still refuse it.
    pub async fn update_as(&self, actor: Actor, mut edit: impl FnMut(&mut Draft)) -> Result<()> {
        let change = |draft: &mut Draft| {
            edit(draft);
            Ok(())
        };
        self.change(actor, change).await
    }

    /// Repeats `step` until all that it wrote, and all that it read, is on disk.
    async fn submit<T>(&self, mut step: impl FnMut(&mut WriteQueue) -> T) -> Result<T, StoreError> {
        let deadline = Instant::now() + TIMEOUT * 2;
        loop {
            let mut queue = self.0.queue.lock().await;
            let (was_open, edits) = (queue.is_open(), queue.edits);
            let outcome = step(&mut queue);
            let has_written = queue.edits != edits;
            let is_settled =
                !has_written && queue.tip.world.is_same_snapshot(&self.0.world.borrow());
            let Some(result) = queue.latest.clone().filter(|_| !is_settled) else {
                return Ok(outcome);
            };
            if has_written && !was_open {
                // In a task, so that a caller who hangs up cannot leave a commit unpublished.
                tokio::spawn(Arc::clone(&self.0).flush());
            }
            drop(queue);
            match watchdog::waiting_up_to(LONGEST_COMMIT, CommitResult::wait(result)).await {
                Ok(Commit::Done) => return Ok(outcome),
                Err(error) if has_written => return Err(error),
                _ if Instant::now() >= deadline => return Err(StoreError::Contended),
                _ => {}
            }
        }
    }
}

impl Shared {
    /// Commits whatever is in the write queue by the time that it gets the `committer` lock.
    async fn flush(self: Arc<Self>) {
        let mut committer = self.committer.lock().await;
        if self.store.is_shared() {
            committer.backoff.give_way().await;
        }
        let Some((mut next, writes, result)) = self.queue.lock().await.close_batch() else {
            return;
        };
        let transaction = Transaction::new(committer.stored.revision, writes);
        let (round, started) = (self.begin_round(), Instant::now());
        let mut commit = self.store.commit(&transaction).await;
        committer.backoff.committed(started);
        crate::state::metrics::committed(&commit, started.elapsed());
        match commit {
            Ok(Commit::Done) => {
                next.revision = transaction.to;
                self.publish(&next);
                let _ = self.feed.send(Some(transaction.writes.into()));
                (committer.stored, committer.heard) = (next, (round, Ok(())));
                return result.give(commit);
            }
            Ok(Commit::Conflict) => commit = self.read(&mut committer).await.and(commit),
            Err(_) => {}
        }
        self.queue.lock().await.reset(committer.stored.clone());
        result.give(commit);
    }

    fn publish(&self, stored: &Snapshot) {
        // An event alone is no reason to wake every link.
        if !stored.world.is_same_snapshot(&self.world.borrow()) {
            self.world.send_replace(stored.world.clone());
        }
        if stored.roster != *self.roster.borrow() {
            self.roster.send_replace(stored.roster.clone());
        }
    }
}
