//! Any order of cordons, faults, deploys and restarts. The seed is fixed, so a failure repeats.

use proptest::collection::vec;
use proptest::prelude::{ProptestConfig, Strategy, prop_oneof, proptest};
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const APPS: [&str; 4] = ["chosen", "guarded", "selected", "stateful"];

#[derive(Debug, Clone)]
enum Happening {
    Cordon(&'static str),
    Uncordon(&'static str),
    Drain(&'static str),
    Report(&'static str, Phase),
    Deploy,
    Restart,
    Wait(u32),
}

fn happenings() -> impl Strategy<Value = Vec<Happening>> {
    let name = || select(&CLUSTERS[..]);
    let phase = select(&[Phase::Healthy, Phase::Progressing, Phase::Unknown, Phase::Failed][..]);
    let happening = prop_oneof![
        1 => name().prop_map(Happening::Cordon),
        2 => name().prop_map(Happening::Uncordon),
        2 => name().prop_map(Happening::Drain),
        4 => (name(), phase).prop_map(|(name, phase)| Happening::Report(name, phase)),
        1 => select(vec![Happening::Deploy, Happening::Restart]),
        5 => select(&[1, 2, 70][..]).prop_map(Happening::Wait),
    ];
    vec(happening, 1..40)
}

fn deploy_all(scene: &mut Scene, image: &str) {
    let shapes = [("", ""), ("", FAILOVER), ("", &selector("")), (VOLUME, "")];
    for (name, (more, policies)) in APPS.into_iter().zip(shapes) {
        scene.deploy(&with_policies(name, more, policies).replace("a:1", image));
    }
}

fn homes(scene: &Scene) -> [BTreeSet<ClusterName>; 4] {
    APPS.map(|app| scene.homes(app).into_iter().map(cluster).collect())
}

fn tick(scene: &mut Scene) {
    let before = homes(scene);
    scene.wait(1);
    for (app, (had, has)) in APPS.iter().zip(before.iter().zip(homes(scene))) {
        let is_healthy = |name| scene.fleet.phases[name] == Phase::Healthy;
        for lost in had - &has {
            assert!(had.intersection(&has).any(is_healthy), "{app} left {lost} for nothing");
            assert!(!scene.fleet.is_offline(&lost), "{app} left {lost} while that was away");
        }
        for gained in &has - had {
            assert!(scene.hub.clusters[&gained].cordon.is_none(), "{app} went to {gained}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_copy_goes_without_a_healthy_one_elsewhere_and_every_move_ends(happenings in happenings()) {
        let mut scene = Scene::new();
        deploy_all(&mut scene, "a:0");
        for (number, happening) in happenings.into_iter().enumerate() {
            let before = homes(&scene);
            match happening {
                Happening::Cordon(name) => drop(cordons::cordon(&mut scene.hub, name).unwrap()),
                Happening::Uncordon(name) => drop(cordons::uncordon(&mut scene.hub, name).unwrap()),
                Happening::Drain(name) => scene.drain(name),
                Happening::Report(name, phase) => scene.report(name, phase),
                Happening::Restart => scene.mover = Mover::default(),
                Happening::Deploy => {
                    deploy_all(&mut scene, &format!("b:{number}"));
                    assert_eq!(homes(&scene), before);
                }
                Happening::Wait(seconds) => (0..seconds).for_each(|_| tick(&mut scene)),
            }
        }
        for name in CLUSTERS {
            scene.report(name, Phase::Healthy);
            cordons::uncordon(&mut scene.hub, name).unwrap();
        }
        (0..10).for_each(|_| tick(&mut scene));
        assert_eq!(homes(&scene).map(|it| it.len()), [1, 1, 3, 1]);
        assert_eq!(scene.homes("stateful"), ["aws"]);
    }
}
