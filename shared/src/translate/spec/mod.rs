//! The part of Nomad's JSON API that the translator writes.

mod group;
mod service;
mod task;
mod volume;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};

pub use group::*;
pub use service::*;
pub use task::*;
pub use volume::*;

use crate::model::app::{Cron, TimeZone};
use crate::names::{JobId, Namespace};

/// The object that goes under `"Job"`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Job {
    #[serde(rename = "ID")]
    pub id: JobId,
    pub name: JobId,
    pub namespace: Namespace,
    pub r#type: JobType,
    pub datacenters: BTreeSet<String>,
    pub meta: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub periodic: Option<Periodic>,
    pub task_groups: [TaskGroup; 1],
}

/// Nomad's scheduler.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum JobType {
    Service,
    Batch,
    System,
}

/// Nomad refuses to turn a job of one kind into another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobKind {
    Service,
    Batch,
    Periodic,
    System,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Periodic {
    pub enabled: bool,
    pub spec_type: &'static str,
    pub specs: [Cron; 1],
    pub prohibit_overlap: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<TimeZone>,
}

/// A duration, which Nomad takes in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Seconds(pub u32);

impl Job {
    pub fn kind(&self) -> JobKind {
        match self.r#type {
            JobType::Service => JobKind::Service,
            JobType::Batch if self.periodic.is_some() => JobKind::Periodic,
            JobType::Batch => JobKind::Batch,
            JobType::System => JobKind::System,
        }
    }

    pub fn group(&self) -> &TaskGroup {
        &self.task_groups[0]
    }

    pub fn count(&self) -> u32 {
        self.group().count
    }

    pub fn is_autoscaled(&self) -> bool {
        self.group().scaling.is_some()
    }

    /// Keeps the count that the autoscaler chose, as far as the range allows. A job with a fixed
    /// count keeps its own.
    pub fn keep_count(&mut self, live: u32) {
        let [group] = &mut self.task_groups;
        if let Some(scaling) = &group.scaling {
            group.count = live.min(scaling.max).max(scaling.min);
        }
    }
}

impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(u64::from(self.0) * 1_000_000_000)
    }
}
