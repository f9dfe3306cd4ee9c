//! The table as a value, and as the text that `nft` reads.
//!
//! Each packet is judged where it enters the node from the bridge: before a host port is translated
//! to an allocation's address, and before masquerading hides its sender. So a host port is the same
//! thing on this node and on any other.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;

use ipnet::IpNet;
use nomadpaas_shared::names::EnvId;

use super::attachments::Mac;
use super::interfaces::DOCKER_BRIDGE;
use crate::model::settings::firewall::Interface;

pub const TABLE: &str = "nomadpaas";

/// The chain that the kernel calls.
const ENTRY: &str = "entry";
const HOOK: &str = "type filter hook prerouting priority mangle; policy accept;";

const DNS: u16 = 53;

/// Where clouds serve a node's credentials. Outside the link-local ranges are Azure's and
/// Alibaba's, and for IPv6 Amazon's and Google's.
const METADATA: [&str; 6] = [
    "169.254.0.0/16",
    "168.63.129.16/32",
    "100.100.100.200/32",
    "fe80::/10",
    "fd00:ec2::254/128",
    "fd20:ce::254/128",
];

/// Rules that match `th dport` start with this.
const TCP_OR_UDP: &str = "meta l4proto { tcp, udp }";

/// Drop, not reject: a connection made just before the table allows it then succeeds on a retry.
const DROP: &str = "counter drop";

#[derive(Debug, PartialEq)]
pub struct Ruleset {
    pub bridge: Interface,
    /// The ports that tenants may call on this node and on the `closed` networks.
    pub open_ports: BTreeSet<NonZeroU16>,
    /// The nodes, the servers, and what the operator added.
    pub closed: Vec<IpNet>,
    pub closed_services: BTreeSet<SocketAddr>,
    /// Docker's and Podman's bridges on this node.
    pub closed_bridges: BTreeSet<Interface>,
    /// The allocations outside tenants' namespaces, whose traffic is not filtered.
    pub unmanaged: BTreeSet<Mac>,
    /// The environments that have an allocation on this node.
    pub zones: BTreeMap<EnvId, Zone>,
    /// The Connect sidecars' ports. Any tenant may call them, since the mesh checks who calls.
    pub sidecars: BTreeSet<SocketAddr>,
    /// Tenants' host ports that have the number of an open port, and must stay closed to others.
    pub tenant_ports: BTreeSet<SocketAddr>,
    /// The port of this node's Consul, which the allocations in `meshed` may call.
    pub consul_port: Option<NonZeroU16>,
    pub meshed: BTreeSet<Mac>,
}

/// One environment's allocations on this node, and what they may call.
#[derive(Debug, Default, PartialEq)]
pub struct Zone {
    pub senders: BTreeSet<Mac>,
    /// Its allocations' addresses on this node's bridge.
    pub addresses: BTreeSet<IpAddr>,
    /// Its allocations' host ports, on any node.
    pub ports: BTreeSet<SocketAddr>,
}

impl Ruleset {
    pub fn is_open_port(&self, port: u16) -> bool {
        port == DNS || self.open_ports.iter().any(|open| open.get() == port)
    }

    /// How many things nft gives a handle to: the table, its chains and their rules.
    pub fn handles(&self) -> usize {
        1 + self.chains().map(|(_, rules)| 1 + rules.len()).sum::<usize>()
    }

    /// Each chain's name and rules.
    fn chains(&self) -> impl Iterator<Item = (String, Vec<String>)> {
        let entry = vec![format!("iifname \"{}\" jump sender", self.bridge)];
        let fixed = [(ENTRY, entry), ("sender", self.sender()), ("common", self.common())];
        let zones = self.zones.iter().map(|(env, it)| (env.namespace().to_string(), it.rules()));
        fixed.into_iter().map(|(name, rules)| (name.to_owned(), rules)).chain(zones)
    }

    /// Sends a packet to its environment's chain by its source MAC address, or else to `common`.
    fn sender(&self) -> Vec<String> {
        let mut rules =
            vec!["icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept".into()];
        let zoned = self.zones.iter().flat_map(|(env, zone)| {
            zone.senders.iter().map(move |mac| format!("{mac} : goto {}", env.namespace()))
        });
        let verdicts = self.unmanaged.iter().map(|mac| format!("{mac} : accept")).chain(zoned);
        rules.extend(set(verdicts).map(|it| format!("ether saddr vmap {it}")));
        // An unknown sender may have an address or port that this table still lists as a tenant's.
        let tenants = self.zones.values().flat_map(|zone| &zone.addresses);
        rules.extend(by_family(tenants.map(|it| (*it, it)), |ip, set| {
            format!("ct direction reply ct original {ip} saddr {set} {DROP}")
        }));
        rules.push("goto common".to_owned());
        rules
    }

