//! What a deploy would do.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::quota::{Quotas, Usage};
use crate::names::{AppName, ClusterName};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    /// Each cluster that the app would run on or leave, by name.
    pub clusters: Vec<ClusterPlan>,
    pub quota: QuotaChange,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ClusterPlan {
    pub cluster: ClusterName,
    /// Whether its Nomad was asked. If not, `jobs` is empty and `message` says why.
    pub checked: bool,
    /// Why it was not checked, or what would keep the deploy waiting there. Often empty.
    pub message: String,
    pub jobs: Vec<JobPlan>,
    /// The other apps' components that would restart, such as those bound to a resized claim.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub readers: Vec<SecretReader>,
    /// Each is named by its URL.
    pub routes: Vec<Change>,
    /// Namespaces, Consul policies, rights to secrets and mesh intentions.
    pub access: Vec<Change>,
}

/// What would become of one component's job.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobPlan {
    pub component: String,
    pub action: JobAction,
    pub instances: InstanceChanges,
    /// The fields of the job that would change, without their values.
    pub fields: Vec<String>,
    /// Why it would be refused, or why instances do not fit. Often empty.
    pub message: String,
}

impl JobPlan {
    /// Adds the restart of the `running` instances that a new value of a secret causes.
    pub fn restart_for_secret(&mut self, running: u32) {
        const FIELD: &str = "the value of a secret";

        if !matches!(self.action, JobAction::Unchanged | JobAction::Update) {
            return;
        }
        self.action = JobAction::Update;
        self.instances.restart = running.saturating_sub(self.instances.stop);
        self.instances.in_place = 0;
        if self.fields.iter().all(|field| field != FIELD) {
            self.fields.push(FIELD.to_owned());
        }
    }
}

/// A component of another app in the environment, which reads a secret that would get a new value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SecretReader {
    pub app: AppName,
    pub component: String,
    /// The secret's path. A claim's connection secret is `resources/{claim}`.
    pub secret: String,
    /// How many instances would be replaced, in a rolling update.
    pub restart: u32,
}

/// What a deploy would do to one component's Nomad job on one cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum JobAction {
    /// The job would stay as it is, and nothing would restart. A plan marks it with `=`.
    Unchanged,
    /// The job does not exist yet, and would be created. A plan marks it with `+`.
    Create,
    /// The job would change, which may restart its instances. A plan marks it with `~`.
    Update,
    /// The job would be stopped and removed. A plan marks it with `-`.
    Remove,
    /// The cluster's own policy or its Nomad would refuse the job, and the message says why. A plan
    /// marks it with `!`.
    Refused,
}

/// Numbers of instances, over the whole deploy.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstanceChanges {
    /// Added to those that run now.
    pub start: u32,
    /// Replaced by new ones.
    pub restart: u32,
    /// Updated while they keep running.
    pub in_place: u32,
    /// Stopped with no replacement.
    pub stop: u32,
    /// How many of the new ones no node has room for.
    pub unplaced: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Change {
    pub action: ChangeAction,
    pub what: String,
}

/// What a deploy would do to a route or an access rule.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum ChangeAction {
    /// It does not exist yet, and would be added.
    Add,
    /// It exists, and would be changed.
    Change,
    /// It would be removed.
    Remove,
}

/// The tenant's use of its quotas. A deploy past one is refused, and so has no plan.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct QuotaChange {
    pub before: Usage,
    pub after: Usage,
    pub limits: Quotas,
}
