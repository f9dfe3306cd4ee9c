//! The sealed lab's network: one bridge on the range reserved for benchmarks, with no way out.

use std::net::Ipv4Addr;

use anyhow::Result;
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
    for step in ["link set lo up", &address, "link set eth0 up"] {
        run(host.command("ip")?, step).await?;
    }
    Ok(())
}

/// Whether a firewall rule is being added or taken away.
#[derive(Clone, Copy)]
pub enum Link {
    Cut,
    Restored,
}

impl Link {
    /// Loses every packet between a host and the hub, without a word to either.
    pub async fn to_hub(self, host: &Host) -> Result<()> {
        let from_host = format!("--source {} --destination {HUB} --jump DROP", host.address);
        self.apply(here("iptables")?, &from_host).await?;
        self.apply(host.command("iptables")?, &format!("--source {HUB} --jump DROP")).await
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
