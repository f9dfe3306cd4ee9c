//! Health probes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::is_default;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    pub action: ProbeAction,
    #[serde(default, skip_serializing_if = "is_default")]
    pub initial_delay_seconds: u32,
    pub period_seconds: u32,
    pub timeout_seconds: u32,
    pub success_threshold: u32,
    pub failure_threshold: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ProbeAction {
    Http {
        port: u16,
        path: String,
        #[serde(default, skip_serializing_if = "is_default")]
        https: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        headers: BTreeMap<String, Vec<String>>,
    },
    Tcp {
        port: u16,
    },
    Grpc {
        port: u16,
        #[serde(default, skip_serializing_if = "is_default")]
        service: Option<String>,
    },
    Exec {
        command: Vec<String>,
    },
}

impl Probe {
    pub fn port(&self) -> Option<u16> {
        match self.action {
            ProbeAction::Http { port, .. }
            | ProbeAction::Tcp { port }
            | ProbeAction::Grpc { port, .. } => Some(port),
            ProbeAction::Exec { .. } => None,
        }
    }
}
