//! Passing the status of one replica's agents to another replica.
//!
//! A [`StatusDiffer`] compares snapshots, so a slow listener gets the newest state and no backlog.
//! A [`Mirror`] enters each agent in its own fleet as an ordinary session, which is not passed on.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use imbl::OrdMap;
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::{ClusterName, NodeName};
use nomadpaas_shared::tls::Pin;
use nomadpaas_shared::wire::Report;
use quinn::Connection;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use uuid::Uuid;

use super::session::weight;
use super::{Agent, AgentRoute, ClusterSessions, Fleet, FleetSessions, Instance, Session};
use crate::model::{AgentId, Validity, differences};
use crate::rules::readiness::TIME_TO_MOVE;

/// The most bytes of statuses in one update, which then fits in a frame however it is escaped.
const MAX_WEIGHT: usize = 1 << 20;

/// How and when an agent's connection began.
#[derive(Clone, Copy)]
pub struct Arrival {
    at: Instant,
    is_direct: bool,
}

impl Arrival {
    pub fn direct() -> Self {
        Self { at: Instant::now(), is_direct: true }
    }

    /// Whether `other` replaces this connection. An agent has one at a time, so the later one wins.
    pub fn yields_to(self, other: Self) -> bool {
        other.is_direct || self.at <= other.at
    }
}

/// A change to one agent's session, as sent to another replica.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SessionUpdate {
    /// `age` tells which of an agent's two connections is the later, whatever the clocks say.
    #[serde(rename = "came")]
    Connected {
        cluster: (ClusterName, Uuid),
        node: NodeName,
        key: Pin,
        version: String,
        age: Duration,
        #[serde(skip_serializing_if = "Option::is_none")]
        instance: Option<Instance>,
    },
    #[serde(rename = "said")]
    Reported(Report),
    #[serde(rename = "holds")]
    Certificate {
        start: DateTime<Utc>,
        end: DateTime<Utc>,
    },
    Refused(ObjectKey, Version, String),
    #[serde(rename = "went")]
    Disconnected,
}

pub struct StatusDiffer {
    told: FleetSessions,
    listened: Instant,
}

impl StatusDiffer {
    pub fn new() -> Self {
        Self { told: FleetSessions::default(), listened: Instant::now() }
    }

    /// What has changed among this replica's own agents since the last call.
    pub fn news(&mut self, now: FleetSessions) -> Vec<(u64, SessionUpdate)> {
        let (told, mut news) = (mem::replace(&mut self.told, now), Vec::new());
        for (id, old, new) in differences(&told.0, &self.told.0) {
            let (old, name) = (own_agents(old), new.map(|presence| &presence.name));
            let new = own_agents(new);
            let gone = old.keys().filter(|session| !new.contains_key(session));
            news.extend(gone.map(|session| (*session, SessionUpdate::Disconnected)));
            for (session, (key, agent)) in new {
                let before = old.get(&session).map(|(_, agent)| *agent);
                if let (None, Some(name)) = (before, name) {
                    let (node, version) = (agent.node.clone(), agent.version.clone());
                    let (cluster, age) = ((name.clone(), *id), agent.arrival.at.elapsed());
                    let instance = agent.instance.clone();
                    let update =
                        SessionUpdate::Connected { cluster, node, key, version, age, instance };
                    news.push((session, update));
                }
                news.extend(changes(before, agent).into_iter().map(|it| (session, it)));
            }
        }
        news
    }

    /// The sessions that have been heard from since the last call.
    pub fn heard(&mut self) -> Vec<u64> {
        let since = mem::replace(&mut self.listened, Instant::now());
        let agents = self.told.0.values().flat_map(|presence| presence.agents.values());
        let heard =
            agents.filter(|it| it.arrival.is_direct && it.heartbeat.last().instant >= since);
        heard.map(|agent| agent.session).collect()
    }
}

fn own_agents(presence: Option<&Arc<ClusterSessions>>) -> BTreeMap<u64, (Pin, &Agent)> {
    let agents = presence.into_iter().flat_map(|presence| &presence.agents);
    let own = agents.filter(|(_, agent)| agent.arrival.is_direct);
    own.map(|(key, agent)| (agent.session, (*key, agent.as_ref()))).collect()
}

