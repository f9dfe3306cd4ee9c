//! Emptying a node, and keeping new work off it.

use std::time::Duration;

use reqwest::Method;
use serde_json::json;

use super::capacity::Node;
use super::usage::{ACTIVE, ActiveAllocation};
use super::{Allocation, Nomad, Result};

impl Nomad {
    pub(super) async fn node(&self, id: &str) -> Result<Node> {
        self.get(["node", id]).read().await
    }

    /// Starts to move the node's allocations. Those that are left at the deadline are stopped.
    pub async fn drain(&self, node: &str, deadline: Duration) -> Result<()> {
        // To Nomad, 0 is no deadline at all.
        let nanoseconds = i64::try_from(deadline.as_nanos()).map_or(0, |it| it.max(1));
        let request = self.request(Method::POST, ["node", node, "drain"]);
        request.json(&json!({"DrainSpec": {"Deadline": nanoseconds}})).done().await
    }

    /// The id of each node that is up, and whether Nomad may place work on it.
    pub async fn ready_nodes(&self) -> Result<Vec<(String, bool)>> {
        let nodes: Vec<Node> = self.get(["nodes"]).read().await?;
        let ready = nodes.iter().filter(|node| node.status == "ready");
        Ok(ready.map(|node| (node.id.clone(), node.is_eligible())).collect())
    }

    /// The node's id and the namespace of each allocation that runs or is about to.
    pub async fn live_allocations(&self) -> Result<Vec<(String, String)>> {
        let all: Vec<ActiveAllocation> = self.filtered_allocations(ACTIVE).read().await?;
        Ok(all.into_iter().map(|it| (it.node, it.namespace)).collect())
    }

    /// Has Nomad place nothing more on the node. It takes no right to write if that is so already.
    pub async fn make_ineligible(&self, node: &str) -> Result<()> {
        if self.node(node).await?.scheduling_eligibility != "ineligible" {
            let request = self.request(Method::POST, ["node", node, "eligibility"]);
            request.json(&json!({"Eligibility": "ineligible"})).success().await?;
        }
        Ok(())
    }

    /// Whether a drain of the node is going on, or an allocation there has yet to end.
    pub async fn is_occupied(&self, node: &str) -> Result<bool> {
        // The list omits allocations that the token may not read, but a drain waits for those too.
        let is_draining = self.node(node).await?.drain_strategy.is_some();
        let allocations: Vec<Allocation> = self.get(["node", node, "allocations"]).read().await?;
        Ok(is_draining || allocations.iter().any(Allocation::is_active))
    }
}
