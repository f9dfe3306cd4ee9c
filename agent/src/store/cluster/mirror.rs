//! The mirror: a copy of the cluster's intents in Consul, from which any agent can catch up without
//! the hub.
//!
//! Each version has a key of its own. So a late write cannot undo a newer one, and listing the keys
//! gives every version. The mirror has only what the writer has put into effect, so it is also how
//! a node learns that a waiting intent now applies.

use std::collections::BTreeMap;
use std::convert::Infallible;

use nomadpaas_daemon::watchdog;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::{Body, ObjectKey};
use nomadpaas_shared::model::signed::{Envelope, Verified};

use super::{cutoff, tombstones};
use crate::clients::backoff::Backoff;
use crate::clients::consul::Cursor;
use crate::model::error::ApiError;
use crate::store::Store;
use crate::store::ledger::CatchUp;

/// Keeps the ledger at least as new as the intents and local decisions in Consul.
pub async fn follow(store: &Store) -> Infallible {
    // Start over with each new data key, which may decrypt decisions that could not be read.
    let decisions = |_| repeat(store, "local decisions", super::local::pull);
    let decisions = store.identity.rotated.rerun_on(|it| it.data_keys.len(), decisions);
    tokio::select! {
        biased;
        never = watchdog::watch("mirror", repeat(store, "mirror", pull)) => never,
        never = watchdog::watch("local decisions", decisions) => never,
    }
}

/// Calls `pull`, which waits for a change in Consul, for ever. Errors are reported under `part`.
pub(super) async fn repeat(
    store: &Store,
    part: &str,
    pull: impl AsyncFn(&Store, &mut Cursor) -> anyhow::Result<()>,
) -> Infallible {
    let (mut cursor, mut backoff) = (Cursor::default(), Backoff::local());
    loop {
        if store.reporter.report(part, pull(store, &mut cursor).await).is_some() {
            backoff.reset();
        } else {
            cursor = Cursor::default();
        }
        // Pause, so that a burst of changes is read in one listing.
        backoff.pause().await;
    }
}

/// Waits for a change past `cursor`, and then stores every intent that is newer than the ledger's.
pub async fn pull(store: &Store, cursor: &mut Cursor) -> anyhow::Result<()> {
    let prefix = super::key(store, "intents/");
    let paths = store.consul.watch_keys(&prefix, cursor).await?;
    let newest = newest(&prefix, &paths);
    cutoff::follow(store, &paths, &newest).await?;

    // An empty listing proves nothing, as it is also what a token with no rights gets.
    let mut is_complete = !paths.is_empty() && tombstones::pull(store, &paths).await?;
    let mut catch_up = CatchUp::new(&store.ledger);
    for (key, version) in newest {
        if store.intents().version_in_effect(&key) >= Some(version) {
            continue;
        }
        let path = format!("{prefix}{key}/{version}");
        let Some(pair) = catch_up.check(store.consul.get(&path).await).await? else {
            is_complete = false;
            continue;
        };
        let envelope = Envelope::decode(&pair.value.0).map_err(|error| error.to_string());
        match envelope.and_then(|it| store.ledger.verify(it).map_err(|error| error.to_string())) {
            // The node goes on serving the certificate that it has, until the hub sends the key.
            Ok(intent)
                if matches!(intent.body, Body::Certificate(_)) && store.lacks_key_for(&intent) =>
            {
                is_complete = false;
            }
            Ok(intent) => catch_up.push(intent.compact().into()).await?,
            Err(reason) => {
                tracing::debug!("ignoring {path} in Consul: {reason}");
                is_complete = false;
            }
        }
    }
    catch_up.flush().await?;
    if is_complete && !store.intents().complete {
        // The ledger may also have lost local decisions, so read those before calling it complete.
        super::local::pull(store, &mut Cursor::default()).await?;
        store.ledger.mark_complete().await?;
    }
    Ok(())
}

/// The newest version of each object in the mirror.
pub(super) async fn versions(store: &Store) -> Result<BTreeMap<ObjectKey, Version>, ApiError> {
    let prefix = super::key(store, "intents/");
    Ok(newest(&prefix, &store.consul.keys(&prefix).await?))
}

fn newest(prefix: &str, paths: &[String]) -> BTreeMap<ObjectKey, Version> {
    let mut newest = BTreeMap::new();
    for (key, version) in paths.iter().filter_map(|path| parse(path.strip_prefix(prefix)?)) {
        let known = newest.entry(key).or_insert(version);
        *known = version.max(*known);
    }
    newest
}

/// Puts `intent` in the mirror, and deletes its older versions. The writer does this before it acts
/// on an intent, so that the next writer knows all that may have been applied.
pub async fn publish(store: &Store, intent: &Verified) -> Result<(), ApiError> {
    add(store, intent).await?.delete(store).await
}

/// The first half of [`publish`]: adds `intent`, and returns the older keys to delete.
pub async fn add(store: &Store, intent: &Verified) -> Result<Outdated, ApiError> {
    let intents = store.intents();
    let prefix = super::key(store, format_args!("intents/{}/", intent.key()));
    let tombstone = tombstones::covering(&intents, intent).unwrap_or(intent);
    if tombstones::is_tombstone(tombstone) {
        tombstones::publish(store, tombstone).await?;
        // The tenant's tombstone covers `intent`, but an app that is still in the mirror needs its
        // own removal too. A restored hub may create the tenant again before the app's keys are
        // deleted, and a node that saw only the app's last revision would then run it.
        let ends_an_app =
            matches!((&intent.body, intent.key()), (Body::Removal(_), ObjectKey::App(_)));
        if !ends_an_app || store.consul.keys(&prefix).await?.is_empty() {
            return Ok(Outdated::default());
        }
    }
    put_version(store, &prefix, intent.version, || intent.envelope().encode()).await
}

/// The keys of older versions, which readers now ignore.
#[derive(Default)]
#[must_use]
pub struct Outdated(Vec<String>);

impl Outdated {
    pub async fn delete(self, store: &Store) -> Result<(), ApiError> {
        for path in self.0 {
            store.consul.delete(&path).await?;
        }
        Ok(())
    }
}

/// Writes `version` under `prefix`, unless it or a newer one is there. Returns the older keys.
pub(super) async fn put_version(
    store: &Store,
    prefix: &str,
    version: Version,
    value: impl FnOnce() -> Vec<u8>,
) -> Result<Outdated, ApiError> {
    let paths = store.consul.keys(prefix).await?;
    let versions =
        paths.iter().filter_map(|path| path.strip_prefix(prefix)?.parse::<Version>().ok());
    if versions.clone().all(|it| it < version) {
        store.consul.put(&format!("{prefix}{version}"), value()).await?;
    }
    let older = versions.filter(|it| *it < version);
    Ok(Outdated(older.map(|it| format!("{prefix}{it}")).collect()))
}

pub(super) fn parse(path: &str) -> Option<(ObjectKey, Version)> {
    let (key, version) = path.rsplit_once('/')?;
    Some((key.parse().ok()?, version.parse().ok()?))
}
