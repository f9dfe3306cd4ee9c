//! The versions of a job: which one an allocation runs, and making a new one.

use std::net::SocketAddr;

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::network::Resources;
use super::{Allocation, JobSpec, LiveJob, Result, Scoped};
use crate::clients::or_default;

/// What a list of allocations leaves out: the version of the job, and the ports on the node.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AllocationDetail {
    #[serde(deserialize_with = "or_default")]
    job: JobSpec,
    #[serde(deserialize_with = "or_default")]
    allocated_resources: Resources,
}

impl AllocationDetail {
    /// The index at which its version of the job was registered.
    pub fn job_index(&self) -> u64 {
        self.job.job_modify_index
    }

    pub fn image(&self, task: &str) -> Option<&str> {
        let mut tasks = self.job.task_groups.iter().flat_map(|group| &group.tasks);
        tasks.find(|it| it.name == task)?.config.image.as_str()
    }

    /// Where the port with this label is reached on the allocation's node.
    pub fn address(&self, label: &str) -> Option<SocketAddr> {
        self.allocated_resources.shared.ports.iter().find(|it| it.label == label)?.socket()
    }
}

impl Scoped<'_> {
    pub async fn detail(self, allocation: &Allocation) -> Result<AllocationDetail> {
        self.get(["allocation", allocation.id.as_str()]).read().await
    }

    /// Makes a new version of the job that differs in nothing, by scaling its group to the count
    /// that it has. Fails if the job has changed since it was read.
    pub async fn renew(self, job: &LiveJob, group: &str) -> Result<()> {
        let (count, index) = (job.count(), job.stub.job_modify_index);
        let scale = json!({"Count": count, "Target": {"Group": group}, "JobModifyIndex": index});
        self.request(Method::POST, ["job", &job.stub.id, "scale"]).json(&scale).done().await
    }
}
