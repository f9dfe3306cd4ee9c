//! The waves that a workflow's steps make.

use super::*;

#[test]
fn a_workflow_takes_each_cluster_at_its_first_step_and_waits_as_told() {
    let mut draft = fleet();
    let workflow = format!(
        "policies: [{ALL}, {{name: canary, type: topology, properties: {{clusters: [gcp]}}}}]
  workflow:
    steps:
      - {{type: deploy, properties: {{policies: [canary]}}}}
      - {{name: rest, type: suspend, properties: {{duration: 1m, message: coffee}}}}
      - {{name: all, type: deploy, timeout: 5m, properties: {{policies: [all], auto: false, parallelism: 1}}}}"
    );
    deploy(&mut draft, "a:2", "", &workflow);
    let waits = ["suspended at the step rest: coffee", "waiting for approval before the step all"];
    assert_eq!(plan(&draft), ["gcp", waits[0], waits[1], "aws", "azure"]);
    for (minutes, expected) in
        [(0, Is::Suspended), (0, Is::Suspended), (1, Is::AwaitingApproval), (5, Is::RolledBack)]
    {
        draft.now += minutes * MINUTE;
        see(&mut draft, &[]);
        assert_eq!(state(&draft), expected);
    }
}

#[test]
fn components_come_a_step_at_a_time_each_as_newer_content() {
    let file = |tag: u32, rest: &str| {
        let component = |name: &str, more: &str| {
            format!("{{name: {name}, type: worker, {more} properties: {{image: '{name}:{tag}'}}}}")
        };
        let components = [
            component("web", "dependsOn: [db],"),
            component("db", ""),
            component("ui", "targetClusters: [aws],"),
        ];
        let head = document("shop", "", "");
        let head = head.split_once("  components").unwrap().0;
        format!("{head}  components: [{}]\n  {rest}", components.join(", "))
    };
    let steps = ["ui", "web", "db"]
        .map(|name| format!("{{type: apply-component, properties: {{component: {name}}}}}"));
    let mut draft = empty_fleet();
    deploy_to(&mut draft, "default", &file(1, "")).unwrap();
    let version = |world: &World| ledger(world, "aws")[1].version.content;
    let first = version(&draft);

    deploy_to(
        &mut draft,
        "default",
        &file(2, &format!("workflow: {{steps: [{}]}}", steps.join(", "))),
    )
    .unwrap();
    assert_eq!(images(&draft, "aws"), "db:1 ui:2 web:1");
    let partial = version(&draft);
    see(&mut draft, &[]);
    assert_eq!(images(&draft, "aws"), "db:2 ui:2 web:2", "web waits for what it depends on");
    assert!(first < partial && partial < version(&draft));
}

#[test]
fn a_component_keeps_its_own_targets_beside_a_step_for_another() {
    let file = document("shop", "a:1", "")
        + "    - {name: db, type: worker, targetClusters: [aws], properties: {image: 'db:1'}}
  workflow:
    steps:
      - {type: apply-component, properties: {component: db, cluster: gcp}}
      - {type: apply-component, properties: {component: web, cluster: aws}}";
    let mut draft = empty_fleet();
    deploy_to(&mut draft, "default", &file).unwrap();
    assert_eq!(running(&draft), ["db:1", "-", "-"]);
    finish(&mut draft);
    assert_eq!(running(&draft), ["a:1 db:1", "-", "-"]);
}

#[test]
fn a_cluster_that_joins_late_needs_the_approval_that_its_step_would() {
    let canary = "{name: canary, type: topology, properties: {clusters: [aws]}}";
    let workflow = |rest: &str| {
        let first = "{type: deploy, properties: {policies: [canary]}}";
        format!("policies: [{ALL}, {canary}]\n  workflow: {{steps: [{first}, {rest}]}}")
    };
    let all = "{type: deploy, properties: {policies: [all]}}";
    for (spec, needs_approval) in [
        (policy("batch: 2, approval: true"), true),
        (workflow("{type: deploy, properties: {policies: [all], auto: false}}"), true),
        (workflow(&format!("{{type: suspend}}, {all}")), true),
        (workflow(all), false),
    ] {
        let mut draft = fleet();
        deploy(&mut draft, "a:2", "", &spec);
        join(&mut draft, "late");
        see(&mut draft, &[]);
        if needs_approval {
            resume(&mut draft).unwrap();
        }
        see(&mut draft, &[]);
        assert_eq!(running(&draft), ["a:2"; 3]);
        if needs_approval {
            assert_eq!(state(&draft), Is::AwaitingApproval, "{spec}");
            assert_eq!(images(&draft, "late"), "-");
            resume(&mut draft).unwrap();
        }
        assert_eq!(images(&draft, "late"), "a:2");
        finish(&mut draft);
    }
}
