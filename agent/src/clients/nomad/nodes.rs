//! The cluster's nodes: reading them, draining them, and keeping new work off them.

use std::net::IpAddr;
use std::time::Duration;

use nomadpaas_shared::model::capacity::Compute;
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::capacity::{ACTIVE, ActiveAllocation, Resources};
use super::{Meta, Nomad, Result};
use crate::clients::or_default;

/// A node, from the list of all or read by its ID. Each leaves some of the fields out, but never
/// those that say whether the node takes work.
#[serde_with::apply(_ => #[serde(default)])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Node {
    #[serde_with(skip_apply)]
    #[serde(rename = "ID")]
    pub id: String,
    pub name: String,
    pub address: String,
    pub datacenter: String,
    #[serde(rename = "NodeClass")]
    pub class: String,
    #[serde(rename = "NodePool")]
    pub pool: String,
    #[serde_with(skip_apply)]
    pub status: String,
    #[serde_with(skip_apply)]
    pub scheduling_eligibility: String,
    pub drain: bool,
    pub drain_strategy: Option<IgnoredAny>,
    pub version: String,

    #[serde(rename = "NodeResources", deserialize_with = "or_default")]
    pub resources: Resources,
    #[serde(deserialize_with = "or_default")]
    reserved_resources: Resources,
}

impl Nomad {
    async fn node(&self, id: &str) -> Result<Node> {
        self.get(["node", id]).read().await
    }

    async fn attributes(&self, node: &str) -> Result<Meta> {
        self.get(["node", node]).read_at("/Attributes").await.map(Option::unwrap_or_default)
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

    /// Stops new placements on the node. If it is ineligible already, no write access is needed.
    pub async fn make_ineligible(&self, node: &str) -> Result<()> {
        if self.node(node).await?.scheduling_eligibility != "ineligible" {
            let request = self.request(Method::POST, ["node", node, "eligibility"]);
            request.json(&json!({"Eligibility": "ineligible"})).success().await?;
        }
        Ok(())
    }

    /// Whether a drain of the node is going on, or an allocation there has yet to end.
    pub async fn is_occupied(&self, node: &str) -> Result<bool> {
        #[derive(Deserialize)]
        struct Allocation {
            #[serde(rename = "ClientStatus")]
            status: String,
        }
        // The list omits allocations that the token may not read, but a drain waits for those too.
        let is_draining = self.node(node).await?.drain_strategy.is_some();
        let allocations: Vec<Allocation> = self.get(["node", node, "allocations"]).read().await?;
        Ok(is_draining || allocations.iter().any(|it| matches!(&*it.status, "pending" | "running")))
    }

    /// What the node is called in Consul.
    pub async fn consul_name(&self, node: &str) -> Result<Option<String>> {
        Ok(self.attributes(node).await?.remove("unique.consul.name"))
    }

    /// The `address:port` of each server.
    pub async fn peers(&self) -> Result<Vec<String>> {
        self.get(["status", "peers"]).read().await
    }

    /// The node's addresses from its cloud's metadata. A public one is often on no interface.
    pub async fn cloud_addresses(&self, node: &str) -> Result<Vec<IpAddr>> {
        Ok(cloud_addresses(&self.attributes(node).await?))
    }
}

impl Node {
    /// The node's resources less its reserved ones, if it is ready and eligible.
    pub(super) fn allocatable(&self) -> Option<Compute> {
        let takes_work = self.status == "ready" && self.is_eligible();
        takes_work.then(|| self.resources.compute().less(self.reserved_resources.compute()))
    }

    pub(super) fn is_eligible(&self) -> bool {
        self.scheduling_eligibility == "eligible"
    }
}

/// Each cloud names these attributes differently, but all start with `unique.platform.`.
fn cloud_addresses(attributes: &Meta) -> Vec<IpAddr> {
    let own = attributes.iter().filter(|(name, _)| {
        // Google's custom metadata is there too, and can name any machine.
        name.starts_with("unique.platform.") && name.contains("ip") && !name.contains(".attr.")
    });
    own.filter_map(|(_, value)| value.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nodes_cloud_addresses_are_read_from_its_attributes() {
        let attributes = json!({
            "unique.platform.aws.public-ipv4": "192.0.2.1",
            "unique.platform.aws.public-hostname": "a.test",
            "unique.platform.gce.attr.database-ip": "192.0.2.9",
            "unique.platform.gce.network.default.external-ip.0": "192.0.2.2",
            "kernel.version": "6.1.0.1",
        });
        let found = cloud_addresses(&serde_json::from_value(attributes).unwrap());
        assert_eq!(format!("{found:?}"), "[192.0.2.1, 192.0.2.2]");
    }
}
