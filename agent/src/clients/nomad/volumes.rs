//! Dynamic host volumes, and the allocations that write to them.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use humantime_serde::re::humantime;
use nomadpaas_shared::translate::HostVolume;
use reqwest::Method;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{GroupVolume, OWN_PURGE_PRIORITY, Result, Scoped, Task, Volume};
use crate::clients::call::optional;
use crate::clients::or_default;
use crate::model::error::Fault;

/// An allocation, with the part of its job that says what it mounts.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct VolumeUser {
    #[serde(rename = "ID")]
    pub id: String,
    #[serde(rename = "JobID")]
    pub job: String,
    namespace: String,
    task_group: String,
    desired_status: String,
    client_status: String,
    modify_time: i64,
    #[serde(rename = "Job", deserialize_with = "or_default")]
    spec: Spec,
}

/// Only what is needed, since a field that cannot be read in anyone's job would fail the whole
/// list.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Spec {
    #[serde(deserialize_with = "or_default")]
    task_groups: Vec<Group>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Group {
    name: String,
    #[serde(deserialize_with = "or_default")]
    tasks: Vec<Task>,
    #[serde(deserialize_with = "or_default")]
    volumes: BTreeMap<String, GroupVolume>,
}

impl VolumeUser {
    /// Whether Nomad has told it to stop.
    pub fn is_stopping(&self) -> bool {
        self.desired_status != "run"
    }

    fn may_write_to(&self, volume: &str) -> bool {
        let writes = |group: &Group| {
            let mounts = group.tasks.iter().flat_map(|task| &task.volume_mounts);
            let mut requests =
                mounts.filter(|it| !it.read_only).filter_map(|it| group.volumes.get(&it.volume));
            requests.any(|request| request.source == volume && !request.read_only)
        };
        matches!(&*self.client_status, "pending" | "running")
            && self.spec.task_groups.iter().filter(|it| it.name == self.task_group).any(writes)
    }
}

impl Scoped<'_> {
    /// Empty on a Nomad before 1.10, which has no dynamic host volumes.
    pub async fn host_volumes(self) -> Result<Vec<Volume>> {
        self.get(["volumes"]).query(&[("type", "host")]).list().await
    }

    pub async fn host_volume(self, id: &str) -> Result<Volume> {
        self.get(["volume", "host", id]).read().await
    }

    /// Not idempotent: each call may make a volume on another node.
    pub async fn create_host_volume(self, volume: &HostVolume) -> Result<Volume> {
        self.put_host_volume("create", volume).await
    }

    /// Makes a volume of a folder that exists on the volume's node.
    pub async fn register_host_volume(self, volume: &HostVolume, path: &str) -> Result<Volume> {
        let mut volume = json!(volume);
        volume["HostPath"] = path.into();
        self.put_host_volume("register", volume).await
    }

    async fn put_host_volume(self, verb: &str, volume: impl Serialize) -> Result<Volume> {
        let request = self.request(Method::PUT, ["volume", "host", verb]);
        request.json(&json!({"Volume": volume})).read_at("/Volume").await
    }

    /// Also deletes a volume whose node Nomad has purged.
    ///
    /// A forced delete only drops Nomad's record. So it is not used for a node that is merely down,
    /// which would come back with the data still on its disk.
    pub async fn delete_host_volume(self, id: &str) -> Result<()> {
        let path = ["volume", "host", id];
        let mut refusal = match self.request(Method::DELETE, path).done().await {
            Err(refusal) if refusal.says("force=true") => refusal,
            answer => return answer,
        };
        let Volume { name, node_id, .. } = self.get(path).read().await?;
        if optional(self.get(["node", &node_id]).read::<IgnoredAny>().await)?.is_none() {
            return self.request(Method::DELETE, path).query(&[("force", true)]).done().await;
        }
        if let Fault::Refused { reason, .. } = &mut refusal.fault {
            *reason = format!(
                "the volume {name} is on the node {node_id}, which is down; start the node, or \
                 purge it from Nomad if it is gone for good"
            );
        }
        Err(refusal)
    }

    /// The allocations that mount the volume writable and may still have processes. Nomad's own
    /// list of a volume's allocations leaves out those that are stopping.
    pub async fn writers(self, volume: &Volume) -> Result<Vec<VolumeUser>> {
        let all: Vec<VolumeUser> =
            self.get(["node", &volume.node_id, "allocations"]).list().await?;
        let mut writers = Vec::new();
        for it in all {
            if it.namespace == self.namespace
                && it.may_write_to(&volume.name)
                && !(it.is_stopping() && self.has_ended_on_node(&it.id, it.modify_time).await)
            {
                writers.push(it);
            }
        }
        Ok(writers)
    }

    /// When someone other than the agent purged the job, if it has been gone since.
    pub async fn purged_at(self, job: &str) -> Result<Option<DateTime<Utc>>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Evaluation {
            triggered_by: String,
            priority: u32,
            create_time: i64,
        }
        if self.job(job).await?.is_some() {
            return Ok(None);
        }
        let all: Vec<Evaluation> = self.get(["job", job, "evaluations"]).list().await?;
        let purges = all.into_iter().filter(|it| it.triggered_by == "job-deregister");
        let last = purges.max_by_key(|it| it.create_time);
        let foreign = last.filter(|it| it.priority != u32::from(OWN_PURGE_PRIORITY));
        Ok(foreign.map(|it| DateTime::from_timestamp_nanos(it.create_time)))
    }

    /// The `max_kill_timeout` of this node's Nomad. No API gives that of another node.
    pub async fn max_kill_timeout(self) -> Result<Option<Duration>> {
        let client = self.nomad.client_settings().await?;
        let limit = client["MaxKillTimeout"].as_str().filter(|_| client["Enabled"] == true);
        Ok(limit.and_then(|it| humantime::parse_duration(it).ok()))
    }
}
