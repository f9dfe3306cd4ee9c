use nomadpaas_shared::model::intent::ObjectKey;

use super::*;
use crate::rules::fixtures::{
    cluster, confirm_all, connect, deploy_to, document, draft, label, ledger, patch_tenant,
    refused, restore, selector, wanted, with_policies,
};
use crate::rules::recovery::roll_call;
use crate::rules::secrets;

const BOUND: &str = "traits: [{type: binding, properties: {resource: db, env: {URL: url}}}]";

fn db() -> AppId {
    "acme/default/db".parse().unwrap()
}

fn claim(draft: &mut Draft, spec: &str) -> Result<Deployed> {
    let file = format!(
        "{{apiVersion: nomadpaas/v1, kind: Resource, metadata: {{name: db}}, spec: {{{spec}}}}}"
    );
    let scope = ("acme", &EnvName::default());
    submit(
        draft,
        &Keys::for_tests(),
        &FleetStatus::default(),
        scope,
        &ClaimFile::parse(file.as_bytes())?,
    )
}

fn home(world: &World) -> String {
    world.claim(&db()).unwrap().as_claim().unwrap().home.unwrap().to_string()
}

fn deploy_shop(draft: &mut Draft, targets: &str) -> Result<Deployed> {
    deploy_to(draft, "default", &document("shop", "a:1", &format!("{BOUND}\n      {targets}")))
}

fn define(draft: &mut Draft, module: &str) -> Result<()> {
    let file = format!(
        "{{apiVersion: nomadpaas/v1, kind: ResourceClass, metadata: {{name: bucket}}, \
         spec: {{opentofu: {{credentials: aws, files: {{main.tf: '{module}'}}}}}}}}"
    );
    classes::put(draft, &Class::parse(file.as_bytes())?).map(drop)
}

fn removal(world: &World, name: &str) -> Option<Cause> {
    world.removed(&ObjectKey::App(db()), &cluster(name)).map(|it| it.cause)
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, refusal: Refusal, words: &str) {
    let (kind, note) = refused(result);
    assert!(kind == refusal && note.contains(words), "{kind:?}: {note}");
}

#[test]
fn a_bound_app_runs_where_its_resource_is_and_nowhere_else() {
    let mut hub = draft();
    claim(&mut hub, "class: postgresql, cluster: gcp").unwrap();
    let elsewhere = deploy_shop(&mut hub, "targetClusters: [aws]");
    assert_refused(elsewhere, Refusal::Invalid, "the resource db is on the cluster gcp");
    assert_eq!(deploy_shop(&mut hub, "").unwrap().warnings, []);
    assert_eq!(wanted(&hub), ["nothing", "revision 1"]);
    deploy_to(&mut hub, "default", &with_policies("shop", BOUND, &selector(""))).unwrap();
    assert_eq!(wanted(&hub), ["nothing", "revision 2"]);
}

#[test]
fn a_claim_that_comes_after_its_app_goes_to_that_apps_cluster() {
    let mut hub = draft();
    let warnings = deploy_shop(&mut hub, "targetClusters: [aws, gcp]").unwrap().warnings;
    assert!(matches!(&warnings[..], [only] if only.detail.contains("there is no resource db")));
    assert_refused(
        claim(&mut hub, "class: redis"),
        Refusal::Conflict,
        "the app shop is bound to it",
    );
    deploy_shop(&mut hub, "targetClusters: [gcp]").unwrap();
    assert_refused(
        claim(&mut hub, "class: redis, cluster: aws"),
        Refusal::Conflict,
        "runs on the cluster gcp",
    );
    claim(&mut hub, "class: redis").unwrap();
    assert_eq!(home(&hub), "gcp");
}

#[test]
fn a_claim_keeps_its_cluster_its_class_and_its_immutable_parameters() {
    let mut hub = draft();
    claim(&mut hub, "class: postgresql, cluster: gcp").unwrap();
    assert!(!claim(&mut hub, "cluster: gcp, class: postgresql").unwrap().changed);
    for (spec, words) in [
        ("class: postgresql, cluster: aws", "its data is on the cluster gcp"),
        ("class: redis", "made with the class postgresql"),
        ("class: postgresql, parameters: {version: 17}", "made with 18 for `version`"),
    ] {
        assert_refused(claim(&mut hub, spec), Refusal::Conflict, words);
    }
    claim(&mut hub, "class: postgresql, parameters: {memoryMb: 1024}").unwrap();
    assert_eq!(home(&hub), "gcp");
    assert_refused(label(&mut hub, "gcp", "env", "prod"), Refusal::Conflict, "could not stay");
    let fleet_status =
        FleetStatus { online: [(cluster("aws"), None)].into(), ..FleetStatus::default() };
    assert_eq!(
        hub.placement(&hub.claim(&db()).unwrap()).failover_targets(&fleet_status).count(),
        0
    );
}

#[test]
fn only_the_policy_deletes_data_and_a_new_claim_returns_to_what_was_retained() {
    let mut hub = draft();
    claim(&mut hub, "class: redis, cluster: gcp").unwrap();
    assert_refused(apps::delete(&mut hub, &db(), true), Refusal::Conflict, "is a resource");
    deploy_shop(&mut hub, "").unwrap();
    assert_refused(delete(&mut hub, &db()), Refusal::Conflict, "the app shop is bound");
    apps::delete(&mut hub, &"acme/default/shop".parse().unwrap(), false).unwrap();
    delete(&mut hub, &db()).unwrap();
    assert_eq!(removal(&hub, "gcp"), Some(Cause::Deleted));
    assert_refused(claim(&mut hub, "class: redis"), Refusal::Conflict, "is being deleted");

    confirm_all(&mut hub, "gcp");
    claim(&mut hub, "class: redis, deletionPolicy: Delete").unwrap();
    delete(&mut hub, &db()).unwrap();
    assert_eq!([removal(&hub, "aws"), removal(&hub, "gcp")], [None, Some(Cause::Destroyed)]);
    confirm_all(&mut hub, "gcp");
    claim(&mut hub, "class: postgresql, cluster: aws").unwrap();
}

