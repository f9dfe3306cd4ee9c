//! What each cluster runs and keeps while two revisions share a fleet that changes.

use super::*;

#[test]
fn a_newer_revision_takes_over_and_a_failure_goes_back_past_both() {
    let mut draft = fleet();
    roll_out(&mut draft, "a:2", "batch: 2");
    roll_out(&mut draft, "a:3", "batch: 1");
    assert_eq!(running(&draft), ["a:3", "a:2", "a:1"]);
    abort(&mut draft);
    assert_eq!(running(&draft), ["a:1"; 3]);

    roll_out(&mut draft, "a:4", "batch: 1");
    fixtures::deploy(&mut draft, "a:5", "azure");
    fixtures::finish_moves(&mut draft);
    assert_eq!(running(&draft), ["-", "a:5", "-"]);
}

#[test]
fn a_first_revision_that_fails_stays_where_it_is_and_goes_no_further() {
    let mut draft = empty_fleet();
    roll_out(&mut draft, "a:1", "batch: 1");
    see(&mut draft, &[("aws", Phase::Failed)]);
    see(&mut draft, &[]);
    assert_eq!(
        (state(&draft), running(&draft)),
        (Is::Stopped, ["a:1", "-", "-"].map(String::from))
    );

    roll_out(&mut draft, "a:2", "batch: 1");
    abort(&mut draft);
    assert_eq!(state(&draft), Is::Stopped, "what has failed is nothing to go back to");
    resume(&mut draft).unwrap();
    finish(&mut draft);
    assert_eq!(running(&draft), ["a:2"; 3]);
}

#[test]
fn a_cluster_that_joins_goes_last_and_one_that_is_relabelled_away_holds_nothing_up() {
    let mut draft = fleet();
    roll_out(&mut draft, "a:2", "batch: 1");
    join(&mut draft, "aaa");
    for name in ["aws", "gcp"] {
        label(&mut draft, name, "env", "prod").unwrap();
    }
    assert_eq!(running(&draft), ["a:2", "a:1", "a:1"]);
    for _ in 0..3 {
        assert_eq!(images(&draft, "aaa"), "-");
        see(&mut draft, &[("aws", Phase::Failed)]);
    }
    assert_eq!((images(&draft, "aaa"), state(&draft)), ("a:2".into(), Is::Progressing));
    label(&mut draft, "gcp", "env", "").unwrap();
    finish(&mut draft);
    fixtures::finish_moves(&mut draft);
    assert_eq!(running(&draft), ["-", "a:2", "a:2"]);
}

#[test]
fn a_cluster_that_the_revision_leaves_keeps_the_app_until_the_end() {
    let only_gcp = |draft: &mut Draft| {
        deploy(draft, "a:2", "targetClusters: [gcp]", "policies: [{type: rollout}]");
    };
    let mut draft = fleet();
    only_gcp(&mut draft);
    label(&mut draft, "aws", "colour", "red").unwrap();
    label(&mut draft, "azure", "env", "prod").unwrap();
    assert_eq!(running(&draft), ["a:1", "a:1", "a:2"]);
    finish(&mut draft);
    fixtures::finish_moves(&mut draft);
    assert_eq!(running(&draft), ["-", "-", "a:2"]);

    let mut draft = empty_fleet();
    fixtures::deploy(&mut draft, "a:1", "aws");
    only_gcp(&mut draft);
    abort(&mut draft);
    fixtures::finish_moves(&mut draft);
    assert_eq!(fixtures::wanted(&draft), ["revision 1", "Moved"]);
    resume(&mut draft).unwrap();
    apps::delete(&mut draft, &shop(), false).unwrap();
    assert_eq!(fixtures::wanted(&draft), ["Deleted", "Deleted"]);
}

#[test]
fn a_revision_that_loses_all_of_its_clusters_takes_the_app_off_no_other() {
    let mut draft = empty_fleet();
    fixtures::deploy(&mut draft, "a:1", "aws");
    deploy(&mut draft, "a:2", "targetClusters: [gcp]", "policies: [{type: rollout}]");
    clusters::forget(&mut draft, "gcp", true).unwrap();
    see(&mut draft, &[]);
    assert_eq!(state(&draft), Is::RolledBack);
    assert_eq!(images(&draft, "aws"), "a:1");
}

