use std::time::Duration;

use nomadpaas_shared::model::secret::SecretData;
use nomadpaas_shared::names::SecretId;

use super::*;
use crate::rules::fixtures::{
    cluster, confirm_all, connect, deploy, deploy_to, document, draft, finish_moves, ledger,
    new_tenant, restore, shop, wanted,
};
use crate::rules::recovery::conflicts::report;
use crate::rules::recovery::orphans::withdraw_secrets;

#[test]
fn a_restored_hub_recovers_a_revision_and_pushes_nothing_older() {
    let mut hub = draft();
    deploy(&mut hub, "a:1", "aws, gcp");
    let backup = World::clone(&hub);
    let newest = deploy(&mut hub, "a:2", "aws, gcp").app;
    let cached = ledger(&hub, "aws");

    let mut restored = restore(backup, &hub);
    connect(&mut restored, "aws", &cached);

    let app = restored.app(&shop()).unwrap();
    assert_eq!((&app.spec, app.version), (&newest.spec, newest.version));
    assert_eq!(wanted(&restored), ["revision 2", "revision 2"]);
    let digest = cached.iter().map(|intent| (intent.key(), intent.version)).collect();
    assert_eq!(intents::missing(&restored, &cluster("aws"), &digest).count(), 0);
}

#[test]
fn a_restored_hub_recovers_a_deletion_even_for_a_cluster_that_it_never_knew_had_the_app() {
    let mut hub = draft();
    deploy(&mut hub, "a:1", "aws");
    let backup = World::clone(&hub);
    deploy(&mut hub, "a:1", "aws, gcp");
    apps::delete(&mut hub, &shop(), false).unwrap();

    let mut restored = restore(backup, &hub);
    connect(&mut restored, "aws", &ledger(&hub, "aws"));

    assert_eq!(wanted(&restored), ["Deleted", "Deleted"]);
}

#[test]
fn a_move_comes_back_in_either_order_and_from_the_cluster_that_was_left_alone() {
    let mut hub = draft();
    deploy(&mut hub, "a:1", "aws");
    let backup = World::clone(&hub);
    deploy(&mut hub, "a:1", "gcp");
    finish_moves(&mut hub);

    for order in [&["aws", "gcp"][..], &["gcp", "aws"], &["aws"]] {
        let mut restored = restore(backup.clone(), &hub);
        for name in order {
            connect(&mut restored, name, &ledger(&hub, name));
        }
        assert_eq!(wanted(&restored), ["Moved", "revision 2"]);
    }
}

#[test]
fn a_deploy_after_the_restore_outranks_what_was_lost() {
    let mut hub = draft();
    let backup = World::clone(&hub);
    deploy(&mut hub, "lost:1", "aws");

    let mut restored = restore(backup, &hub);
    let fresh = deploy(&mut restored, "fresh:1", "aws").app;
    connect(&mut restored, "aws", &ledger(&hub, "aws"));

    assert_eq!(restored.app(&shop()).unwrap(), fresh);
}

#[test]
fn an_agent_that_slept_through_a_deletion_does_not_bring_the_app_back() {
    let mut hub = draft();
    deploy(&mut hub, "a:1", "aws");
    let stale = ledger(&hub, "aws");
    apps::delete(&mut hub, &shop(), false).unwrap();
    confirm_all(&mut hub, "aws");

    connect(&mut hub, "aws", &stale);

    assert!(hub.app(&shop()).is_err());
    let digest = stale.iter().map(|intent| (intent.key(), intent.version)).collect();
    let aws = cluster("aws");
    let pushed: Vec<_> = intents::missing(&hub, &aws, &digest).collect();
    assert!(matches!(pushed[..], [(_, intents::Wanted::Removal(_))]), "{pushed:?}");
}

#[test]
fn a_deletion_reaches_a_cluster_where_the_hub_did_not_know_that_the_app_ran() {
    let mut hub = draft();
    deploy(&mut hub, "a:1", "aws");
    let backup = World::clone(&hub);
    deploy(&mut hub, "a:1", "aws, gcp");

    let mut restored = restore(backup, &hub);
    apps::delete(&mut restored, &shop(), false).unwrap();
    connect(&mut restored, "gcp", &ledger(&hub, "gcp"));

    assert_eq!(wanted(&restored), ["Deleted", "Deleted"]);
}

#[test]
fn a_lost_revision_on_a_cluster_that_the_newest_does_not_name_is_reported_and_left_running() {
    let mut hub = draft();
    let backup = World::clone(&hub);
    deploy(&mut hub, "lost:1", "gcp");

    let mut restored = restore(backup, &hub);
    deploy(&mut restored, "fresh:1", "aws");
    let mut later = restore(World::clone(&restored), &restored);
    connect(&mut later, "gcp", &ledger(&hub, "gcp"));

    assert_eq!(wanted(&later), ["revision 1", "nothing"]);
    assert!(!later.is_empty() && later.tombstones.is_empty(), "there is an event and no more");
}

