//! A component: what becomes one Nomad job.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{
    Claim, Cron, Driver, Ingress, Mesh, Metadata, Mount, Placement, Port, Protocol, Scale, Source,
    Task, TimeZone, UpdateStrategy, is_default,
};
use crate::names::{AppName, ClusterName, ComponentName, Hostname, SecretPath};

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Component {
    #[serde_with(skip_apply)]
    pub name: ComponentName,
    #[serde_with(skip_apply)]
    pub kind: Kind,
    pub target_clusters: BTreeSet<ClusterName>,
    pub depends_on: BTreeSet<ComponentName>,
    /// The tasks run together on one node and share its ports. The main task comes first.
    #[serde_with(skip_apply)]
    pub tasks: Vec<Task>,
    /// The main port comes first. Every port that an ingress or a probe uses is here.
    pub ports: Vec<Port>,
    pub ingresses: Vec<Ingress>,
    pub scale: Scale,
    pub update: UpdateStrategy,
    pub placement: Placement,
    pub host_aliases: BTreeSet<(Hostname, IpAddr)>,
    pub metadata: Metadata,
    pub mesh: Option<Mesh>,
    /// The claims whose connection secrets it reads.
    pub bindings: BTreeSet<AppName>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Webservice,
    Worker,
    ServiceGroup,
    Daemon,
    Task(Retry),
    CronTask(Schedule, Retry),
    Resource(Box<Claim>),
}

/// How a `task` or a `cron-task` is retried after a failed run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    pub attempts: u32,
    /// Restart in the same allocation instead of a new one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_place: bool,
}

#[serde_with::apply(bool => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    pub cron: Cron,
    /// UTC unless given.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_zone: Option<TimeZone>,
    pub forbid_overlap: bool,
    pub suspended: bool,
}

impl Kind {
    /// The `type` that a file gives.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Webservice => "webservice",
            Self::Worker => "worker",
            Self::ServiceGroup => "service-group",
            Self::Daemon => "daemon",
            Self::Task(_) => "task",
            Self::CronTask(..) => "cron-task",
            Self::Resource(_) => "resource",
        }
    }

    /// Whether it runs to completion.
    pub fn is_batch(&self) -> bool {
        match self {
            Self::Resource(claim) => claim.module().is_some(),
            _ => matches!(self, Self::Task(_) | Self::CronTask(..)),
        }
    }
}

impl Component {
    pub fn drivers(&self) -> BTreeSet<Driver> {
        self.tasks.iter().map(|task| task.runtime.driver()).collect()
    }

    /// Whether it has a network of its own. Otherwise it shares the node's.
    pub fn is_containerized(&self) -> bool {
        self.tasks.iter().all(|task| task.runtime.driver() == Driver::Docker)
    }

    /// The stored secrets that it reads.
    pub fn secrets(&self) -> BTreeSet<&SecretPath> {
        self.tasks.iter().flat_map(Task::secrets).collect()
    }

    pub fn needs_secrets(&self) -> bool {
        self.tasks.iter().any(Task::needs_secrets)
    }

    pub fn needs_mesh(&self) -> bool {
        self.mesh.is_some()
    }

    /// The paths of the node that it mounts: absolute, with no `.` or `..` in them.
    pub fn host_paths(&self) -> Vec<&str> {
        let paths = self.mounts().filter_map(|mount| match &mount.source {
            Source::HostPath { path, .. } => Some(path.as_str()),
            _ => None,
        });
        paths.collect()
    }

    /// Whether it mounts something that outlives its containers and cannot leave the cluster.
    pub fn has_volumes(&self) -> bool {
        self.mounts().any(|mount| {
            matches!(
                mount.source,
                Source::Host { .. } | Source::Csi { .. } | Source::HostPath { .. }
            )
        })
    }

    pub fn mounts(&self) -> impl Iterator<Item = &Mount> {
        self.tasks.iter().flat_map(|task| task.mounts.values())
    }

    pub fn tcp_port(&self, number: u16) -> Option<&Port> {
        self.ports.iter().find(|port| port.number == number && port.protocol == Protocol::Tcp)
    }
}
