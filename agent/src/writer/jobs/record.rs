//! The record in Consul of an app's jobs.

use std::collections::BTreeMap;

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::model::status::Condition;
use nomadpaas_shared::translate::SecretVersions;
use serde::{Deserialize, Serialize};

use super::rotation::Rotation;
use crate::clients::nomad::LiveJob;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AppRecord {
    /// By job ID. A job is here before it is in Nomad, and until it is gone from there.
    pub jobs: BTreeMap<String, JobRecord>,
    /// By job ID, for the jobs that read stored secrets.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub rotations: BTreeMap<String, Rotation>,
    /// The resource's record, if the app is a claim.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<Box<crate::writer::resources::Record>>,
}

impl Stored for AppRecord {}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    /// A hash of the component that the job was made from.
    pub fingerprint: Hash,
    /// The versions of secrets that the job names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: SecretVersions,
    /// The job as Nomad had it once it was registered. `None` while that is under way.
    pub registered: Option<Registered>,
    /// The number of the last attempt to register it as a task: see [`super::attempts`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u64>,
    /// How a task ended. Nomad forgets a finished job, and would then run it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Condition>,
}

impl JobRecord {
    /// The attempt to register the task with this `fingerprint`, if its result was never recorded.
    pub fn open_attempt(&self, fingerprint: Hash) -> Option<u64> {
        let is_under_way = !self.registered.is_some_and(Registered::is_complete);
        self.attempt.filter(|_| is_under_way && self.fingerprint == fingerprint)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Registered {
    pub create_index: u64,
    pub modify_index: u64,
    /// `None` while the job is being replaced.
    pub shape: Option<Hash>,
}

impl Registered {
    /// Marks the job as being replaced. Its create index is kept, since that identifies it as ours
    /// even after someone has edited its metadata.
    pub fn superseded(self) -> Self {
        Self { shape: None, ..self }
    }

    /// A job that Nomad may have accepted and no longer has, as after a restore. It matches no live
    /// job, so a service is registered again and a task is not.
    pub fn lost(over: Option<Self>, fingerprint: Hash) -> Self {
        let create_index = over.map_or(0, |it| it.create_index);
        Self { create_index, modify_index: u64::MAX, shape: Some(fingerprint) }
    }

    pub fn is_complete(self) -> bool {
        self.shape.is_some()
    }

    /// Whether `live` is still what was registered. An autoscaler's count is no difference.
    pub fn matches(self, live: &LiveJob, is_autoscaled: bool) -> bool {
        let is_untouched = self.modify_index == live.stub.job_modify_index;
        self.is_complete() && (is_untouched || is_autoscaled && self.shape == live.shape)
    }
}

impl From<&LiveJob> for Registered {
    fn from(LiveJob { stub, shape, .. }: &LiveJob) -> Self {
        Self { create_index: stub.create_index, modify_index: stub.job_modify_index, shape: *shape }
    }
}
