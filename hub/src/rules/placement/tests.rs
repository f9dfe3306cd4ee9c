//! The strategies, on any fleet. The seed is fixed, so a failure repeats.

use nomadpaas_shared::model::app::Strategy as By;
use nomadpaas_shared::model::capacity::{Capacity, Compute};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::{Draft, Keys};
use crate::rules::fixtures::{
    cluster, deploy_to, document, draft, label, new_cluster, patch_tenant, with_policies,
};
use crate::rules::{apps, clusters};

const STRATEGIES: [By; 3] = [By::Primary, By::RoundRobin, By::LeastLoaded];

#[derive(Debug, Clone)]
struct Member {
    is_online: bool,
    is_for_prod: bool,
    total_mb: u64,
    unmanaged_mb: u64,
}

/// Its first cluster is online and takes any environment.
fn fleets() -> impl Strategy<Value = Vec<Member>> {
    let member = (any::<bool>(), any::<bool>(), 1000..9000_u64, 0..1000_u64).prop_map(
        |(is_online, is_for_prod, total_mb, unmanaged_mb)| Member {
            is_online,
            is_for_prod,
            total_mb,
            unmanaged_mb,
        },
    );
    vec(member, 1..7).prop_map(|mut fleet| {
        (fleet[0].is_online, fleet[0].is_for_prod) = (true, false);
        fleet
    })
}

fn name(index: usize) -> ClusterName {
    cluster(&format!("c{index}"))
}

fn fleet_status(fleet: &[Member], strategy: By) -> FleetStatus {
    let online = fleet.iter().enumerate().filter(|(_, it)| it.is_online).map(|(index, it)| {
        let total = Compute { cpu_mhz: 1_000_000, memory_mb: it.total_mb };
        let unmanaged = Compute { cpu_mhz: 0, memory_mb: it.unmanaged_mb };
        (name(index), Some(Capacity { nodes: 1, total, unmanaged }))
    });
    FleetStatus { strategy, online: online.collect() }
}

fn build(fleet: &[Member]) -> Draft {
    let mut draft = draft();
    for old in ["aws", "gcp"] {
        clusters::forget(&mut draft, old, false).unwrap();
    }
    for (index, member) in fleet.iter().enumerate() {
        let name = name(index);
        clusters::create(&mut draft, &new_cluster(name.as_str())).unwrap();
        label(&mut draft, name.as_str(), "env", if member.is_for_prod { "prod" } else { "" })
            .unwrap();
    }
    draft
}

/// The indexes of the clusters that are online and take the default environment.
fn open(fleet: &[Member]) -> Vec<usize> {
    (0..fleet.len()).filter(|index| fleet[*index].is_online && !fleet[*index].is_for_prod).collect()
}

fn place(draft: &mut Draft, fleet_status: &FleetStatus, file: &str) -> ClusterName {
    let (manifest, env) = (apps::read(file.as_bytes()).unwrap(), "default".parse().unwrap());
    let app = apps::deploy(draft, &Keys::for_tests(), fleet_status, ("acme", &env), &manifest)
        .unwrap()
        .app;
    let clusters = Vec::from_iter(draft.placement(&app).clusters());
    assert_eq!(clusters.len(), 1);
    clusters[0].clone()
}

