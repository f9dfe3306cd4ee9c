//! A group's network and its Consul services.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Seconds;
use crate::model::app::ImageName;
use crate::names::{PortName, ServiceName};
use crate::translate::identity::Identity;

#[serde_with::apply(Vec => #[serde(skip_serializing_if = "Vec::is_empty")])]
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Network {
    pub mode: &'static str,
    pub reserved_ports: Vec<PortMapping>,
    pub dynamic_ports: Vec<PortMapping>,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct PortMapping {
    pub label: PortName,
    /// The node's port.
    pub value: Option<u16>,
    /// The port inside the allocation's own network.
    pub to: Option<u16>,
}

#[serde_with::skip_serializing_none]
#[serde_with::apply(Vec => #[serde(skip_serializing_if = "Vec::is_empty")])]
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Service {
    pub name: ServiceName,
    pub provider: &'static str,
    pub identity: Option<Identity>,
    pub port_label: Option<PortName>,
    pub tags: Vec<String>,
    pub checks: Vec<Check>,
    pub connect: Option<Connect>,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Check {
    pub name: String,
    #[serde(flatten)]
    pub kind: CheckKind,
    pub port_label: Option<PortName>,
    pub interval: Seconds,
    pub timeout: Seconds,
    pub initial_status: Option<&'static str>,
    pub success_before_passing: Option<u32>,
    pub failures_before_critical: Option<u32>,
    pub check_restart: Option<CheckRestart>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "Type", rename_all = "lowercase", rename_all_fields = "PascalCase")]
pub enum CheckKind {
    Tcp,
    Http {
        path: String,
        protocol: &'static str,
        #[serde(rename = "TLSSkipVerify", skip_serializing_if = "std::ops::Not::not")]
        tls_skip_verify: bool,
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        header: BTreeMap<String, Vec<String>>,
    },
    Grpc {
        #[serde(rename = "GRPCService")]
        #[serde(skip_serializing_if = "Option::is_none")]
        service: Option<String>,
    },
    Script {
        task_name: String,
        command: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        args: Vec<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct CheckRestart {
    pub limit: u32,
    pub grace: Seconds,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Connect {
    pub sidecar_service: SidecarService,
    /// What differs from the Envoy task that Nomad adds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sidecar_task: Option<SidecarTask>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct SidecarTask {
    pub config: SidecarConfig,
}

/// For the Docker driver.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SidecarConfig {
    pub image: ImageName,
    pub entrypoint: [&'static str; 3],
    pub args: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct SidecarService {
    pub tags: [&'static str; 1],
    #[serde(rename = "DisableDefaultTCPCheck", skip_serializing_if = "std::ops::Not::not")]
    pub disable_default_tcp_check: bool,
    pub proxy: Proxy,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Proxy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_service_port: Option<u16>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub upstreams: Vec<MeshUpstream>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct MeshUpstream {
    pub destination_name: ServiceName,
    pub local_bind_port: u16,
}
