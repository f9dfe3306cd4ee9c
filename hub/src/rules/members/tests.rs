use nomadpaas_shared::api::{NewJoinToken, Retirement};
use nomadpaas_shared::tls::Pin;
use nomadpaas_shared::wire::Secret;
use nomadpaas_shared::wire::journal::{Entry, Position, Positions};
use uuid::Uuid;

use super::*;
use crate::model::{Actor, Keys};
use crate::rules::fixtures::{draft, new_cluster, restore};
use crate::rules::recovery::carrier::{Payload, Unreadable};
use crate::rules::recovery::{cluster, recovery_data, roll_call};
use crate::rules::{clusters, journal};

const SECRET: Secret = Secret([1; 16]);

fn issue_token(hub: &mut Draft) {
    enrolment::issue_token(hub, None, "aws", &NewJoinToken::default(), &SECRET).unwrap();
}

fn enrol(hub: &mut Draft, node: &str, key: Pin) -> Result<AgentCert> {
    enrolment::enrol(hub, &SECRET, &node.parse().unwrap(), key)
}

fn join(hub: &mut Draft, node: &str, key: &str) -> AgentCert {
    issue_token(hub);
    enrol(hub, node, Pin::of_public_key(key.as_bytes())).unwrap()
}

fn rekey(hub: &mut Draft, cert: &AgentCert, key: &str) -> AgentCert {
    let (key, epoch) = (Pin::of_public_key(key.as_bytes()), hub.trust().epoch);
    let cert = AgentCert { key, epoch, ..cert.clone() };
    admit(hub, &cert).unwrap();
    cert
}

