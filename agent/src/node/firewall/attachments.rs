//! Which allocations are plugged into this node's bridge, from the results that CNI keeps.
//!
//! Nomad knows an allocation's address too, but only CNI knows its MAC address. An IP address goes
//! to the next allocation, and a MAC address does not.

use std::net::IpAddr;
use std::path::Path;

use ipnet::IpNet;
use serde::Deserialize;

use super::{cni_results, interfaces};
use crate::model::settings::firewall::Interface;

/// What Nomad calls its bridge network in CNI, whatever the bridge's own name.
const NETWORK: &str = "nomad";

#[derive(Debug, Clone, PartialEq)]
pub struct Attachment {
    pub allocation: String,
    pub bridge: Interface,
    pub mac: Mac,
    pub addresses: Vec<IpAddr>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, derive_more::Display)]
#[display("{}", _0.map(|octet| format!("{octet:02x}")).join(":"))]
#[serde(try_from = "String")]
pub struct Mac(pub [u8; 6]);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CacheEntry {
    container_id: String,
    network_name: String,
    result: CniResult,
}

#[derive(Deserialize)]
struct CniResult {
    /// The bridge, the node's end of the veth pair, and the allocation's end.
    interfaces: [Link; 3],
    ips: Vec<IpConfig>,
}

#[derive(Deserialize)]
struct Link {
    name: Interface,
    mac: Mac,
}

#[derive(Deserialize)]
struct IpConfig {
    address: IpNet,
}

pub fn read() -> anyhow::Result<Vec<Attachment>> {
    Ok(parse(&cni_results::read()?, interfaces::FOLDER.as_ref()))
}

fn parse(results: &[String], interfaces: &Path) -> Vec<Attachment> {
    let mut attachments = Vec::new();
    for text in results {
        // A half-written result leaves its allocation unknown, and so blocked, until the next read.
        let Ok(CacheEntry { container_id, network_name, result }) = serde_json::from_str(text)
        else {
            continue;
        };
        let [bridge, veth, inside] = result.interfaces;
        // Skip results whose veth is gone. They survive a reboot, and their IPs are then reused.
        if network_name == NETWORK && interfaces.join(veth.name.to_string()).exists() {
            attachments.push(Attachment {
                allocation: container_id,
                bridge: bridge.name,
                mac: inside.mac,
                addresses: result.ips.iter().map(|it| it.address.addr()).collect(),
            });
        }
    }
    attachments.sort_by_key(|it| it.mac);
    attachments
}

impl TryFrom<String> for Mac {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let octets = text.split(':').map(|it| u8::from_str_radix(it, 16).ok());
        let octets = octets.collect::<Option<Vec<_>>>().and_then(|it| it.try_into().ok());
        octets.map(Self).ok_or("not a MAC address")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn result(network: &str, id: &str) -> String {
        let link =
            |name: &str, last| json!({"name": name, "mac": format!("02:00:00:00:00:{last}")});
        let links = [link("nomad", "01"), link(&format!("veth{id}"), "02"), link("eth0", "0a")];
        let result = json!({"interfaces": links, "ips": [{"address": "172.26.64.2/20"}]});
        json!({"containerId": id, "networkName": network, "result": result}).to_string()
    }

    #[test]
    fn only_a_whole_result_of_nomads_whose_veth_is_still_there_counts() {
        let interfaces = tempfile::tempdir().unwrap();
        let results = [
            result("nomad", "live"),
            result("nomad", "rebooted"),
            result("podman", "other"),
            result("nomad", "half")[..60].to_owned(),
        ];
        for veth in ["vethlive", "vethother", "vethhalf"] {
            std::fs::create_dir(interfaces.path().join(veth)).unwrap();
        }
        let found = parse(&results, interfaces.path());
        let [Attachment { allocation, mac, addresses, .. }] = &found[..] else {
            panic!("{found:?}")
        };
        assert_eq!(
            format!("{allocation} {mac} {addresses:?}"),
            "live 02:00:00:00:00:0a [172.26.64.2]"
        );
    }
}
