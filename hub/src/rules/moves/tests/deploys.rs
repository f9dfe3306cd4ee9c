//! Moves that a deploy makes.

use nomadpaas_shared::api::rollout::Outcome;
use nomadpaas_shared::names::SecretId;

use super::*;
use crate::model::{Refusal, RevisionOutcome};
use crate::rules::rollouts::gate::Observation;
use crate::rules::{apps, quotas, rollouts};

/// A second component, to append to a [`document`].
pub const DB_ON_AWS: &str =
    "    - {name: db, type: worker, targetClusters: [aws], properties: {image: 'db:1'}}\n";

fn on(clusters: &str, image: &str) -> String {
    document("shop", image, &format!("targetClusters: [{clusters}]"))
}

/// `file` is deployed, and `gcp` cannot start anything.
fn running(file: &str) -> Scene {
    let mut scene = Scene::new();
    scene.deploy(file);
    scene.report("gcp", Phase::Failed);
    scene
}

#[test]
fn the_old_cluster_is_sent_nothing_until_the_new_one_is_healthy() {
    let topology = "{type: topology, properties: {clusters: [gcp]}}";
    let affinity = "traits: [{type: affinity, properties: {cloud: gcp}}]";
    for (first, second) in [
        (on("aws", "a:1"), on("gcp", "a:1")),
        (on("aws", "a:1"), on("gcp", "a:1").replace("name: web", "name: api")),
        (on("aws", "a:1"), with_policies("shop", "", topology)),
        (on("aws", "a:1"), with_policies("shop", "", &selector("cloud: gcp"))),
        (document("shop", "a:1", ""), document("shop", "a:1", affinity)),
    ] {
        let mut scene = running(&first);
        for name in CLUSTERS {
            label(&mut scene.hub, name, "cloud", name).unwrap();
        }
        let before = scene.intent("aws");
        scene.deploy(&second);
        scene.wait(60);
        assert_eq!(wanted(&scene.hub), ["revision 1", "revision 2"], "{second}");
        assert_eq!(scene.intent("aws"), before);

        scene.report("gcp", Phase::Healthy);
        scene.wait(6);
        assert_eq!(wanted(&scene.hub), ["Moved", "revision 2"], "{second}");
        assert!(scene.hub.apps[&shop()].old_copies.is_empty());
    }
}

#[test]
fn a_cluster_that_was_healthy_all_along_does_not_stand_in_for_the_new_one() {
    let mut scene = running(&on("aws, hetzner", "a:1"));
    scene.deploy(&on("gcp, hetzner", "a:1"));
    scene.wait(60);
    assert_eq!(scene.homes("shop"), CLUSTERS);
    scene.deploy(&on("hetzner", "a:1"));
    scene.wait(6);
    assert_eq!(scene.homes("shop"), ["hetzner"]);
}

#[test]
fn one_component_moves_while_its_sibling_stays_and_is_updated() {
    for (name, on_gcp) in [("web", "web=a:2"), ("api", "api=a:2")] {
        let mut scene = running(&(on("aws", "a:1") + DB_ON_AWS));
        let moved = on("gcp", "a:2").replace("name: web", &format!("name: {name}"));
        for db in ["db:2", "db:3"] {
            scene.deploy(&(moved.clone() + &DB_ON_AWS.replace("db:1", db)));
            scene.wait(60);
            assert_eq!(scene.sent(), [&format!("db={db} web=a:1"), on_gcp, "-"]);
        }
        let before = scene.intent("aws").unwrap().version;
        scene.report("gcp", Phase::Healthy);
        scene.wait(6);
        assert_eq!(scene.sent(), ["db=db:3", on_gcp, "-"]);
        assert!(scene.intent("aws").unwrap().version > before);
    }
}

