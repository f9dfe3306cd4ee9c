//! Decides who on this node's bridge may call what.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;

use ipnet::IpNet;
use nomadpaas_shared::names::EnvId;
use serde::{Deserialize, Serialize};

use super::attachments::Attachment;
use super::ruleset::{Ruleset, Zone};
use crate::clients::nomad::{HostPort, NetworkAllocation};
use crate::model::settings::firewall::{Interface, Settings};

/// What the agent has found that tenants must not call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ClosedTargets {
    /// The nodes, and Nomad's and Consul's servers.
    pub machines: BTreeSet<IpAddr>,
    /// Single ports to close, which are Vault's.
    pub services: BTreeSet<SocketAddr>,
    /// This node's bridges for other containers.
    pub bridges: BTreeSet<Interface>,
}

/// The cluster as Nomad last showed it, and this node's bridge as it is.
#[derive(Clone, Copy)]
pub struct Observed<'a> {
    pub closed: &'a ClosedTargets,
    pub allocations: &'a [NetworkAllocation],
    pub attachments: &'a [Attachment],
}

/// Builds the ruleset. `consul_port` is set if sidecars call this node's Consul over the network.
pub fn plan(
    settings: &Settings,
    consul_port: Option<NonZeroU16>,
    observed: Observed<'_>,
) -> Ruleset {
    let mut ruleset = Ruleset {
        bridge: settings.bridge.clone(),
        open_ports: settings.open_ports.clone(),
        closed: closed_networks(settings, observed.closed),
        closed_services: closed_services(settings, observed.closed),
        closed_bridges: observed.closed.bridges.clone(),
        unmanaged: BTreeSet::new(),
        zones: BTreeMap::new(),
        sidecars: BTreeSet::new(),
        tenant_ports: BTreeSet::new(),
        consul_port,
        meshed: BTreeSet::new(),
    };
    admit_senders(&mut ruleset, observed);
    grant_ports(&mut ruleset, observed.allocations);
    ruleset
}

fn closed_networks(settings: &Settings, closed: &ClosedTargets) -> Vec<IpNet> {
    let machines = closed.machines.iter().copied().map(IpNet::from);
    // nft refuses a set whose ranges overlap.
    IpNet::aggregate(&machines.chain(settings.closed_networks.iter().copied()).collect())
}

/// Leaves out services on an open port such as 443, where a proxy may serve tenants' apps too.
fn closed_services(settings: &Settings, closed: &ClosedTargets) -> BTreeSet<SocketAddr> {
    let is_open = |port| settings.open_ports.iter().any(|open| open.get() == port);
    closed.services.iter().copied().filter(|it| !is_open(it.port())).collect()
}

/// Puts each attachment in its environment's zone. One that Nomad has not listed stays blocked.
fn admit_senders(ruleset: &mut Ruleset, observed: Observed<'_>) {
    let attached: BTreeMap<_, _> =
        observed.attachments.iter().map(|it| (&it.allocation, it)).collect();
    for allocation in observed.allocations {
        let Some(Attachment { mac, addresses, .. }) = attached.get(&allocation.id) else {
            continue;
        };
        let Some(env) = EnvId::of_namespace(&allocation.namespace) else {
            ruleset.unmanaged.insert(*mac);
            continue;
        };
        if allocation.ports().iter().any(is_sidecar) {
            ruleset.meshed.insert(*mac);
        }
        let zone: &mut Zone = ruleset.zones.entry(env).or_default();
        zone.senders.insert(*mac);
        zone.addresses.extend(addresses);
    }
}

fn grant_ports(ruleset: &mut Ruleset, allocations: &[NetworkAllocation]) {
    let mut claims = BTreeMap::<_, Vec<_>>::new();
    for allocation in allocations.iter().filter(|it| !it.is_lost()) {
        for port in allocation.ports() {
            let Some(socket) = port.socket() else { continue };
            claims.entry(socket).or_default().push((allocation, port));
        }
    }
    for (socket, claims) in claims {
        let owners: BTreeSet<_> =
            claims.iter().map(|(it, _)| EnvId::of_namespace(&it.namespace)).collect();
        if owners.iter().any(Option::is_some) && ruleset.is_open_port(socket.port()) {
            ruleset.tenant_ports.insert(socket);
        }
        // Open a port to nobody while two environments claim it, since either may answer. Close a
        // static port as soon as its allocation is told to stop, since another job may be next.
        let is_kept = claims.iter().any(|(it, port)| it.is_wanted() || !it.has_reserved(port));
        if owners.len() > 1 || !is_kept {
            continue;
        }
        if claims.iter().all(|(_, port)| is_sidecar(port)) {
            ruleset.sidecars.insert(socket);
        } else if let Some(Some(env)) = owners.first()
            && let Some(zone) = ruleset.zones.get_mut(env)
        {
            zone.ports.insert(socket);
        }
    }
}

/// Goes by Nomad's label. A tenant who fakes the label exposes only a port of its own.
fn is_sidecar(port: &HostPort) -> bool {
    port.label.starts_with("connect-proxy-")
}

#[cfg(test)]
pub(super) mod tests;
