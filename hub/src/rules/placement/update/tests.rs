use nomadpaas_shared::api::NewCluster;
use nomadpaas_shared::model::intent::Body;

use super::*;
use crate::model::{Keys, Refusal};
use crate::rules::fixtures::{
    cluster, connect, deploy, deploy_to, document, draft, finish_moves, label, ledger,
    patch_tenant, refused, restore, selector, shop, wanted, with_policies,
};
use crate::rules::rollouts::gate::Observation;
use crate::rules::{clusters, rollouts};

/// `shop` selects `tier=web`, which only `aws` has.
fn selected() -> Draft {
    let mut draft = draft();
    label(&mut draft, "aws", "tier", "web").unwrap();
    deploy_image(&mut draft, "a:1");
    draft
}

fn deploy_image(draft: &mut Draft, image: &str) {
    let file = with_policies("shop", "", &selector("tier: web")).replace("a:1", image);
    deploy_to(draft, "default", &file).unwrap();
}

/// The image of each component that `name` is sent.
fn images(world: &World, name: &str) -> Vec<String> {
    let apps = ledger(world, name).into_iter().filter_map(|intent| match &intent.body {
        Body::App(app) => Some(app.components.clone()),
        _ => None,
    });
    apps.flatten().map(|it| it.tasks[0].runtime.image().unwrap().name.to_string()).collect()
}

#[test]
fn a_label_moves_an_app_with_a_higher_placement_and_the_same_content() {
    let mut draft = selected();
    let mut last = draft.apps[&shop()].version;
    for (name, tier, expected) in [
        ("gcp", "web", ["revision 1", "revision 1"]),
        ("aws", "", ["Moved", "revision 1"]),
        ("aws", "web", ["revision 1", "revision 1"]),
    ] {
        label(&mut draft, name, "tier", tier).unwrap();
        finish_moves(&mut draft);
        assert_eq!(wanted(&draft), expected);
        let version = draft.apps[&shop()].version;
        assert!(version.content == last.content && version.placement > last.placement);
        last = version;
    }
    label(&mut draft, "aws", "owner", "ops").unwrap();
    assert_eq!(draft.apps[&shop()].version, last);
}

#[test]
fn a_new_cluster_gets_its_apps_and_no_app_record_changes() {
    let mut draft = selected();
    let apps = draft.apps.clone();
    let labels = [("tier".into(), "web".into())].into();
    clusters::create(&mut draft, &NewCluster { name: cluster("azure"), labels }).unwrap();
    assert_eq!(images(&draft, "azure"), ["a:1"]);
    assert!(apps.ptr_eq(&draft.apps));
}

#[test]
fn a_label_edited_on_a_restored_hub_does_not_make_its_old_revision_win() {
    let mut hub = selected();
    let backup = World::clone(&hub);
    deploy_image(&mut hub, "a:2");
    let cached = ledger(&hub, "aws");

    let mut restored = restore(backup.clone(), &hub);
    label(&mut restored, "gcp", "tier", "web").unwrap();
    connect(&mut restored, "aws", &cached);
    assert_eq!([images(&restored, "aws"), images(&restored, "gcp")], [["a:2"], ["a:2"]]);

    let mut restored = restore(backup, &hub);
    label(&mut restored, "aws", "tier", "").unwrap();
    connect(&mut restored, "aws", &cached);
    finish_moves(&mut restored);
    let removal = restored.removed(&ObjectKey::App(shop()), &cluster("aws")).unwrap();
    assert!(removal.version > hub.apps[&shop()].version, "the edit still counts");
    assert_eq!(restored.apps[&shop()].revision, 2);
}

#[test]
fn stale_labels_remove_nothing_when_a_revision_is_recovered() {
    let mut hub = draft();
    deploy(&mut hub, "a:1", "aws, gcp");
    let backup = World::clone(&hub);
    for name in ["aws", "gcp"] {
        label(&mut hub, name, "tier", "web").unwrap();
    }
    deploy_image(&mut hub, "a:2");

    let mut restored = restore(backup, &hub);
    connect(&mut restored, "aws", &ledger(&hub, "aws"));
    assert_eq!(wanted(&restored), ["nothing", "nothing"]);
}

