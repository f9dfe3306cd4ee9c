//! What each node has for workloads, and which jobs have reserved how much of it.

use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::model::capacity::{Capacity, Compute};
use serde::Deserialize;

use super::nodes::Node;
use super::{Nomad, Result, Scoped};
use crate::clients::or_default;

/// Has a list of nodes or allocations include their resources.
pub(super) const RESOURCES: [(&str, bool); 1] = [("resources", true)];

pub(super) const ACTIVE: &str = r#"ClientStatus == "running" or ClientStatus == "pending""#;

/// A job's namespace and ID.
pub type JobKey = (String, String);

/// A node that is ready and takes new work.
#[derive(Debug, Default)]
pub struct NodeUsage {
    pub total: Compute,
    pub reserved: BTreeMap<JobKey, Compute>,
}

/// Adds up what one allocation reserves. Its init tasks end before its main tasks start, so Nomad
/// counts only the larger of the two.
#[derive(Default)]
pub struct Reservation {
    init: Compute,
    main: Compute,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct ActiveAllocation {
    pub(super) namespace: String,
    #[serde(rename = "JobID")]
    job: String,
    #[serde(rename = "NodeID")]
    pub(super) node: String,
    #[serde(default, deserialize_with = "or_default")]
    allocated_resources: Allocated,
}

#[serde_with::apply(BTreeMap => #[serde(deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Allocated {
    tasks: BTreeMap<String, Resources>,
    task_lifecycles: BTreeMap<String, Option<Lifecycle>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Lifecycle {
    hook: String,
    sidecar: bool,
}

impl Reservation {
    /// `lifecycle` is the task's hook, and whether it is a sidecar.
    pub fn add_task(&mut self, lifecycle: Option<(&str, bool)>, task: Compute) {
        if matches!(lifecycle, Some(("prestart", _))) {
            self.init += task;
        }
        if lifecycle != Some(("prestart", false)) {
            self.main += task;
        }
    }

    pub fn total(&self) -> Compute {
        self.init.larger(self.main)
    }
}

impl Allocated {
    fn total(&self) -> Compute {
        let mut reservation = Reservation::default();
        for (name, task) in &self.tasks {
            let lifecycle = self.task_lifecycles.get(name).and_then(Option::as_ref);
            reservation.add_task(lifecycle.map(|it| (&*it.hook, it.sidecar)), task.compute());
        }
        reservation.total()
    }
}

impl Scoped<'_> {
    /// The usage of each eligible node, by node ID. It counts the jobs of every namespace.
    pub async fn node_usage(self) -> Result<BTreeMap<String, NodeUsage>> {
        let (nomad, mut usage) = (self.nomad, BTreeMap::new());
        let add_node = |node: Node| {
            if let Some(total) = node.allocatable() {
                usage.insert(node.id, NodeUsage { total, ..NodeUsage::default() });
            }
        };
        nomad.get(["nodes"]).query(&RESOURCES).for_each(add_node).await?;
        let add_allocation = |it: ActiveAllocation| {
            if let Some(node) = usage.get_mut(&it.node) {
                *node.reserved.entry((it.namespace, it.job)).or_default() +=
                    it.allocated_resources.total();
            }
        };
        nomad.filtered_allocations(ACTIVE).query(&RESOURCES).for_each(add_allocation).await?;
        Ok(usage)
    }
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

impl Resources {
    pub(super) fn compute(&self) -> Compute {
        Compute { cpu_mhz: self.cpu.mhz, memory_mb: self.memory.mb }
    }
}

impl Nomad {
    /// Counts allocations as unmanaged unless their namespace matches the regular expression
    /// `managed`.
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
