//! The fields of Nomad's answers that the agent reads.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::translate;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::network::Network;
use crate::clients::or_default;

pub type Meta = BTreeMap<String, String>;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct JobStub {
    #[serde(rename = "ID")]
    pub id: String,
    /// Set on each run of a periodic job.
    #[serde(rename = "ParentID")]
    pub parent_id: String,
    pub stop: bool,
    pub status: String,
    pub create_index: u64,
    pub job_modify_index: u64,
    #[serde(deserialize_with = "or_default")]
    pub meta: Meta,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct LiveJob {
    #[serde(flatten)]
    pub stub: JobStub,
    pub r#type: String,
    pub version: u64,
    /// A deployment of this version has succeeded.
    pub stable: bool,
    /// When this version was registered, in nanoseconds since 1970.
    pub submit_time: i64,
    pub periodic: Option<IgnoredAny>,
    #[serde(deserialize_with = "or_default")]
    pub task_groups: Vec<Group>,
    /// A hash of the job, without its count and the fields that change when it is scaled.
    #[serde(skip)]
    pub shape: Option<Hash>,
}

/// The version of a job that an allocation runs.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct JobSpec {
    pub job_modify_index: u64,
    #[serde(deserialize_with = "or_default")]
    pub task_groups: Vec<Group>,
}

