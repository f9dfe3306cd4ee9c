use nomadpaas_shared::oam::resource::ClaimFile;

use super::*;
use crate::model::Refusal;
use crate::rules::rollouts::gate::Observation;
use crate::rules::{quotas, resources, rollouts};

#[test]
fn a_cordon_keeps_new_apps_off_and_lets_old_ones_be_updated() {
    let mut scene = Scene::new();
    let files = |suffix: &str| {
        [
            document(&format!("chosen{suffix}"), "a:1", ""),
            with_policies(&format!("selected{suffix}"), "", &selector("")),
            document(&format!("named{suffix}"), "a:1", "targetClusters: [aws]"),
        ]
    };
    for file in files("") {
        scene.deploy(&file);
    }
    let apps = scene.hub.apps.clone();
    cordons::cordon(&mut scene.hub, "aws").unwrap();
    scene.wait(10);
    assert_eq!(scene.hub.apps, apps);
    for file in files("") {
        scene.deploy(&file.replace("a:1", "a:2"));
    }
    assert!(["chosen", "selected", "named"].iter().all(|app| scene.homes(app).contains(&"aws")));

    let [chosen, selected, named] = files("2");
    scene.deploy(&chosen);
    scene.deploy(&selected);
    assert_eq!(
        [scene.homes("chosen2"), scene.homes("selected2")],
        [&["gcp"][..], &["gcp", "hetzner"]]
    );
    let (kind, note) = refused(deploy_to(&mut scene.hub, "default", &named));
    assert_eq!(kind, Refusal::Conflict);
    assert!(note.contains("/targetClusters/0: the cluster aws is cordoned"), "{note}");

    cordons::uncordon(&mut scene.hub, "aws").unwrap();
    assert_eq!([scene.homes("chosen2"), scene.homes("selected2")], [&["gcp"][..], &CLUSTERS]);
}

#[test]
fn a_drain_removes_an_app_only_once_it_is_healthy_elsewhere() {
    let mut scene = Scene::with_shop("");
    let usage = |scene: &Scene| quotas::usage(&scene.hub, &shop().tenant);
    let (before, used) = (scene.hub.apps[&shop()].version, usage(&scene));
    scene.report("gcp", Phase::Progressing);
    scene.drain("aws");
    scene.wait(60);
    assert_eq!(wanted(&scene.hub), ["revision 1", "revision 1"]);
    assert_eq!(scene.remarks("aws"), ["moving: it is progressing on the cluster gcp: as told"]);
    assert_eq!(usage(&scene), used, "the second copy takes no quota");

    scene.report("gcp", Phase::Healthy);
    scene.wait(2);
    assert_eq!(wanted(&scene.hub), ["Moved", "revision 1"]);
    assert!(scene.hub.removed(&ObjectKey::App(shop()), &cluster("aws")).unwrap().forced);
    assert_eq!(scene.cordon("aws").apps[0].state, Departure::Removing);
    let after = scene.hub.apps[&shop()].version;
    assert!(after.content == before.content && after.placement > before.placement);

    confirm_all(&mut scene.hub, "aws");
    scene.wait(1);
    assert_eq!(scene.cordon("aws").stage, CordonStage::Drained);
    assert!(scene.mover.round(&scene.hub, &scene.fleet, scene.readiness).is_none());

    cordons::uncordon(&mut scene.hub, "aws").unwrap();
    scene.deploy(&document("shop", "a:2", ""));
    assert_eq!(scene.homes("shop"), ["gcp"]);
}

#[test]
fn a_selected_app_leaves_only_for_a_healthy_cluster_that_is_not_draining_too() {
    let mut scene = Scene::with_shop(&selector(""));
    scene.report("hetzner", Phase::Degraded);
    scene.drain("aws");
    scene.drain("gcp");
    scene.wait(20);
    assert_eq!(scene.homes("shop"), CLUSTERS);
    assert!(scene.remarks("aws")[0].starts_with("blocked: it is healthy on none of the other"));

    scene.report("hetzner", Phase::Healthy);
    scene.wait(6);
    scene.deploy(&with_policies("shop", "", &selector("")).replace("a:1", "a:2"));
    assert_eq!(scene.homes("shop"), ["hetzner"]);
    cordons::uncordon(&mut scene.hub, "aws").unwrap();
    assert_eq!(wanted(&scene.hub), ["revision 2", "Moved"]);
}

