//! Setting and deleting secrets. Start with [`put`]. No message here repeats a value.

pub(super) mod inline;
pub(super) mod reach;

use std::sync::Arc;

use nomadpaas_shared::api::SecretPatch;
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::encrypted::EncryptedSecret;
use nomadpaas_shared::model::intent::{Cause, ObjectKey};
use nomadpaas_shared::model::secret::SecretData;
use nomadpaas_shared::names::{EnvId, EnvName, SecretId};

use super::{tenants, tombstones};
use crate::model::{Draft, EventKind, Keys, Refusal, Result, Secret, World};

/// Every agent of a secret's clusters keeps it in memory. This many come to 80 MiB at the most.
const MAX_PER_TENANT: usize = 1000;

pub struct Saved {
    pub secret: Arc<Secret>,
    pub is_new: bool,
    pub changed: bool,
}

pub fn id(world: &World, tenant: &str, env: &EnvName, path: &str) -> Result<SecretId> {
    let env = EnvId { tenant: world.tenant(tenant)?.tenant.name.clone(), env: env.clone() };
    let path = path.parse().map_err(|error| Refusal::Invalid.because(format!("{error}")))?;
    Ok(SecretId { env, path })
}

pub fn put(draft: &mut Draft, keys: &Keys, id: SecretId, data: &SecretData) -> Result<Saved> {
    tenants::live(draft, id.env.tenant.as_str())?;
    check_not_inline(draft, &id)?;
    save(draft, keys, id, data)
}

/// Sets or drops the keys that `patch` names, and keeps the others. It creates a missing secret.
pub fn merge(draft: &mut Draft, keys: &Keys, id: SecretId, patch: &SecretPatch) -> Result<Saved> {
    check_not_inline(draft, &id)?;
    let old = draft.secrets.get(&id);
    let mut merged = old.and_then(|it| it.encrypted.decrypt(&keys.at_rest)).unwrap_or_default();
    merged.data.retain(|key, _| !patch.data.contains_key(key));
    // The kept values would get a new version, and so replace newer ones on the clusters.
    if !merged.data.is_empty() && old.is_some_and(|it| reach::is_outdated(draft, it)) {
        return Err(Refusal::Conflict.because(format!(
            "the hub lost the newest values of the secret {} in a restore; set all of its keys",
            id.path
        )));
    }
    let given = patch.data.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
    merged.data.extend(given);
    if merged.data.is_empty() {
        draft.secret(&id)?;
        let detail = format!("the secret {} would have no key left; delete it instead", id.path);
        return Err(Refusal::Conflict.because(detail));
    }
    put(draft, keys, id, &merged)
}

fn save(draft: &mut Draft, keys: &Keys, id: SecretId, data: &SecretData) -> Result<Saved> {
    let SecretId { env: EnvId { tenant, env }, path } = &id;
    if path.is_for_resources() {
        let detail =
            format!("{path} is reserved for the connection secrets of resources; use another path");
        return Err(Refusal::Invalid.because(detail));
    }
    let old = draft.secrets.get(&id).cloned();
    let is_new = old.is_none();
    let old = old.filter(|old| !reach::is_outdated(draft, old));
    if let Some(same) =
        old.filter(|old| old.encrypted.decrypt(&keys.at_rest).as_ref() == Some(data))
    {
        return Ok(Saved { secret: same, is_new, changed: false });
    }
    if data.size() > SecretData::MAX_BYTES {
        let limit = SecretData::MAX_BYTES / 1024;
        let detail = format!("the secret {path} is over {limit} KiB as JSON; split it");
        return Err(Refusal::TooLarge.because(detail));
    }
    if is_new && draft.secrets_of(tenant).count() >= MAX_PER_TENANT {
        let detail = format!("a tenant has at most {MAX_PER_TENANT} secrets; delete some");
        return Err(Refusal::Forbidden.because(detail));
    }
    draft.event(EventKind::SecretPut, tenant, format!("set the secret {path} in {env}"));
    let (version, updated_at) = (draft.generation().into(), draft.now);
    let encrypted = EncryptedSecret::new(id, data, &keys.at_rest);
    Ok(Saved {
        secret: draft.put(Secret { encrypted, version, updated_at }),
        is_new,
        changed: true,
    })
}

pub fn delete(draft: &mut Draft, id: &SecretId) -> Result<()> {
    let secret = draft.secret(id)?;
    check_not_inline(draft, id)?;
    let version = draft.generation().into();
    announce_deletion(draft, id);
    delete_at(draft, &secret, version);
    Ok(())
}

fn announce_deletion(draft: &mut Draft, SecretId { env: EnvId { tenant, env }, path }: &SecretId) {
    let message = format!("deleted the secret {path} in {env}");
    draft.event(EventKind::SecretDelete, tenant, message);
}

/// Deletes the record at once, without waiting for the clusters, so that the values are not kept.
pub(super) fn delete_at(draft: &mut Draft, secret: &Secret, version: Version) {
    let id = &secret.encrypted.id;
    let before = World::clone(draft);
    let holders =
        before.clusters.keys().filter(|cluster| reach::includes(&before, &id.env, cluster));
    draft.remove(secret);
    tombstones::remove(draft, &ObjectKey::Secret(id.clone()), holders, version, Cause::Deleted);
}

/// Refuses to change an inline secret, since its app's next deploy would undo the change.
fn check_not_inline(world: &World, id: &SecretId) -> Result<()> {
    world.app_with_inline(id).map_or(Ok(()), |app| {
        Err(Refusal::Conflict.because(format!(
            "the secret {} is written in the file of the app {}; change it there",
            id.path, app.id.name
        )))
    })
}

#[cfg(test)]
mod tests;