#[serde_with::apply(Vec => #[serde(deserialize_with = "or_default")])]
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Group {
    pub count: u32,
    pub services: Vec<GroupService>,
    pub networks: Vec<Network>,
    pub tasks: Vec<Task>,
    #[serde(deserialize_with = "or_default")]
    pub volumes: BTreeMap<String, GroupVolume>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Task {
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub config: TaskConfig,
    #[serde(deserialize_with = "or_default")]
    pub volume_mounts: Vec<VolumeMount>,
}

/// The rest of a driver's configuration is not kept, since it may hold a registry's password.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct TaskConfig {
    pub image: Value,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct GroupVolume {
    pub source: String,
    pub read_only: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct VolumeMount {
    pub volume: String,
    pub read_only: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct GroupService {
    #[serde(deserialize_with = "or_default")]
    tags: Vec<String>,
}

impl JobStub {
    pub fn is_dead(&self) -> bool {
        self.status == "dead"
    }

    /// The job's ID. For a run of a periodic job, the ID of that parent job.
    pub fn family(&self) -> &str {
        if self.parent_id.is_empty() { &self.id } else { &self.parent_id }
    }

    /// Whether the job's meta marks it as managed by NomadPaaS.
    pub fn is_managed(&self, namespace: &str) -> bool {
        self.meta.get(translate::OWNER_KEY) == Some(&translate::owner(namespace, self.family()))
    }
}

impl LiveJob {
    pub(super) fn read(mut job: Value) -> serde_json::Result<Self> {
        /// What Nomad itself changes when a job is scaled.
        const VOLATILE: [&str; 11] = [
            "/Version",
            "/Stable",
            "/Status",
            "/StatusDescription",
            "/SubmitTime",
            "/ModifyIndex",
            "/JobModifyIndex",
            "/NomadTokenID",
            "/TaskGroups/0/Count",
            "/TaskGroups/0/Scaling/CreateIndex",
            "/TaskGroups/0/Scaling/ModifyIndex",
        ];
        let live = Self::deserialize(&job)?;
        for pointer in VOLATILE {
            job.pointer_mut(pointer).map(Value::take);
        }
        Ok(Self { shape: Some(Hash::of(&job)), ..live })
    }

    pub fn count(&self) -> u32 {
        self.task_groups.first().map_or(0, |group| group.count)
    }

    /// The tags of each of its services.
    pub fn tags(&self) -> impl Iterator<Item = &[String]> {
        self.task_groups.iter().flat_map(|it| &it.services).map(|it| &it.tags[..])
    }

    /// The names of its host volumes, and the IDs of its CSI volumes.
    pub fn volumes(&self) -> impl Iterator<Item = &str> {
        self.task_groups.iter().flat_map(|it| it.volumes.values()).map(|it| &*it.source)
    }

    pub fn static_ports(&self) -> impl Iterator<Item = u16> {
        let networks = self.task_groups.iter().flat_map(|it| &it.networks);
        networks.flat_map(|it| &it.reserved_ports).map(|it| it.value)
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Allocation {
    #[serde(rename = "ID")]
    pub id: String,
    pub namespace: String,
    #[serde(rename = "JobID")]
    pub job: String,
    pub task_group: String,
    #[serde(rename = "NodeID")]
    pub node_id: String,
    pub node_name: String,
    pub job_version: u64,
    pub desired_status: String,
    pub client_status: String,
    /// Its replacement, if it has one.
    #[serde(rename = "NextAllocation")]
    pub next: String,
    pub create_index: u64,
    /// In nanoseconds since 1970.
    pub create_time: i64,
    pub modify_time: i64,
    pub deployment_status: Option<DeploymentStatus>,
    #[serde(deserialize_with = "or_default")]
    pub task_states: BTreeMap<String, TaskState>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct DeploymentStatus {
    pub healthy: Option<bool>,
    /// When the allocation was found healthy or unhealthy.
    pub timestamp: Option<DateTime<Utc>>,
}

impl Allocation {
    /// Whether it is pending or running, and so may have processes on its node.
    pub fn is_active(&self) -> bool {
        matches!(&*self.client_status, "pending" | "running")
    }

    pub fn is_wanted(&self) -> bool {
        self.desired_status == "run" && self.next.is_empty()
    }

    /// When its deployment found it healthy, in nanoseconds since 1970.
    pub fn healthy_since(&self) -> Option<i64> {
        let status = self.deployment_status.as_ref().filter(|it| it.healthy == Some(true))?;
        Some(status.timestamp.and_then(|at| at.timestamp_nanos_opt()).unwrap_or(0))
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct TaskState {
    pub state: String,
    pub failed: bool,
    pub restarts: u32,
    /// Oldest first.
    #[serde(deserialize_with = "or_default")]
    pub events: Vec<TaskEvent>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct TaskEvent {
    pub r#type: String,
    /// In nanoseconds since 1970.
    pub time: i64,
    pub display_message: String,
    /// Whether the event failed the task, so that Nomad does not restart it.
    pub fails_task: bool,
    #[serde(deserialize_with = "or_default")]
    pub details: Meta,
}

impl TaskEvent {
    pub fn detail(&self, key: &str) -> &str {
        self.details.get(key).map_or("", String::as_str)
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Deployment {
    pub job_version: u64,
    pub job_create_index: u64,
    pub status: String,
    pub status_description: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Evaluation {
    pub status: String,
    pub modify_index: u64,
    #[serde(rename = "FailedTGAllocs", deserialize_with = "or_default")]
    pub failed_groups: BTreeMap<String, PlacementFailure>,
}

/// Why a group could not be placed. Each map counts the rejected nodes by reason.
#[serde_with::apply(BTreeMap => #[serde(deserialize_with = "or_default")])]
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct PlacementFailure {
    pub constraint_filtered: BTreeMap<String, u32>,
    pub dimension_exhausted: BTreeMap<String, u32>,
    /// How many more allocations failed in the same way.
    pub coalesced_failures: u32,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Volume {
    #[serde(rename = "ID")]
    pub id: String,
    pub name: String,
    #[serde(rename = "NodeID")]
    pub node_id: String,
    pub namespace: String,
    /// Empty when the volume comes from a listing, which omits the path.
    pub host_path: String,
    #[serde(rename = "PluginID")]
    pub plugin_id: String,
    pub state: String,
}

/// One level of a plan's difference: of the job, a group, a task, a block or a field.
#[serde_with::apply(Vec => #[serde(deserialize_with = "or_default")])]
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Diff {
    name: String,
    r#type: String,
    fields: Vec<Diff>,
    objects: Vec<Diff>,
    task_groups: Vec<Diff>,
    tasks: Vec<Diff>,
}

impl Diff {
    /// Paths such as `web.Count`. Values are never read, since one may be a secret.
    ///
    /// A job with a scaling policy can come out as `Edited` with no field that differs.
    pub(super) fn changes(&self) -> Vec<String> {
        if matches!(&*self.r#type, "Added" | "Deleted") {
            return vec![self.name.clone()];
        }
        let fields = self.fields.iter().filter(|it| it.r#type != "None").map(|it| it.name.clone());
        let parts = self.objects.iter().chain(&self.task_groups).chain(&self.tasks);
        let prefix = if self.name.is_empty() { String::new() } else { format!("{}.", self.name) };
        let mut names: Vec<_> =
            fields.chain(parts.flat_map(Self::changes)).map(|it| format!("{prefix}{it}")).collect();
        // Nomad reports each changed item of a list under the name of the list.
        names.dedup();
        names
    }
}