#[test]
fn what_cannot_move_stays_with_a_reason_and_holds_up_no_other() {
    let mut scene = Scene::new();
    for name in ["gcp", "hetzner"] {
        label(&mut scene.hub, name, "cloud", name).unwrap();
    }
    let on_aws = "traits: [{type: affinity, properties: {cloud: aws}}]";
    scene.deploy(&document("a", "a:1", "targetClusters: [aws]"));
    scene.deploy(&document("b", "a:1", VOLUME));
    scene.deploy(&with_policies("c", VOLUME, &selector("")));
    scene.deploy(&document("d", "a:1", on_aws));
    // More than a round takes, and all before the one that can move.
    for number in 0..200 {
        scene.deploy(&document(&format!("e{number}"), "a:1", "targetClusters: [aws]"));
    }
    scene.deploy(&document("shop", "a:1", ""));
    scene.drain("aws");
    scene.wait(20);
    confirm_all(&mut scene.hub, "aws");

    assert_eq!(scene.homes("shop"), ["gcp"]);
    assert_eq!(scene.cordon("aws").remaining, Some(204));
    let reasons = ["its file names", "its volumes", "its volumes", "no other cluster"];
    for (remark, reason) in scene.remarks("aws").iter().zip(reasons) {
        assert!(remark.starts_with(&format!("blocked: {reason}")), "{remark}");
    }
}

#[test]
fn a_drain_moves_neither_a_claim_nor_the_app_that_is_bound_to_it() {
    let mut scene = Scene::new();
    let file =
        "{apiVersion: nomadpaas/v1, kind: Resource, metadata: {name: db}, spec: {class: redis}}";
    let (file, scope) = (ClaimFile::parse(file.as_bytes()).unwrap(), ("acme", &shop().env));
    resources::submit(&mut scene.hub, &Keys::for_tests(), &FleetStatus::default(), scope, &file)
        .unwrap();
    let bound = "traits: [{type: binding, properties: {resource: db, env: {URL: url}}}]";
    scene.deploy(&document("shop", "a:1", bound));
    scene.drain("aws");
    scene.wait(20);

    assert_eq!([scene.homes("db"), scene.homes("shop")], [["aws"], ["aws"]]);
    let is_explained = |remark: &&String| remark.starts_with("blocked: a resource stays");
    assert_eq!(scene.remarks("aws").iter().filter(is_explained).count(), 2);
}

#[test]
fn a_deploy_in_mid_move_leaves_the_old_copy_as_it_is() {
    let mut scene = Scene::with_shop("");
    scene.drain("aws");
    scene.wait(1);
    let before = scene.intent("aws");
    scene.deploy(&document("shop", "a:2", ""));
    assert_eq!(wanted(&scene.hub), ["revision 1", "revision 2"]);
    assert_eq!(scene.intent("aws"), before);
    scene.wait(1);
    assert_eq!(wanted(&scene.hub), ["Moved", "revision 2"]);
}

#[test]
fn a_rollout_holds_a_move_up_and_no_gate_waits_for_an_old_copy() {
    let mut scene = Scene::with_shop("");
    scene.drain("aws");
    scene.wait(1);
    scene.deploy(&with_policies("shop", "", "{type: rollout}").replace("a:1", "a:2"));
    scene.wait(10);
    assert_eq!(scene.homes("shop"), ["aws", "gcp"]);
    assert_eq!(
        scene.remarks("aws"),
        ["moving: its rollout has to finish first, and is progressing"]
    );

    let app = scene.hub.app(&shop()).unwrap();
    let waves: Vec<_> =
        app.active_rollout().unwrap().waves().map(|it| it.clusters.clone()).collect();
    assert_eq!(waves, [[cluster("gcp")].into()]);
    rollouts::advance(&mut scene.hub, &scene.keys, &app, &Observation::default());
    scene.wait(1);
    assert_eq!(wanted(&scene.hub), ["Moved", "revision 2"]);
}

#[test]
fn a_move_that_fails_is_undone_by_lifting_the_cordon() {
    let mut scene = Scene::with_shop("");
    scene.report("gcp", Phase::Failed);
    scene.drain("aws");
    scene.wait(20);
    assert_eq!(scene.remarks("aws"), ["blocked: it is failed on the cluster gcp: as told"]);
    cordons::uncordon(&mut scene.hub, "aws").unwrap();
    scene.wait(10);
    assert_eq!(wanted(&scene.hub), ["revision 1", "Moved"]);
}

#[test]
fn the_apps_of_a_drain_take_turns_under_round_robin() {
    let mut scene = Scene::new();
    for name in ["a", "b", "c", "d"] {
        scene.deploy(&document(name, "a:1", ""));
    }
    scene.fleet.fleet_status.strategy = Strategy::RoundRobin;
    scene.drain("aws");
    scene.wait(2);
    let homes = ["a", "b", "c", "d"].map(|app| scene.homes(app).concat());
    assert_eq!(homes, ["gcp", "hetzner", "gcp", "hetzner"]);
}
