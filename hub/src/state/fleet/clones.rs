//! Tells a clone, which is a second machine with an agent's key, from an agent that has restarted.
//!
//! Each agent process picks a random id, and one that has ended never connects again. So a process
//! that comes back after another has taken its place shows that both are running. The hub keeps the
//! one that it saw first, which is most likely the original.

use std::collections::BTreeMap;
use std::sync::Arc;

use nomadpaas_shared::model::status::Health;
use nomadpaas_shared::tls::Pin;
use nomadpaas_shared::wire::Report;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use uuid::Uuid;

use super::replication::Arrival;
use super::{ClusterSessions, Fleet, Session};
use crate::model::AgentId;

/// The key in `Health::problems` under which a refused clone is explained.
pub(super) const PROBLEM: &str = "clone";

/// Processes remembered for each agent: enough for an image that a whole rack was started from.
const REMEMBERED: usize = 64;

/// One process of an agent.
#[derive(Clone, Serialize, Deserialize)]
pub struct Instance {
    pub id: Uuid,
    /// Where it connects from.
    pub address: String,
}

/// The processes that have connected as one agent, in the order in which they were first seen.
#[derive(Clone, Default)]
pub(super) struct Processes(Vec<Seen>);

#[derive(Clone)]
struct Seen {
    id: Uuid,
    /// A known clone yields even to a newer process, so it stays out when the original restarts.
    is_clone: bool,
}

impl Processes {
    /// Notes that `incoming` has taken the place of `present`.
    pub fn note(&mut self, incoming: Uuid, present: Option<Uuid>) {
        let Some(known) = self.position(incoming) else {
            if self.0.len() == REMEMBERED {
                let oldest = self.0.iter().position(|it| Some(it.id) != present);
                self.0.remove(oldest.unwrap_or_default());
            }
            return self.0.push(Seen { id: incoming, is_clone: false });
        };
        let replaced = present.and_then(|id| self.position(id));
        if let Some(replaced) = replaced.filter(|it| *it != known) {
            self.0[replaced].is_clone = true;
        }
        self.0[known].is_clone = false;
    }

    /// Whether `incoming` has to stay out while `present` is connected.
    fn excludes(&self, incoming: Uuid, present: Uuid) -> bool {
        self.position(incoming).filter(|_| incoming != present).is_some_and(|known| {
            self.0[known].is_clone || self.position(present).is_some_and(|it| it < known)
        })
    }

    fn position(&self, id: Uuid) -> Option<usize> {
        self.0.iter().position(|it| it.id == id)
    }
}

pub struct Refused<'a> {
    pub reason: String,
    /// False if the fleet showed this clone already.
    pub is_news: bool,
    /// For as long as this lives, every replica lists the clone as an agent with that problem.
    pub shown: Session<'a>,
}

/// The stand-in key that a refused clone is listed under, so that it does not replace the original.
pub(super) fn alias(instance: Uuid) -> Pin {
    Pin::of_public_key(instance.as_bytes())
}

impl Fleet {
    /// Starts a session for `agent` in place of any earlier one, unless it is a clone.
    pub fn arrive(
        &self,
        agent: &AgentId,
        version: &str,
        instance: Option<Instance>,
    ) -> Result<Session<'_>, Refused<'_>> {
        let presence = self.presences.borrow().0.get(&agent.cluster_id).map(Arc::clone);
        let conflict =
            presence.as_deref().zip(instance.as_ref()).and_then(|(presence, incoming)| {
                let is_news = !presence.agents.contains_key(&alias(incoming.id));
                Some((incoming.id, presence.refusal(agent.key, incoming)?, is_news))
            });
        drop(presence);
        let Some((incoming, reason, is_news)) = conflict else {
            return Ok(self.enter(agent, version.to_owned(), instance, Arrival::direct()));
        };
        let listed = AgentId { key: alias(incoming), ..agent.clone() };
        let shown = self.enter(&listed, version.to_owned(), None, Arrival::direct());
        let problems = BTreeMap::from([(PROBLEM.to_owned(), reason.clone())]);
        let health = Some(Health { problems, ..Health::default() });
        // It fails only if the clone has dialled again already.
        let _ = shown.report(Report { health, statuses: Vec::new() });
        Err(Refused { reason, is_news, shown })
    }

