use super::*;
use crate::service::fixtures::{
    cluster, confirm_all, connect, deploy, draft, ledger, new_tenant, restore, shop, wanted,
};

#[test]
fn a_restored_hub_takes_back_a_revision_and_pushes_nothing_older() {
    let mut hub = draft();
    deploy(&mut hub, "a:1", "aws, gcp");
    let backup = World::clone(&hub);
    let newest = deploy(&mut hub, "a:2", "aws, gcp").app;
    let held = ledger(&hub, "aws");

    let mut restored = restore(backup, &hub);
    connect(&mut restored, "aws", &held);

    let app = restored.app(&shop()).unwrap();
    assert_eq!((&app.spec, app.version), (&newest.spec, newest.version));
    assert_eq!(wanted(&restored), ["revision 2", "revision 2"]);
    let digest = held.iter().map(|intent| (intent.key(), intent.version)).collect();
    assert_eq!(intents::missing(&restored, &cluster("aws"), &digest).count(), 0);
}

#[test]
fn a_restored_hub_takes_back_a_deletion_even_for_a_cluster_that_it_never_knew_had_the_app() {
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
fn a_tenant_made_again_on_a_restored_hub_gets_its_apps_back() {
    let mut hub = draft();
    deploy(&mut hub, "a:1", "aws");
    let mut backup = World::clone(&hub);
    (backup.tenants, backup.apps) = Default::default();

    let mut restored = restore(backup, &hub);
    tenants::create(&mut restored, &new_tenant("acme", "acme.test")).unwrap();
    connect(&mut restored, "aws", &ledger(&hub, "aws"));

    assert_eq!(wanted(&restored), ["revision 1", "nothing"]);
}

#[test]
fn a_move_is_pieced_together_in_either_order() {
    let mut hub = draft();
    deploy(&mut hub, "a:1", "aws");
    let backup = World::clone(&hub);
    deploy(&mut hub, "a:1", "gcp");

    for order in [["aws", "gcp"], ["gcp", "aws"]] {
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
