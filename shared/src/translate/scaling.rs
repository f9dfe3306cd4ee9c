//! Policies for Nomad Autoscaler.
//!
//! It reads a policy as HCL blocks in JSON form, where each block is a list of one object.

use std::collections::BTreeMap;

use super::spec::{Scaling, ScalingCheck, ScalingPolicy, ScalingTarget};
use crate::model::app::Autoscale;

pub(super) fn policy(auto: Autoscale) -> Scaling {
    let cpu = check("cpu", "avg_cpu-allocated", auto.cpu_percent);
    let memory = auto.memory_percent.map(|target| check("memory", "avg_memory-allocated", target));
    Scaling {
        enabled: true,
        min: auto.min,
        max: auto.max,
        policy: ScalingPolicy { cooldown: "2m", check: [cpu].into_iter().chain(memory).collect() },
    }
}

fn check(
    name: &'static str,
    query: &'static str,
    target: u32,
) -> BTreeMap<&'static str, [ScalingCheck; 1]> {
    let strategy = [BTreeMap::from([("target-value", [ScalingTarget { target }])])];
    BTreeMap::from([(name, [ScalingCheck { source: "nomad-apm", query, strategy }])])
}
