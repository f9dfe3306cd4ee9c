use super::*;

#[test]
fn only_an_app_that_asks_for_it_fails_over_and_only_after_its_grace() {
    let mut scene = Scene::with_shop(FAILOVER);
    scene.deploy(&document("blog", "a:1", ""));
    for away in [59, 60] {
        scene.report("aws", Phase::Healthy);
        scene.wait(1);
        scene.report("aws", Phase::Unknown);
        scene.wait(away);
        assert_eq!(scene.homes("shop"), ["aws"]);
    }
    scene.wait(600);
    assert_eq!([scene.homes("shop"), scene.homes("blog")], [&["aws", "gcp"][..], &["aws"]]);
}

#[test]
fn a_quiet_round_looks_only_at_the_clusters_of_apps_that_may_fail_over() {
    let mut scene = Scene::with_shop(FAILOVER);
    scene.deploy(&with_policies("blog", "", FAILOVER));
    scene.deploy(&with_policies("docs", "", &selector("")));
    assert!(scene.mover.round(&scene.hub, &scene.fleet, scene.readiness).is_none());
    assert_eq!(scene.fleet.lookups.get(), 1);
}

/// `shop` has failed over from `aws`, which is still away, to `gcp`.
fn failed_over() -> Scene {
    let mut scene = Scene::with_shop(FAILOVER);
    scene.report("aws", Phase::Unknown);
    scene.wait(70);
    assert_eq!(scene.homes("shop"), ["aws", "gcp"]);
    scene
}

#[test]
fn the_old_copy_goes_only_when_its_cluster_is_back_and_the_new_one_is_healthy() {
    let mut scene = failed_over();
    scene.report("gcp", Phase::Degraded);
    scene.report("aws", Phase::Healthy);
    scene.wait(600);
    assert_eq!(wanted(&scene.hub), ["revision 1", "revision 1"]);
    scene.report("gcp", Phase::Healthy);
    scene.wait(1);
    assert_eq!(wanted(&scene.hub), ["Moved", "revision 1"]);
    assert!(!scene.hub.removed(&ObjectKey::App(shop()), &cluster("aws")).unwrap().forced);
}

#[test]
fn forgetting_the_lost_cluster_ends_the_move() {
    let mut scene = failed_over();
    clusters::forget(&mut scene.hub, "aws", true).unwrap();
    scene.wait(6);
    assert!(scene.hub.apps[&shop()].old_copies.is_empty());
    assert_eq!(wanted(&scene.hub), ["nothing", "revision 1"]);
}

#[test]
fn a_second_failover_prefers_the_cluster_that_still_has_a_copy() {
    let mut scene = failed_over();
    label(&mut scene.hub, "hetzner", "primary", "true").unwrap();
    scene.report("aws", Phase::Healthy);
    scene.report("gcp", Phase::Unknown);
    scene.wait(70);
    scene.report("gcp", Phase::Healthy);
    scene.wait(6);
    assert_eq!(scene.homes("shop"), ["aws"]);
}

#[test]
fn nothing_moves_while_most_of_the_fleet_is_lost_nor_for_a_grace_afterwards() {
    let mut scene = Scene::with_shop(FAILOVER);
    scene.report("aws", Phase::Unknown);
    scene.report("hetzner", Phase::Unknown);
    scene.wait(600);
    scene.report("hetzner", Phase::Healthy);
    scene.wait(59);
    assert_eq!(scene.homes("shop"), ["aws"]);
    scene.wait(6);
    assert_eq!(scene.homes("shop"), ["aws", "gcp"]);
}

#[test]
fn a_hub_that_has_just_started_counts_the_grace_anew() {
    let mut scene = Scene::with_shop(FAILOVER);
    for _ in 0..3 {
        scene = Scene::around(scene.hub);
        scene.report("aws", Phase::Unknown);
        scene.wait(59);
    }
    assert_eq!(scene.homes("shop"), ["aws"]);
}

#[test]
fn a_failover_policy_that_could_never_act_is_refused() {
    let hasty = FAILOVER.replace("1m", "5s");
    for (more, policies, expected) in [
        (VOLUME, FAILOVER, "/spec/policies: web has a volume"),
        ("targetClusters: [aws]", FAILOVER, "names or selects all of its clusters"),
        ("", &hasty, "/after: an agent may need this long just to reconnect; give at least 15s"),
        ("", "{type: failover, properties: {grace: 1h}}", "`grace` is not a known key"),
        ("", "{type: failover}, {type: failover}", "an app has one failover policy"),
    ] {
        let file = with_policies("shop", more, policies);
        let (_, note) = refused(deploy_to(&mut Scene::new().hub, "default", &file));
        assert!(note.contains(expected), "{note}");
    }
}
