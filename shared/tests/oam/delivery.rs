//! Policies and workflow steps.

use std::collections::BTreeSet;

use nomadpaas_shared::model::app::{Action, Component};

use crate::{manifest, refusal, with_spec};

const FILE: &str = include_str!("delivery.yaml");

fn with_policies(rest: &str) -> String {
    with_spec(&format!(
        "components: [{{name: web, type: worker, properties: {{image: a}}}}], {rest}"
    ))
}

#[test]
fn steps_refer_to_topologies_and_variants() {
    let manifest = manifest(FILE);
    assert_eq!(manifest.warnings, []);
    let mut delivery = manifest.app.delivery;
    assert!(delivery.is_gated());
    delivery.variants[0].components.clear();
    insta::assert_snapshot!(serde_json::to_string_pretty(&delivery).unwrap());
}

#[test]
fn an_override_merges_maps_replaces_lists_and_matches_whole_names() {
    let app = manifest(FILE).app;
    let [api, gateway, cache] = &app.delivery.variants[0].components[..] else { panic!("{app:?}") };
    let image = |it: &Component| it.tasks[0].runtime.image().unwrap().name.to_string();
    assert_eq!([api, gateway, cache].map(image), ["api:2", "gateway:1", "cache:1"]);
    assert_eq!([api, gateway, cache].map(|it| it.tasks[0].resources.cpu_mhz), [2000, 2000, 100]);
    assert_eq!(api.tasks[0].resources.memory_mb, 64);
    assert_eq!(api.tasks[0].env.keys().map(ToString::to_string).collect::<Vec<_>>(), ["B"]);
    assert_eq!((api.scale.replicas, api.scale.ceiling()), (5, 9));
    assert!(api.metadata.labels.is_empty());
    assert_eq!(image(&app.components[0]), "api:1");
}

#[test]
fn an_override_is_held_to_every_rule_at_its_own_line() {
    insta::assert_snapshot!(refusal(FILE.replace("replicas: 5", "replicas: 50")), @"line 24: spec.policies[2].properties.components[0].traits[0].properties.replicas: with the override production on the clusters labelled region=eu, 50 is outside the range of 1 to 9; change one");
}

#[test]
fn an_override_of_another_type_replaces_the_component() {
    let file = with_policies(
        "policies: [{type: override, properties: {components: \
         [{name: 'w*', type: task, properties: {image: b}}]}}]",
    );
    let web = &manifest(file).app.delivery.variants[0].components[0];
    assert_eq!((web.name.as_str(), web.kind.name()), ("web", "task"));
}

#[test]
fn without_a_workflow_each_topology_is_a_step_with_every_override() {
    let file = with_policies(
        "policies: [{name: a, type: topology, properties: {clusters: [a]}}, \
         {type: override, properties: {components: [{properties: {image: b}}]}}, \
         {name: b, type: topology, properties: {clusters: [b]}}]",
    );
    let steps = manifest(file).app.delivery.steps;
    assert_eq!(steps.iter().map(|it| &it.name).collect::<Vec<_>>(), ["deploy-a", "deploy-b"]);
    for (index, step) in steps.iter().enumerate() {
        let Action::Deploy(deploy) = &step.action else { panic!("{step:?}") };
        assert_eq!((&deploy.topologies, deploy.variant), (&BTreeSet::from([index]), Some(0)));
    }
}

#[test]
fn a_topology_that_no_step_uses_places_nothing() {
    let manifest = manifest(with_policies(
        "policies: [{name: a, type: topology, properties: {clusters: [a]}}], \
         workflow: {steps: [{type: deploy}]}",
    ));
    assert_eq!(manifest.app.delivery.topologies().count(), 0);
    assert!(manifest.warnings[0].detail.contains("no deploy step lists it"));
}

#[test]
fn the_hub_can_point_at_the_clusters_that_it_refuses() {
    let origins = manifest(FILE).origins;
    let cluster = origins.cluster(&"lab".parse().unwrap());
    assert_eq!(
        (&*cluster.pointer, cluster.line),
        ("/spec/policies/0/properties/clusters/1", Some(15))
    );
    assert_eq!(origins.selector(2).to_string(), "spec.policies[1].properties.clusterLabelSelector");
}

#[test]
fn a_policy_for_some_environments_is_checked_always_and_applies_only_there() {
    let file = |replicas: &str, key: &str| {
        with_policies(&format!(
            "policies: [{{name: big, type: override, {key}: [prod], properties: {{components: \
             [{{traits: [{{type: scaler, properties: {{replicas: {replicas}}}}}]}}]}}}}]"
        ))
    };
    let read = manifest(file("5", "environments"));
    let replicas = |env: &str| -> Vec<_> {
        let app = &read.in_env(&env.parse().unwrap()).app;
        app.every_component().map(|it| it.scale.replicas).collect()
    };
    assert_eq!((replicas("dev"), replicas("prod")), (vec![1], vec![5]));
    assert!(read.means(&manifest(file("'5'", "environments"))));
    assert!(!read.means(&manifest(file("6", "environments"))));

    let broken = refusal(file("many", "environments"));
    assert!(broken.contains("in the environment prod, with the override big, "), "{broken}");
    let misspelled = refusal(file("5", "environment"));
    assert!(misspelled.contains("the nearest known key is `environments`"), "{misspelled}");
}

#[test]
fn a_step_whose_topologies_are_for_other_environments_is_left_out() {
    let read = manifest(with_policies(
        "policies: [{name: a, type: topology, properties: {clusters: [a]}}, \
         {name: b, type: topology, environments: [prod], properties: {clusters: [b]}}], \
         workflow: {steps: [{type: deploy, properties: {policies: [a]}}, \
         {type: deploy, properties: {policies: [b]}}]}",
    ));
    let steps = |env: &str| read.in_env(&env.parse().unwrap()).app.delivery.steps.len();
    assert_eq!((steps("dev"), steps("prod"), read.app.needs_choice()), (1, 2, false));
}
