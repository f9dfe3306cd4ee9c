//! The nodes' addresses, and the ports that allocations hold on them.

use std::net::SocketAddr;
use std::time::Duration;

use nomadpaas_shared::names::Namespace;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::capacity::RESOURCES;
use super::{DeploymentStatus, Nomad, Result};
use crate::clients::call::Call;
use crate::clients::http::TIMEOUT;
use crate::clients::json_stream::JsonStream;
use crate::clients::or_default;

/// How long a blocking query waits. A hung query or a restore is noticed within this time.
const WAIT: Duration = Duration::from_secs(20);

/// Nomad keeps hours of finished allocations, which would be most of the answer.
const UNFINISHED: &str = r#"ClientStatus != "complete" and ClientStatus != "failed""#;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct NodeAddress {
    #[serde(rename = "ID")]
    pub id: String,
    pub address: String,
}

/// The fields of an allocation that the firewall and the edge need: its owner, state and ports.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NetworkAllocation {
    #[serde(rename = "ID")]
    pub id: String,
    pub namespace: String,
    #[serde(rename = "JobID")]
    pub job: String,
    #[serde(rename = "NodeID")]
    pub node_id: String,
    pub node_name: String,
    job_type: String,
    desired_status: String,
    client_status: String,
    deployment_status: Option<DeploymentStatus>,
    #[serde(deserialize_with = "or_default")]
    allocated_resources: Resources,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Resources {
    pub shared: Shared,
}

#[serde_with::apply(Vec => #[serde(deserialize_with = "or_default")])]
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Shared {
    networks: Vec<Network>,
    pub ports: Vec<HostPort>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Network {
    mode: String,
    #[serde(deserialize_with = "or_default")]
    pub reserved_ports: Vec<HostPort>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct HostPort {
    pub label: String,
    pub value: u16,
    #[serde(rename = "HostIP")]
    pub host_ip: String,
}

impl HostPort {
    pub fn socket(&self) -> Option<SocketAddr> {
        Some(SocketAddr::new(self.host_ip.parse().ok()?, self.value))
    }
}

impl NetworkAllocation {
    pub fn ports(&self) -> &[HostPort] {
        &self.allocated_resources.shared.ports
    }

    /// Whether `port` is a static port, whose number the job chose.
    pub fn has_reserved(&self, port: &HostPort) -> bool {
        let networks = self.allocated_resources.shared.networks.iter();
        networks.flat_map(|it| &it.reserved_ports).any(|it| it.label == port.label)
    }

    pub fn is_bridged(&self) -> bool {
        self.allocated_resources.shared.networks.iter().any(|it| it.mode == "bridge")
    }

    pub fn is_wanted(&self) -> bool {
        self.desired_status == "run"
    }

    /// Whether it runs, is meant to, and passed its checks when it was deployed.
    pub fn is_healthy(&self) -> bool {
        let has_passed = match &self.deployment_status {
            Some(status) => status.healthy == Some(true),
            // Before Nomad 1.11, a system job has no deployments.
            None => self.job_type == "system",
        };
        self.is_wanted() && self.client_status == "running" && has_passed
    }

    /// Nomad has given up on its node, where it may still be running.
    pub fn is_lost(&self) -> bool {
        self.client_status == "lost"
    }
}

impl Nomad {
    pub async fn watch_node_addresses(&self, index: &mut u64) -> Result<Vec<NodeAddress>> {
        self.watch_list(self.get(["nodes"]), index).await
    }

    /// The unfinished allocations of every namespace whose jobs the token may read.
    pub async fn watch_allocations(&self, index: &mut u64) -> Result<Vec<NetworkAllocation>> {
        self.watch_list(self.filtered_allocations(UNFINISHED).query(&RESOURCES), index).await
    }

    /// Fails unless the token may read allocations in every namespace. Nomad silently filters a
    /// list of all namespaces, so this asks for the platform's own, which Nomad would refuse.
    pub async fn check_sees_all_allocations(&self) -> Result<()> {
        let namespace = Namespace::of_platform();
        let query = [("namespace", namespace.as_str()), ("per_page", "1")];
        self.get(["allocations"]).query(&query).done().await
    }

    /// A blocking query for a list. A failure sets `index` to 0, so that the next query answers at
    /// once.
    async fn watch_list<T: DeserializeOwned>(
        &self,
        request: Call<'_>,
        index: &mut u64,
    ) -> Result<Vec<T>> {
        let (from, wait) = (std::mem::take(index), format!("{}s", WAIT.as_secs()));
        let request = request.query(&[("index", from.to_string()), ("wait", wait)]);
        let response = request.timeout(WAIT + TIMEOUT).success().await?;
        let reached = response.headers().get("x-nomad-index");
        let reached = reached.and_then(|it| it.to_str().ok()?.parse().ok()).unwrap_or(0);
        let items = JsonStream::new(&self.http, response).collect().await?;
        *index = reached.max(1);
        Ok(items)
    }
}
