//! The hub's requests about one app on one cluster: plans, instances, logs, exec and actions.

use serde::{Deserialize, Serialize};

use crate::api::instances::InstanceId;
use crate::api::logs::LogStream;
use crate::api::plan::{Change, JobPlan, SecretReader};
use crate::model::app::{Component, SecretRef};
use crate::names::ComponentName;

/// A request about one app. Each variant's comment gives the reply.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AppRequest {
    /// A [`PlanReply`].
    Plan(PlanRequest),
    /// A list of [`crate::api::instances::Instance`].
    Instances(Selector),
    /// `()`, and then [`LogFrame`]s.
    Logs(LogRequest),
    /// `()`, and then the messages of [`crate::api::exec`], both ways.
    Exec(ExecRequest),
    /// A message that says what the agent has started to do.
    #[serde(rename = "order")]
    Action(AppAction),
}

/// One cluster's part of a revision that is being planned, and has not been deployed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanRequest {
    /// Empty if the app would leave the cluster.
    pub components: Vec<Component>,
    /// The keys of secrets that it would give new values.
    pub new_values: Vec<SecretRef>,
    /// False if it equals the hub's newest revision.
    pub is_new: bool,
    /// Set for a rollback. The earlier revision's `task` components have run, and do not run again.
    pub is_rollback: bool,
}

/// The cluster's part of a [`crate::api::plan::ClusterPlan`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PlanReply {
    pub message: String,
    pub jobs: Vec<JobPlan>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub readers: Vec<SecretReader>,
    pub access: Vec<Change>,
}

/// A filter on an app's instances.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Selector {
    pub component: Option<ComponentName>,
    pub instance: Option<InstanceId>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LogRequest {
    pub pick: Selector,
    pub task: Option<String>,
    pub stream: Option<LogStream>,
    /// How many old lines of each stream to start with.
    pub tail: u32,
    pub follow: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LogFrame {
    Lines {
        component: ComponentName,
        instance: String,
        task: String,
        stream: LogStream,
        texts: Vec<String>,
    },
    Notice(String),
    /// Marks the end, so that complete logs can be told from a stream that was cut off.
    End,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ExecRequest {
    pub instance: InstanceId,
    pub task: String,
    pub command: Vec<String>,
    pub tty: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AppAction {
    Restart(Vec<ComponentName>),
    RestartInstance(InstanceId),
    Scale { component: ComponentName, replicas: Option<u32> },
    Run(ComponentName),
}
