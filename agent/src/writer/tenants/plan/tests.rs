use serde_json::json;

use super::*;
use crate::model::fixtures::shop;

const COMMUNITY: Edition = Edition { has_acls: true, has_namespaces: false };

fn wanted(tenant: u128, edition: Edition) -> Desired {
    Desired::new(&shop().env_id(), Uuid::from_u128(tenant), &[Driver::Docker].into(), edition)
}

fn provisioned() -> Observed {
    let Desired { namespace, policy, role, token, .. } = wanted(1, COMMUNITY);
    Observed {
        namespace: Some(namespace),
        consul_namespace: None,
        policy: Some(Policy { id: Some("p".into()), ..policy }),
        role: Some(Role { id: Some("r".into()), ..role }),
        token: Some(token),
    }
}

#[test]
fn a_second_round_changes_nothing() {
    assert_eq!(wanted(1, COMMUNITY).plan(&Observed::default()).len(), 4);
    assert_eq!(wanted(1, COMMUNITY).plan(&provisioned()), []);
}

#[test]
fn widened_rights_are_narrowed_again_in_place_and_described() {
    let (mut seen, right) = (provisioned(), provisioned());
    seen.policy.as_mut().unwrap().rules = "acl =\n \"write\"".into();
    seen.role.as_mut().unwrap().grants = Grants::of_policy("admin");
    seen.token.as_mut().unwrap().grants =
        serde_json::from_value(json!({"ServiceIdentities": [{"ServiceName": "db"}]})).unwrap();
    let (steps, findings): (Vec<_>, Vec<_>) = wanted(1, COMMUNITY).plan(&seen).into_iter().unzip();
    assert_eq!(
        steps,
        [
            Step::SavePolicy(right.policy.unwrap()),
            Step::SaveRole(right.role.unwrap()),
            Step::UpdateToken(right.token.unwrap())
        ]
    );
    assert_eq!(
        findings,
        [
            "the Consul policy tenant-acme had the rules `acl = \"write\"`",
            "the Consul role tenant-acme granted the policy admin",
            r#"the Consul token of tenant-acme granted {"ServiceName":"db"}"#,
        ]
    );
}

#[test]
fn a_repair_of_a_namespace_keeps_what_an_operator_added() {
    let mut added = provisioned().namespace.unwrap();
    added.other.insert("Quota".into(), "small".into());
    added.meta.insert("team".into(), "blue".into());
    added.capabilities.other.insert("DisabledTaskDrivers".into(), json!(["java"]));
    let mut seen = Observed { namespace: Some(added.clone()), ..provisioned() };
    assert_eq!(wanted(1, COMMUNITY).plan(&seen), []);

    seen.namespace.as_mut().unwrap().capabilities.drivers.clear();
    let finding = "the Nomad namespace tenant-acme allowed all drivers and bridge networks";
    assert_eq!(wanted(1, COMMUNITY).plan(&seen), [(Step::PutNamespace(added), finding.into())]);
}

#[test]
fn a_namespace_admits_the_allowed_drivers_and_only_the_networks_that_they_use() {
    for (allowed, expected) in [
        (&[Driver::Docker][..], ["docker", "bridge"]),
        (&[Driver::RawExec], ["raw_exec", "host"]),
        (&[Driver::Docker, Driver::Exec], ["docker, exec", "bridge, host"]),
        (&[], ["none", "none"]),
    ] {
        let given = capabilities(&allowed.iter().copied().collect());
        assert_eq!([admitted(&given.drivers), admitted(&given.network_modes)], expected);
    }
}

#[test]
fn a_consul_without_acls_gets_nothing() {
    let changes = wanted(1, Edition { has_acls: false, ..COMMUNITY }).plan(&Observed::default());
    assert!(matches!(changes[..], [(Step::PutNamespace(_), _)]));
}

#[test]
fn what_an_earlier_tenant_of_the_name_left_is_not_inherited() {
    assert_eq!(wanted(1, COMMUNITY).obstacle(&provisioned()), None);
    let obstacle = |seen| wanted(2, COMMUNITY).obstacle(&seen).unwrap();
    assert!(obstacle(provisioned()).contains("Nomad namespace tenant-acme"));
    let role = Observed { role: provisioned().role, ..Observed::default() };
    assert!(obstacle(role).contains("Consul role tenant-acme"));
}
