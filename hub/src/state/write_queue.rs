//! Changes that are decided and not yet stored. Each is decided on top of those before it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use nomadpaas_shared::model::Generation;
use nomadpaas_shared::tls::Pin;
use tokio::sync::watch;
use tracing::Level;
use uuid::Uuid;

use super::Roster;
use super::clock::Clock;
use super::snapshot::{Head, Snapshot};
use super::store::Commit;
use crate::model::{Actor, Draft, Result, StoreError, Write};

pub struct WriteQueue {
    /// What the store will hold if every batch is committed.
    pub tip: Snapshot,
    /// The batch that changes are joining.
    open: Option<(BTreeMap<String, Write>, CommitResult)>,
    /// The result of the latest batch, whether that is open or being committed.
    pub latest: Option<Awaited>,
    /// Rises with each change that writes.
    pub edits: u64,
    pub authority: Pin,
    pub clock: Clock,
    key_watches: Vec<Weak<KeyWatch>>,
}

/// Tells each change of a batch how its commit went.
pub struct CommitResult(watch::Sender<Option<Result<Commit, StoreError>>>);

type Awaited = watch::Receiver<Option<Result<Commit, StoreError>>>;

impl CommitResult {
    pub fn give(self, commit: Result<Commit, StoreError>) {
        self.0.send_replace(Some(commit));
    }

    pub async fn wait(mut awaited: Awaited) -> Result<Commit, StoreError> {
        let given = awaited.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        given.unwrap_or_else(|| Err(StoreError::backend("the commit was cut short")))
    }
}

/// A flag that is set when another replica writes one key. A change that checks it is never
/// committed on top of such a write without knowing.
pub struct KeyWatch {
    key: String,
    has_fired: AtomicBool,
}

impl KeyWatch {
    pub fn has_fired(&self) -> bool {
        self.has_fired.load(Ordering::Relaxed)
    }
}

impl WriteQueue {
    pub fn new(tip: Snapshot, authority: Pin) -> Self {
        let clock = Clock::start(tip.head);
        Self { tip, open: None, latest: None, edits: 0, authority, clock, key_watches: Vec::new() }
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub fn decide<T>(
        &mut self,
        actor: Actor,
        decide: impl FnOnce(&mut Draft) -> Result<T>,
    ) -> Result<T> {
        self.tip.roster.check_fence()?;
        let (world, now) = (self.tip.world.clone(), self.clock.now());
        let mut draft = Draft::new(world, self.tip.generation(), actor, now);
        draft.clock_lead = self.clock.lead();
        let outcome = draft.decide(decide);
        for (level, line) in &draft.log {
            if *level == Level::ERROR {
                tracing::error!("{line}");
            } else {
                tracing::warn!("{line}");
            }
        }
        let outcome = outcome?;
        if !draft.is_empty() {
            let (world, generation, writes) = draft.finish();
            self.tip.world = world;
            self.tip.head = Some(self.next_head(generation));
            self.add(writes);
        }
        Ok(outcome)
    }

    pub fn update_roster<T>(&mut self, edit: impl FnOnce(&mut Roster) -> T) -> T {
        let outcome = edit(&mut self.tip.roster);
        self.add(vec![Write::put(Roster::KEY, &self.tip.roster)]);
        outcome
    }

    fn next_head(&self, generation: Generation) -> Head {
        let store_id = self.tip.head.map_or_else(|| Some(Uuid::new_v4()), |head| head.store_id);
        let trusted_time = Some(self.clock.trusted);
        Head { generation, authority: self.authority, store_id, trusted_time }
    }

    /// Adds writes to the open batch. Even with none, that batch writes the head again.
    pub fn add(&mut self, writes: Vec<Write>) {
        let (batch, _) = self.open.get_or_insert_with(|| {
            let (result, awaited) = watch::channel(None);
            self.latest = Some(awaited);
            (BTreeMap::new(), CommitResult(result))
        });
        batch.extend(writes.into_iter().map(|write| (write.key().to_owned(), write)));
        self.edits += 1;
    }

    /// Closes the open batch. Returns the state after it, and its writes in key order.
    pub fn close_batch(&mut self) -> Option<(Snapshot, Vec<Write>, CommitResult)> {
        let (mut batch, result) = self.open.take()?;
        let head = self.next_head(self.tip.generation());
        self.tip.head = Some(head);
        batch.insert(Head::KEY.into(), Write::put(Head::KEY, &head));
        Some((self.tip.clone(), batch.into_values().collect(), result))
    }

    /// Starts over from what is stored. The open batch rested on other state, so it conflicts.
    pub fn reset(&mut self, stored: Snapshot) {
        if let Some((_, result)) = self.open.take() {
            result.give(Ok(Commit::Conflict));
        }
        (self.tip, self.latest) = (stored, None);
    }

    pub fn watch_key(&mut self, key: String) -> Arc<KeyWatch> {
        let key_watch = Arc::new(KeyWatch { key, has_fired: false.into() });
        self.key_watches.retain(|key_watch| key_watch.strong_count() > 0);
        self.key_watches.push(Arc::downgrade(&key_watch));
        key_watch
    }

    pub fn fire_watches(&self, may_have_changed: impl Fn(&str) -> bool) {
        for key_watch in self.key_watches.iter().filter_map(Weak::upgrade) {
            key_watch.has_fired.fetch_or(may_have_changed(&key_watch.key), Ordering::Relaxed);
        }
    }
}