#[test]
fn a_component_that_moves_after_a_revert_is_kept_as_it_runs() {
    let mut scene = running(&(on("aws", "a:1") + DB_ON_AWS));
    let reverted = RevisionOutcome { reverted_to: Some(1), ..Outcome::RolledBack.into() };
    let app = scene.hub.app(&shop()).unwrap();
    scene.hub.record_outcome(&app, &Outcome::Healthy.into());
    scene.deploy(&(on("aws", "crashes:1") + DB_ON_AWS));
    let app = scene.hub.app(&shop()).unwrap();
    scene.hub.record_outcome(&app, &reverted);

    scene.deploy(&(on("gcp", "a:2") + DB_ON_AWS));
    assert_eq!(scene.sent(), ["db=db:1 web=a:1", "web=a:2", "-"]);
}

#[test]
fn an_app_that_comes_back_keeps_no_component_that_it_has_dropped() {
    let mut scene = running(&(on("aws", "a:1") + DB_ON_AWS));
    scene.deploy(&(on("gcp", "a:1") + &DB_ON_AWS.replace("aws", "gcp")));
    scene.deploy(&on("aws, gcp", "a:2"));
    assert_eq!(scene.sent(), ["web=a:2", "web=a:2", "-"]);
}

#[test]
fn two_components_swap_their_clusters() {
    let mut scene = Scene::new();
    scene.deploy(&(on("gcp", "a:1") + DB_ON_AWS));
    scene.deploy(&(on("aws", "a:1") + &DB_ON_AWS.replace("aws", "gcp")));
    assert_eq!(scene.sent(), ["db=db:1 web=a:1", "db=db:1 web=a:1", "-"]);
    scene.wait(1);
    assert_eq!(scene.sent(), ["web=a:1", "db=db:1", "-"]);
}

#[test]
fn a_component_that_is_dropped_or_renamed_in_place_is_left_to_the_agent() {
    let mut scene = running(&(on("aws, gcp", "a:1") + DB_ON_AWS));
    scene.deploy(&on("aws, gcp", "a:1").replace("name: web", "name: api"));
    assert_eq!(scene.sent(), ["api=a:1", "api=a:1", "-"]);
}

#[test]
fn after_several_moves_in_a_row_every_old_copy_waits_for_the_last() {
    let mut scene = running(&on("aws", "a:1"));
    scene.report("hetzner", Phase::Progressing);
    scene.deploy(&on("gcp", "a:2"));
    scene.deploy(&on("hetzner", "a:3"));
    scene.wait(60);
    assert_eq!(scene.sent(), ["web=a:1", "web=a:2", "web=a:3"]);
    scene.report("hetzner", Phase::Healthy);
    scene.wait(1);
    assert_eq!(scene.sent(), ["-", "-", "web=a:3"]);
}

#[test]
fn moving_back_never_takes_the_app_off_its_first_cluster() {
    let mut scene = running(&on("aws", "a:1"));
    scene.deploy(&on("gcp", "a:2"));
    scene.deploy(&on("aws", "a:1"));
    scene.wait(1);
    assert_eq!(wanted(&scene.hub), ["revision 3", "Moved"]);
    assert_eq!(scene.hub.removed(&ObjectKey::App(shop()), &cluster("aws")), None);
}

#[test]
fn deleting_the_app_in_mid_move_removes_both_copies() {
    let mut scene = running(&on("aws", "a:1"));
    scene.deploy(&on("gcp", "a:1"));
    apps::delete(&mut scene.hub, &shop(), false).unwrap();
    scene.wait(10);
    assert_eq!(wanted(&scene.hub), ["Deleted", "Deleted"]);
    for name in CLUSTERS {
        confirm_all(&mut scene.hub, name);
    }
    assert!(scene.hub.apps.is_empty());
}

#[test]
fn an_old_copy_on_a_lost_cluster_does_not_keep_that_from_being_forgotten() {
    let mut scene = Scene::new();
    scene.deploy(&on("aws", "a:1"));
    scene.report("aws", Phase::Unknown);
    scene.deploy(&on("gcp", "a:1"));
    scene.wait(60);
    assert_eq!(scene.homes("shop"), ["aws", "gcp"]);
    clusters::forget(&mut scene.hub, "aws", false).unwrap();
    assert!(scene.hub.apps[&shop()].old_copies.is_empty());
}

