//! The sandboxed lab's network: one bridge on the range reserved for benchmarks, with no way out.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use tokio::process::Command;

use super::Host;
use crate::programs;

/// The hub has an address apart from the test's, so a node can lose the one and keep the other.
pub const HUB: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
pub const TEST: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 2);
pub const FIRST_NODE: Ipv4Addr = Ipv4Addr::new(198, 18, 1, 1);

pub async fn create_bridge() -> Result<()> {
    // The first address is the source of connections that do not choose one.
    let steps = [
        "link set lo up",
        "link add lab up address 02:00:c6:12:00:01 type bridge",
        &format!("address add {TEST}/16 dev lab"),
        &format!("address add {HUB}/16 dev lab"),
    ];
    for step in steps {
        run(here("ip")?, step).await?;
    }
    Ok(())
}

/// Plugs the network namespace of the process `holder` into the bridge.
pub async fn attach(host: &Host, holder: u32) -> Result<()> {
    let cable = format!("link add node{holder} up master lab type veth peer eth0 netns {holder}");
    run(here("ip")?, &cable).await?;
    let address = format!("address add {}/16 dev eth0", host.address);
    // A host keeps its MAC address across a reboot. Otherwise its neighbours would go on sending to
    // the old one.
    let card = host.address.octets().map(|octet| format!("{octet:02x}")).join(":");
    let card = format!("link set eth0 address 02:00:{card}");
    for step in ["link set lo up", &card, &address, "link set eth0 up"] {
        run(host.command("ip")?, step).await?;
    }
    Ok(())
}

/// Undoes [`attach`].
pub async fn detach(holder: u32) -> Result<()> {
    run(here("ip")?, &format!("link delete node{holder}")).await
}

/// How many of the hub's packets a host has lost to [`Link::partly_to_hub`].
pub async fn packets_lost(host: &Host) -> Result<u64> {
    let list = ["--wait", "--list", "INPUT", "--verbose", "--exact", "--numeric"];
    let rules = programs::run(host.command("iptables")?.args(list)).await?;
    let rule = rules.lines().find(|rule| rule.contains("statistic"));
    let count = rule.and_then(|rule| rule.split_whitespace().next());
    Ok(count.with_context(|| format!("no rule loses packets: {rules}"))?.parse()?)
}

/// Whether a firewall rule is being added or taken away.
#[derive(Clone, Copy)]
pub enum Link {
    Cut,
    Restored,
}

impl Link {
    /// Silently drops every packet between a host and the hub.
    pub async fn to_hub(self, host: &Host) -> Result<()> {
        self.between_hub_and(host, "--jump DROP").await
    }

    /// Loses one packet in five at random, each way.
    pub async fn partly_to_hub(self, host: &Host) -> Result<()> {
        let rule = "--match statistic --mode random --probability 0.2 --jump DROP";
        self.between_hub_and(host, rule).await
    }

    async fn between_hub_and(self, host: &Host, rule: &str) -> Result<()> {
        let from_host = format!("--source {} --destination {HUB} {rule}", host.address);
        self.apply(here("iptables")?, &from_host).await?;
        self.apply(host.command("iptables")?, &format!("--source {HUB} {rule}")).await
    }

    /// Resets every connection to some TCP ports of a host, from the host itself too.
    pub async fn to_ports(self, host: &Host, ports: &str) -> Result<()> {
        let rule = format!("-p tcp --dport {ports} --jump REJECT --reject-with tcp-reset");
        self.apply(host.command("iptables")?, &rule).await
    }

    async fn apply(self, iptables: Command, rule: &str) -> Result<()> {
        let action = match self {
            Self::Cut => "--insert",
            Self::Restored => "--delete",
        };
        run(iptables, &format!("--wait {action} INPUT {rule}")).await
    }
}

fn here(program: &str) -> Result<Command> {
    Ok(programs::command(&programs::find(program)?))
}

async fn run(mut command: Command, words: &str) -> Result<()> {
    programs::run(command.args(words.split(' '))).await.map(drop)
}
