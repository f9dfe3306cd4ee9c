//! Publishes and follows the nodes' secondary and public addresses, where host ports answer too.
//!
//! Nomad lists one address for each node. Each agent publishes its node's others in Consul, under
//! `nomadpaas/{cluster}/nodes/{node}`, and puts the key back if Consul loses it or is restored. A
//! node with no other address has a key too, so the keys also show which nodes have an agent.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::net::IpAddr;
use std::time::Duration;

use nomadpaas_shared::format::Stored;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{Context, interfaces};
use crate::clients::backoff::Backoff;
use crate::clients::consul::{Cursor, Node, Pair};
use crate::clients::nomad::NodeAddress;
use crate::model::error::ApiError;
use crate::node::tokens::acl::extend_reader_policy;
use crate::store::cluster;

/// The pause between two blocking queries. While the prefix has no keys, Consul ends such a query
/// at every change of any other key, so the loop would otherwise spin.
const BETWEEN_ROUNDS: Duration = Duration::from_secs(5);

const OWN: &str = "this node's other addresses";
const PUBLIC: &str = "this node's public address";
const OTHERS: &str = "other nodes' second addresses";

/// One node's addresses, apart from the one that Nomad lists.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeRecord {
    /// `None` on a machine that is no Nomad client.
    nomad_id: Option<String>,
    /// Such a machine's name in Consul's catalog, if it is there.
    #[serde(skip_serializing_if = "Option::is_none")]
    consul_node: Option<String>,
    addresses: BTreeSet<IpAddr>,
}

impl Stored for NodeRecord {}

impl NodeRecord {
    /// Whether Nomad has forgotten the node, whose addresses may then go to anyone.
    fn is_gone(&self, nodes: &[NodeAddress]) -> bool {
        self.nomad_id.as_ref().is_some_and(|id| nodes.iter().all(|node| node.id != *id))
    }
}

/// What the nodes have published, by key.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct NodeDirectory(BTreeMap<String, NodeRecord>);

impl NodeDirectory {
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.0.values().flat_map(|it| &it.addresses).copied()
    }

    /// The IDs of those `nodes` that have no agent. An agent that calls a remote Nomad does not
    /// know its node's ID, and is recognised by its address.
    pub fn without_agent<'a>(&self, nodes: &'a [NodeAddress]) -> BTreeSet<&'a str> {
        // Consul gives an empty list to a token that may not read the keys.
        if self.0.is_empty() {
            return BTreeSet::new();
        }
        let ids: BTreeSet<_> = self.0.values().filter_map(|it| it.nomad_id.as_ref()).collect();
        let addresses: BTreeSet<_> = self.addresses().collect();
        let has_agent = |node: &NodeAddress| {
            ids.contains(&node.id) || node.address.parse().is_ok_and(|it| addresses.contains(&it))
        };
        nodes.iter().filter(|it| !has_agent(it)).map(|it| it.id.as_str()).collect()
    }

    fn decode(pairs: Vec<Pair>) -> Self {
        let decode = |pair: Pair| Some((pair.key, NodeRecord::decode(&pair.value.0).ok()?));
        Self(pairs.into_iter().filter_map(decode).collect())
    }

    /// Merges in the keys that Consul `listed`, and drops the nodes that Nomad has forgotten. A key
    /// that Consul has lost is kept, so that a wiped Consul opens no node's addresses to tenants.
    fn updated(&self, listed: &Self, nodes: &[NodeAddress]) -> Self {
        let kept = self.0.iter().filter(|(_, it)| it.nomad_id.is_some());
        let current = kept.chain(&listed.0).filter(|(_, it)| !it.is_gone(nodes));
        Self(current.map(|(key, it)| (key.clone(), it.clone())).collect())
    }
}

/// Follows the other nodes' keys and keeps this node's current. The writer also prunes old keys.
pub async fn follow(cx: &Context<'_>) -> Infallible {
    let (mut cursor, mut backoff) = (Cursor::default(), Backoff::local());
    let (prefix, mut node_lists) = (cluster::key(cx.store, "nodes/"), cx.view.nodes.follow());
    let mut has_granted = false;
    if cx.view.nodes.load().is_none() {
        node_lists.next().await;
    }
    loop {
        let pairs = tokio::select! {
            pairs = cx.consul.watch_tree(&prefix, &mut cursor) => pairs,
            // Cancelling the query resets its cursor, so the next one returns at once.
            _ = node_lists.next() => continue,
        };
        let Some(listed) = cx.view.check(OTHERS, pairs).map(NodeDirectory::decode) else {
            backoff.pause().await;
            continue;
        };
        let (nodes, known) = (cx.view.nodes.load(), cx.view.directory.load());
        let nodes = nodes.as_deref().unwrap_or_default();
        let known = Option::clone(&known).unwrap_or_default();
        cx.view.set(&cx.view.directory, known.updated(&listed, nodes));

        let own_key = format!("{prefix}{}", cx.store.identity.enrolment.node);
        publish_own_addresses(cx, (&own_key, listed.0.get(&own_key)), nodes).await;
        if cx.store.reporter.watch().borrow().health.writer {
            cx.view.check(OTHERS, prune(cx, &listed, nodes).await);
            if !has_granted {
                let cluster = cx.store.cluster();
                has_granted =
                    cx.view.check(OTHERS, extend_reader_policy(cx.consul, cluster).await).is_some();
            }
        }
        backoff.reset();
        sleep(BETWEEN_ROUNDS).await;
    }
}

