//! Finds the firewall's *gaps*: ways in which tenants are not isolated despite the table.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::IpAddr;
use std::time::Duration;

use nomadpaas_shared::names::EnvId;
use tokio::time::Instant;

use super::plan::Observed;
use crate::clients::nomad::NetworkAllocation;
use crate::model::settings::firewall::Settings;

/// How many names a message lists before it says "and N more".
const EXAMPLES: usize = 3;

/// After this long, an unlisted allocation or a node with no agent is not merely new or ending.
const OVERDUE: Duration = Duration::from_secs(20);

/// Whether the kernel shows nftables the packets that stay on a bridge.
#[derive(Clone, Copy)]
pub struct BridgeFiltering {
    v4: bool,
    v6: bool,
}

impl BridgeFiltering {
    pub fn read() -> Self {
        let is_on = |name| {
            fs::read_to_string(format!("/proc/sys/net/bridge/{name}"))
                .is_ok_and(|value| value.trim() == "1")
        };
        Self { v4: is_on("bridge-nf-call-iptables"), v6: is_on("bridge-nf-call-ip6tables") }
    }
}

/// Returns a message for each gap in the node's setup, which says how to close it.
pub fn find(
    settings: &Settings,
    filtering: BridgeFiltering,
    observed: Observed<'_>,
) -> Vec<String> {
    let mut gaps = Vec::new();
    let has_v6 = observed.attachments.iter().flat_map(|it| &it.addresses).any(IpAddr::is_ipv6);
    for (is_missed, tool) in [(!filtering.v4, "iptables"), (has_v6 && !filtering.v6, "ip6tables")] {
        if is_missed {
            gaps.push(format!(
                "tenants on this node can reach each other; load br_netfilter and set \
                 net.bridge.bridge-nf-call-{tool} to 1"
            ));
        }
    }
    if let Some(misplaced) = observed.attachments.iter().find(|it| it.bridge != settings.bridge) {
        gaps.push(format!(
            "Nomad's bridge is {}, and only {} is filtered; set firewall.bridge",
            misplaced.bridge, settings.bridge
        ));
    }
    let unconfined =
        observed.allocations.iter().filter(|it| belongs_to_tenant(it) && !it.is_bridged());
    let unconfined =
        unconfined.map(|it| format!("{}/{} on {}", it.namespace, it.job, it.node_name));
    gaps.extend(
        examples(&unconfined.collect())
            .map(|jobs| format!("tenants' workloads on the host network are not confined: {jobs}")),
    );
    gaps
}

/// The gaps that are normal for a moment, each with the time when it was first seen.
#[derive(Default)]
pub struct GracePeriods {
    /// The allocations on the bridge that Nomad does not list.
    unlisted_allocations: FirstSeen,
    /// The nodes that run a tenant's workload and have no agent.
    agentless_nodes: FirstSeen,
}

impl GracePeriods {
    pub fn unlisted_allocations(&mut self, observed: Observed<'_>, now: Instant) -> Option<String> {
        let listed: BTreeSet<_> = observed.allocations.iter().map(|it| &it.id).collect();
        let ids =
            observed.attachments.iter().map(|it| &it.allocation).filter(|id| !listed.contains(id));
        self.unlisted_allocations.overdue(ids, now).map(|ids| {
            format!(
                "the firewall blocks allocations that Nomad does not show the agent: {ids}; the \
                 agent's token needs read-job in every namespace"
            )
        })
    }

    /// Takes the IDs of nodes with no agent, and reports those that keep running tenants' jobs.
    pub fn agentless_nodes(
        &mut self,
        observed: Observed<'_>,
        nodes: &BTreeSet<&str>,
        now: Instant,
    ) -> Option<String> {
        let there = observed
            .allocations
            .iter()
            .filter(|it| belongs_to_tenant(it) && nodes.contains(&*it.node_id));
        self.agentless_nodes.overdue(there.map(|it| &it.node_name), now).map(|names| {
            format!(
                "tenants' workloads can call anything from nodes that have no agent: {names}; run \
                 `nomadpaas-agent join` there, or upgrade an agent of release 0.1.0"
            )
        })
    }
}

