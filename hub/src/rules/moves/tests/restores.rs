//! A hub that is restored to before a move.

use nomadpaas_shared::model::signed::Verified;

use super::*;
use crate::model::AgentId;
use crate::rules::recovery::cluster;

/// Each cluster shows its metadata and what it holds, in this order.
fn restored(backup: &World, lost: &Scene, order: [&str; 3]) -> Scene {
    let (mut hub, keys) = (fixtures::restore(backup.clone(), &lost.hub), Keys::for_tests());
    for name in order {
        let known = &lost.hub.clusters[&cluster(name)];
        let metadata = cluster::metadata_due(&lost.hub, &keys, known, None);
        let agent = AgentId {
            cluster: known.name.clone(),
            cluster_id: known.id,
            node: "node".parse().unwrap(),
            key: keys.authority.pin(),
        };
        cluster::recover(&mut hub, &keys, &agent, metadata.as_ref());
        fixtures::connect(&mut hub, name, cached(&lost.hub, &known.name).as_slice());
    }
    Scene::around(hub)
}

/// Unlike a new agent, one that was there all along has the removal that it confirmed.
fn cached(world: &World, cluster: &ClusterName) -> Option<Verified> {
    let (key, keys) = (ObjectKey::App(shop()), Keys::for_tests());
    let intent = intents::wanted(world, cluster, &key)?.intent(&keys, world, &key, cluster);
    keys.intents.verifying_key().verify(keys.intents.sign(&intent)).ok()
}

#[test]
fn a_drain_is_recovered_at_whatever_stage_and_carried_on() {
    for (policies, end) in [("", &["hetzner"][..]), (&selector(""), &["gcp", "hetzner"])] {
        let mut lost = Scene::with_shop(policies);
        let backup = World::clone(&lost.hub);
        // So that a restored hub which chose again would choose another.
        lost.report("gcp", Phase::Unknown);
        lost.drain("aws");
        for stage in 0..3 {
            lost.wait(1);
            for order in [CLUSTERS, ["hetzner", "gcp", "aws"]] {
                let mut scene = restored(&backup, &lost, order);
                assert_eq!(scene.homes("shop"), lost.homes("shop"), "{stage} {order:?}");
                scene.wait(2);
                confirm_all(&mut scene.hub, "aws");
                scene.wait(1);
                assert_eq!(scene.homes("shop"), end, "{stage} {order:?}");
                assert_eq!(scene.cordon("aws").stage, CordonStage::Drained);
            }
            confirm_all(&mut lost.hub, "aws");
        }
    }
}

#[test]
fn a_cordon_that_was_lifted_after_the_backup_stays_lifted() {
    let mut lost = Scene::with_shop("");
    lost.drain("aws");
    let backup = World::clone(&lost.hub);
    cordons::uncordon(&mut lost.hub, "aws").unwrap();
    let mut scene = restored(&backup, &lost, CLUSTERS);
    scene.wait(10);
    assert_eq!(scene.homes("shop"), ["aws"]);
}

#[test]
fn a_move_by_deploy_is_recovered_with_its_old_copy_and_then_ends() {
    let whole = |cluster: &str| document("shop", "a:1", &format!("targetClusters: [{cluster}]"));
    let partial = |cluster: &str| whole(cluster) + super::deploys::DB_ON_AWS;
    let files = [(&whole as &dyn Fn(&str) -> String, "-"), (&partial, "db=db:1")];
    for (file, left_on_aws) in files {
        let mut lost = Scene::new();
        let without_the_app = World::clone(&lost.hub);
        lost.deploy(&file("aws"));
        let before_the_move = World::clone(&lost.hub);
        lost.deploy(&file("gcp"));
        for backup in [&without_the_app, &before_the_move, &World::clone(&lost.hub)] {
            for order in [CLUSTERS, ["hetzner", "gcp", "aws"]] {
                let mut scene = restored(backup, &lost, order);
                scene.report("gcp", Phase::Failed);
                scene.wait(10);
                let version = |scene: &Scene| scene.intent("aws").unwrap().version;
                assert_eq!(version(&scene), version(&lost), "aws is sent nothing; {order:?}");

                scene.report("gcp", Phase::Healthy);
                scene.wait(6);
                assert_eq!(scene.sent(), [left_on_aws, "web=a:1", "-"], "{order:?}");
                assert!(version(&scene) > version(&lost), "{order:?}");
            }
        }
    }
}

#[test]
fn a_move_by_label_is_recovered_and_starts_nothing_on_the_cluster_that_it_has_left() {
    let mut lost = Scene::new();
    label(&mut lost.hub, "aws", "tier", "web").unwrap();
    lost.deploy(&with_policies("shop", "", &selector("tier: web")));
    let backup = World::clone(&lost.hub);
    label(&mut lost.hub, "gcp", "tier", "web").unwrap();
    label(&mut lost.hub, "aws", "tier", "").unwrap();
    for on_aws in ["web=a:1", "-"] {
        for order in [CLUSTERS, ["hetzner", "gcp", "aws"]] {
            let mut scene = restored(&backup, &lost, order);
            assert_eq!(scene.sent(), [on_aws, "web=a:1", "-"], "{order:?}");
            scene.wait(1);
            assert_eq!(scene.sent(), ["-", "web=a:1", "-"], "{order:?}");
        }
        lost.wait(1);
    }
}

#[test]
fn a_move_that_the_first_release_stored_goes_on() {
    let mut scene = Scene::with_shop("");
    let mut app = App::clone(&scene.hub.apps[&shop()]);
    let choice = app.chosen.as_mut().unwrap();
    (choice.cluster, choice.leaving) = (cluster("gcp"), [cluster("aws")].into());
    let stored = scene.hub.with(app).with_moves_upgraded();
    scene = Scene::around(fixtures::restore(stored, &scene.hub));
    scene.report("gcp", Phase::Progressing);
    scene.wait(10);
    assert_eq!(scene.sent(), ["web=a:1", "web=a:1", "-"]);
    scene.report("gcp", Phase::Healthy);
    scene.wait(1);
    assert_eq!(wanted(&scene.hub), ["Moved", "revision 1"]);
}