fn app(number: usize) -> String {
    document(&format!("app{number}"), "a:1", "")
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn primary_takes_the_marked_cluster_if_it_may_and_else_the_oldest(fleet in fleets(), marked in 0..7_usize) {
        let mut draft = build(&fleet);
        let marked = marked % fleet.len();
        label(&mut draft, name(marked).as_str(), "primary", "true").unwrap();
        let expected = name(if fleet[marked].is_for_prod { 0 } else { marked });
        for number in 0..2 {
            prop_assert_eq!(&place(&mut draft, &fleet_status(&fleet, By::Primary), &app(number)), &expected);
        }
    }

    #[test]
    fn round_robin_gives_each_open_cluster_its_turn_in_order(fleet in fleets(), count in 1..10_usize) {
        let (mut draft, fleet_status) = (build(&fleet), fleet_status(&fleet, By::RoundRobin));
        for (number, turn) in open(&fleet).into_iter().cycle().take(count).enumerate() {
            prop_assert_eq!(place(&mut draft, &fleet_status, &app(number)), name(turn));
            // An update is nobody's turn.
            place(&mut draft, &fleet_status, &app(0).replace("a:1", &format!("b:{number}")));
        }
    }

    #[test]
    fn least_loaded_leaves_no_cluster_that_would_have_been_less_full(fleet in fleets(), count in 1..10_usize) {
        let (mut draft, fleet_status) = (build(&fleet), fleet_status(&fleet, By::LeastLoaded));
        let mut used: Vec<_> = fleet.iter().map(|member| member.unmanaged_mb).collect();
        for number in 0..count {
            let chosen = place(&mut draft, &fleet_status, &app(number));
            let chosen = open(&fleet).into_iter().find(|index| name(*index) == chosen).unwrap();
            let load = |index: usize| (used[index] + 128) * 1_000_000 / fleet[index].total_mb;
            prop_assert_eq!(Some(load(chosen)), open(&fleet).into_iter().map(load).min());
            used[chosen] += 128;
        }
    }

    #[test]
    fn a_choice_outlasts_any_change_of_load_health_strategy_or_fleet(
        (before, after) in (fleets(), fleets()),
        (first, second) in (select(&STRATEGIES[..]), select(&STRATEGIES[..])),
    ) {
        let mut draft = build(&before);
        place(&mut draft, &fleet_status(&before, first), &app(0));
        let chosen = place(&mut draft, &fleet_status(&before, first), &app(1));
        clusters::create(&mut draft, &new_cluster("late")).unwrap();
        label(&mut draft, "late", "primary", "true").unwrap();
        let updated = app(1).replace("a:1", "a:2");
        prop_assert_eq!(place(&mut draft, &fleet_status(&after, second), &updated), chosen);
    }
}

#[test]
fn the_apps_strategy_comes_before_the_tenants_and_that_before_the_hubs() {
    let (mut draft, fleet_status) =
        (draft(), FleetStatus { strategy: By::RoundRobin, ..FleetStatus::default() });
    let reason = |draft: &mut Draft, name: &str, policies: &str| {
        let chosen = place(draft, &fleet_status, &with_policies(name, "", policies));
        let app = &draft.apps
            [&format!("acme/default/{name}").parse::<nomadpaas_shared::names::AppId>().unwrap()];
        draft.placement(app).verdict(&draft.clusters[&chosen]).reason
    };
    assert_eq!(reason(&mut draft, "a", ""), "chosen by the round-robin strategy");
    patch_tenant(&mut draft, r#"{"placement": {"strategy": "least-loaded"}}"#).unwrap();
    let local = "{type: topology, properties: {clusters: [local]}}";
    assert_eq!(reason(&mut draft, "b", local), "chosen by the least-loaded strategy");
    let own = "{type: placement, properties: {strategy: primary}}";
    assert_eq!(reason(&mut draft, "c", own), "chosen by the primary strategy");
}

#[test]
fn an_affinity_steers_the_choice_and_each_cluster_has_its_reason() {
    let mut draft = draft();
    for name in ["azure", "prod"] {
        clusters::create(&mut draft, &new_cluster(name)).unwrap();
    }
    for (name, key, value) in
        [("azure", "cloud", "azure"), ("gcp", "cloud", "gcp"), ("prod", "env", "prod")]
    {
        label(&mut draft, name, key, value).unwrap();
    }
    let file = document("shop", "a:1", "traits: [{type: affinity, properties: {cloud: gcp}}]");
    let app = deploy_to(&mut draft, "default", &file).unwrap().app;
    let verdicts = draft.placement(&app).verdicts(usize::MAX);
    let verdicts: Vec<_> = verdicts.iter().map(|it| (it.picked, it.reason.as_str())).collect();
    assert_eq!(
        verdicts,
        [
            (false, "the primary strategy chose gcp, and the app stays there"),
            (false, "its cloud is azure, and the affinity asks for gcp"),
            (true, "chosen by the primary strategy"),
            (false, "it takes only the environment prod"),
        ]
    );
}
