//! Rollouts of a revision across clusters, and an app's history of revisions.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Deployment;
use crate::names::{ClusterName, SecretPath, displayed_as_serialized};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum RolloutState {
    /// A wave is not healthy yet.
    Progressing,
    /// A wave is healthy, and has to stay so for a while.
    Soaking,
    /// At a `suspend` step that ends by itself.
    Suspended,
    AwaitingApproval,
    Paused,
    Complete,
    /// It failed or was aborted, and every cluster was sent the revision before.
    RolledBack,
    /// It failed or was aborted, with no revision to go back to.
    Stopped,
    /// A newer revision took over. Only the history says this.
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum WaveState {
    Pending,
    Running,
    Passed,
    /// The rollout ended here.
    Failed,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ClusterFailure {
    pub cluster: ClusterName,
    pub reason: String,
}

/// How a revision ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = RevisionOutcome)]
pub enum Outcome {
    /// It is the newest revision, and has neither become healthy nor failed.
    Pending,
    /// It became healthy. It stays so when a newer revision replaces it.
    Healthy,
    /// It failed, and nothing went back to an earlier revision.
    Failed,
    /// It failed or was aborted, and a cluster or its rollout went back to an earlier revision.
    RolledBack,
    /// A newer revision replaced it before it was seen to become healthy or to fail.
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
