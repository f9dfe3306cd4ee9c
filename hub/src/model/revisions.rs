//! Each app's last revisions, and how they ended. Like events, the revisions are in the store and
//! not in memory. Their outcomes are in the [`World`], because deploys decide by them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use nomadpaas_shared::api::rollout::{Outcome, RolloutState};
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::model::capacity::Compute;
use nomadpaas_shared::names::{AppId, ClusterName};
use serde::{Deserialize, Serialize};

use super::{App, World};

/// How many revisions are kept. That is weeks of deploys for most apps, and 7 MiB for the largest.
pub const KEPT: u32 = 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub number: u32,
    /// The submitted document, as an encrypted `RevisionSource`.
    pub source: Blob,
    pub images: Vec<String>,
    pub author: String,
    pub created_at: DateTime<Utc>,
    pub restores: Option<u32>,
    /// How its rollout ended, and why.
    #[serde(rename = "outcome")]
    pub rollout: Option<(RolloutState, String)>,
}

impl Stored for Revision {}

pub fn prefix(app: &AppId) -> String {
    format!("revisions/{app}/")
}

/// Newer revisions sort first.
pub fn key(app: &AppId, number: u32) -> String {
    format!("{}{:08x}", prefix(app), u32::MAX - number)
}

/// The revision numbers that are kept when `newest` is the newest.
pub fn window(newest: u32) -> RangeInclusive<u32> {
    newest.saturating_sub(KEPT) + 1..=newest
}

/// The outcomes of one app's revisions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcomes {
    pub id: AppId,
    /// By revision number. Release 0.1.0 stored no outcomes, so its revisions are missing.
    pub revisions: BTreeMap<u32, RevisionOutcome>,
    /// The last healthy revision, kept only while a newer one without a rollout is not healthy. It
    /// is the baseline of a rollout that starts in that time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_healthy: Option<Arc<App>>,
    /// For each cluster, the resources of the revision that it may revert to, if that is larger
    /// than the newest. They count towards the tenant's quota until the cluster reports the newest
    /// one healthy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fallbacks: BTreeMap<ClusterName, Compute>,
}

/// A revision's outcome, with the details of a failure.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RevisionOutcome {
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cause: String,
    /// The revision that all of the app's clusters went back to by themselves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reverted_to: Option<u32>,
}

impl From<Outcome> for RevisionOutcome {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, cause: String::new(), reverted_to: None }
    }
}

impl World {
    pub fn revision_outcome(&self, app: &AppId, revision: u32) -> Option<&RevisionOutcome> {
        self.outcomes.get(app)?.revisions.get(&revision)
    }

    /// The stored outcome of the revision that the app's record holds.
    pub fn outcome(&self, app: &App) -> Option<Outcome> {
        self.revision_outcome(&app.id, app.revision).map(|ending| ending.outcome)
    }

    /// The earlier revision that all of the app's clusters went back to by themselves, if it is the
    /// last healthy one.
    pub fn reverted_to(&self, app: &App) -> Option<&App> {
        let number = self.revision_outcome(&app.id, app.revision)?.reverted_to?;
        self.outcomes.get(&app.id)?.last_healthy.as_deref().filter(|it| it.revision == number)
    }

    /// Whether `seen`, which is what the clusters report of `app`, replaces its stored outcome.
    ///
    /// A revision that has been healthy stays so when it fails later, as it may when a node or a
    /// database is lost. A revert does replace `healthy`: it comes from a cluster that was offline
    /// at the time, and where the revision never started.
    pub fn changes_outcome(&self, app: &App, seen: &RevisionOutcome) -> bool {
        self.revision_outcome(&app.id, app.revision).is_none_or(|stored| {
            match (stored.outcome, seen.outcome) {
                (Outcome::Healthy | Outcome::RolledBack, Outcome::Failed) => false,
                (old, new) => old != new || stored.reverted_to != seen.reverted_to,
            }
        })
    }

    pub fn outcomes_of(&self, id: &AppId) -> Outcomes {
        let stored = self.outcomes.get(id).filter(|_| self.apps.contains_key(id));
        let empty = || {
            let (revisions, last_healthy, fallbacks) = Default::default();
            Outcomes { id: id.clone(), revisions, last_healthy, fallbacks }
        };
        stored.map_or_else(empty, |it| Outcomes::clone(it))
    }
}
