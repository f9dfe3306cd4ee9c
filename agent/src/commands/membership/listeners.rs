//! Finds where a server listens on this machine, from the kernel's socket tables.

use std::collections::BTreeSet;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, ensure};

const TABLES: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];
const LISTENING: &str = "0A";

/// The address that listens on `port`, preferring loopback.
pub fn find(port: u16) -> anyhow::Result<SocketAddr> {
    // A kernel without IPv6 has no second table.
    best(&TABLES.map(|table| fs::read_to_string(table).unwrap_or_default()).concat(), port)
}

fn best(table: &str, port: u16) -> anyhow::Result<SocketAddr> {
    let (addresses, users): (Vec<_>, BTreeSet<_>) =
        table.lines().filter_map(listener).filter(|(address, _)| address.port() == port).unzip();
    // With two users on one port, one is not the server and must not be sent its token.
    ensure!(users.len() <= 1, "different users listen at {addresses:?}");
    let ips = addresses.iter().map(|it| it.ip().to_canonical());
    let ips = ips.map(|ip| if ip.is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { ip });
    let ip = ips.min_by_key(|ip| (!ip.is_loopback(), *ip));
    Ok(SocketAddr::new(ip.with_context(|| format!("nothing listens on port {port}"))?, port))
}

/// The address and user ID of a listening socket, from its line in the table. The address is
/// written as 32-bit words, in the machine's byte order.
fn listener(line: &str) -> Option<(SocketAddr, &str)> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let [_, local, _, LISTENING, _, _, _, user, ..] = fields[..] else { return None };
    let (words, port) = local.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let v4 = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from);
    let ip = v4.or_else(|_| <[u8; 16]>::try_from(&*bytes).map(IpAddr::from)).ok()?;
    Some((SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?), user))
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    #[test]
    fn a_listener_is_found_unless_another_user_has_the_port_too() {
        let table = "
            sl local_address rem_address st queues timer retransmits uid
            0: 0501000A:1226 00000000:0000 0A 0:0 0:0 0 0
            1: 0100007F:1226 0100007F:9C40 01 0:0 0:0 0 1000
            2: 0501000A:2134 00000000:0000 0A 0:0 0:0 0 7
            3: 00000000000000000000000000000000:2134 0:0000 0A 0:0 0:0 0 7
            4: 000000FD000000000000000005000000:2135 0:0000 0A 0:0 0:0 0 7
            5: 0501000A:0050 00000000:0000 0A 0:0 0:0 0 0
            6: 0100007F:0050 00000000:0000 0A 0:0 0:0 0 1000";
        let found = |port| best(table, port).map_or_else(|it| it.to_string(), |it| it.to_string());
        assert_eq!(found(4646), "10.0.1.5:4646");
        assert_eq!(found(8500), "127.0.0.1:8500");
        assert_eq!(found(8501), "[fd00::5]:8501");
        assert_eq!(found(8200), "nothing listens on port 8200");
        assert_eq!(found(80), "different users listen at [10.0.1.5:80, 127.0.0.1:80]");
    }
}
