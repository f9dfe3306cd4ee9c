//! What this agent has learned of the cluster: its allocations, and the addresses to close.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::Context as _;
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_daemon::watchdog;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::addresses::{self, NodeDirectory};
use super::plan::ClosedTargets;
use super::{Context, servers};
use crate::clients::backoff::Backoff;
use crate::clients::nomad::{NetworkAllocation, NodeAddress};
use crate::model::error::{ApiError, Fault};
use crate::node::ports::{PortOwners, PortOwnersFile};

const NODES: &str = "nodes";
const ALLOCATIONS: &str = "allocations";

/// Turns a deployment's burst of changes into a few reads, and is less than a container takes to start.
const BETWEEN_READS: Duration = Duration::from_millis(200);

/// `None` until its server has answered. It keeps the last answer while the server gives none.
pub type Latest<T> = Snapshot<Option<T>>;

#[derive(Default)]
pub struct ClusterView {
    pub allocations: Latest<Vec<NetworkAllocation>>,
    pub nodes: Latest<Vec<NodeAddress>>,
    pub nomad_servers: Latest<BTreeSet<IpAddr>>,
    pub consul_servers: Latest<BTreeSet<IpAddr>>,
    pub vault: Latest<BTreeSet<SocketAddr>>,
    pub directory: Latest<NodeDirectory>,
    /// The calls that the agent's token was denied: what stays open as a result, and the error.
    denials: RefCell<BTreeMap<&'static str, String>>,
    changed: Notify,
}

impl ClusterView {
    pub async fn follow(&self, cx: &Context<'_>) -> Infallible {
        tokio::select! {
            never = watchdog::watch(ALLOCATIONS, self.follow_allocations(cx)) => never,
            never = watchdog::watch(NODES, self.follow_nodes(cx)) => never,
            never = servers::follow(cx, self) => never,
            never = addresses::follow(cx, self) => never,
        }
    }

