//! The deletion budget: how many apps may be removed in a short time before a person has to confirm
//! it.
//!
//! The stored budget holds ages, not timestamps. They advance by the writer's monotonic clock, so a
//! clock that jumps changes nothing, and a change of writer can only lengthen the window.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::ensure;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::intent::{Body, ObjectKey};
use nomadpaas_shared::model::{Hash, Version};
use nomadpaas_shared::names::AppId;
use serde::{Deserialize, Serialize};

use crate::model::intents::Intents;

/// Removals are blocked once more than `apps`, and more than `percent` of all, went within
/// `window`.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Limits {
    /// This many apps may always be removed within the window. Default: `5`.
    pub apps: usize,
    /// More may be removed while they are at most this share of the cluster's apps. 100 turns the
    /// budget off. Default: `30`.
    pub percent: usize,
    /// The time over which removals are counted. Default: `"10m"`.
    #[serde(with = "humantime_serde")]
    pub window: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { apps: 5, percent: 30, window: Duration::from_mins(10) }
    }
}

impl Limits {
    pub fn check(self) -> anyhow::Result<Self> {
        ensure!(
            self.percent <= 100,
            "deletionBudget.percent must be at most 100; 100 turns the budget off"
        );
        ensure!(!self.window.is_zero(), "deletionBudget.window must be longer than 0s");
        Ok(self)
    }
}

/// The recent removals, as the writer stores them in the cluster.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    /// How long ago each app was removed. Apps are hashed, so that no deleted name stays behind.
    removed: BTreeMap<Hash, Duration>,
    /// The removals that wait for a confirmation. While there is one, later removals wait too.
    #[serde(rename = "held")]
    blocked: BTreeMap<ObjectKey, Version>,
}

impl Stored for Budget {}

impl Budget {
    /// Ages the removals by `elapsed`, and forgets blocked ones that were confirmed or outdated.
    pub fn advance(&mut self, elapsed: Duration, limits: Limits, intents: &Intents) {
        self.removed.retain(|_, age| {
            *age = age.saturating_add(elapsed);
            *age < limits.window
        });
        // A removal stays blocked if this writer's ledger has not heard of it yet.
        self.blocked.retain(|key, version| {
            intents.version(key) <= Some(*version)
                && intents.version_in_effect(key) < Some(*version)
        });
    }

    /// Charges the budget for a waiting removal that would stop `apps`. If that is over the limits,
    /// blocks the removal and returns false.
    pub fn admit(&mut self, apps: &[&AppId], limits: Limits, intents: &Intents) -> bool {
        // Each charge is a hash of the app and its version. So an app is not charged twice after a
        // crash, but is charged again if it was deployed since.
        let charges = apps.iter().map(|app| Hash::of(&(app, intents.desired_state(app).0)));
        let new: Vec<_> = charges.filter(|app| !self.removed.contains_key(app)).collect();
        let Some(all_but_last) = new.len().checked_sub(1) else { return true };
        let gone = self.removed.len() + all_but_last;
        let total = self.removed.len() + intents.running().count();
        if self.is_spent() || gone > limits.apps && gone * 100 > total * limits.percent {
            // Block every waiting removal at once, so that a flood of them costs one write.
            let unforced = intents.waiting.iter().filter(|(key, intent)| {
                matches!(key, ObjectKey::App(_) | ObjectKey::Tenant(_))
                    && matches!(&intent.body, Body::Removal(removal) if !removal.forced)
            });
            self.blocked.extend(unforced.map(|(key, intent)| (key.clone(), intent.version)));
            return false;
        }
        self.removed.extend(new.into_iter().map(|app| (app, Duration::ZERO)));
        true
    }

    pub fn is_spent(&self) -> bool {
        !self.blocked.is_empty()
    }

    /// Whether it differs from `stored` in more than the ages, and so has to be written.
    pub fn needs_saving(&self, stored: &Self) -> bool {
        self.blocked != stored.blocked || self.removed.keys().ne(stored.removed.keys())
    }
}

#[cfg(test)]
mod tests;
