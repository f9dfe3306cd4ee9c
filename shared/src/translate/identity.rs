//! Workload identity: each service and task logs in to Consul as its environment.
//!
//! Without one, Nomad registers a service with the node's own token, which no prefix limits.

use serde::Serialize;

use super::spec::{Job, Seconds};

/// The JWT audience that Consul's auth method accepts.
pub const CONSUL_AUDIENCE: &str = "consul.io";

/// The name by which Nomad finds a task's identity for Consul.
const CONSUL_IDENTITY: &str = "consul_default";

/// An identity is used only to log in, and Nomad renews it.
const TTL: Seconds = Seconds(3600);

/// A JWT that Nomad signs for a service or a task, and uses on its behalf.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Identity {
    /// `None` for a service, whose identity Nomad names itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<&'static str>,
    pub audience: [&'static str; 1],
    #[serde(rename = "TTL")]
    pub ttl: Seconds,
}

impl Identity {
    pub fn new(name: Option<&'static str>, audience: &'static str) -> Self {
        Self { name, audience: [audience], ttl: TTL }
    }
}

/// Has Nomad give the task its token, as `CONSUL_HTTP_TOKEN`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ConsulAccess {}

pub(super) fn add_identities(job: &mut Job) {
    let [group] = &mut job.task_groups;
    for service in &mut group.services {
        service.identity = Some(Identity::new(None, CONSUL_AUDIENCE));
    }
    for task in &mut group.tasks {
        task.consul = Some(ConsulAccess {});
        task.identities.push(Identity::new(Some(CONSUL_IDENTITY), CONSUL_AUDIENCE));
    }
}
