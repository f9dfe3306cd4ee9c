//! What the cluster remembers of an app's jobs.

use std::collections::BTreeMap;

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::model::status::Condition;
use serde::{Deserialize, Serialize};

use crate::clients::nomad::JobStub;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AppRecord {
    /// By job ID. A job is here before it is in Nomad, and until it is gone from there.
    pub jobs: BTreeMap<String, JobRecord>,
}

impl Stored for AppRecord {
    const FORMAT: u32 = 1;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    /// Of the component that the job was made from.
    pub fingerprint: Hash,
    /// The job as Nomad had it once it was registered. `None` while that is under way.
    pub registered: Option<Registered>,
    /// How a task ended. Nomad forgets a finished job, and would then run it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Condition>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Registered {
    pub create_index: u64,
    pub modify_index: u64,
}

impl From<&JobStub> for Registered {
    fn from(job: &JobStub) -> Self {
        Self { create_index: job.create_index, modify_index: job.job_modify_index }
    }
}
