//! The cluster's copy of the overlay. Rulings are sealed, so only its agents can make or read one.

use crate::store::Store;
use std::collections::BTreeMap;

use anyhow::{Context, anyhow, bail, ensure};
use nomadpaas_shared::format::{DecodeError, Stored};
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::model::signed::Envelope;
use nomadpaas_shared::names::AppId;
use serde::{Deserialize, Serialize};

use crate::clients::consul::Cursor;
use crate::model::error::ReconcileError;
use crate::model::local::LocalDecisions;

/// Only a few people and the writer ever race for one ruling.
const ATTEMPTS: usize = 5;

/// Shows a ruling's format outside its seal.
#[derive(Serialize, Deserialize)]
struct Sealed(Blob);

impl Stored for Sealed {
    const FORMAT: u32 = LocalDecisions::FORMAT;
}

/// Takes in every ruling that is newer than the ledger's, once they have moved past `cursor`,
/// and puts back any that the cluster has lost.
pub async fn pull(store: &Store, cursor: &mut Cursor) -> anyhow::Result<()> {
    let pairs = store.consul.watch_tree(&super::key(store, "site/"), cursor).await?;
    let (mut unreadable, mut stored) = (Ok(()), Ok(()));
    let mut serials = BTreeMap::new();
    for pair in pairs {
        match open(store, &pair.key, &pair.value) {
            Ok(Some(decisions)) => {
                serials.insert(decisions.app.clone(), decisions.serial);
                stored = store.ledger.store_decisions(decisions).await.and(stored);
            }
            Ok(None) => unreadable = Err(anyhow!("{} in Consul is damaged", pair.key)),
            Err(error) => unreadable = Err(error),
        }
    }
    // Consul may have been restored from a snapshot.
    let intents = store.ledger.intents.load();
    for lost in intents.overlay.all_decisions().filter(|it| serials.get(&it.app) < Some(&it.serial))
    {
        stored = amend(store, lost.app.as_ref(), |_| Ok(())).await.and(stored);
    }
    // One that cannot be read holds up no other.
    store.reporter.report("overlay", unreadable.and(stored));
    Ok(())
}

/// Reads the rulings on the cluster and on `app` now, without waiting for [`pull`] to bring them.
pub async fn refresh(store: &Store, app: &AppId) -> Result<(), ReconcileError> {
    let [cluster, app] = [None, Some(app)].map(|scope| path(store, scope));
    let ((_, cluster), (_, app)) = tokio::try_join!(read(store, &cluster), read(store, &app))?;
    for decisions in [cluster, app].into_iter().flatten() {
        remember(store, decisions).await;
    }
    Ok(())
}

pub async fn confirm_not_on_hold(store: &Store, app: &AppId) -> Result<(), ReconcileError> {
    refresh(store, app).await?;
    store
        .ledger
        .intents
        .load()
        .overlay
        .hold_on(app)
        .map_or(Ok(()), |_| Err(ReconcileError::Conflict))
}

/// Changes a ruling in the cluster and then here. If the cluster has lost what this node knows,
/// that is put back, even if `change` changes nothing.
pub async fn amend<T>(
    store: &Store,
    app: Option<&AppId>,
    change: impl Fn(&mut LocalDecisions) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let path = path(store, app);
    for _ in 0..ATTEMPTS {
        let (index, stored) = read(store, &path).await?;
        let stored = stored
            .unwrap_or_else(|| LocalDecisions { app: app.cloned(), ..LocalDecisions::default() });
        let intents = store.ledger.intents.load();
        let known = intents.overlay.get(app).filter(|known| known.serial > stored.serial);
        let mut decisions = known.unwrap_or(&stored).clone();
        let result = change(&mut decisions)?;
        if decisions != stored {
            decisions.serial += 1;
            let value = Sealed(store.data_key().seal(&path, &decisions)).encode();
            let (size, limit) = (value.len() / 1024, Envelope::MAX_BYTES / 1024);
            ensure!(size <= limit, "it comes to {size} KiB, and a cluster can keep {limit} KiB");
            if !store.consul.swap(&path, index, value).await? {
                continue;
            }
        }
        remember(store, decisions).await;
        return Ok(result);
    }
    bail!("others keep changing {path} in Consul; try again")
}

async fn remember(store: &Store, decisions: LocalDecisions) {
    if let Err(error) = store.ledger.store_decisions(decisions).await {
        store.reporter.report("overlay", Err::<(), _>(error));
    }
}

/// The key's index, and its ruling unless it has none or a damaged one.
async fn read(store: &Store, path: &str) -> anyhow::Result<(u64, Option<LocalDecisions>)> {
    match store.consul.get(path).await? {
        Some(pair) => Ok((pair.modify_index, open(store, path, &pair.value)?)),
        None => Ok((0, None)),
    }
}

/// A damaged ruling may be replaced. One from a newer release or key is an error, and may not.
fn open(store: &Store, path: &str, value: &Blob) -> anyhow::Result<Option<LocalDecisions>> {
    match Sealed::decode(&value.0) {
        Ok(Sealed(sealed)) if store.data_key().is_behind(&sealed) => {
            bail!("cannot read {path} in Consul until the hub has sent this agent the new data key")
        }
        Ok(Sealed(sealed)) => Ok(store.data_key().open(path, &sealed)),
        Err(DecodeError::Damaged(_)) => Ok(None),
        Err(newer) => Err(newer).with_context(|| format!("cannot read {path} in Consul")),
    }
}

fn path(store: &Store, app: Option<&AppId>) -> String {
    super::key(store, format_args!("site/{}", LocalDecisions::name(app)))
}
