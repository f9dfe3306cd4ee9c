//! One container or process.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AbsolutePath, ImageName, Mount, Probe, Stop, VariableName, is_default};
use crate::names::{
    EngineRole, HostPattern, SecretKey, SecretPath, TaskName, displayed_as_serialized,
};

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    #[serde_with(skip_apply)]
    pub name: TaskName,
    pub role: Role,
    #[serde_with(skip_apply)]
    pub runtime: Runtime,
    /// Replaces the image's entry point.
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<VariableName, Value>,
    pub resources: Resources,
    pub mounts: BTreeMap<AbsolutePath, Mount>,
    pub readiness: Option<Probe>,
    pub liveness: Option<Probe>,
    /// Extra time that the task gets to start, from a startup probe.
    pub startup_seconds: u32,
    pub stop: Stop,
}

/// When a task runs, relative to the others of its component.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// Runs to completion before the main tasks start.
    Init,
    /// Starts before the main tasks, and stops with them.
    Before,
    #[default]
    Main,
    /// Starts after the main tasks, and stops with them.
    After,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runtime {
    Docker(Image),
    Exec,
    RawExec,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    pub name: ImageName,
    #[serde(default, skip_serializing_if = "is_default")]
    pub always_pull: bool,
    /// A secret with the keys `username` and `password`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pull_secret: Option<SecretPath>,
}

/// A Nomad task driver.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Driver {
    Docker,
    Exec,
    RawExec,
}

/// What a variable or a file holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    /// An `Arc`, since a YAML alias can put one value in many places.
    Text(Arc<str>),
    Secret(SecretRef),
    Issued(Box<IssuedRef>),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretRef {
    pub path: SecretPath,
    pub key: SecretKey,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resources {
    pub cpu_mhz: u32,
    pub memory_mb: u32,
    /// What it may burst to, where that is more than it reserves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory_max_mb: Option<u32>,
}

impl Task {
    pub fn new(name: TaskName, runtime: Runtime) -> Self {
        Self {
            name,
            role: Role::Main,
            runtime,
            command: Vec::new(),
            args: Vec::new(),
            env: BTreeMap::new(),
            resources: Resources::default(),
            mounts: BTreeMap::new(),
            readiness: None,
            liveness: None,
            startup_seconds: 0,
            stop: Stop::default(),
        }
    }

    pub fn probes(&self) -> impl Iterator<Item = &Probe> {
        self.readiness.iter().chain(&self.liveness)
    }

    /// The values of its environment variables and mounted files.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        let files = self.mounts.values().flat_map(|mount| mount.source.files());
        self.env.values().chain(files.map(|(_, file)| &file.content))
    }

    /// The stored secrets that it reads.
    pub fn secrets(&self) -> BTreeSet<&SecretPath> {
        let read = self.values().filter_map(Value::secret).map(|secret| &secret.path);
        read.chain(self.pull_secret()).collect()
    }

    pub fn pull_secret(&self) -> Option<&SecretPath> {
        self.runtime.image()?.pull_secret.as_ref()
    }

    /// The Vault engines that issue dynamic secrets to it.
    pub fn issuers(&self) -> impl Iterator<Item = &Issuer> {
        self.values().filter_map(|value| match value {
            Value::Issued(issued) => Some(&issued.issuer),
            Value::Text(_) | Value::Secret(_) => None,
        })
    }

    pub fn needs_secrets(&self) -> bool {
        self.pull_secret().is_some() || self.values().any(Value::is_secret)
    }
}

impl Runtime {
    pub fn driver(&self) -> Driver {
        match self {
            Self::Docker(_) => Driver::Docker,
            Self::Exec => Driver::Exec,
            Self::RawExec => Driver::RawExec,
        }
    }

    pub fn image(&self) -> Option<&Image> {
        match self {
            Self::Docker(image) => Some(image),
            Self::Exec | Self::RawExec => None,
        }
    }
}

displayed_as_serialized!(Driver);

impl Value {
    pub fn secret(&self) -> Option<&SecretRef> {
        match self {
            Self::Secret(secret) => Some(secret),
            Self::Text(_) | Self::Issued(_) => None,
        }
    }

    /// Whether the value is fetched on the task's node, and so never appears in the job.
    pub fn is_secret(&self) -> bool {
        !matches!(self, Self::Text(_))
    }
}

/// Enough for a small server, and little enough that dozens fit on one node. Stored apps omit
/// values that equal these defaults, so the defaults must never change.
impl Default for Resources {
    fn default() -> Self {
        Self { cpu_mhz: 100, memory_mb: 128, memory_max_mb: None }
    }
}

/// One field of a dynamic secret, which a Vault engine issues to each task.
/// A task asks each issuer once, so its fields match.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IssuedRef {
    pub issuer: Issuer,
    pub key: SecretKey,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Issuer {
    /// Credentials under a lease, such as a database's user and password.
    Dynamic { role: EngineRole },
    /// A certificate and its key.
    Pki {
        role: EngineRole,
        common_name: HostPattern,
        #[serde(default, skip_serializing_if = "is_default")]
        alt_names: BTreeSet<HostPattern>,
        /// The Vault role's default TTL unless given.
        #[serde(default, skip_serializing_if = "is_default")]
        ttl_seconds: Option<u64>,
    },
}

impl Issuer {
    pub fn role(&self) -> &EngineRole {
        let (Self::Dynamic { role } | Self::Pki { role, .. }) = self;
        role
    }
}
