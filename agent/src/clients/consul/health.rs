//! Services and their checks. What the token may not read is left out of these in silence.

use std::net::{IpAddr, SocketAddr};

use nomadpaas_shared::names::Hostname;
use reqwest::Method;
use serde::Deserialize;

use super::{Consul, Cursor, Result};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Check {
    pub node: String,
    #[serde(rename = "CheckID")]
    pub id: String,
    pub name: String,
    pub status: String,
    pub output: String,
    /// Empty for a check of the node itself.
    pub service_name: String,
}

impl Check {
    pub fn is_critical(&self) -> bool {
        self.status == "critical"
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ServiceEntry {
    pub node: Node,
    pub service: Service,
    /// The instance's, and its node's.
    pub checks: Vec<Check>,
}

impl ServiceEntry {
    /// `host:port`. Whoever registers a service can write any text there, and that gives `None`.
    pub fn address(&self) -> Option<String> {
        let Service { address, port, .. } = &self.service;
        let host = if address.is_empty() { &self.node.address } else { address };
        match host.parse::<IpAddr>() {
            Ok(ip) => Some(SocketAddr::new(ip, *port).to_string()),
            Err(_) => Some(format!("{}:{port}", host.parse::<Hostname>().ok()?)),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Node {
    pub address: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Service {
    #[serde(rename = "ID")]
    pub id: String,
    /// Empty for the node's.
    pub address: String,
    #[serde(default)]
    pub port: u16,
}

impl Consul {
    pub async fn watch_checks(&self, cursor: &mut Cursor) -> Result<Vec<Check>> {
        let request = self.0.request(Method::GET, ["health", "state", "any"]);
        Ok(self.blocking(request, cursor).await?.unwrap_or_default())
    }

    pub async fn instances(&self, service: &str) -> Result<Vec<ServiceEntry>> {
        self.0.json(self.0.request(Method::GET, ["health", "service", service])).await
    }
}
