//! The API keys that were revoked and the clusters that were deleted.
//!
//! Every agent keeps a copy of this for the hub, so that neither comes back with a backup.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use nomadpaas_shared::api::access::KeyName;
use nomadpaas_shared::model::{Generation, Hash};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The limit of each list. Together they come to about 330 KiB.
const MAX_ENTRIES: usize = 1000;

/// How many of the fleet's own keys are kept before any tenant's.
const FLEETS_SHARE: usize = 200;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revocations {
    /// By the key's hash.
    pub keys: BTreeMap<Hash, RevokedKey>,
    /// When each cluster, by its id, was deleted.
    pub clusters: BTreeMap<Uuid, Generation>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RevokedKey {
    pub name: KeyName,
    /// `None` for a key of the fleet.
    pub tenant: Option<Uuid>,
    /// The key that created it, or its nearest ancestor still on record. That may be revoked too.
    pub parent: Option<Hash>,
    pub at: Generation,
    /// Whether the keys that it made and the Git sources that it added end with it.
    pub cascade: bool,
}

impl Revocations {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.clusters.is_empty()
    }

    /// Adds the keys of `other`. Nothing is ever undone, so an old copy does no harm.
    pub fn merge_keys(&mut self, other: &Self) {
        for (hash, key) in &other.keys {
            self.keys.entry(*hash).or_insert_with(|| key.clone()).cascade |= key.cascade;
        }
    }

    /// The keys to drop when the list is full. They are the oldest of whichever tenant has the
    /// most, so that one tenant cannot push out another's revocations, or the fleet's.
    pub fn surplus_keys(&self) -> Vec<Hash> {
        let mut newest_first: Vec<_> = self.keys.iter().collect();
        newest_first.sort_by_key(|(_, key)| Reverse(key.at));
        let mut counts = BTreeMap::<_, usize>::new();
        let ranked = newest_first.into_iter().map(|(hash, key)| {
            let count = counts.entry(key.tenant).or_default();
            *count += 1;
            let head_start = if key.tenant.is_none() { FLEETS_SHARE } else { 0 };
            (count.saturating_sub(head_start), *hash)
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().skip(MAX_ENTRIES).map(|(_, hash)| hash).collect()
    }

    /// Drops the oldest deletions that there is no room for.
    pub fn trim_clusters(&mut self) {
        let mut newest_first: Vec<_> = self.clusters.clone().into_iter().collect();
        newest_first.sort_by_key(|(_, at)| Reverse(*at));
        self.clusters = newest_first.into_iter().take(MAX_ENTRIES).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenant_that_revokes_many_keys_pushes_out_only_its_own_oldest() {
        let owners = [None, Some(Uuid::from_u128(1))].into_iter();
        let owners = owners.chain(std::iter::repeat_n(Some(Uuid::from_u128(2)), MAX_ENTRIES));
        let keys = owners.zip(0..).map(|(tenant, n)| {
            let (name, at) = ("ci".parse().unwrap(), Generation(n));
            (Hash::of(&n), RevokedKey { name, tenant, parent: None, at, cascade: true })
        });
        let revocations = Revocations { keys: keys.collect(), ..Revocations::default() };
        assert_eq!(revocations.surplus_keys(), [3, 2].map(|n: u64| Hash::of(&n)));
    }
}
