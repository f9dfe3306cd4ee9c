use nomadpaas_shared::api::SecretPatch;

use super::*;
use crate::rules::secrets;

const READS_USER: &str = "{type: vault-secret, properties: {path: db, env: {USER: user}}}";

/// Sets the keys of the secret `db` that have a value, and drops those that have none.
fn patch(hub: &mut Draft, changes: &[(&str, Option<&str>)]) -> Result<()> {
    let (keys, mut next) = (Keys::for_tests(), hub.trial());
    let id: SecretId = "acme/default/db".parse().unwrap();
    let data = changes.iter().map(|(key, value)| (key.parse().unwrap(), value.map(Into::into)));
    secrets::merge(&mut next, &keys, id.clone(), &SecretPatch { data: data.collect() })?;
    Guard { keys: &keys, before: hub, after: &next, force: Force::NotGiven }.secret(&id)?;
    *hub = next;
    Ok(())
}

#[test]
fn a_key_is_in_use_while_a_rollout_has_yet_to_replace_its_reader() {
    let mut hub = hub_with(&app_on("shop", "aws, gcp", READS_USER));
    patch(&mut hub, &[("user", Some("a")), ("password", Some("b")), ("old", Some("c"))]).unwrap();
    deploy(&mut hub, &gated(&app_on("shop", "aws, gcp", ""))).unwrap();
    assert_conflict(patch(&mut hub, &[("user", None)]), "the app shop reads the key user");
    patch(&mut hub, &[("old", None)]).unwrap();
    apps::delete(&mut hub, &"acme/default/shop".parse().unwrap(), false).unwrap();
    patch(&mut hub, &[("user", None)]).unwrap();
    assert_conflict(patch(&mut hub, &[("password", None)]), "delete it instead");
}

#[test]
fn a_registry_login_is_in_use() {
    let mut hub =
        hub_with(&app_on("shop", "aws", "").replace("ports:", "imagePullSecrets: [db], ports:"));
    patch(&mut hub, &[("username", Some("a")), ("password", Some("b"))]).unwrap();
    assert_conflict(patch(&mut hub, &[("username", None)]), "reads the key username");
}

#[test]
fn an_app_does_not_drop_a_key_from_its_file_that_another_app_reads() {
    let giving = |values: &str| {
        let secret = format!("{{name: db, mountPath: /db, stringData: {{{values}}}}}");
        app_on("shop", "aws", &format!("{{type: storage, properties: {{secret: [{secret}]}}}}"))
    };
    let mut hub = hub_with(&giving("user: a, password: b"));
    deploy(&mut hub, &app_on("blog", "aws", READS_USER)).unwrap();
    let without = app_on("shop", "aws", "");
    for new in [giving("password: b"), gated(&without), without] {
        assert_conflict(deploy(&mut hub, &new), "the app blog reads the key user");
    }
    deploy(&mut hub, &giving("user: c")).unwrap();

    let (keys, id, mut next) =
        (Keys::for_tests(), "acme/default/shop".parse().unwrap(), hub.trial());
    apps::delete(&mut next, &id, false).unwrap();
    let guard = Guard { keys: &keys, before: &hub, after: &next, force: Force::NotGiven };
    assert_conflict(guard.app_deletion(&id), "the app blog reads the key user");
}

#[test]
fn a_key_is_in_use_until_the_revision_that_stops_reading_it_is_healthy() {
    let mut hub = hub_with(&app_on("shop", "aws", READS_USER));
    patch(&mut hub, &[("user", Some("a")), ("password", Some("b"))]).unwrap();
    report_healthy(&mut hub);
    deploy(&mut hub, &app_on("shop", "aws", "")).unwrap();
    assert_conflict(patch(&mut hub, &[("user", None)]), "the app shop reads the key user");
    report_healthy(&mut hub);
    patch(&mut hub, &[("user", None)]).unwrap();
}
