//! The addresses that Nomad knows of, apart from those in its lists of nodes and allocations.

use std::net::IpAddr;

use super::capacity::Node;

use super::{Nomad, Result};

impl Nomad {
    /// The `address:port` of each server.
    pub async fn peers(&self) -> Result<Vec<String>> {
        self.get(["status", "peers"]).read().await
    }

    /// The addresses that a node's cloud has told it of. A public one is often on no interface.
    pub async fn cloud_addresses(&self, node: &str) -> Result<Vec<IpAddr>> {
        Ok(self.node(node).await?.cloud_addresses())
    }
}

impl Node {
    /// Each cloud has its own names for them, all under one prefix.
    fn cloud_addresses(&self) -> Vec<IpAddr> {
        let own = self.attributes.iter().filter(|(name, _)| {
            // Google's custom metadata is there too, and can name any machine.
            name.starts_with("unique.platform.") && name.contains("ip") && !name.contains(".attr.")
        });
        own.filter_map(|(_, value)| value.parse().ok()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
        let node: Node = serde_json::from_value(json!({"Attributes": attributes})).unwrap();
        assert_eq!(format!("{:?}", node.cloud_addresses()), "[192.0.2.1, 192.0.2.2]");
    }
}