#[test]
fn a_forced_removal_comes_back_forced_for_every_cluster_that_it_names() {
    let mut hub = draft();
    deploy(&mut hub, "a:1", "aws, gcp");
    let backup = World::clone(&hub);
    apps::delete(&mut hub, &shop(), false).unwrap();
    tombstones::force(&mut hub, |_, _| true);

    let mut restored = restore(backup, &hub);
    connect(&mut restored, "aws", &ledger(&hub, "aws"));

    let removed = |world: &World| world.removed(&ObjectKey::App(shop()), &cluster("gcp"));
    assert!(removed(&restored).unwrap().forced);
    assert_eq!(removed(&restored), removed(&hub));
}

#[test]
fn a_deploy_outranks_what_was_recovered_although_the_clock_was_ahead_then() {
    let mut hub = draft();
    let mut restored = restore(World::clone(&hub), &hub);
    hub.now += Duration::from_hours(24 * 365);
    let lost = deploy(&mut hub, "lost:1", "aws").app;

    connect(&mut restored, "aws", &ledger(&hub, "aws"));

    assert!(deploy(&mut restored, "fresh:1", "aws").app.version > lost.version);
}

fn db() -> SecretId {
    "acme/default/db".parse().unwrap()
}

fn set_password(hub: &mut Draft, password: &str) {
    let data = SecretData { data: [("password".parse().unwrap(), password.to_owned())].into() };
    secrets::put(hub, &Keys::for_tests(), db(), &data).unwrap();
}

fn password(world: &World) -> Option<String> {
    let opened = world.secrets.get(&db())?.encrypted.decrypt(&Keys::for_tests().at_rest).unwrap();
    Some(opened.data.into_values().collect())
}

#[test]
fn a_secrets_newer_values_and_its_deletion_come_back() {
    let mut hub = draft();
    deploy(&mut hub, "a:1", "aws");
    set_password(&mut hub, "old");
    let mut restored = restore(World::clone(&hub), &hub);

    set_password(&mut hub, "new");
    connect(&mut restored, "aws", &ledger(&hub, "aws"));
    assert_eq!(password(&restored).unwrap(), "new");

    secrets::delete(&mut hub, &db()).unwrap();
    connect(&mut restored, "aws", &ledger(&hub, "aws"));
    assert_eq!(password(&restored), None);
}

#[test]
fn a_secret_that_comes_back_without_an_app_is_kept_by_the_hub_and_leaves_the_cluster() {
    let mut hub = draft();
    let backup = World::clone(&hub);
    deploy(&mut hub, "a:1", "aws");
    set_password(&mut hub, "new");
    let (aws, key) = (cluster("aws"), ObjectKey::Secret(db()));

    for has_app in [true, false] {
        let mut cached = ledger(&hub, "aws");
        cached.retain(|intent| has_app || intent.key() != ObjectKey::App(shop()));
        let mut restored = restore(backup.clone(), &hub);
        connect(&mut restored, "aws", &cached);
        withdraw_secrets(
            &mut restored,
            &aws,
            &cached.iter().map(|it| (it.key(), it.version)).collect(),
        );

        assert_eq!(password(&restored).unwrap(), "new");
        assert_eq!(restored.removed(&key, &aws).is_none(), has_app);
    }
}

#[test]
fn a_secret_whose_newer_values_nobody_has_is_warned_of_and_can_be_set_as_it_was() {
    let mut hub = draft();
    deploy(&mut hub, "a:1", "aws");
    set_password(&mut hub, "old");
    let mut restored = restore(World::clone(&hub), &hub);
    set_password(&mut hub, "new");
    apps::delete(&mut hub, &shop(), false).unwrap();
    confirm_all(&mut hub, "aws");
    connect(&mut restored, "aws", &ledger(&hub, "aws"));

    let traits = "traits: [{type: vault-secret, properties: {path: db, env: {A: password}}}]";
    let deployed = deploy_to(&mut restored, "default", &document("blog", "a:1", traits)).unwrap();
    assert!(deployed.warnings.iter().any(|note| note.detail.contains("lost the newest values")));

    set_password(&mut restored, "old");
    let sent = intents::wanted(&restored, &cluster("aws"), &ObjectKey::Secret(db()));
    assert!(matches!(sent, Some(intents::Wanted::Secret(_))), "{sent:?}");
}

#[test]
fn a_secret_that_was_encrypted_for_another_cluster_is_refused() {
    let mut hub = draft();
    deploy(&mut hub, "a:1", "aws");
    set_password(&mut hub, "old");
    let mut restored = restore(World::clone(&hub), &hub);
    set_password(&mut hub, "new");

    let cached = ledger(&hub, "aws");
    let secret = cached.iter().find(|intent| intent.key() == ObjectKey::Secret(db())).unwrap();

    assert!(adopt(&mut restored, &Keys::for_tests(), &cluster("gcp"), secret).is_err());
    assert_eq!(password(&restored).unwrap(), "old");
}