/// Deletes the keys of machines that Nomad has forgotten, or Consul if they were no Nomad clients.
async fn prune(
    cx: &Context<'_>,
    listed: &NodeDirectory,
    nodes: &[NodeAddress],
) -> Result<(), ApiError> {
    let is_needed = listed.0.values().any(|it| it.consul_node.is_some());
    let catalog = if is_needed { consul_nodes(cx).await? } else { Vec::new() };
    // Consul answers a denied token with an empty list, so that proves nothing.
    let has_left = |name: &String| !catalog.is_empty() && catalog.iter().all(|it| it.name != *name);
    for (key, published) in &listed.0 {
        if published.is_gone(nodes) || published.consul_node.as_ref().is_some_and(has_left) {
            cx.consul.delete(key).await?;
        }
    }
    Ok(())
}

async fn consul_nodes(cx: &Context<'_>) -> Result<Vec<Node>, ApiError> {
    cx.consul.watch_nodes(&mut Cursor::default()).await
}

async fn publish_own_addresses(
    cx: &Context<'_>,
    (key, stored): (&str, Option<&NodeRecord>),
    nodes: &[NodeAddress],
) {
    let Some(nomad_id) = cx.view.check(PUBLIC, cx.nomad.own_node().await) else { return };
    let bridge = cx.config.live.load().firewall.bridge.clone();
    let Ok(mut addresses) = interfaces::addresses(&bridge) else { return };
    let mut consul_node = None;
    if let Some(id) = &nomad_id {
        // A node that Nomad does not list would have its key deleted again.
        let Some(node) = nodes.iter().find(|it| it.id == *id) else { return };
        let Some(public) = cx.view.check(PUBLIC, cx.nomad.cloud_addresses(id).await) else {
            return;
        };
        addresses.extend(public);
        addresses.retain(|it| node.address.parse() != Ok(*it));
    } else {
        let Some(catalog) = cx.view.check(OWN, consul_nodes(cx).await) else { return };
        let is_here = |it: &Node| it.address.parse().is_ok_and(|ip| addresses.contains(&ip));
        consul_node = catalog.into_iter().find(is_here).map(|it| it.name);
    }
    let wanted = NodeRecord { nomad_id, consul_node, addresses };
    let is_current = stored == Some(&wanted);
    cx.view.check(OWN, if is_current { Ok(()) } else { cx.consul.put(key, wanted.encode()).await });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn directory(entries: &[(&str, &[u8])]) -> NodeDirectory {
        let entry = |&(id, lasts): &(&str, &[u8])| {
            let addresses = lasts.iter().map(|&last| IpAddr::from([10, 0, 0, last])).collect();
            (
                id.to_owned(),
                NodeRecord { nomad_id: Some(id.to_owned()), consul_node: None, addresses },
            )
        };
        NodeDirectory(entries.iter().map(entry).collect())
    }

    #[test]
    fn a_node_has_an_agent_if_a_key_gives_its_id_or_its_address() {
        let nodes = [("a", 1), ("b", 2), ("c", 3)]
            .map(|(id, last)| NodeAddress { id: id.into(), address: format!("10.0.0.{last}") });
        assert_eq!(directory(&[("a", &[]), ("server", &[2])]).without_agent(&nodes), ["c"].into());
        assert!(NodeDirectory::default().without_agent(&nodes).is_empty());
    }

    #[test]
    fn an_address_is_forgotten_on_its_nodes_word_or_nomads_and_not_when_consul_loses_it() {
        let nodes = ["a", "b"].map(|id| NodeAddress { id: id.into(), address: String::new() });
        let known = directory(&[("a", &[1]), ("b", &[2])]);
        assert_eq!(known.updated(&NodeDirectory::default(), &nodes), known);
        assert_eq!(known.updated(&directory(&[("a", &[])]), &nodes).addresses().count(), 1);
        assert_eq!(known.updated(&known, &nodes[..1]), directory(&[("a", &[1])]));
    }
}
