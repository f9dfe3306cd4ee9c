//! The cluster's record of what it has made for a tenant.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::{Hash, Version};
use nomadpaas_shared::names::{EnvName, TenantName};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::owner::Owner;
use crate::store::cluster::Entry;
use crate::writer::{Result, Term};

/// An environment is recorded before anything is created for it. From then on, a namespace, policy
/// or role with its name counts as the platform's, even if edited.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TenantRecord {
    /// The id that marks what was made. A restored hub may have given the tenant another since.
    pub tenant: Uuid,
    /// The tenant's current id, if that differs from `tenant`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<Uuid>,
    /// The version of the intent that the tenant was first provisioned for.
    pub made: Version,
    /// An environment's value is `None` until it has been fully provisioned.
    pub environments: BTreeMap<EnvName, Option<Completed>>,
}

impl TenantRecord {
    pub async fn open<'a>(
        term: &'a Term<'a>,
        name: &TenantName,
        at: Version,
    ) -> Result<Entry<'a, Self>> {
        term.records.open(&ObjectKey::Tenant(name.clone()), at).await
    }

    /// A first record. If Nomad already has the tenant's namespace, it follows the `marked` owner.
    pub fn new(marked: Option<Owner>, id: Uuid, version: Version) -> Self {
        let made = marked.and_then(|it| it.made).unwrap_or(version);
        let tenant = marked.map_or(id, |it| it.made_for);
        Self { tenant, id: (id != tenant).then_some(id), made, environments: BTreeMap::new() }
    }

    /// Records that the tenant has this `id` now. If that is a change, the previous owner may have
    /// fetched its Consul tokens, so they are replaced. A hub of release 0.1.0 does not ask for
    /// that.
    pub fn transfer_to(&mut self, id: Uuid, replaces_tokens: bool) {
        if self.owner().id != id {
            self.id = Some(id);
            for completed in self.environments.values_mut().flatten().filter(|_| replaces_tokens) {
                completed.token_created = Some(DateTime::<Utc>::MAX_UTC);
            }
        }
    }

    pub fn owner(&self) -> Owner {
        Owner { made_for: self.tenant, id: self.id.unwrap_or(self.tenant), made: Some(self.made) }
    }
}

impl Stored for TenantRecord {}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Completed {
    /// A hash of the desired state at the time. While that is unchanged, any difference is drift.
    pub wanted: Hash,
    /// The ID of its Consul role.
    pub role: Option<String>,
    /// When its owner's token was made. An older one was brought back by a restore.
    #[serde(default, rename = "tokenCreated", skip_serializing_if = "Option::is_none")]
    pub token_created: Option<DateTime<Utc>>,
}
