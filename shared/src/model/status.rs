//! What agents report to the hub: their own health, and the status of each intent.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::capacity::Capacity;
use super::intent::ObjectKey;
use super::{Generation, Version};
use crate::names::{AppId, ComponentName, HostPattern, SecretPath, displayed_as_serialized};

/// The state of an app, a secret, a tenant or a resource in one word. Its `message` gives the
/// reason.
///
/// The phases are ordered from best to worst. An app's phase is the worst of its clusters' and
/// components' phases.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    /// The newest revision is running, passes its probes and is routed. A task has finished, and a
    /// cron-task is scheduled. For a secret or a tenant, the clusters have applied it.
    Healthy,
    /// Nothing has started yet. The cluster has not received the revision, or a component is
    /// waiting for something that it needs, such as a dependency.
    Pending,
    /// The cluster is deploying it. The message says what it is waiting for.
    Progressing,
    /// The hub cannot tell, because the cluster's writer is not connected or cannot reach Nomad or
    /// Consul. The app may well be running.
    Unknown,
    /// It runs, but not fully as asked. For example, it was healthy and is now short of replicas, a
    /// cron-task's last run failed, or an override runs in its place.
    Degraded,
    /// A new revision or a secret's new value failed, and the cluster went back to the last one
    /// that worked.
    RolledBack,
    /// The revision failed and there is none to go back to, or the cluster refuses to run it. The
    /// message names the cause.
    Failed,
    /// It was deleted, and at least one cluster has not yet confirmed that it is gone.
    Deleting,
}

impl Phase {
    pub const ALL: [Self; 8] = [
        Self::Healthy,
        Self::Pending,
        Self::Progressing,
        Self::Unknown,
        Self::Degraded,
        Self::RolledBack,
        Self::Failed,
        Self::Deleting,
    ];
}

displayed_as_serialized!(Phase);

/// A phase and the reason for it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    pub phase: Phase,
    pub message: String,
}

impl Condition {
    /// A few lines of a terminal. Messages quote text from containers, which has no limit.
    const MAX_MESSAGE_BYTES: usize = 1024;

    pub fn new(phase: Phase, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message.len() > Self::MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(Self::MAX_MESSAGE_BYTES));
            message.push('…');
        }
        Self { phase, message }
    }

    /// Combines named parts into the worst phase, with the messages of the unhealthy parts, worst
    /// first. If all are healthy, it has all their messages.
    pub fn worst<N: fmt::Display>(parts: impl IntoIterator<Item = (N, Self)>) -> Option<Self> {
        let mut parts: Vec<_> = parts.into_iter().collect();
        parts.sort_by_key(|(_, part)| Reverse(part.phase));
        let phase = parts.first()?.1.phase;
        let mut bytes = 0;
        let reasons: Vec<_> = parts
            .iter()
            .filter(|(_, part)| part.phase == phase || part.phase != Phase::Healthy)
            .map(|(name, part)| format!("{name}: {}", part.message))
            // Stops after the first reason that `new` will truncate.
            .take_while(|reason| {
                let has_room = bytes <= Self::MAX_MESSAGE_BYTES;
                bytes += reason.len();
                has_room
            })
            .collect();
        Some(Self::new(phase, reasons.join("; ")))
    }
}

/// What a [`Status`] is about.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Subject {
    /// An object's state in Nomad and Consul, which the writer reports.
    Object(ObjectKey),
    /// An app's routes on one node, which each agent with an edge reports.
    Routes(AppId),
}

/// The status of one version of an intent. `Healthy` means fully applied; for a tombstone, that
/// nothing is left.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub version: Version,
    /// An app's revision number.
    pub revision: Option<u32>,
    pub condition: Condition,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub endpoints: Vec<Endpoint>,
    /// Set for a claim, unless the writer could not find out.
    pub resource: Option<Readiness>,
    /// For an app, the generation of each secret that it reads. The status applies to those values,
    /// and not to newer ones.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<SecretPath, Generation>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Readiness {
    /// It can be used, and its connection secret is written.
    pub ready: bool,
    /// It is what the intent asks for.
    pub synced: bool,
}

impl Status {
    pub fn new(version: Version, condition: Condition) -> Self {
        Self {
            version,
            revision: None,
            condition,
            endpoints: Vec::new(),
            resource: None,
            secrets: BTreeMap::new(),
        }
    }

    pub fn is_healthy_at(&self, version: Version) -> bool {
        self.version >= version && self.condition.phase == Phase::Healthy
    }
}

/// Where one port of one running instance can be reached from inside the cluster.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Endpoint {
    pub component: ComponentName,
    /// The port's name; in a `service-group`, the service's.
    pub name: String,
    /// `host:port`.
    pub address: String,
}

/// An agent's own state.
#[serde_with::skip_serializing_none]
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    /// Whether this agent has the cluster's writer lock.
    pub writer: bool,
    /// The hub uses this only from the writer.
    pub capacity: Option<Capacity>,
    /// The hub uses this only from the writer.
    pub inventory: Option<super::inventory::Inventory>,
    /// Whether this agent renders routes for a proxy.
    pub edge: bool,
    /// One of those proxies is Caddy, which has no rate limit and no circuit breaker.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub caddy: bool,
    /// What is wrong, by the part of the agent that found it. Empty when all is well.
    pub problems: BTreeMap<String, String>,
    /// Unmanaged services whose routes the edge refused. They do not count as the agent's problems.
    pub refused_services: Vec<RefusedService>,
    /// The hosts that unmanaged services ask for. Only the writer reports them.
    pub unmanaged_hosts: Vec<UnmanagedHost>,
}

/// A host that an unmanaged Consul service asks for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UnmanagedHost {
    pub host: HostPattern,
    pub service: String,
}

/// A service that the platform does not manage, and that the edge leaves out in whole or in part.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct RefusedService {
    pub service: String,
    pub reason: String,
}

impl RefusedService {
    /// Both texts come from the catalog, so they are cut to a few lines' worth.
    const MAX_CHARS: usize = 400;

    pub fn new(service: &str, reason: &str) -> Self {
        let cut = |text: &str| text.chars().take(Self::MAX_CHARS).collect();
        Self { service: cut(service), reason: cut(reason) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_is_as_bad_as_its_worst_part() {
        let whole = Condition::worst([
            ("web", Condition::new(Phase::Healthy, "running")),
            ("db", Condition::new(Phase::Progressing, "starting")),
            ("api", Condition::new(Phase::Failed, "exit code 1")),
        ]);
        assert_eq!(whole, Some(Condition::new(Phase::Failed, "api: exit code 1; db: starting")));
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let condition = Condition::new(Phase::Failed, "€".repeat(1000));
        assert_eq!(condition.message, "€".repeat(341) + "…");
    }
}