#[test]
fn a_rollout_that_is_aborted_keeps_the_copy_that_served_before_it() {
    let mut scene = running(&on("aws", "a:1"));
    scene.deploy(&on("gcp", "a:2"));
    scene.deploy(&(on("hetzner", "a:3") + "  policies: [{type: rollout}]\n"));
    scene.wait(10);
    rollouts::abort(&mut scene.hub, &scene.keys, &shop()).unwrap();
    scene.wait(10);
    assert_eq!(scene.sent(), ["web=a:1", "web=a:2", "web=a:3"]);

    scene.deploy(&(on("hetzner", "a:4") + "  policies: [{type: rollout}]\n"));
    let app = scene.hub.app(&shop()).unwrap();
    rollouts::advance(&mut scene.hub, &scene.keys, &app, &Observation::default());
    scene.wait(6);
    assert_eq!(scene.sent(), ["-", "-", "web=a:4"]);
}

#[test]
fn an_old_copy_keeps_the_inline_secrets_that_it_started_with() {
    let with_secret = |cluster: &str, name: &str, value: &str| {
        let secret = format!("{{name: {name}, mountPath: /s, stringData: {{key: {value}}}}}");
        let traits = format!("traits: [{{type: storage, properties: {{secret: [{secret}]}}}}]");
        document("shop", "a:1", &format!("targetClusters: [{cluster}]\n      {traits}"))
    };
    let id: SecretId = "acme/default/key".parse().unwrap();
    let version_on = |scene: &Scene, name: &str| {
        let key = ObjectKey::Secret(id.clone());
        intents::wanted(&scene.hub, &cluster(name), &key).map(intents::Wanted::version)
    };
    for siblings in ["", DB_ON_AWS] {
        let mut scene = running(&(with_secret("aws", "key", "old") + siblings));
        let old = version_on(&scene, "aws");
        for value in ["new", "newer"] {
            scene.deploy(&(with_secret("gcp", "key", value) + siblings));
            assert!(version_on(&scene, "aws") == old && version_on(&scene, "gcp") > old);
        }
        scene.deploy(&(with_secret("gcp", "other", "value") + siblings));
        assert_eq!(version_on(&scene, "aws"), old);

        scene.report("gcp", Phase::Healthy);
        scene.wait(1);
        assert!(!scene.hub.secrets.contains_key(&id));
    }
}

#[test]
fn a_move_needs_no_quota_for_two_and_frees_none_while_the_old_copy_runs() {
    let scaler = "traits: [{type: scaler, properties: {replicas: 2}}]";
    let mut scene = running(&(on("aws", "a:1") + "      " + scaler + "\n"));
    fixtures::patch_tenant(&mut scene.hub, r#"{"quotas": {"cpuMhz": 200}}"#).unwrap();
    scene.deploy(&on("gcp", "a:1"));
    assert_eq!(quotas::usage(&scene.hub, &shop().tenant).compute.cpu_mhz, 200);
    let blog = document("blog", "a:1", "");
    assert_eq!(refused(deploy_to(&mut scene.hub, "default", &blog)).0, Refusal::Forbidden);

    scene.report("gcp", Phase::Healthy);
    scene.wait(1);
    scene.deploy(&blog);
}

#[test]
fn a_hub_that_has_just_started_ends_moves_and_starts_none() {
    let mut scene = Scene::new();
    scene.readiness = Readiness::default();
    scene.deploy(&document("blog", "a:1", ""));
    scene.deploy(&on("aws", "a:1"));
    scene.deploy(&on("gcp", "a:1"));
    scene.drain("aws");
    scene.wait(5);
    assert_eq!([scene.homes("shop"), scene.homes("blog")], [["gcp"], ["aws"]]);
}
