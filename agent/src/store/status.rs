//! The node's status in memory. Each controller reports to it, and the link sends it to the hub.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::mem;
use std::net::SocketAddr;

use nomadpaas_shared::model::capacity::Capacity;
use nomadpaas_shared::model::inventory::Inventory;
use nomadpaas_shared::model::status::{Health, RefusedService, Status, Subject, UnmanagedHost};
use tokio::sync::watch;

use crate::model::metrics;

/// The key under which the writer reports that the whole cluster is on hold.
pub const HOLD: &str = "hold";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct NodeStatus {
    pub health: Health,
    pub statuses: BTreeMap<Subject, Status>,
    /// Every service that the proxy refuses to route, sorted. `health` has only the first few.
    pub refusals: Vec<RefusedService>,
    /// The address of the connected hub, or why there is none. It is not sent to the hub.
    pub link: Option<Result<SocketAddr, String>>,
}

impl NodeStatus {
    /// Whether new intents can reach this agent's ledger; `None` until it has tried the hub.
    pub fn receives_intents(&self) -> Option<bool> {
        Some(self.link.as_ref()?.is_ok() && !self.health.problems.contains_key("ledger"))
    }
}

/// Holds the [`NodeStatus`], and wakes its watchers when it changes.
pub struct StatusReporter(watch::Sender<NodeStatus>);

impl StatusReporter {
    pub fn new(has_edge: bool) -> Self {
        let health = Health { edge: has_edge, ..Health::default() };
        Self(watch::Sender::new(NodeStatus { health, ..NodeStatus::default() }))
    }

    pub fn watch(&self) -> watch::Receiver<NodeStatus> {
        self.0.subscribe()
    }

    /// Records the outcome of the latest attempt of `part`, and returns its value. An error is a
    /// problem in the node's health until `part` succeeds, and is logged once.
    pub fn report<T, E: Display>(&self, part: &str, outcome: Result<T, E>) -> Option<T> {
        let problem = outcome.as_ref().err().map(|error| format!("{error:#}"));
        self.0.send_if_modified(|node| {
            let problems = &mut node.health.problems;
            if problems.get(part) == problem.as_ref() {
                return false;
            }
            if let Some(problem) = problem {
                tracing::warn!(part, "{problem}");
                problems.insert(part.to_owned(), problem);
            } else {
                tracing::info!(part, "working again");
                problems.remove(part);
            }
            true
        });
        outcome.ok()
    }

    pub fn clear(&self, part: &str) {
        self.0.send_if_modified(|node| node.health.problems.remove(part).is_some());
    }

    /// Records whether this agent is the writer, and clears all that only a writer reports.
    pub fn set_writer(&self, writer: bool) {
        self.0.send_modify(|node| {
            node.health.writer = writer;
            (node.health.inventory, node.health.capacity) = (None, None);
            node.health.unmanaged_hosts.clear();
            node.statuses.retain(|subject, _| !matches!(subject, Subject::Object(_)));
        });
    }

    /// Returns whether the status changed.
    pub fn set_status(&self, subject: Subject, status: Status) -> bool {
        self.0.send_if_modified(|node| {
            let is_changed = node.statuses.get(&subject) != Some(&status);
            node.statuses.insert(subject, status);
            is_changed
        })
    }

    pub fn set_link(&self, link: Result<SocketAddr, String>) {
        if link.is_ok() {
            metrics::count_link();
        }
        self.0.send_modify(|node| node.link = Some(link));
    }

    pub fn remove_status(&self, subject: &Subject) {
        self.0.send_if_modified(|node| node.statuses.remove(subject).is_some());
    }

    /// Replaces the list of refused services. Each is logged when it first appears.
    pub fn set_refusals(&self, mut refusals: Vec<RefusedService>) {
        /// How many go to the hub: enough to act on, and few enough for a view of a whole fleet.
        const REPORTED: usize = 50;

        refusals.sort_unstable();
        self.0.send_if_modified(|node| {
            for new in refusals.iter().filter(|it| node.refusals.binary_search(it).is_err()) {
                tracing::warn!(service = ?new.service, "routes refused: {}", new.reason);
            }
            let reported = &refusals[..refusals.len().min(REPORTED)];
            let is_changed = node.health.refused_services != reported;
            reported.clone_into(&mut node.health.refused_services);
            node.refusals = refusals;
            is_changed
        });
    }

    pub fn set_caddy(&self, caddy: bool) {
        self.0.send_if_modified(|it| mem::replace(&mut it.health.caddy, caddy) != caddy);
    }

    pub fn set_capacity(&self, capacity: Option<Capacity>) {
        self.0.send_if_modified(|it| mem::replace(&mut it.health.capacity, capacity) != capacity);
    }

    pub fn set_inventory(&self, inventory: Inventory) {
        self.0.send_if_modified(|it| it.health.inventory.replace(inventory) != it.health.inventory);
    }

    pub fn set_unmanaged_hosts(&self, hosts: Vec<UnmanagedHost>) {
        self.0.send_if_modified(|it| {
            mem::replace(&mut it.health.unmanaged_hosts, hosts) != it.health.unmanaged_hosts
        });
    }

    /// Replaces every status of routes.
    pub fn set_routes(&self, statuses: BTreeMap<Subject, Status>) {
        self.0.send_if_modified(|node| {
            let is_routes = |subject: &Subject| matches!(subject, Subject::Routes(_));
            let is_changed = node.statuses.iter().filter(|(it, _)| is_routes(it)).ne(&statuses);
            if is_changed {
                node.statuses.retain(|subject, _| !is_routes(subject));
                node.statuses.extend(statuses);
            }
            is_changed
        });
    }
}