fn refusal<T>(outcome: Result<T>) -> String {
    outcome.err().map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn joining_again_sheds_no_revocation_under_any_key_that_the_agent_has_had() {
    let mut hub = draft();
    let first = join(&mut hub, "n1", "a");
    authority::rotate(&mut hub);
    let second = rekey(&mut hub, &first, "b");
    revoke(&mut hub, "aws", "n1", true).unwrap();

    assert!(refusal(enrol(&mut hub, "other", first.key)).contains("replaced"));
    assert!(refusal(enrol(&mut hub, "other", second.key)).contains("revoked"));
}

#[test]
fn a_revocation_that_is_recovered_voids_the_agents_token_again() {
    let mut hub = draft();
    join(&mut hub, "n1", "a");
    let mut restored = Draft::new(World::clone(&hub), hub.generation(), Actor::hub(), hub.now);
    revoke(&mut hub, "aws", "n1", false).unwrap();

    recovery_data::recover(&mut restored, &RecoveryData::of(&hub.trust()));

    assert!(refusal(enrol(&mut restored, "n2", Pin::of_public_key(b"b"))).contains("not known"));
}

#[test]
fn a_backups_join_token_waits_for_the_roll_call_and_ends_with_any_agent_that_may_have_used_it() {
    let mut hub = draft();
    issue_token(&mut hub);
    let backup = World::clone(&hub);
    hub.now += chrono::TimeDelta::seconds(1);
    enrol(&mut hub, "later", Pin::of_public_key(b"a")).unwrap();
    revoke(&mut hub, "aws", "later", false).unwrap();

    let mut restored = restore(backup, &hub);
    restored.now = hub.now;
    roll_call::begin(&mut restored, false);
    let thief = Pin::of_public_key(b"b");
    assert!(refusal(enrol(&mut restored, "thief", thief)).contains("does not know yet"));
    recovery_data::recover(&mut restored, &RecoveryData::of(&hub.trust()));
    assert!(refusal(enrol(&mut restored, "thief", thief)).contains("not known"));
    join(&mut restored, "with-a-new-token", "c");
}

#[test]
fn a_key_that_the_hub_did_not_see_an_agent_get_is_noted() {
    let mut hub = draft();
    let cert = join(&mut hub, "n1", "a");
    admit_on_connection(&mut hub, &cert).unwrap();
    assert!(!hub.members[&cert.agent.key].had_unknown_key);

    let forged =
        AgentCert { key: Pin::of_public_key(b"b"), epoch: Epoch(cert.epoch.0 + 1), ..cert };
    admit_on_connection(&mut hub, &forged).unwrap();
    assert!(hub.members[&forged.agent.key].had_unknown_key);
}

#[test]
fn joining_again_skips_no_rotation() {
    let mut hub = draft();
    let first = join(&mut hub, "n1", "a");
    authority::rotate(&mut hub);
    assert_eq!(join(&mut hub, "n1", "a").epoch, first.epoch);
}

#[test]
fn of_two_copies_that_each_got_a_new_key_only_the_first_to_use_it_stays() {
    let mut hub = draft();
    let old = join(&mut hub, "n1", "a");
    authority::rotate(&mut hub);
    let new = rekey(&mut hub, &old, "b");
    let copy = AgentCert { key: Pin::of_public_key(b"c"), ..new.clone() };

    assert!(check(&hub, &new).is_ok());
    assert!(refusal(check(&hub, &old)).contains("another copy"));
    assert!(refusal(check(&hub, &copy)).contains("another copy"));
}

#[test]
fn a_newer_releases_recovery_data_is_told_from_a_damaged_one() {
    let is_newer = |bytes: &[u8]| {
        let encrypted = nomadpaas_shared::model::Blob(bytes.to_vec());
        RecoveryData::decrypt(&Keys::for_tests(), RecoveryData::OWNER, &encrypted)
            == Err(Unreadable::Newer)
    };
    assert!(is_newer(br#"{"format":2,"value":0}"#));
    assert!(!is_newer(br#"{"format":1,"val"#));
    assert!(!is_newer(
        &RecoveryData::of(&draft().trust()).encrypt(&Keys::for_tests(), RecoveryData::OWNER).0
    ));
}

#[test]
fn a_name_that_two_agents_share_revokes_neither() {
    let mut hub = draft();
    let [old, new] = ["a", "b"].map(|key| join(&mut hub, "n1", key));
    let id = hub.members[&old.agent.key].short_id();
    assert!(refusal(revoke(&mut hub, "aws", "n1", false)).contains(&id));
    assert!(refusal(revoke(&mut hub, "gcp", &id, false)).contains("has no agent"));

    revoke(&mut hub, "aws", &id, false).unwrap();
    assert!(check(&hub, &old).is_err() && check(&hub, &new).is_ok());
}

#[test]
fn a_hub_with_no_record_of_a_retirement_still_lets_in_just_the_agents_that_were_away() {
    let mut hub = draft();
    let backup = World::clone(&hub);
    let [away, here] = ["away", "here"].map(|name| join(&mut hub, name, name));
    authority::rotate(&mut hub);
    let rekeyed = rekey(&mut hub, &here, "new");
    authority::retire(&mut hub, &Retirement::default()).unwrap();
    let keys = Keys::for_tests();
    let encrypted = RecoveryData::of(&hub.trust()).encrypt(&keys, RecoveryData::OWNER);
    let recovery_data = RecoveryData::decrypt(&keys, RecoveryData::OWNER, &encrypted).unwrap();

    let mut restored = restore(backup, &hub);
    recovery_data::recover(&mut restored, &recovery_data);

    assert_eq!(restored.trust(), hub.trust());
    assert!(refusal(admit(&mut restored, &here)).contains("retired"));
    admit(&mut restored, &away).unwrap();
    admit(&mut restored, &rekeyed).unwrap();
}

#[test]
fn a_restored_hub_refuses_the_replaced_keys_of_a_retired_ca_in_whichever_order_it_hears() {
    let mut hub = draft();
    let [here, late, away] = ["here", "late", "away"].map(|name| join(&mut hub, name, name));
    let backup = World::clone(&hub);
    authority::rotate(&mut hub);
    let here_now = rekey(&mut hub, &here, "here 2");
    authority::retire(&mut hub, &Retirement::default()).unwrap();
    let older = RecoveryData::of(&hub.trust());
    let late_now = rekey(&mut hub, &late, "late 2");
    let newer = RecoveryData::of(&hub.trust());

    for order in [[&older, &newer], [&newer, &older]] {
        let mut restored = restore(backup.clone(), &hub);
        for heard in order {
            recovery_data::recover(&mut restored, heard);
        }
        for replaced in [&here, &late] {
            assert!(refusal(admit(&mut restored, replaced)).contains("retired"));
        }
        for current in [&here_now, &late_now, &away] {
            admit(&mut restored, current).unwrap();
        }
    }
}

#[test]
fn retiring_can_revoke_those_that_are_behind() {
    let mut hub = draft();
    let retire = |hub: &mut Draft| authority::retire(hub, &Retirement { revoke_behind: true });
    let [away, here] = ["away", "here"].map(|name| join(&mut hub, name, name));
    assert!(refusal(retire(&mut hub)).contains("rotate first"));
    authority::rotate(&mut hub);
    let here = rekey(&mut hub, &here, "new");
    retire(&mut hub).unwrap();
    assert!(check(&hub, &away).is_err() && check(&hub, &here).is_ok());
}

#[test]
fn an_agent_that_joined_again_since_the_backup_can_be_revoked_by_its_new_name() {
    let mut hub = draft();
    join(&mut hub, "before", "a");
    let backup = World::clone(&hub);
    clusters::forget(&mut hub, "aws", false).unwrap();
    clusters::create(&mut hub, &new_cluster("aws")).unwrap();
    let cert = join(&mut hub, "after", "a");

    let mut restored = restore(backup, &hub);
    clusters::forget(&mut restored, "aws", false).unwrap();
    cluster::recover(&mut restored, &Keys::for_tests(), &cert.agent, None);
    admit(&mut restored, &cert).unwrap();

    revoke(&mut restored, "aws", "after", false).unwrap();
    assert!(refusal(check(&restored, &cert)).contains("revoked"));
}

#[test]
fn a_node_that_joins_with_a_new_key_is_not_asked_for_its_old_events_again() {
    let mut hub = draft();
    let old = join(&mut hub, "n1", "a").agent;
    let position = |run| Position { run: Uuid::from_u128(run), number: 1 };
    let (kind, message) = Default::default();
    let entry = Entry { position: position(1), time: hub.now, kind, about: None, message };
    journal::take(&mut hub, &old, &Positions::default(), &[entry]);

    let new = join(&mut hub, "n1", "b").agent;
    let marks = journal::marks(&hub, &new);
    assert!(marks.cover(position(1)));
    assert!(!marks.cover(position(2)), "an emptied journal counts from 1 again, and is heard");
}
