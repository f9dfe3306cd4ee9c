//! This node's network interfaces.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::{fs, io};

use if_addrs::{IfAddr, Ifv4Addr, Ifv6Addr};
use ipnet::IpNet;

use crate::model::settings::firewall::Interface;

/// Lists the interfaces of this network namespace. `/sys/class/net` may show another's.
pub const FOLDER: &str = "/proc/sys/net/ipv4/conf";

/// Docker's default bridge. It is always blocked, since Docker may start after the agent.
pub const DOCKER_BRIDGE: &str = "docker0";

/// The bridges that Docker and Podman have made for their own networks.
pub fn container_bridges() -> BTreeSet<Interface> {
    let entries = fs::read_dir(FOLDER).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|name| is_container_bridge(name)).filter_map(|it| it.try_into().ok()).collect()
}

/// The networks on those bridges.
pub fn container_networks() -> io::Result<Vec<IpNet>> {
    let bridges = if_addrs::get_if_addrs()?.into_iter().filter(|it| is_container_bridge(&it.name));
    let networks = bridges.filter_map(|it| {
        let (IfAddr::V4(Ifv4Addr { prefixlen, .. }) | IfAddr::V6(Ifv6Addr { prefixlen, .. })) =
            it.addr;
        IpNet::new(it.ip(), prefixlen).ok()
    });
    Ok(networks.map(|it| it.trunc()).collect())
}

/// The addresses at which another machine may reach this one.
pub fn addresses(nomad_bridge: &Interface) -> io::Result<BTreeSet<IpAddr>> {
    let is_private = |name: &str| is_container_bridge(name) || name == nomad_bridge.to_string();
    let all = if_addrs::get_if_addrs()?.into_iter();
    let reachable =
        all.filter(|it| !it.is_loopback() && !it.is_link_local() && !is_private(&it.name));
    Ok(reachable.map(|it| it.ip()).collect())
}

/// Matches only Docker's and Podman's exact names, since the uplink may be a bridge like `br-ex`.
fn is_container_bridge(name: &str) -> bool {
    let is_network_id = |id: &str| id.len() == 12 && id.bytes().all(|it| it.is_ascii_hexdigit());
    name.strip_prefix("br-").is_some_and(is_network_id)
        || ["docker", "docker_gwbridge", "podman", "cni-podman"]
            .contains(&name.trim_end_matches(|it: char| it.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bridge_of_the_operators_is_not_taken_for_dockers() {
        for name in ["docker0", "docker_gwbridge", "br-0a1b2c3d4e5f", "podman1"] {
            assert!(is_container_bridge(name), "{name}");
        }
        for name in ["br0", "br-ex", "br-dead", "eth0", "nomad"] {
            assert!(!is_container_bridge(name), "{name}");
        }
    }
}