fn changes(old: Option<&Agent>, new: &Agent) -> Vec<SessionUpdate> {
    let (no_statuses, no_refusals) = (OrdMap::new(), OrdMap::new());
    let (mut news, mut report, mut load) = (Vec::new(), Report::default(), 0);
    let statuses = old.map_or(&no_statuses, |old| &old.statuses);
    for (subject, _, status) in differences(statuses, &new.statuses) {
        let status = status.map(|status| status.as_ref().clone());
        let added = status.as_ref().map_or(size_of_val(subject), weight);
        if load + added > MAX_WEIGHT {
            news.push(SessionUpdate::Reported(mem::take(&mut report)));
            load = 0;
        }
        load += added;
        report.statuses.push((subject.clone(), status));
    }
    if report != Report::default() {
        news.push(SessionUpdate::Reported(report));
    }
    // Health goes after the statuses, so that an agent is never seen as a writer with no statuses.
    if old.is_none_or(|old| old.health != new.health) {
        let health = Some(new.health.as_ref().clone());
        news.push(SessionUpdate::Reported(Report { health, statuses: Vec::new() }));
    }
    if let Some(Validity { start, end }) = new.validity
        && old.is_none_or(|old| old.validity != new.validity)
    {
        news.push(SessionUpdate::Certificate { start, end });
    }
    let refusals = differences(old.map_or(&no_refusals, |old| &old.refusals), &new.refusals);
    news.extend(refusals.filter_map(|(key, _, refusal)| {
        refusal
            .map(|(version, reason)| SessionUpdate::Refused(key.clone(), *version, reason.clone()))
    }));
    news
}

/// The agents of one other replica, which leave the fleet when this is dropped.
pub struct Mirror<'a> {
    fleet: &'a Fleet,
    /// To that replica, for requests.
    connection: Option<Connection>,
    sessions: BTreeMap<u64, Session<'a>>,
}

impl<'a> Mirror<'a> {
    pub fn new(fleet: &'a Fleet, connection: Option<Connection>) -> Self {
        Self { fleet, connection, sessions: BTreeMap::new() }
    }

    pub fn take(&mut self, id: u64, news: SessionUpdate) {
        match (news, self.sessions.get(&id)) {
            (SessionUpdate::Connected { cluster, node, key, version, age, instance }, _) => {
                let (cluster, cluster_id) = cluster;
                let at = Instant::now().checked_sub(age).unwrap_or(self.fleet.started);
                let agent = AgentId { cluster, cluster_id, node, key };
                let session =
                    self.fleet.enter(&agent, version, instance, Arrival { at, is_direct: false });
                if let Some(replica) = self.connection.clone() {
                    session.attach(AgentRoute::Relayed { replica, cluster: cluster_id });
                }
                self.sessions.insert(id, session);
            }
            // It fails if the agent has reconnected, or its own replica is about to cut it off.
            (SessionUpdate::Reported(report), Some(session)) => drop(session.report(report)),
            (SessionUpdate::Certificate { start, end }, Some(it)) => {
                it.set_validity(Validity { start, end });
            }
            (SessionUpdate::Refused(key, version, reason), Some(it)) => {
                it.refused(key, version, reason);
            }
            (SessionUpdate::Disconnected, _) | (_, None) => drop(self.sessions.remove(&id)),
        }
    }
}

impl Drop for Mirror<'_> {
    fn drop(&mut self) {
        for session in mem::take(&mut self.sessions).into_values() {
            session.end_with_grace(TIME_TO_MOVE);
        }
    }
}

impl Fleet {
    /// While the returned guard lives, silence does not make a cluster offline: its agents may be
    /// at a replica that this one cannot reach.
    pub fn partition(&self) -> impl Send + use<> {
        Arc::clone(&self.partitions)
    }

    /// The connection of a cluster's writer, if this replica has it.
    pub fn direct_connection(&self, cluster: Uuid) -> Option<Connection> {
        match self.presences.borrow().get(cluster)?.writer()?.route.as_ref()? {
            AgentRoute::Direct(connection) => Some(connection.clone()),
            AgentRoute::Relayed { .. } => None,
        }
    }
}
