//! Emptying a node, and keeping new work off it.

use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Nomad, Result};

impl Nomad {
    /// Starts to move the node's allocations. Those that are left at the deadline are stopped.
    pub async fn drain(&self, node: &str, deadline: Duration) -> Result<()> {
        // To Nomad, 0 is no deadline at all.
        let nanoseconds = i64::try_from(deadline.as_nanos()).map_or(0, |it| it.max(1));
        let request = self.request(Method::POST, ["node", node, "drain"]);
        let request = request.json(&json!({"DrainSpec": {"Deadline": nanoseconds}}));
        request.done().await
    }

    /// The id of each node that is up, and whether Nomad may place work on it.
    pub async fn ready_nodes(&self) -> Result<Vec<(String, bool)>> {
        let nodes: Vec<Value> = self.get(["nodes"]).read().await?;
        let ready = nodes.iter().filter(|node| node["Status"] == "ready");
        let describe = |node: &Value| {
            Some((node["ID"].as_str()?.to_owned(), node["SchedulingEligibility"] == "eligible"))
        };
        Ok(ready.filter_map(describe).collect())
    }

    /// The node's id and the namespace of each allocation that runs or is about to.
    pub async fn live_allocations(&self) -> Result<Vec<(String, String)>> {
        #[derive(Deserialize)]
        struct Allocation {
            #[serde(rename = "NodeID")]
            node: String,
            #[serde(rename = "Namespace")]
            namespace: String,
        }
        let request = self.get(["allocations"]).query(&[
            ("namespace", "*"),
            ("task_states", "false"),
            ("filter", r#"ClientStatus == "pending" or ClientStatus == "running""#),
        ]);
        let allocations: Vec<Allocation> = request.read().await?;
        Ok(allocations.into_iter().map(|it| (it.node, it.namespace)).collect())
    }

    /// Has Nomad place nothing more on the node. It takes no right to write if that is so already.
    pub async fn make_ineligible(&self, node: &str) -> Result<()> {
        let state: Value = self.get(["node", node]).read().await?;
        if state["SchedulingEligibility"] != "ineligible" {
            let request = self.request(Method::POST, ["node", node, "eligibility"]);
            request.json(&json!({"Eligibility": "ineligible"})).success().await?;
        }
        Ok(())
    }

    /// Whether a drain of the node is going on, or an allocation there has yet to end.
    pub async fn is_occupied(&self, node: &str) -> Result<bool> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Allocation {
            client_status: String,
        }
        // The list leaves out what the token may not read, and the drain does not.
        let state: Value = self.get(["node", node]).read().await?;
        let allocations: Vec<Allocation> = self.get(["node", node, "allocations"]).read().await?;
        let is_live = |it: &Allocation| matches!(&*it.client_status, "pending" | "running");
        Ok(state["DrainStrategy"].is_object() || allocations.iter().any(is_live))
    }
}
