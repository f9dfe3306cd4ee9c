use serde_json::{Value, json};

use super::*;
use crate::node::firewall::attachments::Mac;

/// An allocation on the node 10.0.0.2 with one port, which `changes` may make more of.
pub fn allocation(
    id: u8,
    namespace: &str,
    (label, port): (&str, u16),
    changes: &Value,
) -> NetworkAllocation {
    let port = json!({"Label": label, "Value": port, "HostIP": "10.0.0.2"});
    let network = json!({
        "Mode": changes["Mode"].as_str().unwrap_or("bridge"),
        "ReservedPorts": (changes["Reserved"] == true).then_some([&port]),
    });
    let allocation = json!({
        "ID": id.to_string(),
        "Namespace": namespace,
        "JobID": "shop--web",
        "NodeID": "2",
        "NodeName": "two",
        "DesiredStatus": changes["Desired"].as_str().unwrap_or("run"),
        "ClientStatus": changes["Client"].as_str().unwrap_or("running"),
        "AllocatedResources": {"Shared": {"Networks": [network], "Ports": [port]}},
    });
    serde_json::from_value(allocation).unwrap()
}

fn web(id: u8, namespace: &str, port: u16) -> NetworkAllocation {
    allocation(id, namespace, ("http", port), &Value::Null)
}

pub fn attachment(id: u8) -> Attachment {
    Attachment {
        allocation: id.to_string(),
        bridge: Settings::default().bridge,
        mac: Mac([2, 0, 0, 0, 0, id]),
        addresses: vec![[172, 26, 64, id].into()],
    }
}

/// The ports that `tenant-a`'s allocation on this node may call, given these elsewhere.
fn granted(elsewhere: impl IntoIterator<Item = NetworkAllocation>) -> Vec<u16> {
    let allocations: Vec<_> = elsewhere.into_iter().chain([web(1, "tenant-a", 1)]).collect();
    let observed = Observed {
        closed: &ClosedTargets::default(),
        allocations: &allocations,
        attachments: &[attachment(1)],
    };
    let Ruleset { zones, sidecars, .. } = plan(&Settings::default(), None, observed);
    let own = zones.values().flat_map(|zone| &zone.ports);
    own.chain(&sidecars).map(SocketAddr::port).filter(|port| *port != 1).collect()
}

#[test]
fn a_port_is_open_to_its_own_environment_and_a_sidecars_to_all() {
    let others = ["tenant-a", "tenant-a--prod", "tenant-b", "default"].into_iter().zip(2..);
    let others = others.map(|(namespace, id)| web(id, namespace, id.into()));
    let sidecar = allocation(9, "tenant-b", ("connect-proxy-b--default--x--y", 9), &Value::Null);
    assert_eq!(granted(others.chain([sidecar])), [2, 9]);
}

#[test]
fn a_port_that_may_be_changing_hands_is_open_to_nobody() {
    let own = |changes| allocation(2, "tenant-a", ("http", 7), &changes);
    let none: [u16; 0] = [];
    assert_eq!(granted([own(json!({"Reserved": true}))]), [7]);
    assert_eq!(granted([own(json!({"Reserved": true, "Desired": "stop"}))]), none);
    assert_eq!(granted([own(json!({"Client": "lost"}))]), none);
    assert_eq!(granted([own(json!({})), web(3, "tenant-b", 7)]), none);
    assert_eq!(granted([own(json!({})), web(3, "default", 7)]), none);
    assert_eq!(granted([own(json!({"Desired": "stop"}))]), [7], "it is still draining");
}

#[test]
fn a_newcomer_at_a_known_address_inherits_nothing() {
    let newcomer = Attachment { addresses: attachment(1).addresses, ..attachment(2) };
    let observed = Observed {
        closed: &ClosedTargets::default(),
        allocations: &[web(1, "tenant-a", 7)],
        attachments: &[newcomer],
    };
    let ruleset = plan(&Settings::default(), None, observed);
    assert!(ruleset.zones.is_empty() && ruleset.unmanaged.is_empty(), "{ruleset}");
}

#[test]
fn a_table_that_knows_nothing_closes_dockers_bridge_and_every_clouds_metadata_but_for_dns() {
    let nothing =
        Observed { closed: &ClosedTargets::default(), allocations: &[], attachments: &[] };
    let table = plan(&Settings::default(), None, nothing).to_string();
    let (_, after_dns) = table.split_once("th dport 53 accept").unwrap();
    for target in ["169.254.0.0/16", "168.63.129.16", "100.100.100.200", "docker0"] {
        let rule = after_dns.lines().find(|rule| rule.contains(target));
        assert!(rule.is_some_and(|it| it.ends_with("drop")), "{target} in {table}");
    }
}

#[test]
fn the_table_is_the_same_in_whatever_order_nomad_lists() {
    let settings = toml::from_str("closedNetworks = ['10.0.0.0/30', 'fd00::/64']").unwrap();
    let closed = json!({
        "machines": ["10.0.0.1", "10.0.1.1"],
        "services": ["10.0.2.1:8200", "10.0.2.2:443"],
        "bridges": ["br-0a1b2c3d4e5f", "docker0"],
    });
    let closed = serde_json::from_value(closed).unwrap();
    let mut attachments = [1, 2, 3, 4, 5].map(attachment);
    attachments[0].addresses.push("fd00:a::1".parse().unwrap());
    let mut allocations = [
        web(1, "tenant-a", 21_001),
        web(2, "tenant-a--prod", 80),
        allocation(3, "tenant-a", ("connect-proxy-a--default--x--y", 21_003), &Value::Null),
        web(4, "default", 21_004),
        web(6, "tenant-b", 21_006),
    ];
    let table = |allocations: &[NetworkAllocation]| {
        let observed = Observed { closed: &closed, allocations, attachments: &attachments };
        plan(&settings, NonZeroU16::new(8500), observed).to_string()
    };
    let first = table(&allocations);
    allocations.reverse();
    assert_eq!(table(&allocations), first);
    insta::assert_snapshot!(first);
}
