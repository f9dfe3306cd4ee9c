//! A deleted tenant's tombstone, which is all that the [`mirror`] keeps of the tenant: its removal,
//! encrypted, under a key that does not name it.
//!
//! A node that was offline needs no more, since a tenant's removal also removes every older object
//! of that tenant. Tombstones use the first data key, so that a node that has missed a rotation can
//! still read them. The encryption hides only a name.

use std::collections::BTreeMap;
use std::sync::Arc;

use nomadpaas_shared::model::intent::{Body, ObjectKey};
use nomadpaas_shared::model::signed::Verified;
use nomadpaas_shared::model::{Hash, Version};
use nomadpaas_shared::names::TenantName;

use super::mirror;
use crate::model::error::ApiError;
use crate::model::intents::Intents;
use crate::store::Store;
use crate::store::ledger::CatchUp;

const FOLDER: &str = "intents/gone/";

/// The hash is keyed, so a name cannot be found by guessing.
fn folder(store: &Store, tenant: &TenantName) -> String {
    super::key(store, format_args!("{FOLDER}{}/", Hash::of(&(store.first_data_key(), tenant))))
}

pub(super) fn is_tombstone(intent: &Verified) -> bool {
    matches!((&intent.body, intent.key()), (Body::Removal(_), ObjectKey::Tenant(_)))
}

/// The removal of `intent`'s tenant, if one is in effect and is at least as new as `intent`.
pub(super) fn covering<'a>(intents: &'a Intents, intent: &Verified) -> Option<&'a Verified> {
    let tenant = intents.tenant(intent.key().tenant())?;
    (is_tombstone(tenant) && tenant.version >= intent.version).then_some(tenant)
}

pub(super) async fn publish(store: &Store, removal: &Verified) -> Result<(), ApiError> {
    let folder = folder(store, removal.key().tenant());
    let encrypted = || store.first_data_key().encrypt(FOLDER, removal.envelope()).0;
    mirror::put_version(store, &folder, removal.version, encrypted).await?.delete(store).await
}

/// Stores the tombstones among `paths` in the ledger. Returns whether all of them could be read.
pub(super) async fn pull(store: &Store, paths: &[String]) -> anyhow::Result<bool> {
    let prefix = super::key(store, FOLDER);
    let mut tombstones = paths.iter().filter(|path| path.starts_with(&prefix)).peekable();
    if tombstones.peek().is_none() {
        return Ok(true);
    }
    let intents = store.intents();
    let tenants = intents.in_effect.iter().map_while(|(key, intent)| match key {
        ObjectKey::Tenant(name) => Some((folder(store, name), intent.version)),
        _ => None,
    });
    let (known, mut is_complete) = (tenants.collect::<BTreeMap<_, _>>(), true);
    let mut catch_up = CatchUp::new(&store.ledger);
    for path in tombstones {
        let (folder, version) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        if known.get(folder).copied() >= version.parse::<Version>().ok() {
            continue;
        }
        let pair = catch_up.check(store.consul.get(path).await).await?;
        let envelope = pair.and_then(|pair| store.first_data_key().decrypt(FOLDER, &pair.value));
        match envelope.and_then(|it| store.ledger.verify(it).ok()) {
            Some(removal) => catch_up.push(removal.into()).await?,
            None => is_complete = false,
        }
    }
    catch_up.flush().await?;
    // A waiting intent that a tombstone covers is not mirrored, so put it into effect here.
    let intents = store.intents();
    for intent in intents.waiting.values().filter(|it| covering(&intents, it).is_some()) {
        catch_up.push(Arc::clone(intent)).await?;
    }
    catch_up.flush().await?;
    Ok(is_complete)
}

/// Deletes from the mirror the intents that the tenant's removal at `version` covers. Call it only
/// once all the tenant's apps have stopped, as the next writer needs them to know what to stop.
pub async fn delete_covered(
    store: &Store,
    tenant: &TenantName,
    version: Version,
) -> Result<(), ApiError> {
    let prefix = super::key(store, "intents/");
    for path in store.consul.keys(&prefix).await? {
        let intent = path.strip_prefix(&prefix).and_then(mirror::parse);
        if intent.is_some_and(|(key, at)| key.tenant() == tenant && at <= version) {
            store.consul.delete(&path).await?;
        }
    }
    Ok(())
}
