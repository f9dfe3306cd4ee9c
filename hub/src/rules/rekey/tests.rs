use nomadpaas_shared::api::{NewJoinToken, Retirement};
use nomadpaas_shared::tls::Pin;
use nomadpaas_shared::wire::Secret;

use super::*;
use crate::rules::fixtures::{cluster, draft, new_cluster};
use crate::rules::recovery::cluster;
use crate::rules::{clusters, enrolment};

const OLD: u32 = ROTATES_KEYS - 1;

fn join(draft: &mut Draft, node: &str, capability: u32) -> Result<AgentCert> {
    let secret = Secret(crate::model::pki::random());
    enrolment::issue_token(draft, None, "aws", &NewJoinToken::default(), &secret)?;
    let key = Pin::of_public_key(node.as_bytes());
    let cert = enrolment::enrol(draft, &secret, &node.parse().unwrap(), key)?;
    note_release(draft, &cert.agent, capability).map(|()| cert)
}

fn keys_of(world: &World, cert: &AgentCert) -> Rotated {
    for_agent(world, &Keys::for_tests(), cert)
}

#[test]
fn a_revocation_rotates_both_keys_once_no_agent_of_an_older_release_needs_them() {
    let mut draft = draft();
    let old = join(&mut draft, "old", OLD).unwrap();
    let thief = join(&mut draft, "thief", ROTATES_KEYS).unwrap();
    members::revoke(&mut draft, "aws", "thief", false).unwrap();
    let revoked = [thief.agent.key].into();
    assert_eq!(keys_of(&draft, &old), Rotated { revoked, ..Rotated::default() });

    note_release(&mut draft, &old.agent, ROTATES_KEYS).unwrap();
    let keys = keys_of(&draft, &old);
    assert!(keys.data_keys.len() == 1 && keys.acme_key.is_some(), "{keys:?}");
    assert!(join(&mut draft, "late", OLD).unwrap_err().to_string().contains("upgrade it"));
}

#[test]
fn leaving_rotates_nothing_unless_the_agent_is_revoked_as_well() {
    let mut draft = draft();
    let [_, gone] = ["a", "b"].map(|node| join(&mut draft, node, ROTATES_KEYS).unwrap());
    members::depart(&mut draft, &gone).unwrap();
    assert!(members::check(&draft, &gone).is_err());
    assert_eq!(newest(&draft, &cluster("aws")), None);
    members::revoke(&mut draft, "aws", "b", false).unwrap();
    assert_ne!(newest(&draft, &cluster("aws")), None);
}

#[test]
fn a_key_from_after_a_rotation_of_the_ca_does_not_go_to_an_old_certificate() {
    let mut draft = draft();
    let old = join(&mut draft, "a", ROTATES_KEYS).unwrap();
    authority::rotate(&mut draft);
    let new = AgentCert { key: Pin::of_public_key(b"new"), epoch: old.epoch.next(), ..old.clone() };
    members::admit(&mut draft, &new).unwrap();
    assert_eq!(keys_of(&draft, &old), Rotated::default());
    assert_eq!(keys_of(&draft, &new).data_keys.len(), 1);
}

#[test]
fn a_ca_of_an_earlier_hub_key_is_trusted_only_for_a_known_key_under_its_own_name() {
    let mut draft = draft();
    let behind = join(&mut draft, "a", ROTATES_KEYS).unwrap();
    authority::rotate(&mut draft);
    authority::retire(&mut draft, &Retirement { revoke_behind: false }).unwrap();
    let is_let_in = |cert| members::check_issuer(&draft, behind.epoch.next(), &cert).is_ok();
    let (other, agent) = (Pin::of_public_key(b"other"), behind.agent.clone());

    assert!(is_let_in(behind.clone()));
    assert!(!is_let_in(AgentCert { key: other, ..behind.clone() }));
    for agent in
        [AgentId { key: other, ..agent.clone() }, AgentId { cluster_id: Uuid::max(), ..agent }]
    {
        assert!(!is_let_in(AgentCert { agent, ..behind.clone() }));
    }
}

#[test]
fn a_hub_that_lost_a_rotation_recovers_it_from_the_metadata() {
    let (mut draft, keys) = (draft(), Keys::for_tests());
    let [cert, _] = ["a", "b"].map(|node| join(&mut draft, node, ROTATES_KEYS).unwrap());
    let mut restored = draft.trial();
    members::revoke(&mut draft, "aws", "b", false).unwrap();
    let metadata = cluster::metadata_due(&draft, &keys, &draft.cluster("aws").unwrap(), None);

    cluster::recover(&mut restored, &keys, &cert.agent, metadata.as_ref());
    let [before, after] = [&draft, &restored].map(|it| keys_of(it, &cert));
    assert_eq!((before.data_keys, before.acme_key), (after.data_keys, after.acme_key));
}

#[test]
fn a_cluster_that_is_made_again_keeps_its_old_keys_and_encrypts_with_a_new_one() {
    let mut draft = draft();
    let [first, _] = ["a", "b"].map(|node| join(&mut draft, node, ROTATES_KEYS).unwrap());
    members::revoke(&mut draft, "aws", "b", false).unwrap();
    let before = keys_of(&draft, &first).data_keys;
    clusters::forget(&mut draft, "aws", false).unwrap();
    clusters::create(&mut draft, &new_cluster("aws")).unwrap();

    let second = join(&mut draft, "c", ROTATES_KEYS).unwrap();
    let after = keys_of(&draft, &second).data_keys;
    assert!(after.len() == 2 && after.starts_with(&before), "{after:?}");
}
