//! A rollout as it is stored, inside its app's record. `rules::rollouts` moves it on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::model::intent::AppIntent;
use nomadpaas_shared::names::{ClusterName, ComponentName, SecretPath};
use serde::{Deserialize, Serialize};

use crate::model::{App, Secret};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    pub revision: u32,
    pub state: State,
    /// What a failure goes back to: the last revision that was healthy.
    pub baseline: Option<Arc<App>>,
    pub spread: Spread,
    /// The inline secrets of earlier revisions, which stay for as long as those may run.
    pub inline_secrets: BTreeSet<SecretPath>,
    pub stages: Vec<Stage>,
    /// The index of the current stage.
    pub at: usize,
    /// When that stage began, or was resumed.
    pub since: DateTime<Utc>,
    /// When the wave's soak began, moved later by any time that did not count towards it.
    pub soaking_since: Option<DateTime<Utc>>,
    /// How much of the wave's soak was done when this was last stored.
    #[serde(default, skip_serializing_if = "Duration::is_zero")]
    pub soaked: Duration,
    /// A pause has just ended, and the gate has yet to see what happened during it.
    #[serde(rename = "needsLook", default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_check: bool,
    pub soak: Duration,
    /// The clusters that have failed, and why. An entry stays even if its cluster recovers.
    pub failures: BTreeMap<ClusterName, String>,
    pub max_failures: u32,
    pub started_at: DateTime<Utc>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Running,
    Paused,
    /// A restored hub found the revision on a cluster, and cannot tell which gates it has passed.
    #[serde(rename = "takenBack")]
    Recovered,
    Complete,
    /// It failed, and has no baseline to go back to. Each cluster keeps what it had then.
    Stopped {
        reason: String,
    },
    /// The revision `tried` failed, and the app went back to the baseline: its last healthy one.
    RolledBack {
        reason: String,
        tried: Arc<App>,
    },
}

impl Rollout {
    /// The rollout in its final `state`, without the data that only an unfinished one needs.
    pub fn ended(&self, state: State) -> Self {
        let (baseline, spread, inline_secrets) = Default::default();
        Self { state, baseline, spread, inline_secrets, ..self.clone() }
    }

    /// Whether it has neither completed nor failed.
    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Running | State::Paused | State::Recovered)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Stopped { .. } | State::RolledBack { .. })
    }

    /// Starts the clocks of the current stage from zero.
    pub fn restart_stage(&mut self, now: DateTime<Utc>) {
        (self.since, self.soaking_since, self.soaked) = (now, None, Duration::ZERO);
    }

    pub fn stage(&self) -> Option<&Stage> {
        self.stages.get(self.at)
    }

    pub fn waves(&self) -> impl Iterator<Item = &Wave> {
        self.stages.iter().filter_map(Stage::wave)
    }

    pub fn waves_begun(&self) -> impl Iterator<Item = &Wave> {
        self.stages.iter().take(self.at + 1).filter_map(Stage::wave)
    }

    /// Such as `wave 2 of 3`.
    pub fn progress(&self) -> String {
        format!("wave {} of {}", self.waves_begun().count(), self.waves().count())
    }
}

impl App {
    /// The app's rollout, while it decides which clusters get this revision, even if stopped.
    pub fn active_rollout(&self) -> Option<&Rollout> {
        let rollout = self.rollout.as_deref();
        rollout.filter(|it| !matches!(it.state, State::Complete | State::RolledBack { .. }))
    }

    /// The revision that was deployed last, even if the fleet has gone back from it.
    pub fn newest(&self) -> &Self {
        match self.rollout.as_deref() {
            Some(Rollout { state: State::RolledBack { tried, .. }, .. }) => tried,
            _ => self,
        }
    }

    pub fn baseline(&self) -> Option<&Self> {
        self.active_rollout()?.baseline.as_deref()
    }

    /// Every list of components that some cluster runs or may come to run: one for each set of
    /// overrides, of this revision and of earlier ones.
    pub fn variants_in_use(&self) -> impl Iterator<Item = &[Component]> {
        let whole =
            self.baseline().into_iter().chain([self]).flat_map(|app| app.spec.variants_in_use());
        let earlier = self.active_rollout().into_iter().flat_map(|rollout| &rollout.spread.shares);
        whole
            .map(|(_, all)| all)
            .chain(earlier.map(|share| &share.intent.components[..]))
            .chain(self.old_copies.variants_in_use())
    }

    /// The secrets that its file gives, and those that an earlier revision still needs.
    pub fn inline_secrets(&self) -> BTreeSet<&SecretPath> {
        let earlier = self.active_rollout().into_iter().flat_map(|rollout| &rollout.inline_secrets);
        self.spec
            .inline_secrets
            .iter()
            .chain(earlier)
            .chain(&self.old_copies.inline_secrets)
            .collect()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Wave(Wave),
    Wait(Wait),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wave {
    pub step: String,
    pub clusters: BTreeSet<ClusterName>,
    /// The clusters that get more components in a later wave, each with those that it has so far.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub partly: BTreeMap<ClusterName, BTreeSet<ComponentName>>,
    #[serde(rename = "lag")]
    pub steps_left: StepsLeft,
    pub deadline: Duration,
}

/// A step of a workflow, as the number of steps from it to the end, itself included. That decides
/// which of the revision's generations a cluster is sent at this step.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct StepsLeft(pub u64);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// Its position in words, such as `at the step check`.
    pub place: String,
    pub message: Option<String>,
    /// `None` for a wait that lasts until someone resumes the rollout.
    pub duration: Option<Duration>,
    /// The rollout fails if it is still here after this long.
    pub timeout: Option<Duration>,
}

impl Stage {
    pub fn wave(&self) -> Option<&Wave> {
        match self {
            Self::Wave(wave) => Some(wave),
            Self::Wait(_) => None,
        }
    }
}

/// Which clusters a rollout has reached, and what the others run meanwhile. A cluster that is in
/// neither list runs nothing of the app.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub reached: BTreeSet<ClusterName>,
    /// What each cluster that is not yet reached runs, as an index into `shares`.
    pub behind: BTreeMap<ClusterName, usize>,
    pub shares: Vec<EarlierRevision>,
}

/// The components of an earlier revision, which a cluster is sent until it gets the whole of the
/// new one, or until the app has moved away from it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EarlierRevision {
    pub version: Version,
    pub intent: AppIntent,
    pub is_rollback: bool,
    /// The old values that it runs with, of inline secrets that have changed since.
    pub secrets: Vec<Secret>,
}

impl EarlierRevision {
    /// One that is no rollback, and runs with the current values of its secrets.
    pub fn new(version: Version, intent: AppIntent) -> Self {
        Self { version, intent, is_rollback: false, secrets: Vec::new() }
    }
}

impl Spread {
    pub fn has_reached(&self, cluster: &ClusterName) -> bool {
        self.reached.contains(cluster)
    }

    pub fn share(&self, cluster: &ClusterName) -> Option<&EarlierRevision> {
        self.behind.get(cluster).map(|index| &self.shares[*index])
    }
}
