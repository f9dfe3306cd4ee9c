//! An API key, as the hub stores it.

use chrono::{DateTime, Utc};
use nomadpaas_shared::api::access::{KeyName, Role};
use nomadpaas_shared::model::{Generation, Hash};
use nomadpaas_shared::names::TenantName;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::{About, Caller, Credential, Grant, World};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApiKey {
    /// A key has 256 random bits, so its hash needs no salt and no stretching.
    pub hash: Hash,
    pub name: KeyName,
    pub role: Role,
    /// `None` for the whole fleet.
    pub tenant: Option<Binding>,
    /// The key that created this one, or its nearest ancestor still on record. It may be revoked.
    pub parent: Option<Hash>,
    pub created_by: String,
    pub created_at: DateTime<Utc>,
    pub expires_at: DateTime<Utc>,
    /// The [roll call](super::RollCall) during which it was created. That roll call does not
    /// suspend it, since it cannot come from the backup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roll_call: Option<Generation>,
}

/// The tenant that a key is for. The id keeps the key from working for a later tenant of that name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub id: Uuid,
    pub name: TenantName,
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
    pub fn has_deleted_tenant(&self, world: &World) -> bool {
        self.tenant.as_ref().is_some_and(|Binding { id, name }| {
            world.tenants.get(name).is_none_or(|record| record.deleting || record.tenant.id != *id)
        })
    }

    /// Whether it comes from a backup, and the hub has yet to hear if it was revoked since.
    pub fn is_suspended(&self, world: &World) -> bool {
        world.is_in_doubt(self.roll_call)
    }

    pub fn about(&self) -> About<'_> {
        self.tenant.as_ref().map_or(About::Hub, |tenant| About::Tenant(&tenant.name))
    }
}
