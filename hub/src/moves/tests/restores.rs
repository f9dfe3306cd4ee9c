//! A hub that is restored to before a drain.

use nomadpaas_shared::model::signed::Verified;

use super::*;
use crate::pki::AgentId;
use crate::service::{intents, recover};

/// Each cluster shows its charter and what it holds, in this order.
fn restored(backup: &World, lost: &Scene, order: [&str; 3]) -> Scene {
    let (mut hub, keys) = (fixtures::restore(backup.clone(), &lost.hub), Keys::for_tests());
    for name in order {
        let known = &lost.hub.clusters[&cluster(name)];
        let charter = recover::charter_due(&lost.hub, &keys, known, None);
        let agent = AgentId {
            cluster: known.name.clone(),
            cluster_id: known.id,
            node: "node".parse().unwrap(),
            key: keys.authority.pin(),
        };
        recover::readmit(&mut hub, &keys, &agent, charter.as_ref());
        fixtures::connect(&mut hub, name, held(&lost.hub, &known.name).as_slice());
    }
    Scene::around(hub)
}

/// Unlike a new agent, one that was there all along has the removal that it confirmed.
fn held(world: &World, cluster: &ClusterName) -> Option<Verified> {
    let (key, keys) = (ObjectKey::App(shop()), Keys::for_tests());
    let intent = intents::wanted(world, cluster, &key)?.intent(&keys, world, &key, cluster);
    keys.intents.verifying_key().verify(keys.intents.sign(&intent)).ok()
}

#[test]
fn a_drain_is_taken_back_at_whatever_stage_and_carried_on() {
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
