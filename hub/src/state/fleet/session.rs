//! One connection's entry in the fleet.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use imbl::OrdMap;
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Endpoint, Phase, Status, Subject};
use nomadpaas_shared::tls::Pin;
use nomadpaas_shared::wire::Report;
use tokio::time::Instant;
use uuid::Uuid;

use super::clones::{self, Instance};
use super::presence::{Heartbeat, Moment};
use super::replication::Arrival;
use super::{Agent, AgentRoute, ClusterSessions, Fleet, FleetSessions};
use crate::model::{AgentId, Validity};

/// The most bytes of statuses kept for one agent: two ordinary ones for each object that fits in a
/// digest. More can only come from a broken agent.
const MAX_WEIGHT: usize = 64 << 20;

/// Dropping it removes the agent from the fleet.
pub struct Session<'a> {
    fleet: &'a Fleet,
    cluster: Uuid,
    key: Pin,
    id: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    #[error("another connection with this agent's certificate has taken over")]
    Replaced,
    #[error("the agent's statuses come to more than {} MiB", MAX_WEIGHT >> 20)]
    Flooded,
}

impl Fleet {
    /// Starts a session for `agent`, in place of any earlier one.
    #[cfg(test)]
    pub fn connect(&self, agent: &AgentId, version: String) -> Session<'_> {
        self.enter(agent, version, None, Arrival::direct())
    }

    /// Adds a session. One that began before the agent's current one is replaced from the start.
    pub(super) fn enter(
        &self,
        agent: &AgentId,
        version: String,
        instance: Option<Instance>,
        arrival: Arrival,
    ) -> Session<'_> {
        let session = self.sessions.fetch_add(1, Ordering::Relaxed);
        let incoming = instance.as_ref().map(|it| it.id);
        let entry = Agent {
            session,
            instance,
            arrival,
            route: None,
            validity: None,
            node: agent.node.clone(),
            version,
            heartbeat: Heartbeat::start(),
            health: Arc::default(),
            statuses: OrdMap::new(),
            weight: 0,
            refusals: OrdMap::new(),
        };
        let blank = || {
            let (name, (agents, edges, processes)) = (agent.cluster.clone(), Default::default());
            Arc::new(ClusterSessions { name, agents, last_disconnect: None, edges, processes })
        };
        self.presences.send_modify(|FleetSessions(all)| {
            let presence = Arc::make_mut(all.entry(agent.cluster_id).or_insert_with(blank));
            if presence.agents.get(&agent.key).is_none_or(|it| it.arrival.yields_to(arrival)) {
                let replaced = presence.agents.insert(agent.key, Arc::new(entry));
                if let Some(incoming) = incoming {
                    let present = replaced.and_then(|it| Some(it.instance.as_ref()?.id));
                    presence.processes.entry(agent.key).or_default().note(incoming, present);
                    presence.agents.remove(&clones::alias(incoming));
                }
            }
        });
        Session { fleet: self, cluster: agent.cluster_id, key: agent.key, id: session }
    }
}

impl Session<'_> {
    pub fn report(&self, Report { health, statuses }: Report) -> Result<(), SessionError> {
        self.agent(&self.fleet.presences.borrow()).ok_or(SessionError::Replaced)?.heartbeat.beat();
        if health.is_none() && statuses.is_empty() {
            return Ok(());
        }
        let weight = self.edit_presence(|presence| {
            let agent = Arc::make_mut(presence.agents.get_mut(&self.key)?);
            if let Some(health) = health {
                if health.edge {
                    presence.edges.insert(agent.node.clone());
                } else if !health.problems.contains_key(clones::PROBLEM) {
                    presence.edges.remove(&agent.node);
                }
                agent.health = Arc::new(health);
            }
            for (subject, status) in statuses {
                agent.weight += status.as_ref().map_or(0, weight);
                let replaced = match status {
                    Some(status) => agent.statuses.insert(subject, Arc::new(status)),
                    None => agent.statuses.remove(&subject),
                };
                agent.weight -= replaced.as_deref().map_or(0, weight);
            }
            Some(agent.weight)
        });
        match weight {
            None => Err(SessionError::Replaced),
            Some(..=MAX_WEIGHT) => Ok(()),
            Some(_) => Err(SessionError::Flooded),
        }
    }

    /// Sets the connection over which the hub sends requests to this agent.
    pub fn attach(&self, route: AgentRoute) {
        self.edit(|agent| agent.route = Some(route));
    }

    /// Ends the session through no fault of the agent, whose silence counts only after `grace`.
    pub(super) fn end_with_grace(self, grace: Duration) {
        self.edit_presence(|presence| {
            let instant = Instant::now() + grace;
            presence.last_disconnect =
                presence.last_heard().map(|heard| Moment { instant, ..heard });
            presence.agents.remove(&self.key)
        });
    }

    pub fn set_validity(&self, validity: Validity) {
        let known = self.agent(&self.fleet.presences.borrow()).and_then(|it| it.validity);
        if known != Some(validity) {
            self.edit(|agent| agent.validity = Some(validity));
        }
    }

    pub fn refused(&self, key: ObjectKey, version: Version, reason: String) {
        let reason = Condition::new(Phase::Failed, reason).message;
        self.edit(|agent| drop(agent.refusals.insert(key, (version, reason))));
    }

    fn edit(&self, change: impl FnOnce(&mut Agent)) {
        self.edit_presence(|presence| {
            presence.agents.get_mut(&self.key).map(Arc::make_mut).map(change)
        });
    }

    /// Does nothing for a session that has been replaced.
    fn edit_presence<T>(
        &self,
        change: impl FnOnce(&mut ClusterSessions) -> Option<T>,
    ) -> Option<T> {
        let mut outcome = None;
        self.fleet.presences.send_if_modified(|presences| {
            if self.agent(presences).is_some() {
                outcome = presences.0.get_mut(&self.cluster).map(Arc::make_mut).and_then(change);
            }
            outcome.is_some()
        });
        outcome
    }

    fn agent<'p>(&self, presences: &'p FleetSessions) -> Option<&'p Arc<Agent>> {
        presences.get(self.cluster)?.agents.get(&self.key).filter(|agent| agent.session == self.id)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.edit_presence(|presence| {
            presence.last_disconnect = presence.last_heard();
            presence.agents.remove(&self.key)
        });
    }
}

pub(super) fn weight(status: &Status) -> usize {
    let endpoint = |it: &Endpoint| size_of::<Endpoint>() + it.name.len() + it.address.len();
    let endpoints: usize = status.endpoints.iter().map(endpoint).sum();
    2 * size_of::<(Subject, Status)>() + status.condition.message.capacity() + endpoints
}
