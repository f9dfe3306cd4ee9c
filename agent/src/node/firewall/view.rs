//! Follows the addresses of the cluster's nodes and servers, which the firewall closes to tenants.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};

use nomadpaas_daemon::snapshot::Snapshot;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::addresses::NodeDirectory;
use super::plan::ClosedTargets;
use crate::clients::Nomad;
use crate::clients::backoff::Backoff;
use crate::clients::nomad::{NetworkAllocation, NodeAddress};
use crate::model::error::{ApiError, Fault};
use crate::node::allocations::BETWEEN_READS;
use crate::node::publish;

/// `None` until its server has answered. It keeps the last answer while the server gives none.
pub type Latest<T> = Snapshot<Option<T>>;

#[derive(Default)]
pub struct ClusterView {
    pub nodes: Latest<Vec<NodeAddress>>,
    pub nomad_servers: Latest<BTreeSet<IpAddr>>,
    pub consul_servers: Latest<BTreeSet<IpAddr>>,
    pub vault: Latest<BTreeSet<SocketAddr>>,
    pub directory: Latest<NodeDirectory>,
    /// The calls that the agent's token was denied: what stays open as a result, and the error.
    denials: RefCell<BTreeMap<&'static str, String>>,
    /// Notified when one of the lists has changed.
    pub changed: Notify,
}

impl ClusterView {
    pub fn set<T: PartialEq>(&self, latest: &Latest<T>, answer: T) {
        if publish(latest, Some(answer)) {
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

    /// A message for each denied lookup, which says what may be open and how to fix it.
    pub fn denials(&self) -> Vec<String> {
        let gap = |(what, error)| {
            format!(
                "{what} may be open to tenants: {error}; `nomadpaas-agent doctor` says what the \
                 token lacks"
            )
        };
        self.denials.borrow().iter().map(gap).collect()
    }

    /// The addresses to close to tenants. Those of `before` stay until every server has answered.
    pub fn closed(
        &self,
        allocations: Option<&[NetworkAllocation]>,
        before: &ClosedTargets,
    ) -> ClosedTargets {
        let (nodes, directory, vault) =
            (self.nodes.load(), self.directory.load(), self.vault.load());
        let servers = [self.nomad_servers.load(), self.consul_servers.load()];
        let has_machines = nodes.is_some()
            && allocations.is_some()
            && directory.is_some()
            && servers.iter().all(|it| it.is_some());

        let mut machines = if has_machines { BTreeSet::new() } else { before.machines.clone() };
        let advertised = nodes.iter().flatten().map(|node| &node.address);
        let mapped = allocations
            .into_iter()
            .flatten()
            .flat_map(NetworkAllocation::ports)
            .map(|it| &it.host_ip);
        machines.extend(advertised.chain(mapped).filter_map(|it| it.parse::<IpAddr>().ok()));
        machines.extend(servers.iter().flat_map(|it| it.iter().flatten()));
        machines.extend(directory.iter().flat_map(NodeDirectory::addresses));
        let services = Option::as_ref(&vault).unwrap_or(&before.services).clone();
        ClosedTargets { machines, services, bridges: BTreeSet::new() }
    }

    pub async fn follow_nodes(&self, nomad: &Nomad) -> Infallible {
        let (mut index, mut backoff) = (0, Backoff::local());
        loop {
            let answer = nomad.watch_node_addresses(&mut index).await;
            let Some(nodes) = self.check("other nodes", answer) else {
                backoff.pause().await;
                continue;
            };
            self.set(&self.nodes, nodes);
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

        view.set(&view.nodes, vec![NodeAddress { id: "a".into(), address: ip(2).to_string() }]);
        view.set(&view.nomad_servers, [ip(3)].into());
        view.set(&view.directory, NodeDirectory::default());
        let closed = view.closed(Some(&[]), &before);
        assert_eq!(closed.machines, [1, 2, 3].map(ip).into());
        assert_eq!(closed.services, before.services);

        view.set(&view.consul_servers, [ip(4)].into());
        view.set(&view.vault, BTreeSet::new());
        let closed = view.closed(Some(&[]), &before);
        assert_eq!(closed.machines, [2, 3, 4].map(ip).into());
        assert!(closed.services.is_empty());
    }
}
