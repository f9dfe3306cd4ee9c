//! Issuing API keys.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, SubsecRound, Utc};
use nomadpaas_shared::api::access::NewKey;
use nomadpaas_shared::model::Hash;
use uuid::Uuid;

use super::revocation;
use crate::model::{ApiKey, Binding, Caller, Draft, EventKind, Refusal, Result};
use crate::rules::tenants;

const DEFAULT_TTL: Duration = Duration::from_hours(90 * 24);
const MAX_TTL: Duration = Duration::from_hours(3653 * 24);

/// The limit for each tenant, and for the fleet. Keys are kept in memory; people should use OIDC.
const MAX_KEYS: usize = 200;

/// Stores the key whose hash is `hash`, for `tenant` or else for the fleet.
pub fn create(
    draft: &mut Draft,
    maker: &Caller,
    tenant: Option<&str>,
    NewKey { name, role, ttl }: &NewKey,
    hash: Hash,
) -> Result<Arc<ApiKey>> {
    let tenant = tenant.map(|tenant| tenants::live(draft, tenant)).transpose()?;
    let tenant = tenant.map(|it| Binding { id: it.tenant.id, name: it.tenant.name.clone() });
    let scope = tenant.as_ref().map(|tenant| tenant.id);
    if maker.role_in(scope) < Some(*role) {
        return Err(Refusal::Forbidden.at(
            "/role",
            format!("{} does not have the role {role}, and so cannot grant it", maker.name),
        ));
    }
    role.check_scope(tenant.is_some()).map_err(|why| Refusal::Invalid.at("/role", why))?;
    let expires_at = expiry(maker, *ttl, draft.now)?;

    drop_dead(draft, scope);
    let siblings = || draft.api_keys.values().filter(|key| key.tenant_id() == scope);
    if siblings().any(|key| key.name == *name) {
        return Err(Refusal::Conflict
            .at("/name", format!("the key {name} already exists; revoke it first")));
    }
    if siblings().count() >= MAX_KEYS {
        let detail = format!("there are {MAX_KEYS} keys, which is the limit; revoke one first");
        return Err(Refusal::Conflict.because(detail));
    }
    let key = ApiKey {
        hash,
        name: name.clone(),
        role: *role,
        tenant,
        parent: maker.key(),
        created_by: maker.name.clone(),
        created_at: draft.now,
        expires_at,
        roll_call: draft.roll_call().map(|it| it.began),
    };
    let message = format!("created the {role} key {name}, until {}", expires_at.trunc_subsecs(0));
    draft.event(EventKind::KeyCreate, key.about(), message);
    Ok(draft.put(key))
}

/// When a new key expires. It cannot outlive the key that creates it. An OIDC token lasts only
/// minutes, and so sets no limit.
fn expiry(maker: &Caller, ttl: Option<Duration>, now: DateTime<Utc>) -> Result<DateTime<Utc>> {
    if ttl.is_some_and(|ttl| ttl.is_zero() || ttl > MAX_TTL) {
        return Err(Refusal::Invalid.at("/ttl", "a key must last more than 0s and at most 10y"));
    }
    let wanted = now + ttl.unwrap_or(DEFAULT_TTL);
    match maker.key().and(maker.expires_at).filter(|bound| *bound < wanted) {
        None => Ok(wanted),
        Some(bound) if ttl.is_none() => Ok(bound),
        Some(bound) => Err(Refusal::Forbidden.at(
            "/ttl",
            format!(
                "a key cannot outlive the key that creates it, which expires at {}; give a \
                 shorter --ttl",
                bound.trunc_subsecs(0)
            ),
        )),
    }
}

/// Forgets the expired keys of `scope`, which frees their names, and the keys of deleted tenants.
fn drop_dead(draft: &mut Draft, scope: Option<Uuid>) {
    for key in draft.api_keys.clone().values() {
        let is_expired = key.tenant_id() == scope && key.expires_at <= draft.trusted_now();
        if is_expired || key.has_deleted_tenant(draft) {
            revocation::forget(draft, key.hash);
        }
    }
}