    /// Returns once there is news since the last call.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    pub fn set<T: PartialEq>(&self, latest: &Latest<T>, answer: T) {
        if Option::as_ref(&latest.load()) != Some(&answer) {
            latest.store(Some(answer));
            self.changed.notify_one();
        }
    }

    /// Records whether the call that looks up `what` was denied. Other controllers report outages.
    pub fn check<T>(&self, what: &'static str, answer: Result<T, ApiError>) -> Option<T> {
        let mut denials = self.denials.borrow_mut();
        match &answer {
            Ok(_) => drop(denials.remove(what)),
            Err(error @ ApiError { fault: Fault::Denied { .. }, .. }) => {
                denials.insert(what, error.to_string());
            }
            Err(error) => tracing::debug!("cannot look up {what}: {error}"),
        }
        answer.ok()
    }

    /// Each refusal as a gap, with its remedy.
    pub fn denials(&self) -> Vec<String> {
        let gap = |(what, error)| {
            format!("{what} may be open to tenants: {error}; `nomadpaas-agent setup` grants that")
        };
        self.denials.borrow().iter().map(gap).collect()
    }

    /// What is to be closed. Until every server has answered, so is all that was closed `before`.
    pub fn closed(&self, before: &ClosedTargets) -> ClosedTargets {
        let (nodes, allocations) = (self.nodes.load(), self.allocations.load());
        let (directory, vault) = (self.directory.load(), self.vault.load());
        let servers = [self.nomad_servers.load(), self.consul_servers.load()];
        let has_machines = nodes.is_some()
            && allocations.is_some()
            && directory.is_some()
            && servers.iter().all(|it| it.is_some());

        let mut machines = if has_machines { BTreeSet::new() } else { before.machines.clone() };
        let advertised = nodes.iter().flatten().map(|node| &node.address);
        let mapped =
            allocations.iter().flatten().flat_map(NetworkAllocation::ports).map(|it| &it.host_ip);
        machines.extend(advertised.chain(mapped).filter_map(|it| it.parse::<IpAddr>().ok()));
        machines.extend(servers.iter().flat_map(|it| it.iter().flatten()));
        machines.extend(directory.iter().flat_map(NodeDirectory::addresses));
        let services = Option::as_ref(&vault).unwrap_or(&before.services).clone();
        ClosedTargets { machines, services, bridges: BTreeSet::new() }
    }

    async fn follow_nodes(&self, cx: &Context<'_>) -> Infallible {
        let (mut index, mut backoff) = (0, Backoff::local());
        loop {
            let answer = cx.nomad.watch_node_addresses(&mut index).await;
            let Some(nodes) = self.check("other nodes", answer) else {
                backoff.pause().await;
                continue;
            };
            self.set(&self.nodes, nodes);
            backoff.reset();
            sleep(BETWEEN_READS).await;
        }
    }

    /// A first list, or one that has lost a whole namespace, may be short for lack of a right.
    async fn next_allocations(
        &self,
        cx: &Context<'_>,
        index: &mut u64,
    ) -> Result<Vec<NetworkAllocation>, ApiError> {
        let (is_first, mut reached) = (*index == 0, std::mem::take(index));
        let allocations = cx.nomad.watch_allocations(&mut reached).await?;
        let namespaces: BTreeSet<_> = allocations.iter().map(|it| &it.namespace).collect();
        let known = self.allocations.load();
        if is_first || known.iter().flatten().any(|it| !namespaces.contains(&it.namespace)) {
            cx.nomad.check_sees_all_allocations().await?;
        }
        *index = reached;
        Ok(allocations)
    }

    async fn follow_allocations(&self, cx: &Context<'_>) -> Infallible {
        let (mut index, mut backoff) = (0, Backoff::local());
        let mut file = PortOwnersFile::open(&cx.config.data_dir);
        // A Nomad that was wiped has forgotten replicas that its clients still run.
        let (mut last_index, mut forgotten) = (file.index(), PortOwners::default());
        let publish = |port_owners: Option<PortOwners>| {
            if *cx.port_owners.load() != port_owners {
                cx.port_owners.store(port_owners);
            }
        };
        loop {
            let answer = self.next_allocations(cx, &mut index).await;
            let answer = answer.context("routes and firewall are not being kept up to date");
            let Some(allocations) = cx.store.reporter.report(ALLOCATIONS, answer) else {
                // The file counts only once Nomad has failed, since it may be older than the routes.
                let known = cx.port_owners.load();
                publish(Option::as_ref(&known).or(file.saved()).map(PortOwners::ports_only));
                backoff.pause().await;
                continue;
            };
            if index < std::mem::replace(&mut last_index, index) {
                let known = cx.port_owners.load();
                forgotten = Option::as_ref(&known)
                    .or(file.saved())
                    .map(PortOwners::ports_only)
                    .unwrap_or_default();
            }
            forgotten.drop_ports_of(&allocations);
            let port_owners = PortOwners::new(&allocations).with_ports_of(&forgotten);
            let ports = port_owners.ports_only();
            publish(Some(port_owners));
            self.set(&self.allocations, allocations);
            if cx.config.has_edge() {
                file.save(ports, index).await;
            }
            backoff.reset();
            sleep(BETWEEN_READS).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_closed_stays_closed_until_every_server_has_answered() {
        let ip = |last| IpAddr::from([10, 0, 0, last]);
        let (view, vault) = (ClusterView::default(), SocketAddr::new(ip(9), 8200));
        let before = ClosedTargets {
            machines: [ip(1)].into(),
            services: [vault].into(),
            ..ClosedTargets::default()
        };

        view.set(&view.allocations, Vec::new());
        view.set(&view.nodes, vec![NodeAddress { id: "a".into(), address: ip(2).to_string() }]);
        view.set(&view.nomad_servers, [ip(3)].into());
        view.set(&view.directory, NodeDirectory::default());
        let closed = view.closed(&before);
        assert_eq!(closed.machines, [1, 2, 3].map(ip).into());
        assert_eq!(closed.services, before.services);

        view.set(&view.consul_servers, [ip(4)].into());
        view.set(&view.vault, BTreeSet::new());
        let closed = view.closed(&before);
        assert_eq!(closed.machines, [2, 3, 4].map(ip).into());
        assert!(closed.services.is_empty());
    }
}
