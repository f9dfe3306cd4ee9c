//! A task and its driver's configuration.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Seconds, VolumeMount};
use crate::model::app::{Driver, ImageName, Signal};
use crate::translate::identity::{ConsulAccess, Identity};

#[serde_with::skip_serializing_none]
#[serde_with::apply(Vec => #[serde(skip_serializing_if = "Vec::is_empty")])]
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Task {
    pub name: String,
    pub driver: Driver,
    pub lifecycle: Option<Lifecycle>,
    pub config: Config,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub meta: BTreeMap<&'static str, String>,
    pub kill_timeout: Seconds,
    pub kill_signal: Option<Signal>,
    pub resources: Resources,
    pub volume_mounts: Vec<VolumeMount>,
    pub templates: Vec<Template>,
    pub vault: Option<Vault>,
    pub consul: Option<ConsulAccess>,
    pub identities: Vec<Identity>,
    pub secrets: Vec<Secret>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Lifecycle {
    pub hook: &'static str,
    pub sidecar: bool,
}

/// Drivers read this as HCL in JSON form: keys are in snake case, and a block is a list.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Config {
    Docker(DockerConfig),
    Process {
        command: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        args: Vec<String>,
    },
}

#[serde_with::skip_serializing_none]
#[serde_with::apply(Vec => #[serde(skip_serializing_if = "Vec::is_empty")])]
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct DockerConfig {
    pub image: ImageName,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub force_pull: bool,
    pub auth: Option<[DockerAuth; 1]>,
    pub entrypoint: Vec<String>,
    pub args: Vec<String>,
    pub extra_hosts: Vec<String>,
    pub network_mode: Option<&'static str>,
    pub volumes: Vec<String>,
    pub mount: Vec<DockerMount>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct DockerAuth {
    pub username: String,
    pub password: String,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum DockerMount {
    Tmpfs {
        target: String,
    },
    Bind {
        source: String,
        target: String,
        readonly: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        bind_options: Option<[BindOptions; 1]>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct BindOptions {
    pub propagation: &'static str,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Resources {
    #[serde(rename = "CPU")]
    pub cpu: u32,
    #[serde(rename = "MemoryMB")]
    pub memory_mb: u32,
    #[serde(rename = "MemoryMaxMB")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_max_mb: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Template {
    pub dest_path: String,
    pub embedded_tmpl: String,
    pub envvars: bool,
    pub perms: String,
    /// Nomad renders it when the task starts, and does not watch what it reads.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub once: bool,
}

/// Logs in for the task's templates. The task itself never sees the token.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Vault {
    pub role: String,
    pub env: bool,
    pub disable_file: bool,
    pub change_mode: &'static str,
}

/// Values that the driver's configuration names as `${secret.NAME.KEY}`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Secret {
    pub name: &'static str,
    pub provider: &'static str,
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<SecretConfig>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SecretConfig {
    pub engine: &'static str,
}

impl Template {
    /// A template whose `KEY=value` lines become the task's environment variables.
    pub(crate) fn variables(embedded_tmpl: String) -> Self {
        let (dest_path, perms) = ("secrets/variables.env".to_owned(), "600".to_owned());
        Self { dest_path, embedded_tmpl, envvars: true, perms, once: false }
    }
}
