use nomadpaas_shared::model::intent::{Body, ObjectKey};
use nomadpaas_shared::model::signed::Verified;

use super::*;
use crate::model::Error;
use crate::rules::clusters;
use crate::rules::fixtures::{
    self, confirm_all, deploy_to, document, draft, new_tenant, shop, wanted,
};

fn ingress(app: &str, properties: &str) -> String {
    document(app, "a:1", &format!("traits: [{{type: ingress, properties: {{{properties}}}}}]"))
}

fn refusal<T>(result: Result<T>) -> (Refusal, String) {
    match result {
        Err(Error::Refused(refusal, notes)) => (refusal, notes[0].pointer.clone()),
        _ => panic!("it was not refused"),
    }
}

#[test]
fn an_identical_spec_makes_no_revision() {
    let mut draft = draft();
    let first = fixtures::deploy(&mut draft, "a:1", "aws");
    let again = fixtures::deploy(&mut draft, "a:1", " 'aws' ");
    assert!(first.changed && !again.changed);
    assert_eq!(again.app, first.app);
    assert_eq!(fixtures::deploy(&mut draft, "a:2", "aws").app.revision, 2);
}

#[test]
fn a_move_removes_the_app_from_the_cluster_it_leaves_and_a_return_undoes_that() {
    let mut draft = draft();
    fixtures::deploy(&mut draft, "a:1", "aws");
    assert_eq!(wanted(&draft), ["revision 1", "nothing"]);
    fixtures::deploy(&mut draft, "a:1", "gcp");
    fixtures::finish_moves(&mut draft);
    assert_eq!(wanted(&draft), ["Moved", "revision 2"]);
    fixtures::deploy(&mut draft, "a:1", "aws, gcp");
    assert_eq!(wanted(&draft), ["revision 3", "revision 3"]);
}

#[test]
fn a_chosen_cluster_is_kept_until_it_is_forgotten() {
    let mut draft = draft();
    let chosen = |draft: &mut Draft, image| {
        deploy_to(draft, "default", &document("shop", image, ""))
            .unwrap()
            .app
            .chosen
            .clone()
            .unwrap()
            .cluster
    };
    assert_eq!(chosen(&mut draft, "a:1").as_str(), "aws");
    assert_eq!(refusal(clusters::forget(&mut draft, "aws", false)).0, Refusal::Conflict);
    clusters::forget(&mut draft, "aws", true).unwrap();
    assert_eq!(chosen(&mut draft, "a:1").as_str(), "gcp");
    clusters::create(&mut draft, &fixtures::new_cluster("aws")).unwrap();
    assert_eq!(chosen(&mut draft, "a:2").as_str(), "gcp");
}

#[test]
fn an_app_is_gone_once_each_cluster_has_confirmed_or_been_forgotten() {
    let mut draft = draft();
    fixtures::deploy(&mut draft, "a:1", "aws, gcp");
    delete(&mut draft, &shop(), false).unwrap();
    confirm_all(&mut draft, "aws");
    assert!(draft.app(&shop()).unwrap().deleting);
    clusters::forget(&mut draft, "gcp", false).unwrap();
    assert!(draft.app(&shop()).is_err());
    assert_eq!(wanted(&draft), ["Deleted", "nothing"]);
}

#[test]
fn deleting_volumes_reaches_clusters_that_the_app_left_and_holds_off_a_deploy() {
    let mut draft = draft();
    fixtures::deploy(&mut draft, "a:1", "aws");
    fixtures::deploy(&mut draft, "a:1", "gcp");
    confirm_all(&mut draft, "aws");
    delete(&mut draft, &shop(), true).unwrap();
    assert_eq!(wanted(&draft), ["Purged", "Purged"]);
    let early = deploy_to(&mut draft, "default", &document("shop", "a:1", ""));
    assert_eq!(refusal(early).0, Refusal::Conflict);
}