#[test]
fn each_cluster_gets_its_steps_overrides_and_a_label_can_change_which() {
    let mut draft = draft();
    let policies = "{name: all, type: topology, properties: {clusterLabelSelector: {}}}, \
         {name: beta, type: topology, properties: {clusterLabelSelector: {ring: beta}}}, \
         {name: next, type: override, properties: {components: [{name: web, properties: {image: 'a:2'}}, \
         {name: probe, type: worker, properties: {image: 'p:1'}}]}}";
    let file = with_policies("shop", "", policies)
        + "  workflow: {steps: [{type: deploy, properties: {policies: [all]}}, \
           {type: deploy, properties: {policies: [beta, next]}}]}";
    label(&mut draft, "gcp", "ring", "beta").unwrap();
    let version = deploy_to(&mut draft, "default", &file).unwrap().app.version;
    assert_eq!(images(&draft, "gcp"), ["a:2"], "only the second step has the probe");
    for _wave in 0..2 {
        let app = draft.app(&shop()).unwrap();
        rollouts::advance(&mut draft, &Keys::for_tests(), &app, &Observation::default());
    }
    assert_eq!(images(&draft, "aws"), ["a:1"]);
    assert_eq!(images(&draft, "gcp"), ["a:2", "p:1"]);

    patch_tenant(&mut draft, r#"{"quotas": {"cpuMhz": 300}}"#).unwrap();
    let (kind, note) = refused(label(&mut draft, "aws", "ring", "beta"));
    assert!(kind == Refusal::Conflict && note.contains("from 300 to 400 MHz"), "{note}");

    label(&mut draft, "gcp", "ring", "").unwrap();
    finish_moves(&mut draft);
    assert_eq!(images(&draft, "gcp"), ["a:1"]);
    assert!(draft.apps[&shop()].version > version);
}

#[test]
fn a_cluster_with_an_environment_takes_no_other() {
    let mut draft = draft();
    label(&mut draft, "aws", "env", "prod").unwrap();
    deploy_to(&mut draft, "default", &with_policies("shop", "", &selector(""))).unwrap();
    assert_eq!(wanted(&draft), ["nothing", "revision 1"]);
    label(&mut draft, "gcp", "env", "dev").unwrap();
    finish_moves(&mut draft);
    assert_eq!(wanted(&draft), ["nothing", "Moved"]);
    assert_eq!(refused(label(&mut draft, "gcp", "env", "Dev")).0, Refusal::Invalid);
}

#[test]
fn a_tenants_limit_moves_what_is_selected_and_is_refused_for_what_is_bound() {
    let mut draft = draft();
    let limit = |draft: &mut Draft, list: &str| {
        patch_tenant(draft, &format!(r#"{{"placement": {{"clusters": {list}}}}}"#))
    };
    deploy_to(&mut draft, "default", &with_policies("shop", "", &selector(""))).unwrap();
    limit(&mut draft, r#"["gcp"]"#).unwrap();
    finish_moves(&mut draft);
    assert_eq!(wanted(&draft), ["Moved", "revision 1"]);
    let named = deploy_to(&mut draft, "default", &document("blog", "a:1", "targetClusters: [aws]"));
    assert_eq!(refused(named).0, Refusal::Forbidden);

    deploy_to(&mut draft, "default", &document("blog", "a:1", "")).unwrap();
    for change in [limit(&mut draft, r#"["aws"]"#), label(&mut draft, "gcp", "env", "prod")] {
        let (kind, note) = refused(change);
        assert!(kind == Refusal::Conflict && note.contains("blog is bound to"), "{note}");
    }
    assert_eq!(refused(limit(&mut draft, r#"["moon"]"#)).0, Refusal::Invalid);
    limit(&mut draft, "null").unwrap();
    assert_eq!(wanted(&draft), ["revision 1", "revision 1"]);
}

#[test]
fn a_refusal_tells_a_tenant_nothing_of_clusters_that_it_may_not_use() {
    let mut draft = draft();
    for (name, key, value) in [("aws", "tier", "web"), ("gcp", "env", "prod")] {
        label(&mut draft, name, key, value).unwrap();
    }
    patch_tenant(&mut draft, r#"{"placement": {"clusters": ["gcp"]}}"#).unwrap();
    for (policies, expected) in [
        ("", "(gcp: it takes only the environment prod)"),
        (&*selector(""), "(gcp: it takes only the environment prod)"),
        (&selector("tier: web"), "there are none that the tenant may use"),
        (&selector("tier: db"), "there are none that the tenant may use"),
    ] {
        let file = with_policies("shop", "", policies);
        let (_, note) = refused(deploy_to(&mut draft, "default", &file));
        assert!(note.contains(expected) && !note.contains("aws"), "{note}");
    }
}

#[test]
fn a_placement_that_cannot_work_is_refused_with_its_cluster_and_field() {
    let mut draft = draft();
    for (name, key, value) in [("aws", "env", "prod"), ("gcp", "cloud", "gcp")] {
        label(&mut draft, name, key, value).unwrap();
    }
    let on_aws = "traits: [{type: affinity, properties: {cloud: aws}}]";
    let bad_host = "{type: override, properties: {components: [{traits: [{type: ingress, \
                    properties: {host: other.test}}]}]}}";
    let bad_memory = "{type: topology, properties: {clusters: [gcp]}}, {name: tiny, type: override, \
                      properties: {components: [{properties: {memory: 1Mi}}]}}";
    for (more, policies, expected) in [
        (
            "",
            &*selector("tier: db"),
            "Selector: this selects the clusters labelled tier=db, and there",
        ),
        ("", &selector("env: prod"), "(aws: it takes only the environment prod)"),
        (on_aws, &selector("cloud: gcp"), "(gcp: its cloud is gcp, and the affinity asks for aws)"),
        (
            "targetClusters: [aws]",
            "",
            "/targetClusters/0: web cannot run on the cluster aws: it takes",
        ),
        (
            on_aws,
            "",
            "no cluster can take the app (aws: it takes only the environment prod; gcp: its",
        ),
        (
            "",
            "{type: topology, properties: {clusters: [moon]}}",
            "/clusters/0: there is no cluster moon",
        ),
        (
            "",
            bad_host,
            "/policies/0/properties/components/0/traits/0/properties/host: the host other",
        ),
        ("", bad_memory, "/properties/memory: with the override tiny on the cluster gcp, "),
        ("dependsOn: [web]", "", "/spec/components/0/dependsOn"),
    ] {
        let (_, note) =
            refused(deploy_to(&mut draft, "default", &with_policies("shop", more, policies)));
        assert!(note.contains(expected), "{note}");
    }
    let optional = selector("tier: db").replace("}}}", "}, allowEmpty: true}}");
    deploy_to(&mut draft, "default", &with_policies("shop", "", &optional)).unwrap();
    assert_eq!(wanted(&draft), ["nothing", "nothing"]);
}
