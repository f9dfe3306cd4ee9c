//! What a table that is in place still does not cover.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::IpAddr;
use std::time::Duration;

use nomadpaas_shared::names::EnvId;
use tokio::time::Instant;

use super::plan::Seen;
use super::settings::Settings;

/// Enough to know where to look.
const EXAMPLES: usize = 3;

/// An allocation that Nomad has not listed after this long is not merely new or ending.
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

/// Each gap, with its remedy.
pub fn find(settings: &Settings, filtering: BridgeFiltering, seen: Seen<'_>) -> Vec<String> {
    let mut gaps = Vec::new();
    let has_v6 = seen.attachments.iter().flat_map(|it| &it.addresses).any(IpAddr::is_ipv6);
    for (is_missed, tool) in [(!filtering.v4, "iptables"), (has_v6 && !filtering.v6, "ip6tables")] {
        if is_missed {
            gaps.push(format!(
                "tenants on this node can reach each other; load br_netfilter and set \
                 net.bridge.bridge-nf-call-{tool} to 1"
            ));
        }
    }
    if let Some(astray) = seen.attachments.iter().find(|it| it.bridge != settings.bridge) {
        gaps.push(format!(
            "Nomad's bridge is {}, and only {} is filtered; set firewall.bridge",
            astray.bridge, settings.bridge
        ));
    }
    let unconfined = seen.occupants.iter().filter(|it| {
        !it.is_bridged() && !it.is_lost() && EnvId::of_namespace(&it.namespace).is_some()
    });
    let unconfined =
        unconfined.map(|it| format!("{}/{} on {}", it.namespace, it.job, it.node_name));
    gaps.extend(
        examples(&unconfined.collect())
            .map(|jobs| format!("tenants' workloads on the host network are not confined: {jobs}")),
    );
    gaps
}

/// The allocations on the bridge that Nomad does not list, and since when.
#[derive(Default)]
pub struct Strangers(BTreeMap<String, Instant>);

impl Strangers {
    pub fn gap(&mut self, seen: Seen<'_>, now: Instant) -> Option<String> {
        let listed: BTreeSet<_> = seen.occupants.iter().map(|it| &it.id).collect();
        let ids =
            seen.attachments.iter().map(|it| &it.allocation).filter(|id| !listed.contains(id));
        self.0 = ids.map(|id| (id.clone(), self.0.get(id).copied().unwrap_or(now))).collect();
        let overdue = self.0.iter().filter(|(_, since)| now - **since >= OVERDUE);
        examples(&overdue.map(|(id, _)| id.clone()).collect()).map(|ids| {
            format!(
                "allocations that Nomad does not show the agent are shut in: {ids}; its token \
                 needs read-job in every namespace"
            )
        })
    }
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
    use crate::firewall::plan::Closed;
    use crate::firewall::plan::tests::{attachment, occupant};

    const ON: BridgeFiltering = BridgeFiltering { v4: true, v6: false };

    #[test]
    fn only_a_tenants_workload_on_the_host_network_is_a_gap() {
        let occupants = [("tenant-a", "host"), ("tenant-b", "bridge"), ("default", "host")]
            .map(|(namespace, mode)| occupant(1, namespace, ("http", 7), &json!({"Mode": mode})));
        let seen = Seen {
            closed: &Closed::default(),
            occupants: &occupants,
            attachments: &[attachment(1)],
        };
        assert_eq!(
            find(&Settings::default(), ON, seen),
            ["tenants' workloads on the host network are not confined: tenant-a/shop--web on two"]
        );
    }

    #[test]
    fn a_bridge_that_the_table_does_not_see_is_a_gap() {
        let mut attachments = [attachment(1)];
        attachments[0].addresses.push("fd00::1".parse().unwrap());
        let seen = Seen { closed: &Closed::default(), occupants: &[], attachments: &attachments };
        let gaps = find(&toml::from_str("bridge = 'br0'").unwrap(), ON, seen);
        assert!(gaps[0].contains("bridge-nf-call-ip6tables"), "{gaps:?}");
        assert!(gaps[1].contains("Nomad's bridge is nomad, and only br0"), "{gaps:?}");
    }

    #[test]
    fn an_allocation_that_stays_unlisted_is_a_gap() {
        let (mut strangers, start) = (Strangers::default(), Instant::now());
        let mut look = |attachments: &[_], at| {
            strangers.gap(Seen { closed: &Closed::default(), occupants: &[], attachments }, at)
        };
        assert_eq!(look(&[attachment(1)], start), None);
        let gap = look(&[attachment(1), attachment(2)], start + OVERDUE).unwrap();
        assert!(gap.contains("shut in: 1;"), "{gap}");
    }
}