#[test]
fn retained_data_keeps_its_name_for_a_claim_that_fits_it() {
    let mut hub = draft();
    claim(&mut hub, "class: postgresql, cluster: gcp, parameters: {version: 17}").unwrap();
    delete(&mut hub, &db()).unwrap();
    confirm_all(&mut hub, "gcp");
    for (spec, words) in [
        ("class: redis", "made with the class postgresql"),
        ("class: postgresql", "made with 17 for `version`"),
        ("class: postgresql, cluster: aws, parameters: {version: 17}", "on the cluster gcp"),
    ] {
        assert_refused(claim(&mut hub, spec), Refusal::Conflict, words);
    }
    let namesake = deploy_to(&mut hub, "default", &document("db", "a:1", ""));
    assert_refused(namesake, Refusal::Conflict, "retains the data");
}

#[test]
fn a_tenants_deletion_goes_by_each_claims_policy_and_leaves_the_next_tenant_no_data() {
    let mut hub = draft();
    define(&mut hub, "").unwrap();
    claim(&mut hub, "class: bucket").unwrap();
    tenants::delete(&mut hub, "acme", true).unwrap();
    assert_eq!(removal(&hub, "aws"), Some(Cause::Deleted));
    confirm_all(&mut hub, "aws");
    confirm_all(&mut hub, "gcp");
    assert!(hub.tenants.is_empty() && hub.retained.is_empty());
}

#[test]
fn a_restored_hub_recovers_a_claim_with_its_class_and_removes_nothing() {
    let mut lost = draft();
    define(&mut lost, "# old").unwrap();
    let backup = World::clone(&lost);
    define(&mut lost, "# new").unwrap();
    let spec = "class: bucket, cluster: gcp, deletionPolicy: Delete";
    let claimed = claim(&mut lost, spec).unwrap().app;

    let mut hub = restore(backup, &lost);
    connect(&mut hub, "gcp", &ledger(&lost, "gcp"));
    assert_eq!(hub.claim(&db()).unwrap().spec, claimed.spec);
    assert!(!claim(&mut hub, spec).unwrap().changed, "the older class came back");
    assert!(hub.tombstones.is_empty(), "{:?}", hub.tombstones);
}

#[test]
fn a_changed_class_reaches_a_claim_when_that_is_submitted_again() {
    let mut hub = draft();
    assert_refused(
        claim(&mut hub, "class: bucket"),
        Refusal::Invalid,
        "there are postgresql, redis",
    );
    define(&mut hub, "# old").unwrap();
    let first = claim(&mut hub, "class: bucket").unwrap().app;
    define(&mut hub, "# new").unwrap();
    assert_eq!(hub.claim(&db()).unwrap(), first);
    assert_eq!(claim(&mut hub, "class: bucket").unwrap().app.revision, 2);
    assert_refused(classes::delete(&mut hub, "bucket"), Refusal::Conflict, "has claims");
}

#[test]
fn a_claim_counts_against_quotas_and_its_name_and_secret_are_its_own() {
    let mut hub = draft();
    patch_tenant(&mut hub, r#"{"quotas": {"memoryMb": 300}}"#).unwrap();
    assert_refused(claim(&mut hub, "class: postgresql"), Refusal::Forbidden, "512 MiB");
    claim(&mut hub, "class: redis").unwrap();
    let namesake = deploy_to(&mut hub, "default", &document("db", "a:1", ""));
    assert_refused(namesake, Refusal::Conflict, "the resource acme/default/db has that name");

    let path = secrets::id(&hub, "acme", &EnvName::default(), "resources/db").unwrap();
    let data = serde_json::from_str(r#"{"data": {"url": "x"}}"#).unwrap();
    let put = secrets::put(&mut hub, &Keys::for_tests(), path, &data);
    assert_refused(put, Refusal::Invalid, "use another path");
}

#[test]
fn a_restored_hub_picks_no_cluster_for_a_claim_until_each_has_said_what_data_it_has() {
    use nomadpaas_shared::model::inventory::Inventory;

    use crate::rules::volumes;

    let mut lost = draft();
    claim(&mut lost, "class: redis, cluster: gcp").unwrap();
    let data_origin = lost.data_of(&db()).unwrap().1;

    let mut hub = draft();
    let before_rebuild = World::clone(&hub);
    roll_call::begin(&mut hub, true);
    assert_refused(claim(&mut hub, "class: redis"), Refusal::Conflict, "waiting for its clusters");

    let mut hub = restore(before_rebuild, &lost);
    let unknown_condition = hub.inventories[&hub.clusters[&cluster("gcp")].id].clone();
    hub.remove(&*unknown_condition);
    assert_refused(claim(&mut hub, "class: redis"), Refusal::Conflict, "the cluster gcp may have");

    let inventory = Inventory { retained: [(db(), data_origin)].into(), ..Inventory::default() };
    volumes::report(&mut hub, &cluster("gcp"), Some(&inventory));
    claim(&mut hub, "class: redis").unwrap();
    assert_eq!(home(&hub), "gcp");
}

#[test]
fn a_cluster_that_enrols_just_after_a_restore_is_not_taken_to_be_empty() {
    let mut hub = draft();
    roll_call::begin(&mut hub, false);
    crate::rules::fixtures::add_enrolled_cluster(&mut hub, "hetzner");
    let unreported: Vec<_> = hub.unreported().map(|it| it.name.as_str()).collect();
    assert_eq!(unreported, ["hetzner"]);
}
