//! Host and CSI volumes.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Constraint;
use crate::model::app::CsiAccess;
use crate::names::Namespace;

/// A dynamic host volume: the object that goes under `"Volume"`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct HostVolume {
    pub name: String,
    pub namespace: Namespace,
    /// Nomad picks a node unless this is set. One component's volumes must share a node.
    #[serde(rename = "NodeID")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_id: Option<String>,
    #[serde(rename = "PluginID")]
    pub plugin_id: &'static str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<&'static str, &'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub constraints: Vec<Constraint>,
    pub requested_capabilities: [Capability; 1],
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Capability {
    pub access_mode: CsiAccess,
    pub attachment_mode: &'static str,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct VolumeRequest {
    pub name: String,
    pub r#type: &'static str,
    pub source: String,
    pub read_only: bool,
    #[serde(flatten)]
    pub capability: Capability,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct VolumeMount {
    pub volume: String,
    pub destination: String,
    pub read_only: bool,
}