#[test]
fn inline_values_come_with_their_wave_and_go_back_with_it() {
    let with_secret = |draft: &mut Draft, name: &str, value: &str| {
        let secret = format!("{{name: {name}, mountPath: /s, stringData: {{key: {value}}}}}");
        let traits = format!("traits: [{{type: storage, properties: {{secret: [{secret}]}}}}]");
        deploy(draft, "a:1", &traits, &policy("batch: 1"));
    };
    let values = |world: &World| {
        let key = ObjectKey::Secret("acme/default/db".parse::<SecretId>().unwrap());
        FLEET
            .map(|name| match &ledger(world, name).iter().find(|it| it.key() == key)?.body {
                Body::Secret(encrypted) => encrypted
                    .decrypt(&Keys::for_tests().data_key(&cluster(name)))?
                    .data
                    .into_values()
                    .next(),
                _ => None,
            })
            .map(Option::unwrap_or_default)
    };
    let mut draft = empty_fleet();
    with_secret(&mut draft, "db", "old");
    finish(&mut draft);
    with_secret(&mut draft, "db", "new");
    see(&mut draft, &[]);
    with_secret(&mut draft, "db", "newer");
    assert_eq!(values(&draft), ["newer", "new", "old"]);
    abort(&mut draft);
    assert_eq!(values(&draft), ["old"; 3]);

    with_secret(&mut draft, "other", "x");
    assert_eq!(values(&draft), ["old"; 3]);
    abort(&mut draft);
    assert_eq!(draft.secrets.len(), 1);
    resume(&mut draft).unwrap();
    finish(&mut draft);
    assert_eq!(values(&draft), [""; 3]);
}

#[test]
fn the_earlier_revisions_host_and_room_stay_taken_until_the_end() {
    let ingress =
        |host| format!("traits: [{{type: ingress, properties: {{host: {host}.acme.test}}}}]");
    let blog =
        |draft: &mut Draft| deploy_to(draft, "default", &document("blog", "a:1", &ingress("old")));
    let used = |world: &World| quotas::usage(world, &shop().tenant).compute.memory_mb;
    let mut draft = empty_fleet();
    deploy(&mut draft, "a:1", &format!("targetClusters: [aws]\n      {}", ingress("old")), "");
    let one = used(&draft);
    let moved = format!("targetClusters: [gcp]\n      {}", ingress("new"));
    let moved = document("shop", "a:2", &moved) + "  policies: [{type: rollout}]";

    patch_tenant(&mut draft, &format!(r#"{{"quotas": {{"memoryMb": {one}}}}}"#)).unwrap();
    assert_eq!(refused(deploy_to(&mut draft, "default", &moved)).0, Refusal::Forbidden);
    patch_tenant(&mut draft, r#"{"quotas": {}}"#).unwrap();
    deploy_to(&mut draft, "default", &moved).unwrap();
    assert_eq!((used(&draft), refused(blog(&mut draft)).0), (2 * one, Refusal::Conflict));
    finish(&mut draft);
    assert_eq!(used(&draft), one);
    fixtures::finish_moves(&mut draft);
    blog(&mut draft).unwrap();
}

#[test]
fn ten_thousand_clusters_share_one_copy_of_what_they_ran() {
    let mut draft = fleet();
    let model = Cluster::clone(&draft.clusters[&cluster("aws")]);
    for index in 3..10_000 {
        draft.put(Cluster { name: cluster(&format!("eu-west-store-{index}")), ..model.clone() });
    }
    let app = roll_out(&mut draft, "a:2", "").app;
    assert_eq!((rollout(&draft).waves().count(), rollout(&draft).spread.shares.len()), (4, 1));
    let size = app.encode().len();
    assert!(size < 512 * 1024, "{size} bytes are over a third of what etcd takes at once");
}
