//! The cluster's [`LocalDecisions`], in Consul. They are encrypted with the data key, so access to
//! Consul is not enough to read or forge them.

use std::collections::BTreeMap;

use anyhow::anyhow;
use nomadpaas_shared::encryption::EncryptionKey;
use nomadpaas_shared::format::{DecodeError, Stored};
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::model::signed::Envelope;
use nomadpaas_shared::names::AppId;
use serde::{Deserialize, Serialize};

use crate::clients::consul::Cursor;
use crate::model::error::ReconcileError::{Conflict, Retry, Terminal};
use crate::model::error::Result;
use crate::model::local::LocalDecisions;
use crate::store::Store;

/// How often a check-and-set is tried. Only a few people and the writer ever race for one key.
const ATTEMPTS: usize = 5;

/// Encrypted decisions. The format number stays readable, so that a newer release's value is not
/// mistaken for a damaged one.
#[derive(Serialize, Deserialize)]
struct Encrypted(Blob);

impl Stored for Encrypted {
    const FORMAT: u32 = LocalDecisions::FORMAT;
}

/// Waits for a change past `cursor`. Then stores the decisions that are newer than the ledger's,
/// and puts back any that Consul has lost.
pub async fn pull(store: &Store, cursor: &mut Cursor) -> anyhow::Result<()> {
    let pairs = store.consul.watch_tree(&super::key(store, "site/"), cursor).await?;
    let (mut unreadable, mut stored) = (Ok(()), Ok(()));
    let mut serials = BTreeMap::new();
    for pair in pairs {
        match decrypt(store.data_key(), &pair.key, &pair.value) {
            Ok(Some(decisions)) => {
                serials.insert(decisions.app.clone(), decisions.serial);
                stored = store.ledger.store_decisions(decisions).await.and(stored);
            }
            Ok(None) => {
                unreadable = Err(anyhow!(
                    "{} in Consul is damaged, so the hold or override in it cannot be read",
                    pair.key
                ));
            }
            Err(error) => unreadable = Err(error.into()),
        }
    }
    // Consul may have been restored from a snapshot.
    let intents = store.intents();
    for lost in intents.overlay.decisions().filter(|it| serials.get(&it.app) < Some(&it.serial)) {
        stored = update(store, lost.app.as_ref(), |_| ()).await.map_err(Into::into).and(stored);
    }
    // Report errors without failing, so that one unreadable value holds up no other.
    store.reporter.report("overlay", unreadable.and(stored));
    Ok(())
}

/// Reads the decisions for the cluster and for `app` now, without waiting for [`pull`].
pub async fn refresh(store: &Store, app: &AppId) -> Result<()> {
    let [cluster, app] = [None, Some(app)].map(|scope| path(store, scope));
    let ((_, cluster), (_, app)) = tokio::try_join!(read(store, &cluster), read(store, &app))?;
    for decisions in [cluster, app].into_iter().flatten() {
        store_in_ledger(store, decisions).await;
    }
    Ok(())
}

pub async fn confirm_not_on_hold(store: &Store, app: &AppId) -> Result<()> {
    refresh(store, app).await?;
    let intents = store.intents();
    intents.overlay.hold_on(app).map_or(Ok(()), |_| Err(Conflict))
}

/// Changes the decisions in Consul, and then in the ledger. If Consul has lost what this node
/// knows, that is put back, even if `change` changes nothing.
pub async fn update<T>(
    store: &Store,
    app: Option<&AppId>,
    change: impl Fn(&mut LocalDecisions) -> T,
) -> Result<T> {
    let path = path(store, app);
    for _ in 0..ATTEMPTS {
        let (index, stored) = read(store, &path).await?;
        let stored = stored
            .unwrap_or_else(|| LocalDecisions { app: app.cloned(), ..LocalDecisions::default() });
        let intents = store.intents();
        let known = intents.overlay.get(app).filter(|known| known.serial > stored.serial);
        let mut decisions = known.unwrap_or(&stored).clone();
        let result = change(&mut decisions);
        if decisions != stored {
            decisions.serial += 1;
            let value = Encrypted(store.data_key().encrypt(&path, &decisions)).encode();
            let (size, limit) = (value.len() / 1024, Envelope::MAX_BYTES / 1024);
            if size > limit {
                let why = format!(
                    "the app is too large for the cluster to store: it takes {size} KiB, and the \
                     limit is {limit} KiB"
                );
                return Err(Terminal(why));
            }
            if !store.consul.swap(&path, index, value, 0).await? {
                continue;
            }
        }
        store_in_ledger(store, decisions).await;
        return Ok(result);
    }
    Err(Retry(format!("others keep changing {path} in Consul; try again").into()))
}

async fn store_in_ledger(store: &Store, decisions: LocalDecisions) {
    if let Err(error) = store.ledger.store_decisions(decisions).await {
        store.reporter.report("overlay", Err::<(), _>(error));
    }
}

/// Returns the key's index, and its decisions unless they are missing or damaged.
async fn read(store: &Store, path: &str) -> Result<(u64, Option<LocalDecisions>)> {
    match store.consul.get(path).await? {
        Some(pair) => Ok((pair.modify_index, decrypt(store.data_key(), path, &pair.value)?)),
        None => Ok((0, None)),
    }
}

fn path(store: &Store, app: Option<&AppId>) -> String {
    super::key(store, format_args!("site/{}", LocalDecisions::name(app)))
}

/// Decrypts a value. A damaged one gives `None`, and may be replaced. One from a newer release or
/// under a newer data key is an error, and must not be overwritten.
fn decrypt(key: &EncryptionKey, path: &str, value: &Blob) -> Result<Option<LocalDecisions>> {
    let encrypted = match Encrypted::decode(&value.0) {
        Ok(Encrypted(encrypted)) => encrypted,
        Err(DecodeError::Damaged(_)) => return Ok(None),
        Err(newer) => return Err(Terminal(format!("cannot read {path} in Consul: {newer}"))),
    };
    if key.is_behind(&encrypted) {
        let until = "until the hub has sent this agent the new data key";
        return Err(Retry(format!("cannot read {path} in Consul {until}").into()));
    }
    Ok(key.decrypt(path, &encrypted))
}

#[cfg(test)]
mod tests {
    use nomadpaas_shared::encryption::{KeyId, Seed};
    use nomadpaas_shared::model::Generation;
    use nomadpaas_shared::model::status::{Condition, Phase};
    use nomadpaas_shared::tls::Epoch;

    use super::*;
    use crate::model::fixtures::decisions;

    #[test]
    fn a_data_key_that_is_on_its_way_fails_no_app() {
        let (old, new) = (EncryptionKey::new(&[1; 32]), EncryptionKey::new(&[1; 32]));
        new.add([(KeyId { epoch: Epoch::FIRST, generation: Generation(1) }, Seed([2; 32]))]);
        let value = Blob(Encrypted(new.encrypt("path", &decisions(1))).encode());

        assert_eq!(decrypt(&new, "path", &value).unwrap(), Some(decisions(1)));
        let condition = Condition::from(decrypt(&old, "path", &value).unwrap_err());
        assert_eq!(condition.phase, Phase::Progressing, "{}", condition.message);
    }
}
