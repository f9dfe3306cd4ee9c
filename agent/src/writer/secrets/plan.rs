//! Decides what becomes of one secret.

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::encrypted::EncryptedSecret;
use nomadpaas_shared::model::intent::Body;
use nomadpaas_shared::model::signed::Verified;
use nomadpaas_shared::translate::SecretStore;
use serde::{Deserialize, Serialize};

use super::backend::{Items, StoredSecret};
use crate::model::intents::Intents;

/// The record of a secret, written before the secret is. From then on, whatever is at its path
/// counts as the platform's.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct SecretRecord {
    pub store: SecretStore,
    /// The version of the last intent whose values were read back from the store.
    pub delivered: Option<Version>,
}

impl Stored for SecretRecord {}

#[derive(Debug, PartialEq)]
pub enum DesiredState<'a> {
    Deliver(&'a EncryptedSecret),
    Remove,
    /// Its tenant is not here yet.
    Leave,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Keep,
    Write,
    /// Write what had been delivered before.
    Repair,
    /// Someone else's secret is in the way.
    Refuse,
}

/// Deleting a tenant deletes its secrets, even one that the hub has lost sight of.
pub fn desired_state<'a>(intents: &Intents, intent: &'a Verified) -> DesiredState<'a> {
    let Body::Secret(secret) = &intent.body else { return DesiredState::Remove };
    let Some(tenant) = intents.tenant(&secret.id.env.tenant) else { return DesiredState::Leave };
    match &tenant.body {
        Body::Tenant(_) if tenant.since > Some(intent.version) => DesiredState::Remove,
        Body::Tenant(_) => DesiredState::Deliver(secret),
        _ if tenant.version > intent.version => DesiredState::Remove,
        _ => DesiredState::Leave,
    }
}

/// Either the record or the mark is enough. The mark survives a loss of the records, and the record
/// survives an edit that drops the mark.
pub fn is_ours(recorded: Option<SecretRecord>, found: Option<&StoredSecret>) -> bool {
    recorded.is_some() || found.is_some_and(|found| found.is_marked)
}

pub fn step(
    wanted: &Items,
    version: Version,
    recorded: Option<SecretRecord>,
    found: Option<&StoredSecret>,
) -> Step {
    match found {
        Some(_) if !is_ours(recorded, found) => Step::Refuse,
        Some(found) if found.is_marked && found.items.as_ref() == Some(wanted) => Step::Keep,
        _ if recorded.is_some_and(|recorded| recorded.delivered == Some(version)) => Step::Repair,
        _ => Step::Write,
    }
}

/// The stored keys that `wanted` changes or drops.
pub fn changed_keys<'a>(stored: &'a Items, wanted: &Items) -> Vec<&'a str> {
    let changed = stored.iter().filter(|(key, value)| wanted.get(*key) != Some(value));
    changed.map(|(key, _)| key.as_str()).collect()
}

#[cfg(test)]
mod tests {
    use nomadpaas_shared::encryption::EncryptionKey;
    use nomadpaas_shared::model::Generation;
    use nomadpaas_shared::model::secret::SecretData;

    use super::*;
    use crate::model::fixtures::{intents, removal, sign, tenant};

    /// The step towards the value `new` of generation 5.
    fn step_from(delivered: Option<u64>, stored: Option<(&str, bool)>) -> Step {
        let items = |value: &str| Items::from([("key".to_owned(), value.to_owned())]);
        let version = |generation| Version::from(Generation(generation));
        let recorded = delivered
            .map(|it| SecretRecord { store: SecretStore::Vault, delivered: Some(version(it)) });
        let found = stored.map(|(value, is_marked)| StoredSecret {
            items: Some(items(value)),
            revision: 1,
            is_marked,
        });
        step(&items("new"), version(5), recorded, found.as_ref())
    }

    #[test]
    fn only_a_difference_is_written_and_only_a_lost_value_is_drift() {
        assert_eq!(step_from(None, None), Step::Write);
        assert_eq!(step_from(Some(4), Some(("old", true))), Step::Write);
        assert_eq!(step_from(Some(4), Some(("new", true))), Step::Keep);
        assert_eq!(step_from(Some(5), Some(("edited", false))), Step::Repair);
        assert_eq!(step_from(Some(5), None), Step::Repair);
    }

    #[test]
    fn what_is_neither_recorded_nor_marked_is_someone_elses() {
        assert_eq!(step_from(None, Some(("old", false))), Step::Refuse);
        assert_eq!(step_from(None, Some(("new", false))), Step::Refuse);
        assert_eq!(step_from(None, Some(("old", true))), Step::Write);
    }

    #[test]
    fn the_next_owner_of_a_tenants_name_inherits_no_secret() {
        let id = "acme/default/db".parse().unwrap();
        let encrypted =
            EncryptedSecret::new(id, &SecretData::default(), &EncryptionKey::new(&[3; 32]));
        let secret = sign(5, None, Body::Secret(encrypted.clone()));
        let beside = |other: Option<Verified>| desired_state(&intents(other), &secret);
        assert_eq!(beside(Some(tenant(9, Some(2)))), DesiredState::Deliver(&encrypted));
        assert_eq!(beside(Some(tenant(9, Some(8)))), DesiredState::Remove);
        assert_eq!(beside(Some(removal(9, "tenant/acme"))), DesiredState::Remove);
        assert_eq!(beside(Some(removal(2, "tenant/acme"))), DesiredState::Leave);
        assert_eq!(beside(None), DesiredState::Leave);
    }
}
