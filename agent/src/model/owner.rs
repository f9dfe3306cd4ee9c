//! Which tenant owns an environment, and whether a signed intent allows its data to be destroyed.
//!
//! The answer comes from the `Meta` of the environment's Nomad namespace. Nomad stores that
//! together with the volumes, so unlike a record in Consul it cannot be older than they are.

use std::collections::BTreeMap;

use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::{Body, Cause, Intent};
use nomadpaas_shared::names::EnvId;
use uuid::Uuid;

/// A Nomad namespace's `Meta`.
type Meta = BTreeMap<String, String>;

const MADE_FOR_KEY: &str = "nomadpaas_tenant";
const ID_KEY: &str = "nomadpaas_owner";
const MADE_KEY: &str = "nomadpaas_made";

/// The tenant that a namespace's `Meta` names.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Owner {
    /// The id that the environment's tokens are named after.
    pub made_for: Uuid,
    /// The tenant's id now. It differs from `made_for` after two tenants were merged.
    pub id: Uuid,
    /// The tenant's version when the namespace was made. Release 0.1.0 did not record it.
    pub made: Option<Version>,
}

/// How an environment's owner relates to the tenant that has its name now.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ownership {
    Current,
    /// Its tenant was deleted.
    Ended {
        may_destroy_data: bool,
    },
    /// It belongs to another tenant of the same name, which a restored hub does not know of.
    Foreign,
}

/// Whether the platform made the namespace for a tenant.
pub fn is_tenant_namespace(name: &str, meta: &Meta) -> bool {
    EnvId::of_namespace(name).is_some() && Owner::of(meta).is_some()
}

impl Owner {
    pub fn of(meta: &Meta) -> Option<Self> {
        let made_for = meta.get(MADE_FOR_KEY)?.parse().ok()?;
        let id = meta.get(ID_KEY).and_then(|it| it.parse().ok()).unwrap_or(made_for);
        Some(Self { made_for, id, made: meta.get(MADE_KEY).and_then(|it| it.parse().ok()) })
    }

    pub fn to_meta(self) -> Meta {
        let ids =
            [(MADE_FOR_KEY, self.made_for), (ID_KEY, self.id)].map(|(k, v)| (k, v.to_string()));
        let made = self.made.map(|made| (MADE_KEY, made.to_string()));
        ids.into_iter().chain(made).map(|(key, value)| (key.to_owned(), value)).collect()
    }

    /// `tenant` is the intent in effect for the tenant's name, which may be a removal.
    pub fn ownership(self, tenant: &Intent) -> Ownership {
        let was_deleted = tenant.lineage.as_ref().is_some_and(|it| it.deleted.contains(&self.id));
        let was_purged = tenant.lineage.as_ref().is_some_and(|it| it.purged.contains(&self.id));
        match &tenant.body {
            Body::Tenant(current) => {
                let is_other = self.id != current.id;
                let is_older = |since| self.made.map_or(is_other, |made| made < since);
                if tenant.since.is_some_and(is_older) || is_other && was_deleted {
                    Ownership::Ended { may_destroy_data: was_purged }
                } else if is_other && tenant.lineage.is_some() && !self.is_named_by(tenant) {
                    Ownership::Foreign
                } else {
                    Ownership::Current
                }
            }
            _ => Ownership::Ended {
                may_destroy_data: self.is_purged_by(tenant)
                    || was_purged && tenant.owner != Some(self.id),
            },
        }
    }

    /// Whether `intent` is a removal that destroys data, names this tenant, and is newer than it.
    pub fn is_purged_by(self, intent: &Intent) -> bool {
        let Body::Removal(removal) = &intent.body else { return false };
        // Release 0.1.0 named no id in its removals.
        matches!(removal.cause, Cause::Purged | Cause::Destroyed)
            && (intent.owner.is_none() || self.is_named_by(intent))
            && self.made < Some(intent.version)
    }

    fn is_named_by(self, intent: &Intent) -> bool {
        intent.owner == Some(self.id)
            || intent.lineage.as_ref().is_some_and(|it| it.merged.contains(&self.id))
    }
}

#[cfg(test)]
mod tests {
    use nomadpaas_shared::model::Generation;
    use nomadpaas_shared::model::intent::{Removal, TenantHistory};

    use super::*;
    use crate::model::fixtures;

    const OTHER: Uuid = Uuid::from_u128(99);

    fn owner(id: Uuid, made: u64) -> Owner {
        Owner { made_for: id, id, made: Some(Generation(made).into()) }
    }

    fn removal(id: Uuid, cause: Cause, version: u64) -> Intent {
        let (key, clusters) = ("tenant/acme".parse().unwrap(), [].into());
        let removal = Removal { key, clusters, cause, forced: false, successor: None };
        Intent {
            owner: Some(id),
            ..Intent::new(Generation(version).into(), Body::Removal(removal))
        }
    }

    #[test]
    fn only_a_newer_purge_that_names_the_owner_destroys_data() {
        let id = Uuid::from_u128(1);
        assert!(owner(id, 5).is_purged_by(&removal(id, Cause::Purged, 6)));
        assert!(!owner(id, 5).is_purged_by(&removal(OTHER, Cause::Purged, 6)));
        assert!(!owner(id, 5).is_purged_by(&removal(id, Cause::Deleted, 6)));
        assert!(!owner(id, 5).is_purged_by(&removal(id, Cause::Purged, 4)));
    }

    #[test]
    fn a_reused_name_destroys_only_the_data_of_a_tenant_that_it_lists_as_purged() {
        let mut tenant = Intent::clone(&fixtures::tenant(9, Some(6)));
        let Body::Tenant(current) = tenant.body.clone() else { panic!("it is a tenant") };
        tenant.lineage = Some(Box::default());
        assert_eq!(owner(current.id, 7).ownership(&tenant), Ownership::Current);
        assert_eq!(owner(OTHER, 7).ownership(&tenant), Ownership::Foreign);
        assert_eq!(
            owner(OTHER, 5).ownership(&tenant),
            Ownership::Ended { may_destroy_data: false }
        );
        tenant.lineage =
            Some(TenantHistory { purged: [OTHER].into(), ..TenantHistory::default() }.into());
        assert_eq!(owner(OTHER, 5).ownership(&tenant), Ownership::Ended { may_destroy_data: true });
    }
}
