//! Detects that Consul was restored from a snapshot or wiped, and puts back the records and intents
//! that this node has.
//!
//! Every agent that may become the writer does this, so the cluster gets the newest ones even if
//! the lock has gone to an agent that missed some.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use nomadpaas_daemon::watchdog;
use tokio::time::sleep;
use uuid::Uuid;

use super::replicas::{self, Lookup, Replica};
use super::{lock, mirror, records, tombstones};
use crate::clients::backoff::Backoff;
use crate::clients::consul::{Cursor, Pair};
use crate::model::error::Result;
use crate::store::Store;

const PART: &str = "records";
/// An agent that detects a loss writes this key to tell the others. They might not notice by
/// themselves, once it has repaired the records.
const SIGNAL: &str = "records/restored";
/// How long a change to this node's replicas may wait to be saved, at the least.
const SAVE_PERIOD: Duration = Duration::from_millis(500);

pub async fn follow(store: &Store) -> Infallible {
    let detector = Detector { store, cursor: Cursor::default(), signal: None, revived: [].into() };
    tokio::select! {
        biased;
        never = watchdog::watch(PART, detector.run()) => never,
        never = save(store) => never,
    }
}

/// Saves the replicas. On a full disk, which the ledger reports, they still apply in memory.
async fn save(store: &Store) -> Infallible {
    loop {
        sleep(SAVE_PERIOD + store.replicas.scan_delay()).await;
        if let Err(error) = store.replicas.save().await {
            tracing::debug!("cannot save the records: {error:#}");
        }
    }
}

struct Detector<'a> {
    store: &'a Store,
    cursor: Cursor,
    /// The index of [`SIGNAL`] when this agent last put its intents back.
    signal: Option<u64>,
    /// Deleted records that a restore brought back, with their indexes. Only the writer may delete
    /// them, so they are remembered in order to signal each once.
    revived: BTreeSet<(String, u64)>,
}

impl Detector<'_> {
    async fn run(mut self) -> Infallible {
        let mut backoff = Backoff::local();
        loop {
            let before = self.cursor.index;
            match self.pull().await {
                Ok(()) => backoff.reset(),
                // The other controllers already report a server that cannot be reached.
                Err(error) => {
                    tracing::debug!("cannot compare the records: {error}");
                    self.cursor = Cursor::default();
                }
            }
            // A restore wakes only the blocking queries that are waiting at the time. A later query
            // for an index from before it keeps blocking. So each pause is followed by a query that
            // does not block.
            let is_quiet = self.cursor.index > 0 && (before == 0 || before == self.cursor.index);
            if !is_quiet {
                backoff.pause().await;
                watchdog::waiting(sleep(self.store.replicas.scan_delay())).await;
                self.cursor = Cursor::default();
            }
        }
    }

    async fn pull(&mut self) -> Result<()> {
        let store = self.store;
        let (prefix, signal) = (super::key(store, "records/"), super::key(store, SIGNAL));
        let pairs = store.consul.watch_tree(&prefix, &mut self.cursor).await?;
        let mut pairs: BTreeMap<_, _> = pairs.into_iter().map(|it| (it.key.clone(), it)).collect();
        let signalled = pairs.remove(&signal).map_or(0, |it| it.modify_index);
        let mut has_lost = false;
        for path in stale_paths(store, &prefix, &pairs) {
            has_lost |= self.repair(&path).await?;
        }
        if has_lost {
            // The value is random, because Consul keeps a key's index if its value stays the same.
            store.consul.put(&signal, Uuid::new_v4().to_string().into_bytes()).await?;
        }
        if self.signal != Some(signalled) {
            republish(store).await?;
            if self.signal.replace(signalled).is_some() {
                store.restores.send_replace(());
            }
        }
        Ok(())
    }

    /// Reads the record again, since the listing may just be older than a write, and puts it back
    /// if Consul has lost it. Returns whether this is a newly found loss.
    async fn repair(&mut self, path: &str) -> Result<bool> {
        let known = self.store.replicas.get(path);
        let Lookup { newest, index, is_in_consul, .. } = replicas::read(self.store, path).await?;
        // If a newer value has just turned up, the writer is still writing it. A later listing
        // rechecks.
        if is_in_consul || newest != known {
            return Ok(false);
        }
        let is_new_loss = match newest.value {
            // A writer of release 0.1.0 leaves no trace of a deletion, so one looks like a loss.
            Some(_) if newest.serial == 0 || lock::is_held_by_first_release(self.store).await? => {
                false
            }
            Some(value) => self.store.consul.swap(path, index, value.into(), newest.serial).await?,
            None => self.revived.insert((path.to_owned(), index)),
        };
        if is_new_loss {
            tracing::warn!(
                "Consul has lost a change to {path}, probably because it was restored from a \
                 snapshot"
            );
        }
        Ok(is_new_loss)
    }
}

/// Merges the listed records into this node's replicas. Returns the keys for which Consul has an
/// older value or none.
fn stale_paths(store: &Store, prefix: &str, pairs: &BTreeMap<String, Pair>) -> Vec<String> {
    let known = store.replicas.under(prefix).into_iter().map(|(path, _)| path);
    let mut paths: Vec<_> = known.filter(|path| !pairs.contains_key(path)).collect();
    for (path, pair) in pairs {
        let listed = Replica::from(pair);
        store.replicas.merge(path, &listed);
        if store.replicas.get(path) != listed {
            paths.push(path.clone());
        }
    }
    paths
}

/// Puts back in the mirror each intent that the records show it once had. Any other intent may be
/// one that the writer has not put into effect yet.
async fn republish(store: &Store) -> Result<()> {
    let listed = mirror::versions(store).await?;
    let intents = store.intents();
    for (key, intent) in &intents.in_effect {
        let listed = listed.get(key).copied();
        if listed >= Some(intent.version) {
            continue;
        }
        let is_lost = match tombstones::covering(&intents, intent) {
            Some(_) => tombstones::is_tombstone(intent),
            None => {
                replicas::read(store, &records::path(store, key)).await?.newest.version > listed
            }
        };
        if is_lost {
            mirror::publish(store, intent).await?;
        }
    }
    Ok(())
}
