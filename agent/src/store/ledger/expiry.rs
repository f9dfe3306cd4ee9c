//! Drops old intents from the ledger, by the cluster's [tombstone
//! cutoff](crate::store::cluster::cutoff).

use std::fs;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Generation;
use nomadpaas_shared::model::intent::ObjectKey;
use serde::{Deserialize, Serialize};

use super::{Ledger, write};
use crate::model::intents::{Intents, Slot};

const FILE: &str = "horizon";

/// The last cutoff that was applied to this ledger.
#[derive(Serialize, Deserialize)]
struct AppliedCutoff(Generation);

impl Stored for AppliedCutoff {}

impl Ledger {
    /// Whether the intent arrived before `time`, going by its file, which is written only once.
    pub fn arrived_before(&self, key: &ObjectKey, slot: Slot, time: SystemTime) -> bool {
        fs::metadata(self.file(key, slot)).and_then(|it| it.modified()).is_ok_and(|it| it < time)
    }

    /// Whether `cutoff` was the last one applied. Each is applied only once, so a key that someone
    /// later deletes from the mirror does not cost the ledger its intent.
    pub fn has_applied_cutoff(&self, cutoff: Generation) -> bool {
        let bytes = fs::read(self.dir.join(FILE)).unwrap_or_default();
        AppliedCutoff::decode(&bytes).is_ok_and(|AppliedCutoff(last)| last == cutoff)
    }

    /// Drops and returns the objects that arrived before `cutoff` and are no longer `listed`.
    pub async fn apply_cutoff(
        &self,
        cutoff: Generation,
        listed: impl Fn(&ObjectKey) -> bool,
    ) -> anyhow::Result<Vec<ObjectKey>> {
        let writing = Arc::clone(&self.writing).lock_owned().await;
        let time = SystemTime::UNIX_EPOCH + Duration::from_micros(cutoff.0);
        let mut intents = Intents::clone(&self.intents.load());
        let is_expired = |key: &ObjectKey| {
            // A deleted tenant is in the mirror, but not under its name, so it is never listed.
            !matches!(key, ObjectKey::Tenant(_))
                && !listed(key)
                && self.arrived_before(key, Slot::InEffect, time)
        };
        let dropped: Vec<_> =
            intents.in_effect.keys().filter(|key| is_expired(key)).cloned().collect();
        let mut changes = Vec::new();
        for key in &dropped {
            if self.arrived_before(key, Slot::Waiting, time) {
                intents.waiting.remove(key);
                changes.push((self.file(key, Slot::Waiting), None));
            }
            intents.in_effect.remove(key);
            changes.push((self.file(key, Slot::InEffect), None));
        }
        changes.push((self.dir.join(FILE), Some(AppliedCutoff(cutoff).encode())));
        let _writing = write(writing, changes).await?;
        self.intents.store(intents);
        Ok(dropped)
    }
}

#[cfg(test)]
mod tests {
    use chrono::{TimeDelta, Utc};

    use super::*;
    use crate::model::fixtures::{app, hub_key, tenant, worker};

    #[tokio::test]
    async fn only_what_arrived_before_the_cutoff_and_left_the_mirror_is_dropped() {
        let dir = tempfile::tempdir().unwrap();
        let open = || Ledger::open(dir.path(), "aws".parse().unwrap(), hub_key().verifying_key());
        let ledger = open().unwrap();
        ledger.store(vec![tenant(1, None), app(2, &worker("a:1"))]).await.unwrap();
        let [past, future] = [-1, 1].map(|it| Generation::at(Utc::now() + TimeDelta::hours(it)));

        for (cutoff, is_listed, left) in [(past, false, 2), (future, true, 2), (future, false, 1)] {
            ledger.apply_cutoff(cutoff, |_| is_listed).await.unwrap();
            let again = open().unwrap();
            assert_eq!(again.intents.load().digest(), ledger.intents.load().digest());
            assert_eq!(
                (again.intents.load().in_effect.len(), again.has_applied_cutoff(cutoff)),
                (left, true)
            );
        }
    }
}
