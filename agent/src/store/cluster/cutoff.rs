//! Forgets old removals, without letting a node that was offline bring the removed objects back.
//!
//! The writer deletes the removals from the [`mirror`], and leaves a time in their place: the
//! tombstone cutoff. Each node then drops the intents that it received before that time and that
//! the mirror lacks. On most nodes those are just the removals. On a node that was offline, they
//! are the objects that were removed. No workload is stopped by this.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::intent::{Body, ObjectKey};
use nomadpaas_shared::model::status::Subject;
use nomadpaas_shared::model::{Generation, Version};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{Records, mirror};
use crate::model::intents::Slot;
use crate::model::settings::LiveSettings;
use crate::store::Store;

const FOLDER: &str = "intents/horizon/";

/// A safety margin: far more than an intent takes to reach the mirror, or than clocks differ by.
const MARGIN: Duration = Duration::from_hours(24);

/// How often removals are expired. Each new cutoff has the writer check the whole mirror.
const PERIOD: Duration = Duration::from_hours(6);

/// The value of a cutoff's key in Consul. It is encrypted and bound to that key, which contains the
/// time, so only an agent can set a cutoff.
#[derive(Serialize, Deserialize)]
struct CutoffMarker(bool);

impl Stored for CutoffMarker {}

/// Runs on the writer: drops expired removals from the mirror, and moves the cutoff forward.
pub async fn advance(records: &Records<'_>, settings: &Snapshot<LiveSettings>) -> Infallible {
    let retention = || settings.load().keep_removals;
    let began = (SystemTime::now(), Instant::now());
    loop {
        sleep(PERIOD.min(retention())).await;
        // A clock that jumps ahead, or disagrees with the hub's, must not make removals look old.
        if records.store.reporter.watch().borrow().health.problems.contains_key("clock") {
            continue;
        }
        let now = SystemTime::now().min(began.0 + began.1.elapsed());
        if let Err(error) = Box::pin(drop_removals(records, retention(), now)).await {
            tracing::warn!("cannot forget old removals: {error:#}");
        }
    }
}

async fn drop_removals(
    records: &Records<'_>,
    retention: Duration,
    now: SystemTime,
) -> anyhow::Result<()> {
    let store = records.store;
    let Some(issued_by) = now.checked_sub(retention) else { return Ok(()) };
    let expired = expired(store, Generation::at(issued_by.into()), now - 2 * MARGIN);
    if expired.is_empty() {
        return Ok(());
    }
    // Nodes will drop what the mirror lacks, so every other intent has to be in it first.
    let intents = store.intents();
    for (_, intent) in intents.in_effect.iter().filter(|(key, _)| !expired.contains(key)) {
        mirror::publish(store, intent).await?;
    }

    // The cutoff is set twice. The first covers a node that reads the mirror while the removals are
    // being deleted. The second makes every node drop the removals themselves.
    let cutoff = Generation::at((now - MARGIN).into());
    set(records, cutoff).await?;
    for (key, intent) in intents.in_effect.iter().filter(|(key, _)| expired.contains(key)) {
        let path = super::key(store, format_args!("intents/{key}/{}", intent.version));
        store.consul.delete(&path).await?;
        super::replicas::expire(store, &super::records::path(store, key)).await?;
    }
    set(records, Generation(cutoff.0 + 1)).await
}

/// The removals that have been carried out, were issued by `issued_by`, and arrived here before
/// `arrived`. A tenant's removal never expires, since it also removes all that the tenant had.
fn expired(store: &Store, issued_by: Generation, arrived: SystemTime) -> BTreeSet<ObjectKey> {
    let (intents, reporter) = (store.intents(), store.reporter.watch());
    let statuses = &reporter.borrow().statuses;
    let expired = intents.in_effect.iter().filter(|(key, intent)| {
        let status = || statuses.get(&Subject::Object((*key).clone()));
        matches!(intent.body, Body::Removal(_))
            && !matches!(key, ObjectKey::Tenant(_))
            && intent.version.latest() <= issued_by
            && !intents.waiting.contains_key(*key)
            && status().is_some_and(|it| it.is_healthy_at(intent.version))
            && store.ledger.arrived_before(key, Slot::InEffect, arrived)
    });
    expired.map(|(key, _)| key.clone()).collect()
}

async fn set(records: &Records<'_>, cutoff: Generation) -> anyhow::Result<()> {
    let (store, folder) = (records.store, super::key(records.store, FOLDER));
    let others = store.consul.keys(&folder).await?;
    let path = format!("{folder}{}", cutoff.0);
    records.swap(&path, 0, Some(store.data_key().encrypt(&path, &CutoffMarker(true)))).await?;
    for other in others {
        store.consul.delete(&other).await?;
    }
    Ok(())
}

/// Runs on every node: applies a new cutoff to the ledger. `paths` are the mirror's keys, and
/// `listed` the objects in it.
pub(super) async fn follow(
    store: &Store,
    paths: &[String],
    listed: &BTreeMap<ObjectKey, Version>,
) -> anyhow::Result<()> {
    let folder = super::key(store, FOLDER);
    for path in paths {
        let cutoff = path.strip_prefix(&folder).and_then(|it| it.parse().ok()).map(Generation);
        let Some(cutoff) = cutoff else { continue };
        if store.ledger.has_applied_cutoff(cutoff) {
            continue;
        }
        let marker = store.consul.get(path).await?;
        if marker
            .is_some_and(|it| store.data_key().decrypt::<CutoffMarker>(path, &it.value).is_some())
        {
            let dropped = store.ledger.apply_cutoff(cutoff, |key| listed.contains_key(key)).await?;
            tracing::info!("forgot {} objects that were removed long ago", dropped.len());
            for key in dropped {
                store.replicas.expire(&super::records::path(store, &key));
                store.reporter.remove_status(&Subject::Object(key));
            }
        }
    }
    Ok(())
}