#[test]
fn a_tenant_name_is_reserved_until_every_cluster_has_let_go() {
    let mut draft = draft();
    fixtures::deploy(&mut draft, "a:1", "aws");
    assert_eq!(refusal(tenants::delete(&mut draft, "acme", false)).0, Refusal::Conflict);
    tenants::delete(&mut draft, "acme", true).unwrap();
    confirm_all(&mut draft, "aws");
    let again = new_tenant("acme", "acme.test");
    assert_eq!(refusal(tenants::create(&mut draft, &again)), (Refusal::Conflict, "/name".into()));
    confirm_all(&mut draft, "gcp");
    tenants::create(&mut draft, &again).unwrap();
}

#[test]
fn a_host_and_path_has_one_owner() {
    let host = || "/spec/components/0/traits/0/properties/host".to_owned();
    let mut draft = draft();
    deploy_to(&mut draft, "default", &ingress("shop", "host: www.acme.test")).unwrap();
    deploy_to(&mut draft, "default", &ingress("api", "host: www.acme.test, pathPrefix: /api"))
        .unwrap();

    let mut refused =
        |env, properties| refusal(deploy_to(&mut draft, env, &ingress("blog", properties)));
    assert_eq!(refused("default", "host: WWW.acme.test"), (Refusal::Conflict, host()));
    assert_eq!(refused("dev", "host: www.acme.test, pathPrefix: /x"), (Refusal::Conflict, host()));
    assert_eq!(refused("dev", "host: '*.acme.test'"), (Refusal::Conflict, host()));
    assert_eq!(refused("default", "host: '*.test'"), (Refusal::Forbidden, host()));
    assert_eq!(refused("default", "host: notacme.test"), (Refusal::Forbidden, host()));
}

#[test]
fn domains_never_overlap() {
    for domain in ["acme.test", "eu.acme.test", "test"] {
        let refused = tenants::create(&mut draft(), &new_tenant("other", domain));
        assert_eq!(refusal(refused), (Refusal::Conflict, "/domain".into()));
    }
}

