use nomadpaas_shared::model::intent::ObjectKey;

use super::*;
use crate::rules::fixtures::{
    cluster, confirm_all, connect, deploy, deploy_to, document, draft, ledger, new_tenant, restore,
    shop, wanted,
};
use crate::rules::intents;

fn acme() -> TenantName {
    "acme".parse().unwrap()
}

fn create(hub: &mut Draft, name: &str) -> Uuid {
    tenants::create(hub, &new_tenant(name, &format!("{name}.test"))).unwrap().tenant.id
}

fn replace(hub: &mut Draft, name: &str) -> Uuid {
    tenants::delete(hub, name, true).unwrap();
    confirm_all(hub, "aws");
    confirm_all(hub, "gcp");
    create(hub, name)
}

fn without_tenants(hub: &Draft) -> Draft {
    let mut backup = World::clone(hub);
    (backup.tenants, backup.name_histories, backup.apps) = Default::default();
    restore(backup, hub)
}

#[test]
fn a_lost_tenant_takes_the_place_of_an_empty_one_that_was_made_for_it() {
    let mut hub = draft();
    deploy(&mut hub, "a:1", "aws");
    let mut restored = without_tenants(&hub);
    create(&mut restored, "acme");

    connect(&mut restored, "aws", &ledger(&hub, "aws"));

    assert_eq!(restored.owner_id(&acme()), hub.owner_id(&acme()));
    assert_eq!(wanted(&restored), ["revision 1", "nothing"]);
}

#[test]
fn a_deleted_tenant_from_a_backup_gets_nothing_of_the_next_owner_of_its_name() {
    let mut hub = draft();
    let backup = World::clone(&hub);
    let next = replace(&mut hub, "acme");
    deploy(&mut hub, "theirs:1", "aws");

    let mut restored = restore(backup, &hub);
    deploy_to(&mut restored, "default", &document("blog", "a:1", "targetClusters: [gcp]")).unwrap();
    connect(&mut restored, "aws", &ledger(&hub, "aws"));

    assert_eq!(restored.conflicting_tenant(&acme(), &cluster("aws")), Some(next));
    assert!(restored.app(&shop()).is_err());
    assert!(intents::wanted(&restored, &cluster("aws"), &ObjectKey::Tenant(acme())).is_none());

    merge(&mut restored, "acme").unwrap();
    connect(&mut restored, "aws", &ledger(&hub, "aws"));
    assert!(restored.app(&shop()).is_ok());
}

#[test]
fn a_mesh_grant_to_a_deleted_tenant_is_void_until_it_is_withdrawn_and_given_again() {
    let granting = |image: &str| {
        document("shop", image, "traits: [{type: mesh, properties: {allow: [{tenant: billing}]}}]")
    };
    let is_void = |hub: &Draft| !stale_grant_warnings(hub, &hub.app(&shop()).unwrap()).is_empty();
    let mut hub = draft();
    create(&mut hub, "billing");
    deploy_to(&mut hub, "default", &granting("a:1")).unwrap();
    assert!(!is_void(&hub));

    replace(&mut hub, "billing");
    deploy_to(&mut hub, "default", &granting("a:2")).unwrap();
    assert!(is_void(&hub));

    deploy(&mut hub, "a:3", "aws");
    deploy_to(&mut hub, "default", &granting("a:4")).unwrap();
    assert!(!is_void(&hub));
}

#[test]
fn deleting_the_newcomers_app_before_a_merge_spares_the_other_tenants_of_that_name() {
    let mut hub = draft();
    deploy(&mut hub, "theirs:1", "aws");
    let mut restored = without_tenants(&hub);
    create(&mut restored, "acme");
    deploy(&mut restored, "mine:1", "aws");
    connect(&mut restored, "aws", &ledger(&hub, "aws"));

    crate::rules::apps::delete(&mut restored, &shop(), true).unwrap();
    merge(&mut restored, "acme").unwrap();
    connect(&mut restored, "aws", &ledger(&hub, "aws"));

    assert_eq!(wanted(&restored), ["revision 1", "nothing"]);
}
