//! Moving a store on to the newest secret in `hub.key`, by encrypting its values again.
//!
//! Encrypted values sit at many depths: a rollout, for one, keeps earlier documents and secrets. So
//! this goes through each entry's JSON and tries every string. Only a value that was encrypted for
//! one of the names around it opens, and nothing else is touched.

use anyhow::ensure;
use nomadpaas_shared::encryption::EncryptionKey;
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::model::encrypted::Confidential;
use nomadpaas_shared::names::{CertificateId, SecretId};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::{Entry, Keys, MasterKey, StoreError, World, Write};
use crate::rules::rekey;
use crate::state::State;
use crate::state::config::Config;
use crate::state::store::{Commit, Store, Transaction};

/// Replicas that start together on a restored store all try at once.
const ATTEMPTS: usize = 5;

async fn reencrypt_all(store: &dyn Store, key: &EncryptionKey) -> Result<(), StoreError> {
    for _ in 0..ATTEMPTS {
        let (revision, entries) = (store.revision().await?, store.snapshot().await?);
        let writes: Vec<_> =
            entries.iter().filter_map(|it| entry(it, key)).map(Write::Put).collect();
        if writes.is_empty()
            || store.commit(&Transaction::new(revision, writes)).await? == Commit::Done
        {
            return Ok(());
        }
    }
    Err(StoreError::Contended)
}

/// The entry, encrypted again with the newest key. `None` if it has nothing under an older one.
fn entry(entry: &Entry, key: &EncryptionKey) -> Option<Entry> {
    let mut value: Value = serde_json::from_slice(&entry.value).ok()?;
    // Such as `apps/{app}`, `receipts/{id}` and `revisions/{app}/{number}`.
    let (_, name) = entry.key.split_once('/')?;
    let parent = name.rsplit_once('/').map(|(parent, _)| parent.to_owned());
    let owners: Vec<_> = [name.to_owned()].into_iter().chain(parent).collect();
    let has_changed = walk(&mut value, &owners, key);
    has_changed.then(|| Entry { key: entry.key.clone(), value: value.to_string().into_bytes() })
}

/// Encrypts again each string that opens under a name in `owners`. Returns whether any did.
fn walk(value: &mut Value, owners: &[String], key: &EncryptionKey) -> bool {
    let all = |values: Vec<&mut Value>, owners: &[String]| {
        values.into_iter().fold(false, |has_changed, it| walk(it, owners, key) | has_changed)
    };
    match value {
        Value::String(_) => {
            let old = Blob::deserialize(&*value).ok().filter(|it| key.id_of(it) != key.newest());
            let new = old.and_then(|old| owners.iter().find_map(|owner| key.renew(owner, &old)));
            new.map(|new| *value = json!(new)).is_some()
        }
        Value::Array(items) => all(items.iter_mut().collect(), owners),
        Value::Object(fields) => {
            let id = fields.get("id").unwrap_or(&Value::Null);
            let own = [
                SecretId::deserialize(id).ok().map(|id| id.key().to_string()),
                CertificateId::deserialize(id).ok().map(|id| id.key().to_string()),
                fields.get("hook").and_then(Value::as_str).map(str::to_owned),
            ];
            let owners: Vec<_> = own.into_iter().flatten().chain(owners.iter().cloned()).collect();
            all(fields.values_mut().collect(), &owners)
        }
        _ => false,
    }
}

/// Refuses a file that lacks the secret which the store has moved on to.
pub fn check_file(world: &World, keys: &Keys) -> anyhow::Result<()> {
    ensure!(
        rekey::master(world).is_none_or(|base| keys.authority.anchor(base.epoch) == base),
        "hub.key has been rotated, and this copy lacks the new secret; put the new file in its place"
    );
    Ok(())
}

/// Moves the store on to the newest secret in `hub.key`, unless it is there already. That is also
/// how a backup from before a rotation, or a store that is being rebuilt, catches up.
pub async fn follow(state: State, config: &Config, master: &MasterKey) -> anyhow::Result<State> {
    let keys = Keys::derive(master);
    check_file(&state.world(), &keys)?;
    let Some(since) = master.rotated_at() else { return Ok(state) };
    let base = keys.authority.anchor(since.epoch);
    if rekey::master(&state.world()) == Some(base) {
        return Ok(state);
    }
    drop(state);
    let store = config.store.open().await?;
    reencrypt_all(&*store, &keys.at_rest).await?;
    let state = State::load(store, keys.authority.pin()).await?;
    state.update(|draft| rekey::adopt_master(draft, base, since)).await?;
    Ok(state)
}
