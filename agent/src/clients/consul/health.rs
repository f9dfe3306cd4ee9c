//! Consul's health checks. Consul silently omits what the token may not read.

use serde::Deserialize;

use super::{Consul, Cursor, Node, Registration, Result};
use crate::model::error::{ApiError, Fault};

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

    pub fn is_passing(self) -> bool {
        self == Self::Passing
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
    /// `ttl` for a command that Nomad runs in the container.
    #[serde(default)]
    pub r#type: String,
    /// Empty for a check of the node itself.
    #[serde(default, rename = "ServiceID")]
    pub service_id: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ServiceEntry {
    pub node: Node,
    pub service: Registration,
    /// The checks of the instance and of its node.
    pub checks: Vec<Check>,
}

impl ServiceEntry {
    pub fn host(&self) -> &str {
        if self.service.address.is_empty() { &self.node.address } else { &self.service.address }
    }
}

impl Consul {
    /// Whether the node is in the catalog, and passes its own checks.
    pub async fn is_alive(&self, node: &str) -> Result<bool> {
        let checks: Vec<CheckState> = self.0.get(["health", "node", node]).list().await?;
        let own: Vec<_> = checks.iter().filter(|it| it.service_id.is_empty()).collect();
        Ok(!own.is_empty() && own.iter().all(|it| it.status.is_passing()))
    }

    /// Watches the critical checks. A change to any other check may not wake the query.
    pub async fn watch_failing_checks(&self, cursor: &mut Cursor) -> Result<Vec<CheckState>> {
        self.blocking_list(self.0.get(["health", "state", "critical"]), cursor).await
    }

    /// Lists all checks. The answer is large, since each comes with its service's tags.
    pub async fn checks(&self) -> Result<(Vec<CheckState>, Cursor)> {
        let mut cursor = Cursor::default();
        Ok((self.blocking_list(self.0.get(["health", "state", "any"]), &mut cursor).await?, cursor))
    }

    /// Lists the service's instances, with a cursor at the service's latest change.
    pub async fn instances(&self, service: &str) -> Result<(Vec<ServiceEntry>, Cursor)> {
        let mut cursor = Cursor::default();
        match self.blocking_list(self.0.get(["health", "service", service]), &mut cursor).await {
            // Consul registers names, such as `..`, that no URL can ask for. Treat those as empty.
            Err(ApiError { fault: Fault::Refused { status, .. }, .. })
                if !status.is_server_error() =>
            {
                Ok((Vec::new(), cursor))
            }
            answer => Ok((answer?, cursor)),
        }
    }
}