    fn common(&self) -> Vec<String> {
        let open = set(&self.open_ports).map(|it| format!("{TCP_OR_UDP} th dport {it} accept"));
        let mut rules = vec!["ct state established,related accept".to_owned()];
        rules.extend(to_sockets(&self.sidecars, "accept"));
        rules.extend(to_sockets(&self.tenant_ports, DROP));

        rules.extend(open.iter().map(|open| format!("fib daddr type local {open}")));
        rules.extend(self.consul_port.zip(set(&self.meshed)).map(|(port, meshed)| {
            format!("ether saddr {meshed} fib daddr type local tcp dport {port} accept")
        }));
        rules.push(format!("fib daddr type {{ local, broadcast, multicast }} {DROP}"));
        rules.push(format!("fib daddr oifname \"{}\" {DROP}", self.bridge));

        // Some clouds' resolvers are at their metadata addresses.
        rules.push(format!("{TCP_OR_UDP} th dport {DNS} accept"));
        let metadata = metadata().map(|it| (it.addr(), it));
        rules.extend(by_family(metadata, |ip, set| format!("{ip} daddr {set} {DROP}")));
        let bridges = self.closed_bridges.iter().map(ToString::to_string);
        let bridges: BTreeSet<_> = bridges.chain([DOCKER_BRIDGE.to_owned()]).collect();
        rules.extend(bridges.iter().map(|it| format!("fib daddr oifname \"{it}\" {DROP}")));
        rules.extend(to_sockets(&self.closed_services, DROP));
        for verdict in open.as_deref().into_iter().chain([DROP]) {
            let closed = self.closed.iter().map(|it| (it.addr(), it));
            rules.extend(by_family(closed, |ip, set| format!("{ip} daddr {set} {verdict}")));
        }
        rules
    }
}

impl Zone {
    fn rules(&self) -> Vec<String> {
        let addresses = self.addresses.iter().map(|it| (*it, it));
        let mut rules = by_family(addresses, |ip, set| format!("{ip} daddr {set} accept"));
        rules.extend(to_sockets(&self.ports, "accept"));
        rules.push("goto common".to_owned());
        rules
    }
}

impl Display for Ruleset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "table inet {TABLE} {{")?;
        for (name, mut rules) in self.chains() {
            if name == ENTRY {
                rules.insert(0, HOOK.to_owned());
            }
            writeln!(f, "  chain {name} {{\n    {}\n  }}", rules.join("\n    "))?;
        }
        writeln!(f, "}}")
    }
}

pub fn metadata() -> impl Iterator<Item = IpNet> {
    METADATA.iter().map(|it| it.parse().expect("it is a network"))
}

/// Formats an nft set. `None` if it is empty, which nft has no syntax for.
fn set(elements: impl IntoIterator<Item = impl Display>) -> Option<String> {
    let elements: Vec<_> = elements.into_iter().map(|it| it.to_string()).collect();
    (!elements.is_empty()).then(|| format!("{{ {} }}", elements.join(", ")))
}

/// Splits `elements` into IPv4 and IPv6, and calls `rule` with `ip` or `ip6` and each set.
fn by_family(
    elements: impl Iterator<Item = (IpAddr, impl Display)>,
    rule: impl Fn(&str, &str) -> String,
) -> Vec<String> {
    let (v4, v6): (Vec<_>, Vec<_>) = elements.partition(|(address, _)| address.is_ipv4());
    let rules = [("ip", v4), ("ip6", v6)].into_iter().filter_map(|(ip, elements)| {
        set(elements.into_iter().map(|(_, element)| element)).map(|set| rule(ip, &set))
    });
    rules.collect()
}

fn to_sockets(sockets: &BTreeSet<SocketAddr>, verdict: &str) -> Vec<String> {
    let elements = sockets.iter().map(|it| (it.ip(), format!("{} . {}", it.ip(), it.port())));
    by_family(elements, |ip, set| format!("{TCP_OR_UDP} {ip} daddr . th dport {set} {verdict}"))
}
