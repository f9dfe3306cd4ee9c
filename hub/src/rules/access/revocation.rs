//! Revoking API keys, with the keys and join tokens that they made and the Git sources that they
//! added.
//!
//! A revoked key stays on record with its parent. So a later cascade can start from it or pass
//! through it, and a restored hub can revoke it again.

use std::collections::BTreeMap;
use std::sync::Arc;

use nomadpaas_shared::api::access::KeyName;
use nomadpaas_shared::model::{Generation, Hash};

use crate::model::{
    ApiKey, Draft, EventKind, GitSource, Refusal, Result, Revocations, RevokedKey, SourceId,
    TokenRecord, World,
};
use crate::rules::gitops::sources;
use crate::rules::{authority, enrolment};

/// What a revocation has just ended.
#[derive(Default)]
pub struct Ended {
    pub keys: Vec<Arc<ApiKey>>,
    pub sources: Vec<SourceId>,
}

/// Revokes the key `name` of `tenant`, or else of the fleet. The key may be revoked already.
pub fn revoke(
    draft: &mut Draft,
    tenant: Option<&str>,
    name: &KeyName,
    cascade: bool,
) -> Result<Ended> {
    let tenant = tenant.map(|tenant| draft.tenant(tenant)).transpose()?;
    let scope = tenant.as_ref().map(|record| record.tenant.id);
    let (world, at) = (World::clone(draft), draft.generation());
    let own = || world.api_keys.values().filter(|key| key.tenant_id() == scope);
    let mut revoked = Revocations::default();
    if let Some(key) = own().find(|key| key.name == *name) {
        revoked.keys.insert(key.hash, record(key, at, cascade));
        if cascade {
            revoked.keys.extend(replaced_by(key, &world));
        }
        return Ok(merge(draft, &revoked));
    }

    for (hash, key) in &world.trust().revocations.keys {
        if key.tenant == scope && key.name == *name {
            revoked.keys.insert(*hash, RevokedKey { cascade, ..key.clone() });
        }
    }
    // Even a key that is no longer on record is named in the `created_by` of the keys that it made.
    let folder = tenant.map(|record| format!("{}/", record.tenant.name)).unwrap_or_default();
    let maker = format!("key:{folder}{name}");
    let made = world.api_keys.values().filter(|key| key.created_by == maker);
    let made: Vec<_> = made.filter(|key| scope.is_none() || key.tenant_id() == scope).collect();
    if revoked.keys.is_empty() && made.is_empty() {
        let owner = if scope.is_some() { "tenant" } else { "fleet" };
        return Err(Refusal::NotFound.because(format!("the {owner} has no key {name}")));
    }
    if cascade {
        revoked.keys.extend(made.into_iter().map(|key| (key.hash, record(key, at, true))));
    }
    Ok(merge(draft, &revoked))
}

/// The revoked ancestors of `key` that had its name, each set to cascade. A thief can revoke a
/// stolen key and make another of that name, so that revoking the name would miss what the first
/// made.
fn replaced_by(key: &ApiKey, world: &World) -> Vec<(Hash, RevokedKey)> {
    let trust = world.trust();
    let revoked = &trust.revocations.keys;
    let parent = |hash: &Hash| match world.api_keys.get(hash) {
        Some(live) => live.parent,
        None => revoked.get(hash)?.parent,
    };
    std::iter::successors(key.parent, parent)
        .filter_map(|hash| Some((hash, revoked.get(&hash)?)))
        .filter(|(_, it)| it.name == key.name && it.tenant == key.tenant_id())
        .map(|(hash, it)| (hash, RevokedKey { cascade: true, ..it.clone() }))
        .collect()
}

/// Adds the keys of `more` to the hub's revocations, and ends all that they cover.
pub fn merge(draft: &mut Draft, more: &Revocations) -> Ended {
    let mut all = draft.trust().revocations.clone();
    all.merge_keys(more);
    if all == draft.trust().revocations {
        return Ended::default();
    }
    let world = World::clone(draft);
    cascade(&world, &mut all, draft.generation());

    let mut ended = Ended::default();
    for key in world.api_keys.values().filter(|key| all.keys.contains_key(&key.hash)) {
        draft.remove(&**key);
        if !key.has_deleted_tenant(&world) {
            draft.event(EventKind::KeyRevoke, key.about(), format!("revoked the key {}", key.name));
            ended.keys.push(Arc::clone(key));
        }
    }
    for source in world.sources.values().filter(|source| source.suspended.is_none()) {
        let key = source.added_by.and_then(|hash| all.keys.get(&hash));
        if let Some(key) = key.filter(|key| key.cascade) {
            sources::suspend(draft, source, &key.name);
            ended.sources.push(source.id.clone());
        }
    }
    enrolment::void_tokens(draft, "the key that issued it was revoked", |token| {
        token.made_by.and_then(|hash| all.keys.get(&hash)).is_some_and(|key| key.cascade)
    });
    for hash in all.surplus_keys() {
        let parent = all.keys.remove(&hash).and_then(|key| key.parent);
        reparent(draft, &mut all, hash, parent);
    }
    store(draft, all);
    ended
}

/// Drops a key that no longer works, and keeps no record of it.
pub fn forget(draft: &mut Draft, hash: Hash) {
    let Some(key) = draft.api_keys.get(&hash).cloned() else { return };
    draft.remove(&*key);
    let mut all = draft.trust().revocations.clone();
    reparent(draft, &mut all, hash, key.parent);
    store(draft, all);
}

/// Extends each cascade to the descendants of its key, whether those are live or revoked.
fn cascade(world: &World, all: &mut Revocations, at: Generation) {
    let live = world.api_keys.values().map(|key| (key.hash, record(key, at, true)));
    let mut children = BTreeMap::<_, Vec<_>>::new();
    for (hash, key) in live.chain(all.keys.clone()) {
        children.entry(key.parent).or_default().push((hash, key));
    }
    let roots = all.keys.iter().filter(|(_, key)| key.cascade);
    let mut parents: Vec<_> = roots.map(|(hash, _)| *hash).collect();
    while let Some(parent) = parents.pop() {
        for (hash, key) in children.remove(&Some(parent)).unwrap_or_default() {
            all.keys.entry(hash).or_insert(key).cascade = true;
            parents.push(hash);
        }
    }
}

/// Moves all that the key `gone` created to its `parent`, so that a cascade still finds it.
fn reparent(draft: &mut Draft, all: &mut Revocations, gone: Hash, parent: Option<Hash>) {
    let world = World::clone(draft);
    for key in world.api_keys.values().filter(|key| key.parent == Some(gone)) {
        draft.put(ApiKey { parent, ..ApiKey::clone(key) });
    }
    for source in world.sources.values().filter(|source| source.added_by == Some(gone)) {
        draft.put(GitSource { added_by: parent, ..GitSource::clone(source) });
    }
    for token in world.join_tokens.values().filter(|token| token.made_by == Some(gone)) {
        draft.put(TokenRecord { made_by: parent, ..TokenRecord::clone(token) });
    }
    for key in all.keys.values_mut().filter(|key| key.parent == Some(gone)) {
        key.parent = parent;
    }
}

fn record(key: &ApiKey, at: Generation, cascade: bool) -> RevokedKey {
    RevokedKey { name: key.name.clone(), tenant: key.tenant_id(), parent: key.parent, at, cascade }
}

pub fn store(draft: &mut Draft, all: Revocations) {
    if all != draft.trust().revocations {
        authority::edit(draft, |trust| trust.revocations = all);
    }
}
