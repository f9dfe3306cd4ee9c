//! Checks. What the token may not read is left out in silence.

use reqwest::{Method, RequestBuilder};
use serde::Deserialize;

use super::{Consul, Cursor, Node, Registration, Result};
use crate::clients::{ApiError, Fault};

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    Passing,
    Warning,
    #[serde(other)]
    Critical,
}

impl CheckStatus {
    pub fn is_critical(self) -> bool {
        self == Self::Critical
    }
}

/// A check without its output, which changes all the time and can be long.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct CheckState {
    pub node: String,
    /// Empty for a check of the node itself.
    #[serde(rename = "ServiceID")]
    pub service_id: String,
    pub service_name: String,
    pub status: CheckStatus,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Check {
    pub name: String,
    pub status: CheckStatus,
    pub output: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ServiceEntry {
    pub node: Node,
    pub service: Registration,
    /// The instance's, and its node's.
    pub checks: Vec<Check>,
}

impl ServiceEntry {
    pub fn host(&self) -> &str {
        if self.service.address.is_empty() { &self.node.address } else { &self.service.address }
    }
}

impl Consul {
    fn health(&self, of: &str, which: &str) -> RequestBuilder {
        self.0.request(Method::GET, ["health", of, which])
    }

    pub async fn watch_checks(&self, cursor: &mut Cursor) -> Result<Vec<CheckState>> {
        self.blocking_list(self.health("state", "any"), cursor).await
    }

    pub async fn instances(&self, service: &str) -> Result<Vec<ServiceEntry>> {
        self.0.json(self.health("service", service)).await
    }

    /// The service's instances, each with its node's name. The cursor is at its latest change.
    pub async fn registrations(
        &self,
        service: &str,
    ) -> Result<(Vec<(String, Registration)>, Cursor)> {
        let mut cursor = Cursor::default();
        let entries: Vec<ServiceEntry> =
            match self.blocking_list(self.health("service", service), &mut cursor).await {
                // Consul takes names, such as `..`, that no URL can ask for.
                Err(ApiError { fault: Fault::Refused { status, .. }, .. })
                    if !status.is_server_error() =>
                {
                    Vec::new()
                }
                answer => answer?,
            };
        let instances = entries.into_iter().map(|ServiceEntry { node, service, checks }| {
            let was_failing = checks.iter().any(|check| check.status.is_critical());
            (node.name, Registration { was_failing, ..service })
        });
        Ok((instances.collect(), cursor))
    }
}