    /// When the agent, or a clone of it, last said something. `None` if none is connected.
    pub fn last_heard_as(&self, agent: &AgentId) -> Option<Instant> {
        let presences = self.presences.borrow();
        let presence = presences.get(agent.cluster_id)?;
        let seen = presence.processes.get(&agent.key).into_iter().flat_map(|it| &it.0);
        let keys = seen.map(|it| alias(it.id)).chain([agent.key]);
        keys.filter_map(|key| Some(presence.agents.get(&key)?.heartbeat.last().instant)).max()
    }
}

impl ClusterSessions {
    fn refusal(&self, agent: Pin, incoming: &Instance) -> Option<String> {
        let present = self.agents.get(&agent)?.instance.as_ref()?;
        self.processes.get(&agent)?.excludes(incoming.id, present.id).then(|| {
            format!(
                "the machines at {} and {} have copies of one data directory, and the hub refuses \
                 the second. On the copy, run `nomadpaas-agent leave --force` or empty the data \
                 directory, and join again",
                present.address, incoming.address
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::fleet::{Mirror, StatusDiffer};

    fn agent() -> AgentId {
        let (cluster, node) = ("aws".parse().unwrap(), "n1".parse().unwrap());
        AgentId { cluster, cluster_id: Uuid::max(), node, key: Pin::of_public_key(b"key") }
    }

    fn dial(fleet: &Fleet, process: u8) -> Result<Session<'_>, Refused<'_>> {
        let (id, address) = (Uuid::from_u128(process.into()), format!("192.0.2.{process}"));
        fleet.arrive(&agent(), "1.0", Some(Instance { id, address }))
    }

    #[test]
    fn restarts_and_reconnections_are_no_clones() {
        let fleet = Fleet::default();
        let sessions: Vec<_> = [1, 1, 2, 2, 3].map(|it| dial(&fleet, it)).into();
        assert!(sessions.iter().all(Result::is_ok));
    }

    #[test]
    fn the_original_is_kept_through_a_restart_and_the_clone_gets_in_once_it_is_alone() {
        let fleet = Fleet::default();
        let first = [1, 2, 1].map(|it| dial(&fleet, it).ok().unwrap());
        let refused = dial(&fleet, 2).err().unwrap();
        assert!(refused.is_news && refused.reason.contains("192.0.2.1 and 192.0.2.2"));

        let restarted = dial(&fleet, 3).ok().unwrap();
        assert!(!dial(&fleet, 2).err().unwrap().is_news);
        drop((first, restarted));
        assert!(dial(&fleet, 2).is_ok());
    }

    #[test]
    fn replicas_agree_on_the_clone_and_both_show_it() {
        let (a, b) = (Fleet::default(), Fleet::default());
        let mut links = [(&a, &b), (&b, &a)]
            .map(|(from, to)| (from, StatusDiffer::new(), Mirror::new(to, None)));
        let mut settle = || {
            for (from, differ, mirror) in &mut links {
                for (id, news) in differ.news(from.watch().borrow().clone()) {
                    mirror.take(id, news);
                }
            }
        };
        let mut sessions = Vec::new();
        for (fleet, process) in [(&a, 1), (&b, 2), (&a, 1)] {
            sessions.push(dial(fleet, process).ok().unwrap());
            settle();
        }
        let _refused = dial(&b, 2).err().unwrap();
        settle();
        for fleet in [&a, &b] {
            let presences = fleet.watch().borrow().clone();
            let agents = &presences.get(Uuid::max()).unwrap().agents;
            assert!(agents.values().any(|it| it.health.problems.contains_key(PROBLEM)));
        }
    }
}
