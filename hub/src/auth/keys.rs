//! Issuing API keys.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, SubsecRound, Utc};
use nomadpaas_shared::api::access::{KeyName, NewKey, Role};
use nomadpaas_shared::model::{Generation, Hash};
use nomadpaas_shared::names::TenantName;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Caller, Credential, Grant, revocation};
use crate::error::{Refusal, Result};
use crate::service::tenants;
use crate::state::{About, Draft, TenantRecord, World};

const DEFAULT_TTL: Duration = Duration::from_hours(90 * 24);
const MAX_TTL: Duration = Duration::from_hours(3653 * 24);

/// For each tenant, and for the fleet. All keys are held in memory; people are better off with OIDC.
const MAX_KEYS: usize = 200;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApiKey {
    /// A key has 256 random bits, so its hash needs no salt and no stretching.
    pub hash: Hash,
    pub name: KeyName,
    pub role: Role,
    /// `None` for the whole fleet.
    pub tenant: Option<Binding>,
    /// The nearest key that it descends from, which may be revoked.
    pub parent: Option<Hash>,
    pub created_by: String,
    pub created_at: DateTime<Utc>,
    pub expires_at: DateTime<Utc>,
    /// The roll call during which it was made. That one has no reason to doubt it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roll_call: Option<Generation>,
}

/// One tenant, and no later one of its name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub id: Uuid,
    pub name: TenantName,
}

impl From<&TenantRecord> for Binding {
    fn from(record: &TenantRecord) -> Self {
        Self { id: record.tenant.id, name: record.tenant.name.clone() }
    }
}

impl ApiKey {
    /// `TENANT/NAME`, or for a key of the fleet just `NAME`.
    pub fn path(&self) -> String {
        match &self.tenant {
            Some(tenant) => format!("{}/{}", tenant.name, self.name),
            None => self.name.to_string(),
        }
    }

    pub fn caller(&self) -> Caller {
        Caller {
            name: format!("key:{}", self.path()),
            credential: Credential::Key(self.hash),
            grants: vec![Grant { role: self.role, tenant: self.tenant_id() }],
            expires_at: Some(self.expires_at),
        }
    }

    pub fn tenant_id(&self) -> Option<Uuid> {
        self.tenant.as_ref().map(|tenant| tenant.id)
    }

    /// Whether its tenant is deleted, even if some cluster has yet to confirm that.
    pub fn is_orphan(&self, world: &World) -> bool {
        self.tenant.as_ref().is_some_and(|Binding { id, name }| {
            world.tenants.get(name).is_none_or(|record| record.deleting || record.tenant.id != *id)
        })
    }

    /// Whether it comes from a backup, and the hub has yet to hear if it was revoked since.
    pub fn is_suspended(&self, world: &World) -> bool {
        world.is_in_doubt(self.roll_call)
    }

    pub(super) fn about(&self) -> About<'_> {
        self.tenant.as_ref().map_or(About::Hub, |tenant| About::Tenant(&tenant.name))
    }
}

/// Stores the key whose hash is `hash`, for `tenant` or else for the fleet.
pub fn create(
    draft: &mut Draft,
    maker: &Caller,
    tenant: Option<&str>,
    NewKey { name, role, ttl }: &NewKey,
    hash: Hash,
) -> Result<Arc<ApiKey>> {
    let tenant = tenant.map(|tenant| tenants::live(draft, tenant)).transpose()?;
    let tenant = tenant.as_deref().map(Binding::from);
    let scope = tenant.as_ref().map(|tenant| tenant.id);
    if maker.role_in(scope) < Some(*role) {
        return Err(Refusal::Forbidden.at("/role", format!("{} is no {role} itself", maker.name)));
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
    draft.event("key.create", key.about(), message);
    Ok(draft.put(key))
}

/// A key outlives no key that made it. A token is good for minutes, and so sets no bound.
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
            format!("a key cannot outlive its maker, which expires at {}", bound.trunc_subsecs(0)),
        )),
    }
}

/// Forgets the expired keys of `scope`, which frees their names, and the keys of deleted tenants.
fn drop_dead(draft: &mut Draft, scope: Option<Uuid>) {
    for key in draft.api_keys.clone().values() {
        let is_expired = key.tenant_id() == scope && key.expires_at <= draft.trusted_now();
        if is_expired || key.is_orphan(draft) {
            revocation::forget(draft, key.hash);
        }
    }
}
