//! What the cluster's nodes have, and what other people's jobs take of it.

use std::collections::BTreeSet;

use nomadpaas_shared::model::capacity::{Capacity, Compute};
use serde::Deserialize;

use super::usage::Allocation;
use super::{Nomad, Result};
use crate::clients::json_stream::JsonStream;
use crate::clients::or_default;

/// The hub counts what is in the tenants' namespaces from its own records.
const UNMANAGED: &str = r#"Namespace not matches "^tenant-" and (ClientStatus == "running" or ClientStatus == "pending")"#;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Node {
    #[serde(rename = "ID")]
    pub id: String,
    status: String,
    scheduling_eligibility: String,
    #[serde(rename = "NodeResources", default, deserialize_with = "or_default")]
    total: Resources,
    #[serde(rename = "ReservedResources", default, deserialize_with = "or_default")]
    reserved: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Resources {
    cpu: Cpu,
    memory: Memory,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cpu {
    #[serde(rename = "CpuShares")]
    mhz: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Memory {
    #[serde(rename = "MemoryMB")]
    mb: u64,
}

impl Node {
    /// The node's resources less its reserved ones, if it is ready and eligible.
    pub(super) fn allocatable(&self) -> Option<Compute> {
        let is_eligible = self.status == "ready" && self.scheduling_eligibility == "eligible";
        is_eligible.then(|| self.total.compute().less(self.reserved.compute()))
    }
}

impl Resources {
    pub(super) fn compute(&self) -> Compute {
        Compute { cpu_mhz: self.cpu.mhz, memory_mb: self.memory.mb }
    }
}

impl Nomad {
    pub async fn capacity(&self) -> Result<Capacity> {
        let list = |what| self.get([what]).query(&[("resources", "true")]);
        let (mut capacity, mut eligible) = (Capacity::default(), BTreeSet::new());
        let mut nodes = JsonStream::new(&self.http, list("nodes").success().await?);
        while let Some(node) = nodes.next::<Node>().await? {
            capacity.nodes += u32::from(node.status == "ready");
            if let Some(allocatable) = node.allocatable() {
                capacity.total += allocatable;
                eligible.insert(node.id);
            }
        }
        let query = [("namespace", "*"), ("task_states", "false"), ("filter", UNMANAGED)];
        let response = list("allocations").query(&query).success().await?;
        let mut allocations = JsonStream::new(&self.http, response);
        while let Some(Allocation { node, allocated_resources, .. }) = allocations.next().await? {
            if eligible.contains(&node) {
                capacity.unmanaged +=
                    allocated_resources.tasks.values().map(Resources::compute).sum();
            }
        }
        Ok(capacity)
    }
}