#[test]
fn a_domain_is_not_free_while_anything_may_still_serve_under_it() {
    let mut draft = draft();
    deploy_to(&mut draft, "default", &ingress("shop", "host: www.acme.test")).unwrap();
    delete(&mut draft, &shop(), false).unwrap();
    let moved = fixtures::patch_tenant(&mut draft, r#"{"domain": "new.test"}"#);
    assert_eq!(refusal(moved), (Refusal::Conflict, "/domain".into()));

    tenants::delete(&mut draft, "acme", false).unwrap();
    let heir = new_tenant("other", "WWW.Acme.test.");
    for cluster in ["aws", "gcp"] {
        assert_eq!(
            refusal(tenants::create(&mut draft, &heir)),
            (Refusal::Conflict, "/domain".into())
        );
        confirm_all(&mut draft, cluster);
    }
    tenants::create(&mut draft, &heir).unwrap();

    tenants::create(&mut draft, &new_tenant("acme", "new.test")).unwrap();
    let grabbed = fixtures::patch_tenant(&mut draft, r#"{"domain": "acme.test"}"#);
    assert_eq!(refusal(grabbed), (Refusal::Conflict, "/domain".into()));
}

#[test]
fn a_promotion_takes_the_exact_revision_with_the_other_environments_values() {
    let file = |replicas: u32| {
        let traits = format!(
            "[{{type: ingress, properties: {{host: www.acme.test}}}}, {{type: scaler, properties: \
             {{replicas: {replicas}}}}}]"
        );
        let policy = format!(
            "{{type: override, environments: [prod], properties: {{components: [{{traits: {traits}}}]}}}}"
        );
        fixtures::with_policies(
            "shop",
            "traits: [{type: ingress, properties: {host: dev.acme.test}}]",
            &policy,
        )
    };
    let (mut draft, dev) = (draft(), "acme/dev/shop".parse().unwrap());
    let promote_to = |draft: &mut Draft, env: &str, revision| {
        promote(
            draft,
            &Keys::for_tests(),
            &FleetStatus::default(),
            (&dev, revision),
            &env.parse().unwrap(),
        )
    };
    fixtures::label(&mut draft, "aws", "env", "dev").unwrap();
    deploy_to(&mut draft, "dev", &file(3)).unwrap();
    assert_eq!(deploy_to(&mut draft, "dev", &file(4)).unwrap().app.revision, 2);
    assert!(!deploy_to(&mut draft, "dev", &(file(4) + "# A comment\n")).unwrap().changed);

    assert_eq!(refusal(promote_to(&mut draft, "prod", Some(1))).0, Refusal::Conflict);
    let prod = promote_to(&mut draft, "prod", Some(2)).unwrap().app;
    let web = draft.placement(&prod).parts_on(&fixtures::cluster("gcp"))[0].component;
    let host = web.ingresses[0].host.as_ref().unwrap().to_string();
    assert_eq!((web.scale.replicas, host.as_str()), (4, "www.acme.test"));
    assert!(!promote_to(&mut draft, "prod", None).unwrap().changed);

    let (kind, note) = fixtures::refused(promote_to(&mut draft, "staging", None));
    assert!(kind == Refusal::Conflict && note.contains("cannot share a host"), "{note}");
}

#[test]
fn an_unknown_cluster_is_pointed_at() {
    let refused =
        deploy_to(&mut draft(), "default", &document("shop", "a:1", "targetClusters: [aws, moon]"));
    assert_eq!(refusal(refused), (Refusal::Invalid, "/spec/components/0/targetClusters/1".into()));
}

#[test]
fn a_dependency_must_run_wherever_its_dependant_does() {
    let with_db = |web: &str| {
        document("shop", "a:1", &format!("dependsOn: [db]\n      {web}"))
            + "    - {name: db, type: webservice, targetClusters: [gcp], properties: {image: 'db:1'}}"
    };
    let mut draft = draft();
    let refused = deploy_to(&mut draft, "default", &with_db("targetClusters: [aws]"));
    assert_eq!(refusal(refused), (Refusal::Invalid, "/spec/components/0/dependsOn".into()));
    deploy_to(&mut draft, "default", &with_db("")).unwrap();
    assert_eq!(wanted(&draft), ["nothing", "revision 1"]);
}

#[test]
fn a_removal_is_forced_only_where_someone_insists() {
    let removed = |world: &World| {
        ["aws", "gcp"]
            .map(|it| world.removed(&ObjectKey::App(shop()), &fixtures::cluster(it)).unwrap())
    };
    let mut draft = draft();
    fixtures::deploy(&mut draft, "a:1", "aws, gcp");
    delete(&mut draft, &shop(), false).unwrap();
    let [cached, other] = removed(&draft);
    assert!(!cached.forced);

    assert_eq!(clusters::confirm_removals(&mut draft, "aws").unwrap(), [ObjectKey::App(shop())]);
    let [forced, untouched] = removed(&draft);
    assert!(forced.forced && forced.version > cached.version);
    assert_eq!((forced.version.content, untouched), (cached.version.content, other));
    assert_eq!(clusters::confirm_removals(&mut draft, "aws").unwrap(), []);

    force_removals(&mut draft, &shop());
    assert_eq!(removed(&draft).map(|it| it.forced), [true, true]);
}

#[test]
fn a_forced_tenant_deletion_forces_its_own_removal_and_its_apps() {
    let mut draft = draft();
    fixtures::deploy(&mut draft, "a:1", "aws");
    tenants::delete(&mut draft, "acme", true).unwrap();
    let is_forced = |it: &Verified| matches!(&it.body, Body::Removal(removal) if removal.forced);
    assert_eq!(
        fixtures::ledger(&draft, "aws").iter().map(is_forced).collect::<Vec<_>>(),
        [true, true]
    );
}
