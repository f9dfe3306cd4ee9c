//! An app's instances, and what can be done to them without a deploy.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::names::{ClusterName, ComponentName, checked_type};

checked_type! {
    /// A Nomad allocation's id, or its first 4 characters or more.
    InstanceId, "instance id", instance_id
}

fn instance_id(text: &str) -> Result<String, String> {
    let is_hex = text.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    if is_hex && (4..=36).contains(&text.len()) {
        return Ok(text.to_ascii_lowercase());
    }
    Err("use an id from the app's list of instances, or its first 4 characters or more".into())
}

/// A page holds all the instances of up to 50 clusters.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Instances {
    pub items: Vec<Instance>,
    /// The clusters of this page whose instances are unknown.
    pub unreachable: Vec<Unreachable>,
    /// Pass this as `cursor` to get the next page. Null on the last page.
    pub next: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Unreachable {
    pub cluster: ClusterName,
    pub message: String,
}

/// One replica of a component, or one run of a task: a Nomad allocation.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub id: String,
    pub cluster: ClusterName,
    pub component: ComponentName,
    pub node: String,
    pub state: InstanceState,
    /// Whether it passed its checks when it was deployed. Null until that is known, and for tasks.
    pub healthy: Option<bool>,
    pub tasks: Vec<TaskView>,
    pub created_at: DateTime<Utc>,
    /// The revision that it runs. Absent under an override.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    /// Why its revision failed, if the cluster has kept this instance and its last lines to show that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// The state of one instance, taken from its Nomad allocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum InstanceState {
    /// Nomad has placed the instance, and it has not started yet.
    Pending,
    /// The instance is running. Its `healthy` field says whether it passed its probes.
    Running,
    /// Nomad has been told to stop the instance, and it has not ended yet.
    Stopping,
    /// The instance finished its work, or was stopped.
    Complete,
    /// The instance could not start, or ended with an error.
    Failed,
    /// Nomad has lost contact with the instance's node.
    Lost,
}

/// One container or process of an instance.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TaskView {
    pub name: String,
    /// `pending`, `running` or `dead`.
    pub state: String,
    pub restarts: u32,
    /// The last thing that happened to it.
    pub message: String,
    /// Why it last failed or could not start, such as `ended with exit code 3`.
    pub cause: Option<String>,
    /// Absent for a process.
    pub image: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Restart {
    /// Unless given, every component but the tasks and cron-tasks.
    pub component: Option<ComponentName>,
    /// Unless given, every cluster.
    pub cluster: Option<ClusterName>,
    /// Restart only this instance, at once and where it is.
    pub instance: Option<InstanceId>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rescale {
    /// May be left out if only one component has replicas.
    pub component: Option<ComponentName>,
    /// Unless given, every cluster.
    pub cluster: Option<ClusterName>,
    /// On each cluster. Null goes back to the document's number.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required, maximum = 1000)]
    pub replicas: Option<u32>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Run {
    /// May be left out if the app has only one cron-task.
    pub component: Option<ComponentName>,
    /// Unless given, every cluster.
    pub cluster: Option<ClusterName>,
}

/// How a restart, a scale or a run was taken. If no cluster took it, the answer is an error instead.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Outcomes {
    pub clusters: Vec<ClusterOutcome>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ClusterOutcome {
    pub cluster: ClusterName,
    /// A cluster that did not accept it will not do it later.
    pub accepted: bool,
    /// What is under way, or why nothing is.
    pub message: String,
}
