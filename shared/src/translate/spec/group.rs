//! A task group and its scheduling policies.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::Serialize;

use super::{Network, Seconds, Service, Task, VolumeRequest};

#[serde_with::skip_serializing_none]
#[serde_with::apply(Vec => #[serde(skip_serializing_if = "Vec::is_empty")])]
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct TaskGroup {
    pub name: String,
    pub count: u32,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub meta: BTreeMap<String, String>,
    pub scaling: Option<Scaling>,
    pub constraints: Vec<Constraint>,
    pub affinities: Vec<Affinity>,
    pub spreads: Vec<Spread>,
    pub restart_policy: Restart,
    pub reschedule_policy: Option<Reschedule>,
    pub update: Option<Update>,
    pub migrate: Option<Migrate>,
    pub shutdown_delay: Option<Seconds>,
    pub networks: [Network; 1],
    pub services: Vec<Service>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub volumes: BTreeMap<String, VolumeRequest>,
    pub tasks: Vec<Task>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Scaling {
    pub enabled: bool,
    pub min: u32,
    pub max: u32,
    pub policy: ScalingPolicy,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ScalingPolicy {
    pub cooldown: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub check: Vec<BTreeMap<&'static str, [ScalingCheck; 1]>>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ScalingCheck {
    pub source: &'static str,
    pub query: &'static str,
    pub strategy: [BTreeMap<&'static str, [ScalingTarget; 1]>; 1],
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ScalingTarget {
    pub target: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Constraint {
    pub l_target: String,
    pub operand: &'static str,
    pub r_target: String,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Affinity {
    #[serde(flatten)]
    pub test: Constraint,
    pub weight: i16,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Spread {
    pub attribute: String,
    pub weight: u8,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Restart {
    pub attempts: u32,
    pub interval: Seconds,
    pub delay: Seconds,
    pub mode: &'static str,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Reschedule {
    pub unlimited: bool,
    pub attempts: u32,
    pub interval: Seconds,
    pub delay: Seconds,
    pub delay_function: &'static str,
    pub max_delay: Seconds,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Update {
    pub max_parallel: u32,
    pub canary: u32,
    pub auto_promote: bool,
    pub auto_revert: bool,
    pub health_check: &'static str,
    pub min_healthy_time: Seconds,
    pub healthy_deadline: Seconds,
    pub progress_deadline: Seconds,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Migrate {
    pub max_parallel: u32,
    pub health_check: &'static str,
    pub min_healthy_time: Seconds,
    pub healthy_deadline: Seconds,
}

impl Constraint {
    pub fn new(attribute: &str, operand: &'static str, value: impl Display) -> Self {
        Self { l_target: attribute.to_owned(), operand, r_target: value.to_string() }
    }
}