fn serve_www(hub: &mut Draft, app: &str) -> Result<ObjectKey> {
    let ingress = "traits: [{type: ingress, properties: {host: www.acme.test}}]";
    Ok(ObjectKey::App(deploy_to(hub, "default", &document(app, "a:1", ingress))?.app.id.clone()))
}

/// Whether the hub has anything to say about `key`.
fn is_reported(hub: &Draft, key: ObjectKey) -> bool {
    let mut next = restore(World::clone(hub), hub);
    report(&mut next, &[key]);
    !next.is_empty()
}

#[test]
fn a_host_that_was_given_away_after_the_restore_keeps_both_apps_and_is_reported() {
    let mut hub = draft();
    let mut restored = restore(World::clone(&hub), &hub);
    let lost = serve_www(&mut hub, "shop").unwrap();
    serve_www(&mut restored, "blog").unwrap();

    connect(&mut restored, "aws", &ledger(&hub, "aws"));

    assert_eq!(restored.apps.len(), 2);
    assert!(is_reported(&restored, lost.clone()));
    let refusal = serve_www(&mut restored, "shop").unwrap_err().to_string();
    assert!(refusal.contains("acme/default/blog already serves"), "{refusal}");
    apps::delete(&mut restored, &"acme/default/blog".parse().unwrap(), false).unwrap();
    assert!(!is_reported(&restored, lost));
}

#[test]
fn a_host_that_only_changed_hands_is_no_conflict() {
    let mut hub = draft();
    serve_www(&mut hub, "shop").unwrap();
    let mut restored = restore(World::clone(&hub), &hub);
    apps::delete(&mut hub, &shop(), false).unwrap();
    let heir = serve_www(&mut hub, "blog").unwrap();

    connect(&mut restored, "aws", &ledger(&hub, "aws"));

    assert!(!is_reported(&restored, heir));
}

#[test]
fn a_domain_that_was_given_away_after_the_restore_keeps_both_tenants_and_is_reported() {
    let mut hub = draft();
    let mut restored = restore(World::clone(&hub), &hub);
    tenants::create(&mut hub, &new_tenant("lost", "shared.test")).unwrap();
    tenants::create(&mut restored, &new_tenant("fresh", "eu.shared.test")).unwrap();

    connect(&mut restored, "aws", &ledger(&hub, "aws"));

    assert_eq!(restored.tenants.len(), 3);
    assert!(is_reported(&restored, "tenant/lost".parse().unwrap()));
}

#[test]
fn a_tenant_that_was_deleted_and_made_again_inherits_nothing() {
    let mut hub = draft();
    set_password(&mut hub, "old");
    deploy(&mut hub, "a:1", "gcp");
    let mut restored = restore(World::clone(&hub), &hub);
    tenants::delete(&mut hub, "acme", true).unwrap();
    for name in ["aws", "gcp"] {
        confirm_all(&mut hub, name);
    }
    let heir = tenants::create(&mut hub, &new_tenant("acme", "heir.test")).unwrap();

    connect(&mut restored, "aws", &ledger(&hub, "aws"));

    assert_eq!(restored.tenant("acme").unwrap(), heir);
    assert_eq!(password(&restored), None);
    assert_eq!(wanted(&restored), ["nothing", "Purged"]);
}

#[test]
fn a_deploy_after_the_restore_outlives_its_tenants_lost_deletion() {
    let mut hub = draft();
    set_password(&mut hub, "old");
    let mut restored = restore(World::clone(&hub), &hub);
    tenants::delete(&mut hub, "acme", false).unwrap();
    let fresh = deploy(&mut restored, "a:1", "aws").app;

    let cached = ledger(&hub, "aws");
    connect(&mut restored, "aws", &cached);

    assert_eq!(restored.app(&shop()).unwrap(), fresh);
    assert_eq!(password(&restored), None);
    let tenant = ledger(&restored, "aws").remove(0);
    assert!(matches!(tenant.body, Body::Tenant(_)) && tenant.version > cached[0].version);
    assert!(tenant.since == Some(cached[0].version) && tenant.since < Some(fresh.version));
}

#[test]
fn a_tenant_made_again_after_a_restore_inherits_nothing_from_one_that_was_deleted() {
    let mut hub = draft();
    deploy(&mut hub, "a:1", "aws, gcp");
    let (away, mut backup) = (ledger(&hub, "gcp"), World::clone(&hub));
    (backup.tenants, backup.apps) = Default::default();
    tenants::delete(&mut hub, "acme", true).unwrap();

    let mut restored = restore(backup, &hub);
    tenants::create(&mut restored, &new_tenant("acme", "acme.test")).unwrap();
    connect(&mut restored, "gcp", &away);
    connect(&mut restored, "aws", &ledger(&hub, "aws"));

    assert_eq!(wanted(&restored), ["Purged", "Purged"]);
}
