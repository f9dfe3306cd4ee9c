//! What the cluster's nodes have, and what other people's jobs take of it.

use std::collections::BTreeSet;

use nomadpaas_shared::model::capacity::{Capacity, Compute};
use serde::Deserialize;

use super::usage::{ACTIVE, ActiveAllocation, RESOURCES};
use super::{Nomad, Result};

use crate::clients::or_default;

/// A node, from the list of all or read by its ID. Each leaves some of the fields out.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Node {
    #[serde(rename = "ID")]
    pub id: String,
    pub name: String,
    pub address: String,
    pub datacenter: String,
    pub node_class: String,
    pub node_pool: String,
    pub status: String,
    pub scheduling_eligibility: String,
    pub drain: bool,
    pub drain_strategy: Option<serde::de::IgnoredAny>,
    pub version: String,
    #[serde(deserialize_with = "or_default")]
    pub attributes: super::Meta,
    #[serde(deserialize_with = "or_default")]
    pub node_resources: Resources,
    #[serde(deserialize_with = "or_default")]
    reserved_resources: Resources,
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
        let takes_work = self.status == "ready" && self.is_eligible();
        takes_work.then(|| self.node_resources.compute().less(self.reserved_resources.compute()))
    }

    pub(super) fn is_eligible(&self) -> bool {
        self.scheduling_eligibility == "eligible"
    }
}

impl Resources {
    pub(super) fn compute(&self) -> Compute {
        Compute { cpu_mhz: self.cpu.mhz, memory_mb: self.memory.mb }
    }
}

impl Nomad {
    /// Counts allocations as unmanaged unless their namespace matches the regular expression `managed`.
    pub async fn capacity(&self, managed: &str) -> Result<Capacity> {
        let (mut capacity, mut eligible) = (Capacity::default(), BTreeSet::new());
        let add_node = |node: Node| {
            capacity.nodes += u32::from(node.status == "ready");
            if let Some(allocatable) = node.allocatable() {
                capacity.total += allocatable;
                eligible.insert(node.id);
            }
        };
        self.get(["nodes"]).query(&RESOURCES).for_each(add_node).await?;
        let add_allocation = |it: ActiveAllocation| {
            if eligible.contains(&it.node) {
                capacity.unmanaged +=
                    it.allocated_resources.tasks.values().map(Resources::compute).sum();
            }
        };
        let filter = format!(r#"Namespace not matches "{managed}" and ({ACTIVE})"#);
        self.filtered_allocations(&filter).query(&RESOURCES).for_each(add_allocation).await?;
        Ok(capacity)
    }
}
