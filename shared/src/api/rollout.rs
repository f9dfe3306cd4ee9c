//! Rollouts of a revision across clusters, and an app's history of revisions.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Deployment;
use crate::names::{ClusterName, SecretPath, displayed_as_serialized};

/// The state of a rollout, which deploys a revision to its clusters in waves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum RolloutState {
    /// The current wave has the new revision, and is not healthy yet.
    Progressing,
    /// The current wave is healthy, and must stay healthy for the soak time before the rollout
    /// continues.
    Soaking,
    /// The rollout is waiting at a `suspend` step that has a duration, and continues by itself when
    /// that is over.
    Suspended,
    /// The rollout is waiting for a person. Run `nomadpaas rollout resume` to continue.
    AwaitingApproval,
    /// Someone paused the rollout, or a restored hub recovered it from a cluster. No further wave
    /// starts until you run `nomadpaas rollout resume`.
    Paused,
    /// Every wave has passed, and the rollout is over.
    Complete,
    /// The rollout failed or was aborted, and every cluster was sent the last healthy revision.
    /// `nomadpaas rollout resume` tries it again.
    RolledBack,
    /// The rollout failed or was aborted, and there was no earlier revision to go back to. No
    /// further wave starts.
    Stopped,
    /// A newer revision was deployed before the rollout ended. This state appears only in the
    /// history.
    Superseded,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutView {
    pub revision: u32,
    /// The revision that a failure goes back to, or went back to.
    pub fallback: Option<u32>,
    pub state: RolloutState,
    /// What it waits for, or how it ended.
    pub message: String,
    /// How many of the waves have begun.
    pub wave: usize,
    pub waves: Vec<WaveView>,
    /// The first 50.
    pub failures: Vec<ClusterFailure>,
    pub max_failures: u32,
    /// When the deadline, the soak or the suspension is over.
    pub until: Option<DateTime<Utc>>,
    pub started_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WaveView {
    /// The workflow step that it belongs to.
    pub step: String,
    pub state: WaveState,
    pub cluster_count: usize,
    /// The first 50.
    pub clusters: Vec<ClusterName>,
}

/// The state of one wave of a rollout.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum WaveState {
    /// The wave has not started, so its clusters do not have the new revision yet.
    Pending,
    /// The wave's clusters have been sent the new revision, and the rollout is waiting for them to
    /// become healthy or to finish soaking.
    Running,
    /// The wave met its conditions, and the rollout moved on.
    Passed,
    /// The rollout failed or was aborted during this wave.
    Failed,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ClusterFailure {
    pub cluster: ClusterName,
    pub reason: String,
}

/// How a revision ended, as `nomadpaas history` shows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = RevisionOutcome)]
pub enum Outcome {
    /// This is the newest revision, and it has neither become healthy nor failed yet.
    Pending,
    /// The revision became healthy. It keeps this outcome when a newer revision replaces it.
    Healthy,
    /// The revision failed, and no cluster went back to an earlier one.
    Failed,
    /// The revision failed or was aborted, and a cluster or the rollout went back to an earlier
    /// one.
    RolledBack,
    /// A newer revision replaced this one before it became healthy or failed.
    Superseded,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RevisionView {
    pub revision: u32,
    /// Some cluster runs it. If no cluster reports, it is the one that was last known to run.
    pub current: bool,
    pub outcome: Outcome,
    pub created_at: DateTime<Utc>,
    pub actor: String,
    pub images: Vec<String>,
    /// The revision that this one is a rollback to.
    pub restores: Option<u32>,
    /// Null for a revision that went to all of its clusters at once.
    pub rollout: Option<RolloutState>,
    /// Why it failed, or how its rollout ended.
    pub message: String,
    /// In YAML or JSON, without the values of inline secrets. Lists leave it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub document: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RevisionDiff {
    /// Null when `to` is the oldest revision, which is compared with nothing.
    pub from: Option<u32>,
    pub to: u32,
    /// A unified diff of the two documents; empty if they differ in no more than layout.
    pub diff: String,
    /// The inline secrets whose values differ.
    pub changed_secrets: Vec<SecretPath>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    /// Unless given, the last one before the newest that was healthy.
    #[schema(minimum = 1, maximum = 4_294_967_295_u32)]
    pub revision: Option<u32>,
}

/// What a rollback did, or with `dryRun` what it would do.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RollbackDeployment {
    /// The revision that it goes back to.
    pub restores: u32,
    #[serde(flatten)]
    pub deployment: Deployment,
}

impl RolloutState {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Complete | Self::RolledBack | Self::Stopped | Self::Superseded)
    }
}

displayed_as_serialized!(RolloutState, Outcome, WaveState);