#[derive(Default)]
struct FirstSeen(BTreeMap<String, Instant>);

impl FirstSeen {
    /// Records which names are `present`, and lists those that have been so for [`OVERDUE`].
    fn overdue<'a>(
        &mut self,
        present: impl Iterator<Item = &'a String>,
        now: Instant,
    ) -> Option<String> {
        self.0 = present.map(|it| (it.clone(), self.0.get(it).copied().unwrap_or(now))).collect();
        let overdue = self.0.iter().filter(|(_, since)| now - **since >= OVERDUE);
        examples(&overdue.map(|(it, _)| it.clone()).collect())
    }
}

fn belongs_to_tenant(allocation: &NetworkAllocation) -> bool {
    !allocation.is_lost() && EnvId::of_namespace(&allocation.namespace).is_some()
}

fn examples(all: &BTreeSet<String>) -> Option<String> {
    let some = all.iter().take(EXAMPLES).map(String::as_str).collect::<Vec<_>>().join(", ");
    match all.len() {
        0 => None,
        1..=EXAMPLES => Some(some),
        count => Some(format!("{some} and {} more", count - EXAMPLES)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::node::firewall::plan::ClosedTargets;
    use crate::node::firewall::plan::tests::{allocation, attachment};

    const ON: BridgeFiltering = BridgeFiltering { v4: true, v6: false };

    #[test]
    fn only_a_tenants_workload_on_the_host_network_is_a_gap() {
        let allocations = [("tenant-a", "host"), ("tenant-b", "bridge"), ("default", "host")]
            .map(|(namespace, mode)| allocation(1, namespace, ("http", 7), &json!({"Mode": mode})));
        let observed = Observed {
            closed: &ClosedTargets::default(),
            allocations: &allocations,
            attachments: &[attachment(1)],
        };
        assert_eq!(
            find(&Settings::default(), ON, observed),
            ["tenants' workloads on the host network are not confined: tenant-a/shop--web on two"]
        );
    }

    #[test]
    fn a_bridge_that_the_table_does_not_see_is_a_gap() {
        let mut attachments = [attachment(1)];
        attachments[0].addresses.push("fd00::1".parse().unwrap());
        let observed = Observed {
            closed: &ClosedTargets::default(),
            allocations: &[],
            attachments: &attachments,
        };
        let gaps = find(&toml::from_str("bridge = 'br0'").unwrap(), ON, observed);
        assert!(gaps[0].contains("bridge-nf-call-ip6tables"), "{gaps:?}");
        assert!(gaps[1].contains("Nomad's bridge is nomad, and only br0"), "{gaps:?}");
    }

    #[test]
    fn a_node_that_stays_without_an_agent_is_a_gap_only_if_it_runs_a_tenants_workload() {
        for (namespace, node, is_gap) in
            [("tenant-a", "2", true), ("default", "2", false), ("tenant-a", "3", false)]
        {
            let allocations = [allocation(1, namespace, ("http", 7), &json!({}))];
            let observed = Observed {
                closed: &ClosedTargets::default(),
                allocations: &allocations,
                attachments: &[],
            };
            let (mut grace_periods, start) = (GracePeriods::default(), Instant::now());
            assert_eq!(grace_periods.agentless_nodes(observed, &[node].into(), start), None);
            let gap = grace_periods.agentless_nodes(observed, &[node].into(), start + OVERDUE);
            assert_eq!(gap.is_some_and(|it| it.contains("no agent: two;")), is_gap);
        }
    }

    #[test]
    fn an_allocation_that_stays_unlisted_is_a_gap() {
        let (mut grace_periods, start) = (GracePeriods::default(), Instant::now());
        let mut look = |attachments: &[_], at| {
            grace_periods.unlisted_allocations(
                Observed { closed: &ClosedTargets::default(), allocations: &[], attachments },
                at,
            )
        };
        assert_eq!(look(&[attachment(1)], start), None);
        let gap = look(&[attachment(1), attachment(2)], start + OVERDUE).unwrap();
        assert!(gap.contains("show the agent: 1;"), "{gap}");
    }
}
