//! Nomad's dry run of a job.

use std::collections::BTreeMap;

use nomadpaas_shared::translate::Job;
use reqwest::Method;
use serde::Deserialize;

use super::{Diff, PlacementFailure, Result, Scoped, Submission};
use crate::clients::or_default;

/// What the scheduler would do at once. A rolling update's later steps are not in it.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Plan {
    diff: Diff,
    #[serde(default, deserialize_with = "or_default")]
    annotations: Annotations,
    #[serde(default, rename = "FailedTGAllocs", deserialize_with = "or_default")]
    failed_groups: BTreeMap<String, PlacementFailure>,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(default, rename = "DesiredTGUpdates", deserialize_with = "or_default")]
    groups: BTreeMap<String, Updates>,
}

/// How many allocations of a group the scheduler would place, stop or update.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Updates {
    pub place: u32,
    pub stop: u32,
    pub in_place_update: u32,
    pub destructive_update: u32,
}

impl Plan {
    /// The fields that would change, by name.
    pub fn changes(&self) -> Vec<String> {
        self.diff.changes()
    }

    /// The group's updates. Ignore them if the job has no [changes](Self::changes).
    pub fn updates(&self, group: &str) -> Updates {
        self.annotations.groups.get(group).copied().unwrap_or_default()
    }

    pub fn unplaced(&self) -> Option<&PlacementFailure> {
        self.failed_groups.values().next()
    }
}

impl Scoped<'_> {
    /// Fails for a job that Nomad would refuse.
    pub async fn plan(self, job: &Job) -> Result<Plan> {
        let body = Submission { job, diff: true, enforce_index: false, job_modify_index: 0 };
        self.request(Method::POST, ["job", job.id.as_str(), "plan"]).json(&body).read().await
    }
}
