//! The rules that keep a tenant's probe from being redirected to what the tenant may not call.
//!
//! Consul makes HTTP checks from the node and follows redirects, and Nomad cannot tell it not to.
//! Each tenant's check carries [`PROBE_HEADER`], which Consul repeats after every redirect. These
//! rules find that header in what the node sends, and reset the connection if it leads somewhere
//! closed. They are iptables rules, because nftables cannot search a packet for text.
//!
//! The rules are a deny list, so a container that starts while the agent is down passes its checks.
//! Only tenants' checks have the header, so no other traffic is affected.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use nomadpaas_shared::names::{EnvId, Namespace};

use super::plan::Observed;
use super::ruleset::{Ruleset, metadata};

const PROBE_HEADER: &str = Namespace::PROBE_HEADER;

/// The chain that picks out the probes among the node's requests.
pub const MATCH_CHAIN: &str = "NOMADPAAS-PROBES";

/// The chain that allows or resets a probe by its destination.
pub const DESTINATION_CHAIN: &str = "NOMADPAAS-PROBES-TO";

/// The bit of a connection's mark that is set while it sends the headers of its first request.
const IN_HEADERS: &str = "0x2000000";

const RESET: &str = "-j REJECT --reject-with tcp-reset";

/// An IP version. It displays as the name of its iptables command.
#[derive(Debug, Clone, Copy, PartialEq, derive_more::Display)]
pub enum Family {
    #[display("iptables")]
    V4,
    #[display("ip6tables")]
    V6,
}

impl Family {
    fn has(self, address: IpAddr) -> bool {
        address.is_ipv4() == (self == Self::V4)
    }
}

/// Only the headers of a `GET` that opens a connection are searched. Otherwise a tenant could put
/// the header's text in its job, and so reset Nomad's own connections. Data starts with the third
/// packet, and a long path can push the header into any later one.
fn match_rules() -> [String; 4] {
    let is_early = "-m connbytes --connbytes 2:3 --connbytes-mode packets --connbytes-dir original";
    [
        format!("{is_early} {} --to 128 -j CONNMARK --or-mark {IN_HEADERS}", has("GET /")),
        format!("-m connmark ! --mark {IN_HEADERS}/{IN_HEADERS} -j RETURN"),
        format!("{} -j {DESTINATION_CHAIN}", has(&format!("|0d0a|{PROBE_HEADER}: "))),
        format!("{} -j CONNMARK --set-xmark 0/{IN_HEADERS}", has("|0d0a0d0a|")),
    ]
}

/// The rules of both chains, as `iptables-restore` reads them. `others` are the networks of
/// Docker's bridges. The rules see a packet after DNAT, so a host port appears as its container's
/// address.
pub fn rules(
    family: Family,
    ruleset: &Ruleset,
    observed: Observed<'_>,
    others: &[IpNet],
) -> Vec<String> {
    let reset = |networks: &[IpNet]| {
        let networks = networks.iter().filter(|it| family.has(it.addr()));
        networks.map(|it| format!("-d {it} {RESET}")).collect::<Vec<_>>()
    };
    let mut rules = Vec::new();

    let namespaces: BTreeMap<_, _> =
        observed.allocations.iter().map(|it| (&it.id, &it.namespace)).collect();
    for attachment in observed.attachments {
        let Some(namespace) = namespaces.get(&attachment.allocation) else { continue };
        for address in attachment.addresses.iter().filter(|it| family.has(**it)) {
            if let Some(env) = EnvId::of_namespace(namespace) {
                let own = format!("|0d0a|{PROBE_HEADER}: {}|0d0a|", env.namespace());
                rules.push(format!("-d {address} {} -j RETURN", has(&own)));
            }
            rules.push(format!("-d {address} {RESET}"));
        }
    }
    rules.extend(reset(others));
    rules.push("-m conntrack --ctstate DNAT -j RETURN".to_owned());

    let loopback = ["127.0.0.0/8", "::1/128"].map(|it| it.parse().expect("it is a network"));
    rules.extend(reset(&metadata().chain(loopback).collect::<Vec<_>>()));
    let services = ruleset.closed_services.iter().filter(|it| family.has(it.ip()));
    rules.extend(services.map(|it| format!("-d {} --dport {} {RESET}", it.ip(), it.port())));
    rules.extend(ruleset.open_ports.iter().map(|port| format!("--dport {port} -j RETURN")));
    rules.push(format!("-m addrtype --dst-type LOCAL {RESET}"));
    rules.extend(reset(&ruleset.closed));

    let by_destination = rules.iter().map(|rule| format!("-A {DESTINATION_CHAIN} -p tcp {rule}"));
    match_rules()
        .iter()
        .map(|rule| format!("-A {MATCH_CHAIN} {rule}"))
        .chain(by_destination)
        .collect()
}

/// Matches a packet with `text` in it, where hexadecimal bytes stand between bars.
fn has(text: &str) -> String {
    // Use `kmp`, because `bm` misses text that spans two of a packet's buffers.
    format!("-m string --algo kmp --hex-string \"{text}\"")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::settings::firewall::Settings;
    use crate::node::firewall::plan::{ClosedTargets, plan};

    #[test]
    fn metadata_is_closed_to_a_probe_on_open_ports_too() {
        let nothing =
            Observed { closed: &ClosedTargets::default(), allocations: &[], attachments: &[] };
        let ruleset = plan(&Settings::default(), None, nothing);
        for (family, target) in [
            (Family::V4, "169.254.0.0/16"),
            (Family::V4, "168.63.129.16"),
            (Family::V4, "100.100.100.200"),
            (Family::V6, "fd00:ec2::254"),
        ] {
            let rules = rules(family, &ruleset, nothing, &[]);
            let mut first = rules.iter().take_while(|it| !it.contains("--dport 80 "));
            assert!(first.any(|it| it.contains(target) && it.ends_with(RESET)), "{rules:#?}");
        }
    }
}
